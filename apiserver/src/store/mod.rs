//! The cluster's state. Writes go to a durable [`Backend`]; reads and watches are served from a cache
//! in memory, which only the backend's feed of committed changes updates.

mod backend;
mod cache;
mod etcd;
mod filter;
mod locks;
mod mirror;
mod object;
mod options;
mod packing;
mod sled;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tokio::sync::watch;

use self::backend::{Backend, Write};
pub use self::backend::{Outage, Premise, Receipt, Record, Terms};
use self::cache::Cache;
pub use self::cache::{Describe, Event, EventType, Snapshot, Watch};
pub use self::filter::Filter;
use self::locks::KeyLocks;
pub use self::locks::Turn;
pub use self::mirror::{Mirror, Reflection};
pub use self::object::{Attributes, Draft, Encoded, Key, Stored};
pub use self::options::{EtcdOptions, StoreOptions};
use self::sled::OpenError;

/// A point in the one order of all changes; clients see it as a resourceVersion.
pub type Revision = u64;

/// How long a read waits for a revision that the cache has not reached.
const CATCH_UP: Duration = Duration::from_secs(3);
const RELOAD: Duration = Duration::from_secs(120);
/// How far a restore moves revisions at least, so that it passes those given out since its snapshot was saved.
const LEAP: Revision = 1_000_000_000;
const TIDY_PERIOD: Duration = Duration::from_secs(60);
const EXPIRY_BATCH: usize = 512;
const EXPIRY_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the object was changed by another write")]
    Conflict,
    #[error("other apiservers have changed what this write depends on; try again")]
    Outdated,
    #[error("too old resource version: {requested} ({oldest})")]
    Expired { requested: Revision, oldest: Revision },
    #[error("Too large resource version: {requested}, current: {current}")]
    Future { requested: Revision, current: Revision },
    #[error("the disk that holds the cluster's data has only {} MiB free; free some space on it", .available >> 20)]
    NoSpace { available: u64 },
    #[error("etcd has run out of its space quota; delete objects, then compact and defragment it and disarm its alarm")]
    SpaceAlarm,
    #[error("the object is larger than etcd's --max-request-bytes allows, even compressed")]
    TooLarge,
    #[error("{0}")]
    Foreign(String),
    #[error("malformed object: {0}")]
    Malformed(String),
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

pub struct Store {
    backend: Box<dyn Backend>,
    cache: Arc<Cache>,
    locks: KeyLocks,
}

impl Store {
    /// Opens or creates the store, and loads every object.
    pub async fn open(options: &StoreOptions, describe: Describe) -> anyhow::Result<Self> {
        if let Some(directory) = &options.data_dir {
            return Ok(Self::on_sled(directory, describe)?);
        }
        let cache = Arc::new(Cache::new(describe));
        let backend = etcd::Etcd::connect(&options.etcd, options.etcd_compaction_interval, cache.clone()).await?;
        Ok(Self { backend: Box::new(backend), cache, locks: KeyLocks::default() })
    }

    /// For a command, which must not wait for etcd, and has no use for selectors.
    pub async fn open_offline(options: &StoreOptions) -> anyhow::Result<Self> {
        options.etcd.check().await?;
        Self::open(options, Box::new(|_, _| Attributes::default())).await
    }

    fn on_sled(directory: &Path, describe: Describe) -> Result<Self, OpenError> {
        let cache = Arc::new(Cache::new(describe));
        let backend = sled::Sled::open(directory, cache.clone())?;
        Ok(Self { backend: Box::new(backend), cache, locks: KeyLocks::default() })
    }

    /// Whether other apiservers may be writing to it too.
    pub fn is_shared(&self) -> bool {
        self.backend.is_shared()
    }

    /// The revision that reads reflect.
    pub fn revision(&self) -> Revision {
        self.cache.revision()
    }

    /// Why no write at all can be committed, for as long as that is so.
    pub fn outage(&self) -> watch::Receiver<Option<Outage>> {
        self.backend.outage()
    }

    /// Waits until reads reflect every write that has been acknowledged so far.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        self.await_feed(self.backend.revision().await?, CATCH_UP).await
    }

    async fn await_feed(&self, revision: Revision, patience: Duration) -> Result<(), StoreError> {
        // A client may have heard of a change by its watch, while the mirrors have yet to be offered it.
        if self.cache.revision_between_batches() < revision
            && tokio::time::timeout(patience, self.cache.reach(revision)).await.is_err()
        {
            return Err(StoreError::Unavailable(format!("its changes have not arrived within {patience:?}")));
        }
        Ok(())
    }

    /// Waits, briefly, until reads reflect `revision`.
    pub async fn reach(&self, revision: Revision) -> Result<(), StoreError> {
        let reached = self.await_feed(revision, CATCH_UP).await;
        reached.map_err(|_| StoreError::Future { requested: revision, current: self.cache.revision() })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Stored>> {
        self.cache.get(key)
    }

    /// All objects of `resource` as they are now.
    pub fn snapshot(&self, resource: &str) -> Snapshot {
        self.cache.snapshot(resource)
    }

    /// All objects of every resource, at one revision.
    pub fn everything(&self) -> (Revision, Vec<Arc<Stored>>) {
        let (revision, snapshots) = self.cache.everything();
        let all = Filter::default();
        (revision, snapshots.iter().flat_map(|snapshot| snapshot.select(&all, None)).cloned().collect())
    }

    /// All objects of `resource` as they were at `revision`, which the cache must have reached.
    pub fn snapshot_at(&self, resource: &str, revision: Revision) -> Result<Snapshot, StoreError> {
        self.cache.snapshot_at(resource, revision)
    }

    /// Keeps `snapshot` available to [`Self::snapshot_at`] for some minutes, however much changes meanwhile.
    pub fn pin(&self, snapshot: &Snapshot) {
        self.cache.pin(snapshot);
    }

    /// The changes after `revision` that concern `filter`.
    pub fn watch_after(&self, resource: &str, filter: Filter, revision: Revision) -> Result<Watch, StoreError> {
        self.cache.watch_after(resource, filter, revision)
    }

    /// The present state, and the changes that follow it with no gap.
    pub fn watch_from_now(&self, resource: &str, filter: Filter) -> (Snapshot, Watch) {
        self.cache.watch_from_now(resource, filter)
    }

    /// Waits for the other writers of `key` in this process. Take a turn before reading an object to rewrite it.
    pub async fn turn(&self, key: &Key) -> Turn<'_> {
        self.locks.turn(key).await
    }

    /// Stores a new object; a [`StoreError::Conflict`] means that the key is taken.
    pub async fn create(&self, key: Key, draft: Draft, terms: Terms) -> Result<Revision, StoreError> {
        self.commit(key, None, Some(draft), true, terms).await
    }

    /// Replaces `current`. A write that `leads_to_deletion` is accepted even when space is short.
    pub async fn replace(
        &self,
        current: &Stored,
        draft: Draft,
        leads_to_deletion: bool,
        terms: Terms,
    ) -> Result<Revision, StoreError> {
        let grows = !leads_to_deletion && draft.encoded.json().len() > current.json().len();
        self.commit(current.key.clone(), Some(current.revision), Some(draft), grows, terms).await
    }

    pub async fn delete(&self, current: &Stored, terms: Terms) -> Result<Revision, StoreError> {
        self.commit(current.key.clone(), Some(current.revision), None, false, terms).await
    }

    /// Keeps a struct for the apiservers' own use, in place of `current`.
    pub async fn note(
        &self,
        key: Key,
        current: Option<&Stored>,
        fields: &impl Serialize,
        expires: Option<Timestamp>,
    ) -> Result<Revision, StoreError> {
        let mut object = json!({"metadata": {"resourceVersion": ""}});
        json_patch::merge(&mut object, &json!(fields));
        let encoded = Encoded::new(object.to_string().into())?;
        let draft = Draft { encoded, attributes: Attributes::default(), expires };
        self.commit(key, current.map(|current| current.revision), Some(draft), true, Terms::default()).await
    }

    /// Whatever the outcome, the cache then shows it: the write itself, or the one that it lost to.
    async fn commit(
        &self,
        key: Key,
        expected: Option<Revision>,
        draft: Option<Draft>,
        grows: bool,
        Terms { premises, receipt }: Terms,
    ) -> Result<Revision, StoreError> {
        let write = Write { key: key.clone(), expected, record: draft.map(Into::into), grows, premises, receipt };
        match self.backend.commit(write).await {
            Ok(revision) => self.await_feed(revision, CATCH_UP).await.map(|()| revision),
            Err(StoreError::Conflict) => {
                self.catch_up().await?;
                let is_as_expected = || self.get(&key).map(|current| current.revision) == expected;
                Err(if self.is_shared() && is_as_expected() { StoreError::Outdated } else { StoreError::Conflict })
            }
            Err(error) => Err(error),
        }
    }

    /// Replaces every object by those that were saved at revision `saved`. Every watch ends, and none can be resumed.
    pub async fn restore(&self, objects: Vec<(Key, Record)>, saved: Revision) -> Result<(), StoreError> {
        // By the clock too, or two clusters that were started from one snapshot would give out the same revisions.
        let floor = (saved.max(self.revision()) + LEAP).max(Timestamp::now().as_microsecond().unsigned_abs());
        self.await_feed(self.backend.restore(objects, floor).await?, RELOAD).await
    }

    /// Deletes objects as they expire and releases old history. Runs until dropped.
    pub async fn maintain(&self) {
        let mut tidy = tokio::time::interval(TIDY_PERIOD);
        loop {
            let until = |expiry: Timestamp| Timestamp::now().duration_until(expiry).try_into().unwrap_or_default();
            let wait = self.cache.next_expiry().map_or(TIDY_PERIOD, until).min(TIDY_PERIOD);
            tokio::select! {
                () = tokio::time::sleep(wait) => self.expire().await,
                () = self.cache.earlier_expiry() => {}
                _ = tidy.tick() => self.cache.tidy(),
            }
        }
    }

    async fn expire(&self) {
        let due = self.cache.expired(Timestamp::now(), EXPIRY_BATCH);
        let outcomes = join_all(due.iter().map(|object| self.delete(object, Terms::default()))).await;
        // A conflict means that the object was rewritten, which gave it a new expiry.
        if let Some(error) = outcomes.into_iter().filter_map(Result::err).find(|error| *error != StoreError::Conflict) {
            tracing::warn!(%error, "cannot delete expired objects; will try again");
            tokio::time::sleep(EXPIRY_RETRY).await;
        }
    }
}
