//! The recent changes of one resource, from which watches resume and past states are rebuilt.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use crate::store::{Filter, Key, Revision, StoreError, Stored};

/// How long changes and pinned snapshots are kept, as with upstream's compaction.
pub(super) const RETENTION: Duration = Duration::from_secs(300);
const MAX_BYTES: usize = 16 << 20;
/// So many changes are kept whatever their age, so that the watches of a quiet resource can always resume.
const MIN_CHANGES: usize = 100;
/// Roughly what a change costs in memory besides its JSON.
const OVERHEAD: usize = 512;

pub(super) struct Change {
    pub key: Key,
    pub revision: Revision,
    pub before: Option<Arc<Stored>>,
    pub after: Option<Arc<Stored>>,
    made: Instant,
    /// `before` under this change's revision: what a watcher that loses sight of the object is sent.
    farewell: OnceLock<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Added,
    Modified,
    Deleted,
}

/// A change as one watcher sees it. The JSON is shared by all watchers.
#[derive(Clone, Debug)]
pub struct Event {
    pub event_type: EventType,
    pub key: Key,
    pub json: Bytes,
    pub revision: Revision,
    /// The object before and after the change, where the watcher's filter matched it.
    pub before: Option<Arc<Stored>>,
    pub after: Option<Arc<Stored>>,
}

impl Change {
    pub fn new(key: Key, revision: Revision, before: Option<Arc<Stored>>, after: Option<Arc<Stored>>) -> Self {
        Self { key, revision, before, after, made: Instant::now(), farewell: OnceLock::new() }
    }

    /// An object that starts or stops matching `filter` is added or deleted, as far as its watcher knows.
    pub fn seen_through(&self, filter: &Filter) -> Option<Event> {
        let before = self.before.as_ref().filter(|object| filter.matches(object));
        let after = self.after.as_ref().filter(|object| filter.matches(object));
        let (event_type, json) = match (before, after) {
            (None, None) => return None,
            (None, Some(after)) => (EventType::Added, after.json()),
            (Some(_), Some(after)) => (EventType::Modified, after.json()),
            (Some(before), None) => {
                (EventType::Deleted, self.farewell.get_or_init(|| before.encoded.at(self.revision).json().clone()))
            }
        };
        let (key, json, before, after) = (self.key.clone(), json.clone(), before.cloned(), after.cloned());
        Some(Event { event_type, key, json, revision: self.revision, before, after })
    }

    /// The memory that only history holds on to: `after` is either live or the `before` of a later change.
    fn weight(&self) -> usize {
        OVERHEAD + self.before.as_ref().map_or(0, |before| before.json().len())
    }
}

pub(super) struct History {
    changes: VecDeque<Change>,
    bytes: usize,
    /// Every change after this revision is here.
    oldest: Revision,
}

impl History {
    pub fn starting_at(oldest: Revision) -> Self {
        Self { changes: VecDeque::new(), bytes: 0, oldest }
    }

    pub fn record(&mut self, change: Change) {
        self.bytes += change.weight();
        self.changes.push_back(change);
        while self.bytes > MAX_BYTES {
            self.forget_one();
        }
    }

    pub fn after(&self, revision: Revision) -> Result<impl DoubleEndedIterator<Item = &Change>, StoreError> {
        if revision < self.oldest {
            return Err(StoreError::Expired { requested: revision, oldest: self.oldest });
        }
        Ok(self.changes.range(self.changes.partition_point(|change| change.revision <= revision)..))
    }

    pub fn forget_old(&mut self) {
        while self.changes.len() > MIN_CHANGES && self.changes.front().is_some_and(|old| old.made.elapsed() > RETENTION)
        {
            self.forget_one();
        }
        self.changes.shrink_to(self.changes.len() * 2);
    }

    fn forget_one(&mut self) {
        if let Some(change) = self.changes.pop_front() {
            self.bytes -= change.weight();
            self.oldest = change.revision;
        }
    }
}
