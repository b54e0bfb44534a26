//! Feeds the cache from etcd: loads every object, then watches, and loads again only if history has been lost.
//!
//! The watch is of all of etcd's keys, other programs' too. Each revision then comes with an event, so the cache
//! reaches every revision that a read may have to wait for.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use coracle_component::backoff::Backoff;
use coracle_proto::etcd::watch_response::Event;
use coracle_proto::etcd::watch_response::event::Kind;
use coracle_proto::etcd::{RangeRequest, TxnRequest};

use super::layout::Layout;
use super::session::{Head, Session};
use crate::store::backend::{Committed, Outage, Record, SharedFeed};
use crate::store::{Key, LEAP, StoreError, packing};

const PAGE_OBJECTS: i64 = 1000;
const PAGE_TIME: Duration = Duration::from_secs(60);
const RETRY: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(500));

pub(super) struct Follower {
    pub session: Arc<Session>,
    pub feed: SharedFeed,
    /// etcd's revision up to which the feed has had everything. `None` if it must load.
    pub reached: Option<i64>,
}

impl Follower {
    /// Waits for etcd for as long as it takes, and loads it.
    pub async fn start(&mut self) -> Result<(), StoreError> {
        let mut retry = RETRY;
        loop {
            match self.rejoin().await {
                Err(StoreError::Unavailable(why)) => tracing::warn!("waiting for the store: {why}"),
                outcome => return outcome.map(drop),
            }
            retry.wait().await;
        }
    }

    pub async fn run(mut self) -> Infallible {
        let mut retry = RETRY;
        loop {
            let before = self.reached;
            match self.rejoin().await {
                Ok(reached) => {
                    if self.session.outage.send_if_modified(|outage| outage.take().is_some()) {
                        tracing::info!("etcd has a quorum again");
                    }
                    if let Err(error) = self.watch(reached).await {
                        tracing::info!("the watch of etcd has ended, and will be resumed: {error}");
                    }
                }
                Err(error) => {
                    if self.session.outage.send_if_modified(|outage| outage.replace(Outage::NoQuorum).is_none()) {
                        tracing::warn!("{error}");
                        self.feed.interrupt();
                    }
                }
            }
            if self.reached != before {
                retry.reset();
            }
            retry.wait().await;
        }
    }

    /// Finds a member that is with a quorum, and returns the revision to watch from.
    async fn rejoin(&mut self) -> Result<i64, StoreError> {
        loop {
            let Head { layout, revision } = self.session.head().await?;
            let Some(layout) = layout else {
                self.propose(Layout::new(&self.session.prefix, 0)).await?;
                continue;
            };
            let known = self.session.layout.lock().clone();
            match self.reached {
                // etcd was restored from its own backup. Clients would not notice revisions that came a second time.
                Some(reached) if layout.ours(revision) < known.ours(reached) => {
                    self.propose(layout.above(known.ours(reached) + LEAP)).await?;
                    continue;
                }
                Some(reached) if *known == layout => return Ok(reached),
                _ => {}
            }
            self.load(layout, revision).await?;
            return Ok(*self.reached.insert(revision));
        }
    }

    /// Another apiserver may be quicker, which is as good.
    async fn propose(&self, layout: Layout) -> Result<(), StoreError> {
        let proposal = TxnRequest { comparisons: vec![layout.holds()], operations: layout.install() };
        match self.session.transact(proposal).await {
            Ok(_) | Err(StoreError::Conflict) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn load(&self, layout: Layout, revision: i64) -> Result<(), StoreError> {
        let ((mut key, range_end), mut objects) = (layout.objects(), Vec::new());
        loop {
            let range = RangeRequest { key, range_end: range_end.clone(), limit: PAGE_OBJECTS, revision };
            let page = self.session.members.range(range, PAGE_TIME).await?;
            objects.extend(page.entries.iter().filter_map(|entry| {
                let key = layout.object_at(&entry.key)?;
                read(&key, &entry.value).map(|record| (key, layout.ours(entry.mod_revision), record))
            }));
            let Some(last) = page.entries.last().filter(|_| page.more) else { break };
            key = [&last.key[..], &[0]].concat().into();
        }
        let (feed, revision) = (self.feed.clone(), layout.ours(revision));
        *self.session.layout.lock() = layout.into();
        let loaded = tokio::task::spawn_blocking(move || feed.load(objects, revision)).await;
        self.session.sent.lock().clear();
        loaded.map_err(|error| StoreError::Unavailable(error.to_string()))
    }

    /// Returns when the member has been left, or the objects must be loaded again.
    async fn watch(&mut self, reached: i64) -> Result<(), StoreError> {
        let mut turns = self.session.members.turns();
        // An older etcd leaves the deletes out of a compacted revision, yet lets a watch start there without a word.
        // So the watch starts at a revision that is not needed.
        let mut responses = self.session.members.watch(reached).await?;
        let is_new = |event: &&Event| event.entry.as_ref().is_some_and(|entry| entry.mod_revision > reached);
        let (layout, layout_key) = (self.session.layout.lock().clone(), Layout::key(&self.session.prefix));
        loop {
            let response = tokio::select! {
                response = responses.message() => response?,
                _ = turns.changed() => None,
            };
            let Some(response) = response else { return Ok(()) };
            let events = response.events.iter().filter(is_new);
            let mut entries = events.clone().filter_map(|event| event.entry.as_ref());
            if response.compact_revision != 0 || entries.clone().any(|entry| entry.key == layout_key) {
                tracing::info!("loading every object again, since etcd was compacted or the cluster restored");
                self.reached = None;
                return Ok(());
            }
            if response.canceled {
                return Err(StoreError::Unavailable(response.cancel_reason));
            }
            if let Some(last) = entries.next_back().map(|entry| entry.mod_revision) {
                let changes = events.filter_map(|event| self.change(&layout, event));
                self.feed.publish(changes.collect(), layout.ours(last));
                self.reached = Some(last);
            }
        }
    }

    fn change(&self, layout: &Layout, event: &Event) -> Option<Committed> {
        let entry = event.entry.as_ref()?;
        let (key, value) = (layout.object_at(&entry.key)?, Some(&entry.value).filter(|_| event.kind() == Kind::Put));
        let (record, receipt) = match self.session.claim(&key, value) {
            Some(own) => (own.record, own.receipt),
            None => (value.and_then(|value| read(&key, value)), None),
        };
        Some(Committed { key, revision: layout.ours(entry.mod_revision), record, receipt })
    }
}

fn read(key: &Key, value: &[u8]) -> Option<Record> {
    let complain = |cause: &String| tracing::error!(%key, "leaving out what etcd has, which is no object: {cause}");
    packing::unpack(value).inspect_err(complain).ok()
}
