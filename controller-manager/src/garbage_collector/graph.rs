//! The graph of owners and dependents. It is not stored: its edges are look-ups in the caches.

use std::collections::HashSet;

use coracle_api::{Key, ObjectExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::plan::{FOREGROUND, Item, Observed, Owner, is_blocking, is_held_by};
use crate::discovery::Catalog;
use crate::kind::Target;

/// `is_counted` says, by its UID, whether an owner has had its census.
pub fn observe(catalog: &Catalog, target: &Target, is_counted: impl Fn(&str) -> bool) -> Option<Observed> {
    let cache = catalog.find(&target.kind.api_version, &target.kind.name)?.cache.as_ref()?;
    let object = cache.get(&target.key).filter(|object| object.uid() == target.uid)?;
    let item = Item { kind: target.kind.clone(), object };
    let owners: Vec<_> =
        item.object.owners().iter().map(|reference| owner(catalog, &*item.object, reference)).collect();
    let is_certain = |owner: &Owner| match owner {
        Owner::Cached(Item { object, .. }) if is_held_by(&**object, FOREGROUND) => is_counted(object.uid()),
        _ => true,
    };
    // Asked before the dependents are gathered, since a census may end in between.
    let knows_all_dependents =
        if item.object.is_terminating() { is_counted(&target.uid) } else { owners.iter().all(is_certain) };
    Some(Observed {
        owners,
        knows_all_dependents,
        dependents: dependents(catalog, &*item.object),
        waiting_above: waiting_above(catalog, &item),
        item,
    })
}

/// A reference names no namespace: the owner is in the dependent's own, or is cluster-scoped.
fn owner(catalog: &Catalog, dependent: &dyn ObjectExt, reference: &OwnerReference) -> Owner {
    let Some(entry) = catalog.find_owner(&reference.api_version, &reference.kind) else { return Owner::OfUnknownKind };
    let key = match (entry.kind.namespaced, dependent.namespace()) {
        (true, "") => return Owner::OutOfScope,
        (true, namespace) => Key::new(namespace, &reference.name),
        (false, _) => Key::cluster(&reference.name),
    };
    let (kind, cache) = (entry.kind.clone(), entry.cache.as_ref());
    if let Some(object) = cache.and_then(|cache| cache.get(&key)).filter(|object| object.uid() == reference.uid) {
        return Owner::Cached(Item { kind, object });
    }
    let found = cache.and_then(|cache| cache.with_uid(&reference.uid));
    let elsewhere = found.is_some_and(|object| object.namespace() != key.namespace);
    Owner::Missing { target: Target { kind, key, uid: reference.uid.clone() }, elsewhere }
}

pub fn dependents(catalog: &Catalog, owner: &dyn ObjectExt) -> Vec<Item> {
    let claiming = catalog.caches().flat_map(|(kind, cache)| {
        cache.owned_by(owner.uid()).into_iter().map(|object| Item { kind: kind.clone(), object })
    });
    claiming.filter(|item| owner.namespace().is_empty() || owner.namespace() == item.object.namespace()).collect()
}

/// The owners that `object` keeps waiting in a foreground deletion.
pub fn blocked_owners(catalog: &Catalog, object: &dyn ObjectExt) -> Vec<Item> {
    let blocking = object.owners().iter().filter(|reference| is_blocking(reference));
    let waiting = blocking.filter_map(|reference| match owner(catalog, object, reference) {
        Owner::Cached(owner) if is_held_by(&*owner.object, FOREGROUND) => Some(owner),
        _ => None,
    });
    waiting.collect()
}

fn waiting_above(catalog: &Catalog, item: &Item) -> HashSet<String> {
    let mut waiting = HashSet::new();
    let mut unvisited = Vec::from_iter(is_held_by(&*item.object, FOREGROUND).then(|| item.clone()));
    while let Some(next) = unvisited.pop() {
        let owners = blocked_owners(catalog, &*next.object).into_iter();
        unvisited.extend(owners.filter(|owner| waiting.insert(owner.object.uid().to_owned())));
    }
    waiting
}
