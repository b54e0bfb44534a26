//! What becomes of one object, given its owners and its dependents.

use std::collections::HashSet;

use coracle_api::ObjectExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use crate::caches::AnyObject;
use crate::kind::{Kind, Target};
use crate::ownership::set_owners;
use crate::plan::{Action, Cascade, Event, Fact, Plan, Request};

/// The finalizers by which the apiserver hands a cascade over to the collector.
pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

#[derive(Clone)]
pub struct Item {
    pub kind: Kind,
    pub object: AnyObject,
}

impl Item {
    pub fn target(&self) -> Target {
        Target::new(self.kind.clone(), &*self.object)
    }

    fn drop_owners(&self, is_dropped: impl Fn(&OwnerReference) -> bool) -> Request {
        let kept = self.object.owners().iter().filter(|owner| !is_dropped(owner));
        set_owners(self.target(), self.object.revision(), kept)
    }

    fn drop_finalizer(&self, finalizer: &str) -> Request {
        let kept: Vec<_> = self.object.finalizers().iter().filter(|held| *held != finalizer).collect();
        Request::set_metadata(self.target(), self.object.revision(), "finalizers", json!(kept))
    }
}

/// What the caches know of the owner that a reference names.
pub enum Owner {
    Cached(Item),
    /// No cache has it where the reference points. `elsewhere`: it is in another namespace, where it does not count.
    Missing {
        target: Target,
        elsewhere: bool,
    },
    /// Namespaced, while the dependent is not. There is no namespace to look in, so it can never be called gone.
    OutOfScope,
    /// Of a kind that the server does not serve. It may yet.
    OfUnknownKind,
}

pub struct Observed {
    pub item: Item,
    /// One for each of its owner references, in order.
    pub owners: Vec<Owner>,
    pub dependents: Vec<Item>,
    /// False while a deletion depends on `dependents` being complete, and the caches may yet be missing some.
    pub knows_all_dependents: bool,
    /// The UIDs of the objects that wait for this one in a foreground deletion, directly or through others.
    pub waiting_above: HashSet<String>,
}

pub fn is_held_by(object: &dyn ObjectExt, finalizer: &str) -> bool {
    object.is_terminating() && object.has_finalizer(finalizer)
}

pub fn is_blocking(reference: &OwnerReference) -> bool {
    reference.block_owner_deletion == Some(true)
}

pub fn plan(observed: &Observed) -> Plan {
    let object = &*observed.item.object;
    if !observed.knows_all_dependents {
        Plan::default()
    } else if is_held_by(object, ORPHAN) {
        orphan_dependents(observed)
    } else if is_held_by(object, FOREGROUND) {
        wait_for_dependents(observed)
    } else if object.is_terminating() {
        Plan::default()
    } else {
        Plan { events: misplaced_owners(observed), ..collect(observed) }
    }
}

fn orphan_dependents(Observed { item, dependents, .. }: &Observed) -> Plan {
    let uid = item.object.uid();
    let reason = format!("its owner {} is being deleted without its dependents", item.target());
    // An object that owns itself goes all the same, and a second write to it would conflict.
    let others = dependents.iter().filter(|dependent| dependent.object.uid() != uid);
    Plan::default()
        .then(others.map(|dependent| dependent.drop_owners(|owner| owner.uid == uid).because(&reason)))
        .then([item.drop_finalizer(ORPHAN).because("its dependents have been orphaned")])
}

/// The dependents see that their owner waits, and each deletes itself in its own plan.
fn wait_for_dependents(Observed { item, dependents, waiting_above, .. }: &Observed) -> Plan {
    let blocks = |dependent: &Item| {
        // A dependent that itself waits for this object closes a cycle, in which somebody has to go first.
        !waiting_above.contains(dependent.object.uid())
            && dependent.object.owners().iter().any(|owner| owner.uid == item.object.uid() && is_blocking(owner))
    };
    let release = || item.drop_finalizer(FOREGROUND).because("no dependent blocks its deletion");
    Plan::default().then((!dependents.iter().any(blocks)).then(release))
}

fn collect(Observed { item, owners, dependents, .. }: &Observed) -> Plan {
    let (mut gone, mut waiting) = (Vec::new(), Vec::new());
    for owner in owners {
        match owner {
            Owner::Missing { target, .. } => gone.push(target.clone()),
            Owner::Cached(owner) if is_held_by(&*owner.object, FOREGROUND) => waiting.push(owner.target()),
            Owner::Cached(_) | Owner::OutOfScope | Owner::OfUnknownKind => {}
        }
    }
    let lost: Vec<_> = gone.iter().chain(&waiting).collect();
    let Some(first) = lost.first() else { return Plan::default() };
    let reason = format!("its owner {first} is {}", if gone.is_empty() { "being deleted" } else { "gone" });

    let request = if lost.len() < owners.len() {
        item.drop_owners(|owner| lost.iter().any(|lost| lost.uid == owner.uid))
    } else {
        let cascade = match item.object.has_finalizer(ORPHAN) {
            // The wait is handed down, so that it covers every depth.
            _ if !waiting.is_empty() && !dependents.is_empty() => Cascade::Foreground,
            true => Cascade::Orphan,
            false if item.object.has_finalizer(FOREGROUND) => Cascade::Foreground,
            false => Cascade::Background,
        };
        // The revision saves an object that has been orphaned or adopted since the cache saw it.
        Request::Delete { target: item.target(), cascade, revision: Some(item.object.revision()), grace_seconds: None }
    };
    // An owner that a cache lacks may only be too new for it.
    let guards = gone.into_iter().map(|owner| Action::confirm(Fact::Gone(owner)));
    Plan::default().then(guards).then([request.because(reason)])
}

fn misplaced_owners(Observed { item, owners, .. }: &Observed) -> Vec<Event> {
    let namespace = item.object.namespace();
    let warning = |OwnerReference { api_version, kind, name, uid, .. }: &OwnerReference| {
        let owner = format!("[{api_version}/{kind}, namespace: {namespace}, name: {name}, uid: {uid}]");
        let message = format!("ownerRef {owner} does not exist in namespace {namespace:?}");
        Event::warning(item.target(), "OwnerRefInvalidNamespace", message)
    };
    let references = item.object.owners().iter().zip(owners);
    references
        .filter(|(_, owner)| matches!(owner, Owner::OutOfScope | Owner::Missing { elsewhere: true, .. }))
        .map(|(reference, _)| warning(reference))
        .collect()
}
