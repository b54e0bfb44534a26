//! What the backend's tasks share, and the requests that they make of etcd.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use coracle_proto::etcd::{RangeRequest, TxnRequest};
use parking_lot::Mutex;
use tokio::sync::watch;
use tonic::{Code, Status};

use super::layout::{self, Layout};
use super::members::{Members, PROMPTLY};
use crate::store::backend::{Outage, Premise, Receipt, Record, Write};
use crate::store::{EtcdOptions, Key, Revision, StoreError, packing};

/// etcd takes at most 128 operations and, by default, 1.5 MiB in one request.
const BATCH_OBJECTS: usize = 128;
const BATCH_BYTES: usize = 1 << 20;

pub(super) struct Session {
    pub members: Members,
    pub prefix: String,
    /// The one that the cache was loaded from.
    pub layout: Mutex<Arc<Layout>>,
    /// This process's writes that have yet to come back through the watch.
    pub sent: Mutex<HashMap<Key, Vec<Sent>>>,
    pub outage: watch::Sender<Option<Outage>>,
}

pub(super) struct Sent {
    id: u64,
    /// What tells it from another apiserver's write. `None` for a delete.
    value: Option<Bytes>,
    pub record: Option<Record>,
    pub receipt: Option<Receipt>,
}

/// What etcd holds now, by a quorum's word.
pub(super) struct Head {
    /// `None` until the first apiserver has started.
    pub layout: Option<Layout>,
    /// etcd's own.
    pub revision: i64,
}

impl Session {
    pub fn new(options: &EtcdOptions) -> anyhow::Result<Self> {
        Ok(Self {
            members: Members::new(options)?,
            prefix: options.prefix().to_owned(),
            layout: Mutex::new(Layout::new(options.prefix(), 0).into()),
            sent: Mutex::default(),
            outage: watch::Sender::default(),
        })
    }

    pub async fn head(&self) -> Result<Head, StoreError> {
        let range = RangeRequest { key: Layout::key(&self.prefix), ..RangeRequest::default() };
        let found = self.members.range(range, PROMPTLY).await?;
        let layout = found.entries.first().map(|entry| Layout::read(&self.prefix, entry)).transpose();
        Ok(Head { layout: layout.map_err(StoreError::Foreign)?, revision: found.header.unwrap_or_default().revision })
    }

    pub async fn commit(&self, write: Write) -> Result<Revision, StoreError> {
        let layout = self.layout.lock().clone();
        let value = write.record.as_ref().map(|record| Bytes::from(packing::pack(&[], record)));
        let txn = transaction(&layout, &write, value.clone());
        let sent = Sent { id: rand::random(), value, record: write.record, receipt: write.receipt };
        let id = sent.id;
        self.sent.lock().entry(write.key.clone()).or_default().push(sent);
        let outcome = self.transact(txn).await;
        if outcome.is_err() {
            self.take(&write.key, |sent| sent.id == id);
        }
        Ok(layout.ours(outcome?))
    }

    /// The write that made a change, if it was this process's.
    pub fn claim(&self, key: &Key, value: Option<&Bytes>) -> Option<Sent> {
        self.take(key, |sent| sent.value.as_ref() == value)
    }

    fn take(&self, key: &Key, is_wanted: impl Fn(&Sent) -> bool) -> Option<Sent> {
        let mut all = self.sent.lock();
        let of_key = all.get_mut(key)?;
        let found = of_key.remove(of_key.iter().position(is_wanted)?);
        if of_key.is_empty() {
            all.remove(key);
        }
        Some(found)
    }

    /// No transaction could hold all the objects. So they go into a new set, which nobody reads until it is whole.
    pub async fn restore(&self, objects: Vec<(Key, Record)>, floor: Revision) -> Result<Revision, StoreError> {
        let (old, new) = (self.layout.lock().clone(), Layout::new(&self.prefix, floor));
        let write = |operations| self.transact(TxnRequest { comparisons: vec![old.holds()], operations });
        let install = async {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for (key, record) in objects {
                let (place, value) = (new.place_of(&key), packing::pack(&[], &record));
                if batch.len() == BATCH_OBJECTS || bytes + place.len() + value.len() > BATCH_BYTES {
                    write(std::mem::take(&mut batch)).await?;
                    bytes = 0;
                }
                bytes += place.len() + value.len();
                batch.push(layout::put(place, value.into()));
            }
            write(batch).await?;
            write(new.install()).await
        };
        let installed = install.await;
        // Nothing else would free the space. If the set is in force after all, the comparison spares it.
        let (start, end) = new.objects();
        if installed.is_err()
            && let Err(error) = write(vec![layout::delete(start, end)]).await
        {
            tracing::warn!("cannot delete what a failed restore has written; the next restore will: {error}");
        }
        Ok(new.ours(installed?))
    }

    /// Returns etcd's revision.
    pub async fn transact(&self, txn: TxnRequest) -> Result<i64, StoreError> {
        let outcome = self.members.txn(txn).await?;
        outcome.header.filter(|_| outcome.succeeded).map(|header| header.revision).ok_or(StoreError::Conflict)
    }
}

fn transaction(layout: &Layout, write: &Write, value: Option<Bytes>) -> TxnRequest {
    let place = layout.place_of(&write.key);
    let expected = write.expected.map_or(0, |revision| layout.etcds(revision));
    let mut comparisons = vec![layout.holds(), layout::written_at(place.clone(), expected)];
    let mut operations = vec![match value {
        Some(value) => layout::put(place, value),
        None => layout::delete(place, Bytes::new()),
    }];
    let mut fences = BTreeMap::new();
    for premise in &write.premises {
        match premise {
            Premise::Unchanged { key, revision } => {
                comparisons.push(layout::written_at(layout.place_of(key), layout.etcds(*revision)));
            }
            Premise::Unrivalled { family, topic, since } => {
                let earliest = fences.entry(layout.fence(family, topic)).or_insert(*since);
                *earliest = (*earliest).min(*since);
            }
        }
    }
    // Each rival writes the fence, so one key's revision tells whether there has been any.
    for (fence, since) in fences {
        comparisons.push(layout::not_written_after(fence.clone(), layout.etcds(since)));
        operations.push(layout::put(fence, Bytes::new()));
    }
    TxnRequest { comparisons, operations }
}

impl From<Status> for StoreError {
    fn from(status: Status) -> Self {
        match (status.code(), status.message()) {
            (Code::ResourceExhausted, message) if message.contains("space exceeded") => Self::SpaceAlarm,
            (Code::InvalidArgument, "etcdserver: request is too large") => Self::TooLarge,
            (Code::ResourceExhausted, message) if message.contains("larger than max") => Self::TooLarge,
            (Code::Unavailable, message) => Self::Unavailable(format!("etcd has no quorum within reach ({message})")),
            (_, message) => Self::Unavailable(format!("etcd says: {message}")),
        }
    }
}
