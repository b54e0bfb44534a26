//! The open watches of one resource, indexed so that a change visits only those it may concern.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use tokio::sync::mpsc;

use super::Cache;
use super::headings::{Heading, Index};
use super::history::{Change, Event};
use crate::store::{Filter, Revision};

/// A watcher that falls this far behind is cut off. It exceeds the history, all of which a new watch may replay.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// One series for all, since a watch can outlive the index that it was filed in.
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Where a watcher is filed.
#[derive(Clone)]
pub(super) struct Slot {
    heading: Heading,
    id: u64,
}

#[derive(Default)]
pub(super) struct Watchers {
    index: Index<HashMap<u64, Watcher>>,
}

pub(super) struct Watcher {
    filter: Filter,
    /// A client may know of a revision that this cache has yet to reach.
    after: Revision,
    sender: mpsc::UnboundedSender<Event>,
    backlog: Arc<AtomicUsize>,
}

/// The receiving end of a [`Watcher`].
pub(super) struct Inbox {
    receiver: mpsc::UnboundedReceiver<Event>,
    backlog: Arc<AtomicUsize>,
}

impl Watcher {
    pub fn new(filter: Filter, after: Revision) -> (Self, Inbox) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::<AtomicUsize>::default();
        (Self { filter, after, sender, backlog: backlog.clone() }, Inbox { receiver, backlog })
    }

    /// Queues the change if it concerns this watcher, and never waits. False if the watcher is to be dropped.
    pub fn offer(&self, change: &Change) -> bool {
        let Some(event) = change.seen_through(&self.filter).filter(|_| change.revision > self.after) else {
            return true;
        };
        if self.backlog.fetch_add(event.json.len(), Relaxed) > MAX_BACKLOG_BYTES {
            tracing::warn!(resource = change.key.resource(), "cutting off a watcher that does not keep up");
            return false;
        }
        self.sender.send(event).is_ok()
    }
}

impl Watchers {
    /// Files `watcher`, after offering it the changes that it `missed`.
    pub fn add<'a>(&mut self, watcher: Watcher, mut missed: impl Iterator<Item = &'a Change>) -> Slot {
        // Any heading would do. The emptiest is the one that the fewest changes are likely to come under in vain.
        let crowd = |heading: &Heading| self.index.get(heading).map_or(0, HashMap::len);
        let heading =
            Heading::all_of(&watcher.filter).min_by_key(crowd).unwrap_or_else(|| Heading::widest(&watcher.filter));
        let slot = Slot { heading, id: NEXT_ID.fetch_add(1, Relaxed) };
        if missed.all(|change| watcher.offer(change)) {
            self.index.entry(slot.heading.clone()).insert(slot.id, watcher);
        }
        slot
    }

    pub fn remove(&mut self, slot: &Slot) {
        self.index.edit(&slot.heading, |watchers| {
            watchers.remove(&slot.id);
            !watchers.is_empty()
        });
    }

    pub fn notify(&mut self, change: &Change) {
        self.index.visit(change, |watchers| watchers.retain(|_, watcher| watcher.offer(change)));
    }
}

/// An open watch. It leaves the index when dropped.
pub struct Watch {
    pub(super) cache: Arc<Cache>,
    pub(super) resource: String,
    pub(super) slot: Slot,
    pub(super) inbox: Inbox,
}

impl Watch {
    /// The next event, or `None` once the watch has been cut off and has delivered what it had.
    pub async fn next(&mut self) -> Option<Event> {
        self.inbox.receiver.recv().await.inspect(|event| self.delivered(event))
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        self.inbox.receiver.try_recv().ok().inspect(|event| self.delivered(event))
    }

    /// A revision up to which this watch has delivered everything, unless it is behind.
    pub fn progress(&self) -> Option<Revision> {
        // In this order: the cache's revision moves only after the watchers have been offered its changes.
        let revision = self.cache.revision_between_batches();
        (self.inbox.receiver.is_empty() && !self.inbox.receiver.is_closed()).then_some(revision)
    }

    /// Whether it fell too far behind, and has now delivered what it had.
    pub fn is_cut_off(&self) -> bool {
        self.inbox.receiver.is_closed() && self.inbox.receiver.is_empty()
    }

    fn delivered(&self, event: &Event) {
        self.inbox.backlog.fetch_sub(event.json.len(), Relaxed);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.cache.unwatch(&self.resource, &self.slot);
    }
}
