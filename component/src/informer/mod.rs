//! Informers: a live, indexed copy of one kind's objects, which tells its listeners of each change.

mod cache;
mod reflector;
mod shared;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::cache::Cache;
use self::reflector::{Reflector, Sink};
pub use self::shared::Informers;
use crate::client::{Client, Filter, PartialObject, Readable, Resource};

#[derive(Clone, Debug, PartialEq)]
pub enum Change<K> {
    Added(Arc<K>),
    /// Both have the same UID. An object replaced by one of the same name is deleted, then added.
    Updated {
        old: Arc<K>,
        new: Arc<K>,
    },
    /// The object as it was last seen.
    Deleted(Arc<K>),
}

impl<K> Change<K> {
    /// The latest that is known of the object.
    pub fn object(&self) -> &Arc<K> {
        match self {
            Self::Added(object) | Self::Updated { new: object, .. } | Self::Deleted(object) => object,
        }
    }

    /// The object before the change, if it existed.
    pub fn before(&self) -> Option<&Arc<K>> {
        match self {
            Self::Added(_) => None,
            Self::Updated { old, .. } | Self::Deleted(old) => Some(old),
        }
    }

    /// The object after the change, if it still exists.
    pub fn after(&self) -> Option<&Arc<K>> {
        match self {
            Self::Added(new) | Self::Updated { new, .. } => Some(new),
            Self::Deleted(_) => None,
        }
    }
}

/// How an informer stands with the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// The first list is in the cache, and listeners have heard of all of it.
    pub synced: bool,
    /// A watch is open, or the last attempt at one has not failed.
    pub connected: bool,
}

type Listener<K> = Box<dyn FnMut(&Change<K>) + Send>;

/// What the reflector writes and the informer's holders read.
struct State<K> {
    cache: RwLock<Cache<K>>,
    /// Held from before the cache changes until all have been told, so that a new listener misses nothing.
    listeners: Mutex<Vec<Listener<K>>>,
    /// The revision that listeners have been told of.
    told: watch::Sender<u64>,
    trim: fn(&mut K),
}

/// Cheap to clone. The watch ends when the last clone is dropped.
pub struct Informer<K> {
    state: Arc<State<K>>,
    link: watch::Receiver<Link>,
    _reflector: Arc<AbortOnDropHandle<()>>,
}

impl<K> Clone for Informer<K> {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), link: self.link.clone(), _reflector: self._reflector.clone() }
    }
}

impl Informer<PartialObject> {
    /// Starts following only the metadata of any kind.
    pub fn start_metadata(client: &Client, resource: Resource, filter: Filter) -> Self {
        Self::spawn(client, resource, filter, true, |_| {})
    }
}

impl<K: Readable> Informer<K> {
    /// Starts following the objects that `filter` admits. For all of a kind, share one through `Informers`.
    pub fn start(client: &Client, filter: Filter) -> Self {
        Self::start_trimmed(client, filter, |_| {})
    }

    /// The same, where `trim` drops from each object what nobody will read.
    pub fn start_trimmed(client: &Client, filter: Filter, trim: fn(&mut K)) -> Self {
        Self::spawn(client, Resource::of::<K>(), filter, false, trim)
    }

    fn spawn(client: &Client, resource: Resource, filter: Filter, metadata_only: bool, trim: fn(&mut K)) -> Self {
        let state = Arc::new(State {
            cache: RwLock::new(Cache::new()),
            listeners: Mutex::default(),
            told: Default::default(),
            trim,
        });
        let (sender, link) = watch::channel(Link::default());
        let reflector =
            Reflector { client: client.clone(), resource, filter, metadata_only, sink: state.clone(), link: sender };
        Self { state, link, _reflector: Arc::new(AbortOnDropHandle::new(tokio::spawn(reflector.run()))) }
    }

    /// Calls `listener` for each object already cached, as added, and then for each change, in order.
    ///
    /// It runs after the cache has changed and may read it. It holds up the watch, so it should only queue work.
    pub fn on_change(&self, mut listener: impl FnMut(&Change<K>) + Send + 'static) {
        let mut listeners = self.state.listeners.lock();
        self.list().into_iter().for_each(|object| listener(&Change::Added(object)));
        listeners.push(Box::new(listener));
    }

    /// Files each object under the values that `values_of` gives. Callers who give the same `name` share one index.
    pub fn index(&self, name: &'static str, values_of: fn(&K) -> Vec<String>) -> Index<K> {
        self.state.cache.write().add_index(name, values_of);
        Index { informer: self.clone(), name }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.state.cache.read().get(key)
    }

    /// Every object, in key order.
    pub fn list(&self) -> Vec<Arc<K>> {
        self.state.cache.read().list()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        self.state.cache.read().in_namespace(namespace)
    }

    /// The cache holds every write to this kind up to this revision.
    pub fn revision(&self) -> u64 {
        self.state.cache.read().revision
    }

    /// Waits until the cache holds, and listeners have heard of, the write to this kind that got `revision`.
    pub async fn reached(&self, revision: u64) {
        // The sender lives as long as `self`, so the wait cannot fail.
        self.state.told.subscribe().wait_for(|told| *told >= revision).await.ok();
    }

    pub async fn synced(&self) {
        wait_until_synced(self.link()).await;
    }

    /// Resolves once `found` gives something. It is asked at once, and after each change.
    pub async fn until<T>(&self, mut found: impl FnMut() -> Option<T>) -> T {
        let changed = Arc::new(tokio::sync::Notify::new());
        let notifier = changed.clone();
        self.on_change(move |_| notifier.notify_one());
        loop {
            if let Some(found) = found() {
                return found;
            }
            changed.notified().await;
        }
    }

    pub fn link(&self) -> watch::Receiver<Link> {
        self.link.clone()
    }
}

async fn wait_until_synced(mut link: watch::Receiver<Link>) {
    // A reflector that has ended leaves an empty cache, which must never be taken for an empty cluster.
    if link.wait_for(|link| link.synced).await.is_err() {
        std::future::pending().await
    }
}

/// Finds an informer's objects by some value of theirs, without a scan.
pub struct Index<K> {
    informer: Informer<K>,
    name: &'static str,
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { informer: self.informer.clone(), name: self.name }
    }
}

impl<K: Readable> Index<K> {
    /// The objects filed under `value`, in key order.
    pub fn get(&self, value: &str) -> Vec<Arc<K>> {
        self.informer.state.cache.read().filed_under(self.name, value)
    }

    /// How many there are, at a cost that does not depend on it.
    pub fn count(&self, value: &str) -> usize {
        self.informer.state.cache.read().count_under(self.name, value)
    }
}

impl<K: Readable> State<K> {
    fn change(&self, edit: impl FnOnce(&mut Cache<K>) -> Vec<Change<K>>) {
        let mut listeners = self.listeners.lock();
        let changes = edit(&mut self.cache.write());
        for change in &changes {
            listeners.iter_mut().for_each(|listener| listener(change));
        }
        self.told.send_replace(self.cache.read().revision);
    }

    /// One object that cannot be read is left out, and does not hold up the rest. No component needs `managedFields`.
    fn decode(&self, json: &str) -> Option<K> {
        let decoded = serde_json::from_slice(&coracle_api::managed_fields::without(json.as_bytes()));
        let complain = |error: &_| {
            let key = serde_json::from_str::<PartialObject>(json).unwrap_or_default().key();
            tracing::error!("ignoring {} {key}, which cannot be read: {error}", K::KIND);
        };
        let mut object = decoded.inspect_err(complain).ok()?;
        (self.trim)(&mut object);
        Some(object)
    }
}

impl<K: Readable> Sink for State<K> {
    fn replace(&self, objects: &[&str], revision: u64) {
        let objects = objects.iter().filter_map(|json| self.decode(json)).collect();
        self.change(|cache| cache.replace(objects, revision));
    }

    fn put(&self, json: &str) {
        if let Some(object) = self.decode(json) {
            self.change(|cache| cache.put(object));
        }
    }

    fn remove(&self, json: &str) {
        if let Some(object) = self.decode(json) {
            self.change(|cache| cache.remove(object));
        }
    }

    fn advance(&self, revision: u64) {
        self.change(|cache| {
            cache.revision = revision;
            Vec::new()
        });
    }

    fn revision(&self) -> u64 {
        self.cache.read().revision
    }
}
