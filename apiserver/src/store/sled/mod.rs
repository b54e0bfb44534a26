//! The default backend: sled in a local directory. docs/storage.md gives the rules that make it durable.

mod directory;
mod layout;
mod recovery;
mod space;
mod witness;
mod writer;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use self::directory::Directory;
use self::layout::{Head, Packed};
use self::recovery::Recovered;
use self::space::{Room, Space};
use self::witness::Witness;
use self::writer::{Request, Writer};
use super::backend::{Backend, Outage, Record, SharedFeed, Write};
use super::{Key, Revision, StoreError};

/// A write that has waited this long marks the store as stalled.
const STALL: Duration = Duration::from_secs(10);
const SEGMENT_BYTES: usize = 4 << 20;
/// Reads never come here, so sled's cache only has to hold the leaves being written.
const CACHE_BYTES: u64 = 8 << 20;
/// Where a new store starts. To clients, resourceVersion 0 means "any".
const FIRST_REVISION: Revision = 1;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another apiserver is using {path}; stop it, or choose another --data-dir")]
    InUse { path: PathBuf },
    #[error(
        "{path} has storage format {found:?}, and this version reads format {supported}; use the version that wrote it"
    )]
    Format { path: PathBuf, found: String, supported: &'static str },
    #[error(
        "the store in {path} is damaged ({cause}) and was left as it is; restore the directory from a backup, or remove it to start empty"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error("cannot open the store in {path}")]
    Io { path: PathBuf, source: io::Error },
}

impl OpenError {
    fn io(path: &Path, source: io::Error) -> Self {
        Self::Io { path: path.to_owned(), source }
    }

    fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    fn sled(path: &Path, error: sled::Error) -> Self {
        match error {
            sled::Error::Io(source) if source.kind() != ErrorKind::UnexpectedEof => Self::io(path, source),
            other => Self::damaged(path, other),
        }
    }
}

pub(super) struct Sled {
    requests: mpsc::Sender<Request>,
    revision: Arc<AtomicU64>,
    outage: watch::Sender<Option<Outage>>,
    writer: Arc<Mutex<Writer>>,
    /// After `requests`, whose drop is what ends the thread.
    _thread: JoinOnDrop,
}

impl Sled {
    /// Loads every object into `feed`, which then gets each change.
    pub fn open(path: &Path, feed: SharedFeed) -> Result<Self, OpenError> {
        let failed = |source| OpenError::io(path, source);
        let refused = |error| OpenError::sled(path, error);

        let directory = Directory::claim(path)?;
        let mut space = Space::open(&path.join("ballast")).map_err(failed)?;
        let Recovered { head, extents, objects } = recovery::recover(&directory)?;

        directory.remove_unfinished_snapshots().map_err(failed)?;
        let db = std::thread::scope(|scope| {
            scope.spawn(|| feed.load(objects, head.map_or(FIRST_REVISION, |head| head.revision)));
            open_sled(&directory.sled_path()).map_err(refused)
        })?;
        if db.get(layout::HEAD_KEY).map_err(refused)?.and_then(|bytes| Head::decode(&bytes)) != head {
            return Err(failed(io::Error::other("it changed while it was being read")));
        }
        if head.is_none() {
            db.insert(layout::HEAD_KEY, Head::of(FIRST_REVISION, []).encode()).map_err(refused)?;
        }
        let head = head.unwrap_or(Head::of(FIRST_REVISION, []));
        db.flush().map_err(refused)?;
        directory.settle(head.revision).map_err(failed)?;
        let log = File::options().write(true).open(directory.log_path()).map_err(failed)?;
        space.prepare_to_write(&log).map_err(failed)?;

        let (revision, outage) = (Arc::new(AtomicU64::new(head.revision)), watch::Sender::default());
        let writer = Arc::new(Mutex::new(Writer {
            db,
            log,
            witness: Witness::open(path).map_err(failed)?,
            directory,
            space,
            room: Room::Ample,
            head,
            extents,
            revision: revision.clone(),
            outage: outage.clone(),
            feed,
        }));
        let ((requests, queue), own) = (mpsc::channel(), writer.clone());
        let thread = std::thread::Builder::new()
            .name("store".into())
            .spawn(move || Writer::run(&own, &queue))
            .map_err(failed)?;
        Ok(Self { requests, revision, outage, writer, _thread: JoinOnDrop(Some(thread)) })
    }
}

fn open_sled(path: &Path) -> sled::Result<sled::Db> {
    // The writer flushes every batch itself, so sled's periodic flusher would only keep an idle process awake.
    sled::Config::new().segment_size(SEGMENT_BYTES).cache_capacity(CACHE_BYTES).flush_every_ms(None).path(path).open()
}

impl Backend for Sled {
    fn commit(&self, write: Write) -> BoxFuture<'_, Result<Revision, StoreError>> {
        let stopped = || StoreError::Unavailable("its writer has stopped".to_owned());
        async move {
            let (reply, mut outcome) = oneshot::channel();
            let packed = write.record.as_ref().map(Packed::new);
            self.requests.send(Request { write, packed, reply }).map_err(|_| stopped())?;
            if let Ok(outcome) = tokio::time::timeout(STALL, &mut outcome).await {
                return outcome.map_err(|_| stopped())?;
            }
            // The writer ends the outage after it has answered, so one that begins before the answer cannot outlast it.
            self.outage.send_if_modified(|outage| outcome.is_empty() && outage.replace(Outage::Stalled).is_none());
            outcome.await.map_err(|_| stopped())?
        }
        .boxed()
    }

    fn restore(&self, objects: Vec<(Key, Record)>, floor: Revision) -> BoxFuture<'_, Result<Revision, StoreError>> {
        let writer = self.writer.clone();
        let restored = tokio::task::spawn_blocking(move || writer.lock().restore(objects, floor));
        restored.map(|outcome| outcome.map_err(|error| StoreError::Unavailable(error.to_string()))?).boxed()
    }

    fn revision(&self) -> BoxFuture<'_, Result<Revision, StoreError>> {
        std::future::ready(Ok(self.revision.load(Ordering::Acquire))).boxed()
    }

    fn outage(&self) -> watch::Receiver<Option<Outage>> {
        self.outage.subscribe()
    }

    fn is_shared(&self) -> bool {
        false
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's writer panicked");
        }
    }
}
