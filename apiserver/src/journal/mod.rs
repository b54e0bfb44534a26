//! The journal: who wrote what and why, for `coracle trace`. docs/trace.md describes it.
//!
//! A write only leaves its two versions in an inbox, shared with the store. A task of the journal's own turns them
//! into small entries (`digest`) and files those in a bounded, indexed `book`. Readers see it through a `view`.

mod book;
mod diff;
mod digest;
mod entry;
mod fields;
mod origin;
mod outline;
mod routes;
mod view;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

use self::book::Book;
pub use self::entry::{Change, Effect, Entry, Gap, Happening, Head, Line, Object, PATH, Repeats, Sequence, Writer};
pub(crate) use self::origin::Origin;
pub(crate) use self::routes::serve;
use crate::kinds::Subresource;
use crate::registry::Resource;
use crate::server::Server;
use crate::store::{Key, Receipt, Store, Stored};

/// Writes that come within this time of each other are filed together, so that they share one waking.
const GATHERING: Duration = Duration::from_millis(5);
/// With more than this in the inbox, writers file it themselves, and so cannot outrun the journal.
const MAX_INBOX_BYTES: usize = 4 << 20;

pub(crate) struct Journal {
    inbox: Arc<Inbox>,
    book: Mutex<Book>,
    /// The sequence of the newest entry.
    filed: watch::Sender<Sequence>,
    began: Timestamp,
    /// Whether the cluster is older than the journal.
    is_resumed: bool,
}

#[derive(Default)]
struct Inbox {
    /// In the order of their commits, and their size.
    writes: Mutex<(Vec<Write>, usize)>,
    arrived: Notify,
}

/// What a request says of its write.
pub(crate) struct Source {
    pub origin: Arc<Origin>,
    pub resource: Arc<Resource>,
    pub subresource: Option<Subresource>,
}

/// A create has no `before`, and a removal no `after`. A write that changed nothing has the same version as both.
struct Write {
    time: Timestamp,
    source: Source,
    before: Option<Arc<Stored>>,
    after: Option<Arc<Stored>>,
}

impl Inbox {
    fn put(&self, source: Source, before: Option<Arc<Stored>>, after: Option<Arc<Stored>>) {
        let (writes, bytes) = &mut *self.writes.lock();
        *bytes += before.iter().chain(&after).map(|version| version.json().len()).sum::<usize>();
        // The clock is read under the lock, so that times and order agree.
        writes.push(Write { time: Timestamp::now(), source, before, after });
        if writes.len() == 1 {
            self.arrived.notify_one();
        }
    }
}

impl Journal {
    /// Before anything has been written to `store`.
    pub fn new(store: &Store) -> Self {
        Self {
            inbox: Arc::default(),
            book: Mutex::default(),
            filed: watch::Sender::new(0),
            began: Timestamp::now(),
            is_resumed: store.get(&Key::new("namespaces", "", "default")).is_some(),
        }
    }

    /// For the store to hand in if the write is committed, even when its client has hung up by then.
    pub fn receipt(&self, server: &Server, source: Source) -> Receipt {
        self.keep_up(server);
        let inbox = self.inbox.clone();
        Box::new(move |before, after| inbox.put(source, before, after))
    }

    /// Records a write that left `current` as it was, and so never reached the store.
    pub fn note_unchanged(&self, server: &Server, source: Source, current: Arc<Stored>) {
        self.keep_up(server);
        self.inbox.put(source, Some(current.clone()), Some(current));
    }

    fn keep_up(&self, server: &Server) {
        let waiting = self.inbox.writes.lock().1;
        if waiting > MAX_INBOX_BYTES {
            drop(self.open(server));
        }
    }

    /// The book, with every write that has been answered so far.
    fn open(&self, server: &Server) -> MutexGuard<'_, Book> {
        let mut book = self.book.lock();
        let (writes, _) = std::mem::take(&mut *self.inbox.writes.lock());
        for write in writes {
            digest::file(server, &mut book, &write);
        }
        self.filed.send_if_modified(|newest| std::mem::replace(newest, book.newest()) != book.newest());
        book
    }
}

/// Files writes as they come. Runs until dropped.
pub(crate) async fn keep(server: Arc<Server>) {
    loop {
        server.journal.inbox.arrived.notified().await;
        tokio::time::sleep(GATHERING).await;
        drop(server.journal.open(&server));
    }
}
