//! Everything that a run did and saw. The checks read this and nothing else.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::faults::Family;
use super::object::{Counter, Kind, Object, Revision};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub seed: u64,
    pub namespace: String,
    /// Whether the nodes run real containers, and so have something to leak.
    pub real_nodes: bool,
    pub faults: Vec<Injection>,
    pub operations: Vec<Operation>,
    pub streams: Vec<Stream>,
    pub inventories: Vec<Inventory>,
    /// The last look at the cluster after the faults, if the apiserver ever answered again.
    pub ending: Option<Ending>,
}

/// Microseconds since the run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Moment(pub u128);

impl From<Duration> for Moment {
    fn from(elapsed: Duration) -> Self {
        Self(elapsed.as_micros())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("{}.{:03}s", self.0 / 1_000_000, self.0 / 1000 % 1000))
    }
}

/// A fault that took effect.
#[derive(Debug, Serialize)]
pub struct Injection {
    pub at: Moment,
    pub family: Family,
    pub description: String,
}

/// One request of the workload.
#[derive(Debug, Serialize)]
pub struct Operation {
    pub started: Moment,
    pub ended: Moment,
    /// The one that was asked, if it was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apiserver: Option<String>,
    pub kind: Kind,
    pub name: String,
    pub request: Request,
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Get,
    /// A create or an update. Each changes something, so each that succeeds gets a new revision.
    Write(Option<Counter>),
    Delete {
        uid: String,
        policy: Policy,
    },
}

/// A deletion's `propagationPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Policy {
    Foreground,
    Orphan,
    Background,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// With the object as read or written. There is none for a delete, or for a get that found nothing.
    Done(Option<Box<Object>>),
    /// It certainly took no effect.
    Refused(String),
    /// It may have committed, or may yet.
    Unknown(String),
}

impl Operation {
    pub fn object(&self) -> Option<&Object> {
        match &self.outcome {
            Outcome::Done(object) => object.as_deref(),
            Outcome::Refused(_) | Outcome::Unknown(_) => None,
        }
    }

    /// The object, if this is a write that was acknowledged.
    pub fn written(&self) -> Option<&Object> {
        self.object().filter(|_| matches!(self.request, Request::Write(_)))
    }

    pub fn was_refused(&self) -> bool {
        matches!(self.outcome, Outcome::Refused(_))
    }
}

/// Every object of one kind in the run's namespace.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Listing {
    pub started: Moment,
    pub ended: Moment,
    pub kind: Kind,
    pub revision: Revision,
    pub objects: Vec<Object>,
}

/// A list and the watches that went on from it, each resuming where the last one broke off. It ends when the
/// apiserver no longer has the changes to resume from, so what happened between two streams was not seen.
#[derive(Debug, Serialize)]
pub struct Stream {
    pub watcher: &'static str,
    pub listing: Listing,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub at: Moment,
    pub change: Change,
    pub object: Object,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

impl Stream {
    /// The revision up to which it claims to have shown every change.
    pub fn reached(&self) -> Revision {
        self.events.last().map_or(self.listing.revision, |event| event.object.revision)
    }
}

/// What a node really held, whatever its kubelet said.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Inventory {
    pub node: String,
    pub holdings: Vec<Holding>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holding {
    /// As in `the mount /some/path`.
    pub description: String,
    /// The UID of the pod that it is for, if the node knows of one.
    pub pod: Option<String>,
    /// The container's name, if it is a container that is running.
    pub running: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub listings: Vec<Listing>,
    /// The pods of every namespace, since the nodes hold other people's too.
    pub all_pods: Vec<Object>,
    pub inventories: Vec<Inventory>,
}

impl Ending {
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.listings.iter().flat_map(|listing| &listing.objects)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.listings.iter().filter(move |listing| listing.kind == kind).flat_map(|listing| &listing.objects)
    }

    pub fn active_pods_of(&self, set: &Object) -> Vec<&Object> {
        self.of_kind(Kind::Pod).filter(|pod| pod.is_active() && pod.controller() == Some(&set.uid)).collect()
    }
}

impl History {
    /// A request that is held up can land after its sender has given up on it. A kill holds up none.
    pub fn had_only_kills(&self) -> bool {
        self.faults.iter().all(|fault| fault.family == Family::Kill)
    }

    pub fn listings(&self) -> impl Iterator<Item = &Listing> {
        let last = self.ending.iter().flat_map(|ending| &ending.listings);
        self.streams.iter().map(|stream| &stream.listing).chain(last)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.streams.iter().flat_map(|stream| &stream.events)
    }

    /// Every version of an object that anybody was shown, as often as it was shown.
    pub fn sightings(&self) -> impl Iterator<Item = &Object> {
        let watched = self.events().filter(|event| event.change != Change::Deleted).map(|event| &event.object);
        let listed = self.listings().flat_map(|listing| &listing.objects);
        self.operations.iter().filter_map(Operation::object).chain(listed).chain(watched)
    }

    /// By UID, how the workload deleted, or may have deleted, an object. It keeps to one policy for each.
    pub fn deletions(&self) -> BTreeMap<&str, Policy> {
        let possible = self.operations.iter().filter(|operation| !operation.was_refused());
        let deletions = possible.filter_map(|operation| match &operation.request {
            Request::Delete { uid, policy } => Some((uid.as_str(), *policy)),
            Request::Get | Request::Write(_) => None,
        });
        deletions.collect()
    }
}
