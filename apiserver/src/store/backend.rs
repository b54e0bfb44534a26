//! What the store needs from whatever makes it durable.

use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::watch;

use super::{Attributes, Draft, Encoded, Key, Revision, StoreError, Stored};

pub trait Backend: Send + Sync {
    /// Commits `write` if the revision it expects still holds, and gives it a revision of its own.
    /// Succeeds only once the write is durable.
    fn commit(&self, write: Write) -> BoxFuture<'_, Result<Revision, StoreError>>;

    /// Replaces every object in one step, under revisions above `floor`, and returns the last of those.
    fn restore(&self, objects: Vec<(Key, Record)>, floor: Revision) -> BoxFuture<'_, Result<Revision, StoreError>>;

    /// The revision of the last committed change.
    fn revision(&self) -> BoxFuture<'_, Result<Revision, StoreError>>;

    /// Why no write at all can be committed, for as long as that is so.
    fn outage(&self) -> watch::Receiver<Option<Outage>>;

    /// Whether other apiservers may be writing to it too.
    fn is_shared(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Outage {
    #[error("the disk that holds the cluster's data has stopped answering")]
    Stalled,
    #[error("the disk that holds the cluster's data is too full even to delete objects; free some space")]
    Full,
    #[error("no member of etcd that has a quorum can be reached")]
    NoQuorum,
}

/// Where a backend delivers first everything that it holds, and then every committed change in order.
pub trait Feed: Send + Sync {
    /// Starts from these objects, as they were at `revision`. Whatever came before is forgotten.
    fn load(&self, objects: Vec<(Key, Revision, Record)>, revision: Revision);

    /// Goes on to `revision`, by these changes.
    fn publish(&self, changes: Vec<Committed>, revision: Revision);

    /// Changes have stopped coming though there may be some, so watchers had better go elsewhere.
    fn interrupt(&self);
}

pub type SharedFeed = Arc<dyn Feed>;

/// Is given the object before and after a write, when that is published. Other writes wait for it, so it must be quick.
pub type Receipt = Box<dyn FnOnce(Option<Arc<Stored>>, Option<Arc<Stored>>) + Send + Sync>;

/// Something that a write was decided on, and that another apiserver could undo meanwhile. Within one process, locks
/// see to that.
pub enum Premise {
    /// This object is still as it was read.
    Unchanged { key: Key, revision: Revision },
    /// No other write with this premise about this topic, such as one node port, has been committed after `since`.
    Unrivalled { family: &'static str, topic: String, since: Revision },
}

/// What goes with a write, apart from its content.
#[derive(Default)]
pub struct Terms {
    pub premises: Vec<Premise>,
    pub receipt: Option<Receipt>,
}

pub struct Write {
    pub key: Key,
    /// The revision that the object must have; `None` if it must not exist.
    pub expected: Option<Revision>,
    /// `None` deletes the object.
    pub record: Option<Record>,
    /// Whether the write adds data, and so must be refused when space is short.
    pub grows: bool,
    /// Only a backend that is shared is given any.
    pub premises: Vec<Premise>,
    pub receipt: Option<Receipt>,
}

pub struct Committed {
    pub key: Key,
    pub revision: Revision,
    pub record: Option<Record>,
    pub receipt: Option<Receipt>,
}

/// What a backend keeps of an object.
#[derive(Clone, Debug)]
pub struct Record {
    pub encoded: Encoded,
    pub expires: Option<Timestamp>,
    /// Never persisted. A backend that hands them back with a change saves the cache from parsing the object.
    pub attributes: Option<Attributes>,
}

impl From<Draft> for Record {
    fn from(draft: Draft) -> Self {
        Self { encoded: draft.encoded, expires: draft.expires, attributes: Some(draft.attributes) }
    }
}
