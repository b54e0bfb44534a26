//! The one thread that writes to sled. Whatever arrives while it syncs becomes the next batch, so concurrent
//! writes share one sync.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::directory::Directory;
use super::layout::{self, ChunkIndex, Head, Packed};
use super::space::{Room, Space};
use super::witness::Witness;
use crate::metrics;
use crate::store::backend::{Committed, Outage, Record, SharedFeed, Write};
use crate::store::{Key, Revision, StoreError};

/// Nothing announces that space has come back, so while it is short the writer looks this often.
const SPACE_CHECK: Duration = Duration::from_secs(1);
/// A batch takes no further write once it holds this much.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_WRITES: usize = 1024;
/// sled writes a leaf again as it grows and splits.
const DISK_PER_BYTE: u64 = 8;

pub(super) struct Request {
    pub write: Write,
    pub packed: Option<Packed>,
    pub reply: oneshot::Sender<Result<Revision, StoreError>>,
}

/// What must be known of a stored object to replace it without reading it.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub revision: Revision,
    pub chunks: ChunkIndex,
}

pub(super) struct Writer {
    pub db: sled::Db,
    pub log: File,
    /// After `db`, so that the lock is released only once sled has closed.
    pub directory: Directory,
    pub witness: Witness,
    pub space: Space,
    pub room: Room,
    pub head: Head,
    pub extents: HashMap<Key, Extent>,
    pub revision: Arc<AtomicU64>,
    pub outage: watch::Sender<Option<Outage>>,
    pub feed: SharedFeed,
}

impl Writer {
    /// Only a restore ever waits for the lock.
    pub fn run(shared: &Mutex<Self>, requests: &Receiver<Request>) {
        let mut first = None;
        loop {
            let mut writer = shared.lock();
            writer
                .commit_batch(first.into_iter().chain(requests.try_iter()))
                .unwrap_or_else(|error| writer.fail(&*error));
            let (room, outage) = (writer.room, (writer.room == Room::Exhausted).then_some(Outage::Full));
            writer.outage.send_if_modified(|known| std::mem::replace(known, outage) != outage);
            drop(writer);
            first = match requests.recv_timeout(if room == Room::Ample { Duration::MAX } else { SPACE_CHECK }) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
        }
    }

    /// After an I/O error sled fails or hangs for good, even when dropped. Nothing unsynced has been acknowledged, so a
    /// restart loses nothing.
    fn fail(&self, error: &dyn Error) -> ! {
        tracing::error!(%error, path = %self.directory.sled_path().display(), "cannot write the store; exiting");
        std::process::exit(1)
    }

    /// In one batch, so that a crash leaves either the old objects or the new.
    pub fn restore(&mut self, objects: Vec<(Key, Record)>, floor: Revision) -> Result<Revision, StoreError> {
        let packed = Vec::from_iter(objects.iter().map(|(_, record)| Packed::new(record)));
        let available = self.space.available().map_err(|error| StoreError::Unavailable(error.to_string()))?;
        if self.room != Room::Ample || available < DISK_PER_BYTE * packed.iter().map(Packed::len).sum::<usize>() as u64
        {
            return Err(StoreError::NoSpace { available });
        }
        let (mut batch, mut restored) = (sled::Batch::default(), Vec::new());
        self.head.revision = self.head.revision.max(floor) + 1;
        for key in Vec::from_iter(self.extents.keys().cloned()) {
            self.stage(&mut batch, &key, self.head.revision, None);
        }
        for ((key, record), packed) in objects.into_iter().zip(packed) {
            self.head.revision += 1;
            self.stage(&mut batch, &key, self.head.revision, Some(packed));
            restored.push((key, self.head.revision, record));
        }
        self.make_durable(batch).unwrap_or_else(|error| self.fail(&*error));
        self.feed.load(restored, self.head.revision);
        self.revision.store(self.head.revision, Ordering::Release);
        Ok(self.head.revision)
    }

    fn check_room(&mut self) -> std::io::Result<()> {
        let room = self.space.prepare_to_write(&self.log)?;
        match (std::mem::replace(&mut self.room, room), room) {
            (Room::Ample, Room::Short | Room::Exhausted) => {
                tracing::warn!("the disk that holds the cluster's data is nearly full; refusing writes that add data");
            }
            (Room::Short | Room::Exhausted, Room::Ample) => tracing::info!("the disk has room again"),
            _ => {}
        }
        Ok(())
    }

    fn commit_batch(&mut self, requests: impl Iterator<Item = Request>) -> Result<(), Box<dyn Error>> {
        self.check_room()?;
        let (mut batch, mut bytes) = (sled::Batch::default(), 0);
        let (mut changes, mut replies) = (Vec::new(), Vec::new());

        for Request { write, packed, reply } in requests.take(BATCH_WRITES) {
            let outcome = if self.extents.get(&write.key).map(|extent| extent.revision) != write.expected {
                Err(StoreError::Conflict)
            } else if self.room == Room::Exhausted || (self.room == Room::Short && write.grows) {
                Err(StoreError::NoSpace { available: self.space.available()? })
            } else {
                self.head.revision += 1;
                let revision = self.head.revision;
                bytes += packed.as_ref().map_or(0, Packed::len);
                self.stage(&mut batch, &write.key, revision, packed);
                changes.push(Committed { key: write.key, revision, record: write.record, receipt: write.receipt });
                Ok(revision)
            };
            // Refusals wait for the sync as well: a conflict may be with a write of this very batch.
            replies.push((reply, outcome));
            if bytes >= BATCH_BYTES {
                break;
            }
        }

        if !changes.is_empty() {
            self.make_durable(batch)?;
            self.feed.publish(changes, self.head.revision);
            self.revision.store(self.head.revision, Ordering::Release);
        }
        for (reply, outcome) in replies {
            // A client that has hung up needs no answer.
            let _ = reply.send(outcome);
        }
        Ok(())
    }

    fn make_durable(&mut self, mut batch: sled::Batch) -> Result<(), Box<dyn Error>> {
        let began = Instant::now();
        batch.insert(layout::HEAD_KEY, self.head.encode());
        self.db.apply_batch(batch)?;
        // sled's flush hands the bytes to the kernel, but does not make them survive a power cut.
        self.db.flush()?;
        self.log.sync_data()?;
        self.witness.record(self.head.revision)?;
        metrics::COMMITS.observe(began.elapsed().as_secs_f64());
        Ok(())
    }

    fn stage(&mut self, batch: &mut sled::Batch, key: &Key, revision: Revision, mut packed: Option<Packed>) {
        let mut chunks = 0;
        for (index, chunk) in packed.iter_mut().flat_map(|packed| packed.chunks(revision)) {
            batch.insert(layout::chunk_key(key, index), chunk);
            chunks = index + 1;
        }
        if let Some(previous) = self.extents.remove(key) {
            self.head.remove(previous.revision);
            (chunks..previous.chunks).for_each(|stale| batch.remove(layout::chunk_key(key, stale)));
        }
        if packed.is_some() {
            self.head.add(revision);
            self.extents.insert(key.clone(), Extent { revision, chunks });
        }
    }
}
