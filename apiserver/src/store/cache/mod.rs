//! Every live object, in memory once, with each resource's recent history and open watches.

mod headings;
mod history;
mod snapshot;
mod watchers;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::history::{Change, History, RETENTION};
pub use self::history::{Event, EventType};
use self::snapshot::Objects;
pub use self::snapshot::Snapshot;
pub use self::watchers::Watch;
use self::watchers::{Inbox, Slot, Watcher, Watchers};
use super::backend::{Committed, Feed, Record};
use super::{Attributes, Filter, Key, Revision, StoreError, Stored};

/// How many paginated lists of one resource keep their snapshot. Further ones rely on the history.
const MAX_PINNED: usize = 32;
const LOAD_BATCH: usize = 512;

/// Finds the labels and selectable fields in an object's JSON.
pub type Describe = Box<dyn Fn(&Key, &[u8]) -> Attributes + Send + Sync>;

pub(super) struct Cache {
    state: RwLock<State>,
    /// Changes only while `state` is locked for writing, so whoever holds that lock sees the two agree.
    revision: watch::Sender<Revision>,
    earlier_expiry: Notify,
    describe: Describe,
}

#[derive(Default)]
struct State {
    resources: HashMap<String, Resource>,
    expiries: BTreeSet<(Timestamp, Key)>,
    /// Where history begins.
    loaded_at: Revision,
}

struct Resource {
    objects: Objects,
    history: History,
    watchers: Watchers,
    pinned: VecDeque<(Snapshot, Instant)>,
}

impl State {
    fn resource(&mut self, name: &str) -> &mut Resource {
        self.resources.entry(name.to_owned()).or_insert_with(|| Resource {
            objects: Objects::default(),
            history: History::starting_at(self.loaded_at),
            watchers: Watchers::default(),
            pinned: VecDeque::new(),
        })
    }

    fn get(&self, key: &Key) -> Option<Arc<Stored>> {
        self.resources.get(key.resource())?.objects.get(key).cloned()
    }

    fn set(&mut self, key: &Key, object: Option<Arc<Stored>>) -> Option<Arc<Stored>> {
        let expires = object.as_ref().and_then(|object| object.expires);
        let previous = self.resource(key.resource()).objects.set(key, object);
        if let Some(expiry) = previous.as_ref().and_then(|previous| previous.expires) {
            self.expiries.remove(&(expiry, key.clone()));
        }
        self.expiries.extend(expires.map(|expiry| (expiry, key.clone())));
        previous
    }

    fn cut_off_watchers(&mut self) {
        self.resources.values_mut().for_each(|resource| resource.watchers = Watchers::default());
    }

    fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.first().map(|(expiry, _)| *expiry)
    }
}

impl Cache {
    pub fn new(describe: Describe) -> Self {
        Self { state: RwLock::default(), revision: watch::Sender::new(0), earlier_expiry: Notify::new(), describe }
    }

    pub fn revision(&self) -> Revision {
        *self.revision.borrow()
    }

    /// No less than that of any event which a watcher has had. In the midst of a batch, [`Self::revision`] is less.
    pub fn revision_between_batches(&self) -> Revision {
        let _no_batch = self.state.read();
        self.revision()
    }

    pub async fn reach(&self, revision: Revision) {
        // Waiting fails only without a sender, and `self` has one.
        let _ = self.revision.subscribe().wait_for(|reached| *reached >= revision).await;
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Stored>> {
        self.state.read().get(key)
    }

    pub fn snapshot(&self, resource: &str) -> Snapshot {
        self.snapshot_of(&self.state.read(), resource)
    }

    pub fn everything(&self) -> (Revision, Vec<Snapshot>) {
        let state = self.state.read();
        let names = BTreeSet::from_iter(state.resources.keys());
        (self.revision(), names.into_iter().map(|name| self.snapshot_of(&state, name)).collect())
    }

    pub fn snapshot_at(&self, name: &str, revision: Revision) -> Result<Snapshot, StoreError> {
        let mut state = self.state.write();
        let resource = state.resource(name);
        if let Some((pinned, _)) = resource.pinned.iter().find(|(pinned, _)| pinned.revision == revision) {
            return Ok(pinned.clone());
        }
        let mut objects = resource.objects.clone();
        let undo: Vec<_> =
            resource.history.after(revision)?.rev().map(|change| (change.key.clone(), change.before.clone())).collect();
        drop(state);
        for (key, before) in undo {
            objects.set(&key, before);
        }
        Ok(Snapshot { revision, resource: name.to_owned(), objects })
    }

    pub fn pin(&self, snapshot: &Snapshot) {
        let mut state = self.state.write();
        let pinned = &mut state.resource(&snapshot.resource).pinned;
        if pinned.iter().all(|(other, _)| other.revision != snapshot.revision) {
            pinned.push_front((snapshot.clone(), Instant::now()));
            pinned.truncate(MAX_PINNED);
        }
    }

    pub fn watch_after(self: &Arc<Self>, name: &str, filter: Filter, after: Revision) -> Result<Watch, StoreError> {
        let (watcher, inbox) = Watcher::new(filter, after);
        let mut state = self.state.write();
        let resource = state.resource(name);
        let slot = resource.watchers.add(watcher, resource.history.after(after)?);
        Ok(self.watch(name, slot, inbox))
    }

    pub fn watch_from_now(self: &Arc<Self>, name: &str, filter: Filter) -> (Snapshot, Watch) {
        let mut state = self.state.write();
        let snapshot = self.snapshot_of(&state, name);
        let (watcher, inbox) = Watcher::new(filter, snapshot.revision);
        let slot = state.resource(name).watchers.add(watcher, std::iter::empty());
        (snapshot, self.watch(name, slot, inbox))
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.state.read().next_expiry()
    }

    /// Resolves when [`Self::next_expiry`] has moved closer.
    pub async fn earlier_expiry(&self) {
        self.earlier_expiry.notified().await;
    }

    pub fn expired(&self, now: Timestamp, limit: usize) -> Vec<Arc<Stored>> {
        let state = self.state.read();
        let due = state.expiries.iter().take_while(|(expiry, _)| *expiry <= now).take(limit);
        due.filter_map(|(_, key)| state.get(key)).collect()
    }

    /// Releases the history and snapshots that have outlived their retention.
    pub fn tidy(&self) {
        for resource in self.state.write().resources.values_mut() {
            resource.history.forget_old();
            resource.pinned.retain(|(_, since)| since.elapsed() <= RETENTION);
        }
    }

    fn snapshot_of(&self, state: &State, resource: &str) -> Snapshot {
        let objects = state.resources.get(resource).map(|resource| resource.objects.clone()).unwrap_or_default();
        Snapshot { revision: self.revision(), resource: resource.to_owned(), objects }
    }

    fn watch(self: &Arc<Self>, resource: &str, slot: Slot, inbox: Inbox) -> Watch {
        Watch { cache: self.clone(), resource: resource.to_owned(), slot, inbox }
    }

    fn unwatch(&self, resource: &str, slot: &Slot) {
        self.state.write().resource(resource).watchers.remove(slot);
    }

    fn stored(&self, key: &Key, revision: Revision, record: Record) -> Arc<Stored> {
        let encoded = record.encoded.at(revision);
        let attributes = record.attributes.unwrap_or_else(|| (self.describe)(key, encoded.json()));
        Arc::new(Stored { key: key.clone(), revision, encoded, attributes, expires: record.expires })
    }
}

impl Feed for Cache {
    fn load(&self, objects: Vec<(Key, Revision, Record)>, revision: Revision) {
        let fresh = Mutex::new(State { loaded_at: revision, ..State::default() });
        // Finding their attributes is most of the time that a restart takes.
        let helpers = std::thread::available_parallelism().map_or(1, usize::from).min(objects.len() / LOAD_BATCH);
        let waiting = Mutex::new(objects.into_iter());
        let next_batch = || Vec::from_iter(waiting.lock().by_ref().take(LOAD_BATCH));
        let work = || {
            while let batch = next_batch()
                && !batch.is_empty()
            {
                let batch = batch.into_iter().map(|(key, revision, record)| self.stored(&key, revision, record));
                let (batch, mut state) = (Vec::from_iter(batch), fresh.lock());
                batch.into_iter().for_each(|object| drop(state.set(&object.key.clone(), Some(object))));
            }
        };
        std::thread::scope(|scope| {
            (1..helpers).for_each(|_| drop(scope.spawn(work)));
            work();
        });
        let mut state = self.state.write();
        // Before the revision moves, or what follows a watch would pass for up to date.
        state.cut_off_watchers();
        let forgotten = std::mem::replace(&mut *state, fresh.into_inner());
        self.revision.send_replace(revision);
        drop((state, forgotten));
        self.earlier_expiry.notify_one();
    }

    fn interrupt(&self) {
        self.state.write().cut_off_watchers();
    }

    fn publish(&self, changes: Vec<Committed>, last: Revision) {
        let prepare = |Committed { key, revision, record, receipt }| {
            let after = record.map(|record| self.stored(&key, revision, record));
            (key, revision, after, receipt)
        };
        let changes: Vec<_> = changes.into_iter().map(prepare).collect();

        let mut state = self.state.write();
        let awaited_expiry = state.next_expiry().unwrap_or(Timestamp::MAX);
        for (key, revision, after, receipt) in changes {
            let before = state.set(&key, after.clone());
            if let Some(receipt) = receipt {
                receipt(before.clone(), after.clone());
            }
            let resource = state.resource(key.resource());
            let change = Change::new(key, revision, before, after);
            resource.watchers.notify(&change);
            resource.history.record(change);
        }
        self.revision.send_replace(last);
        if state.next_expiry().is_some_and(|expiry| expiry < awaited_expiry) {
            self.earlier_expiry.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;
    use crate::store::{Encoded, Receipt};

    fn creation(revision: Revision, receipt: Option<Receipt>) -> Committed {
        let encoded = Encoded::new(r#"{"metadata":{"resourceVersion":""}}"#.into()).unwrap();
        let record = Some(Record { encoded, expires: None, attributes: None });
        Committed { key: Key::new("pods", "x", &revision.to_string()), revision, record, receipt }
    }

    /// A client would resume from such a bookmark, and be sent the event again.
    #[test]
    fn a_bookmark_in_the_midst_of_a_batch_is_not_behind_an_event() {
        let cache = Arc::new(Cache::new(Box::new(|_, _| Attributes::default())));
        let (_, mut watch) = cache.watch_from_now("pods", Filter::default());
        let ((midway, is_midway), (asked, has_asked)) = (mpsc::channel(), mpsc::channel::<()>());
        let has_asked = Mutex::new(has_asked);
        let hold_the_batch: Receipt = Box::new(move |_, _| {
            midway.send(()).unwrap();
            has_asked.lock().recv_timeout(Duration::from_millis(100)).ok();
        });
        std::thread::scope(|scope| {
            scope.spawn(|| cache.publish(vec![creation(1, None), creation(2, Some(hold_the_batch))], 2));
            is_midway.recv().unwrap();
            let delivered = watch.try_next().unwrap().revision;
            let bookmark = watch.progress();
            drop(asked);
            assert!(bookmark.is_none_or(|bookmark| bookmark >= delivered), "{bookmark:?}");
        });
    }
}
