//! Adoption and release: a controller owns exactly the objects that its selector matches and nobody else controls.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::selector::Selector;
use coracle_api::{Key, ObjectExt};
use coracle_component::client;
use coracle_component::informer::{Change, Index, Informer};
use coracle_component::queue::Queue;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use serde_json::json;

use crate::executor::queue_changes;
use crate::kind::{Kind, Object, Target};
use crate::plan::{Action, Fact, Plan, Request};

/// The reference that an object carries to the `owner` that controls it.
pub fn controller_reference<O: Object>(owner: &O) -> OwnerReference {
    OwnerReference {
        api_version: O::API_VERSION.to_owned(),
        kind: O::KIND.to_owned(),
        name: owner.name().to_owned(),
        uid: owner.uid().to_owned(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

/// A selector as a kind writes it.
pub trait Labels: 'static {
    fn as_selector(&self) -> Cow<'_, LabelSelector>;
}

impl Labels for LabelSelector {
    fn as_selector(&self) -> Cow<'_, LabelSelector> {
        Cow::Borrowed(self)
    }
}

impl Labels for Option<BTreeMap<String, String>> {
    fn as_selector(&self) -> Cow<'_, LabelSelector> {
        Cow::Owned(LabelSelector { match_labels: self.clone(), match_expressions: None })
    }
}

/// A workload's selector, unless it is one that validation refuses: an empty one would claim a whole namespace.
pub fn selector(labels: &impl Labels) -> Option<Selector> {
    Selector::try_from(&*labels.as_selector()).ok().filter(|selector| !selector.is_empty())
}

pub enum Claim<'a, K> {
    /// Nothing is to be adopted or released, and these are the owner's.
    Settled(Vec<&'a K>),
    /// This comes first, because until it is done nobody knows how many objects the owner has.
    Unsettled(Box<Plan>),
}

/// Sorts out which of `candidates` belong to `owner`.
pub fn claim<'a, O: Object, K: Object>(
    owner: &O,
    selector: &Selector,
    candidates: impl IntoIterator<Item = &'a Arc<K>>,
) -> Claim<'a, K> {
    claim_with_finalizer(owner, selector, candidates, None)
}

/// As [`claim`], for an owner that puts a finalizer on what it adopts.
pub fn claim_with_finalizer<'a, O: Object, K: Object>(
    owner: &O,
    selector: &Selector,
    candidates: impl IntoIterator<Item = &'a Arc<K>>,
    finalizer: Option<&str>,
) -> Claim<'a, K> {
    let (mut owned, mut adoptions, mut releases) = (Vec::new(), Vec::new(), Vec::new());
    for object in candidates {
        let object: &K = object;
        let is_ours = object.controller().map(|controller| controller.uid == owner.uid());
        match (is_ours, selector.matches(object.labels())) {
            (Some(true), true) => owned.push(object),
            _ if owner.is_terminating() => {}
            (Some(true), false) => releases.push(release(owner, object)),
            (None, true) if !object.is_terminating() => adoptions.push(adopt(owner, object, finalizer)),
            _ => {}
        }
    }
    // An owner deleted a moment ago would take what it adopts with it, the pods that it has just orphaned included.
    let guard = (!adoptions.is_empty()).then(|| Action::confirm(Fact::Alive(Target::of(owner))));
    let plan = Plan::default().then(releases).then(guard).then(adoptions);
    if plan.has_actions() { Claim::Unsettled(Box::new(plan)) } else { Claim::Settled(owned) }
}

fn adopt<O: Object, K: Object>(owner: &O, object: &K, finalizer: Option<&str>) -> Action {
    let ours = controller_reference(owner);
    let owners = other_owners(owner, object).chain([&ours]);
    let mut request = set_owners(Target::of(object), object.revision(), owners);
    if let (Request::Patch { patch, .. }, Some(finalizer)) = (&mut request, finalizer) {
        let others = object.finalizers().iter().map(String::as_str).filter(|held| *held != finalizer);
        patch["metadata"]["finalizers"] = others.chain([finalizer]).collect();
    }
    request.because(format!("it has no controller and matches {}", Target::of(owner)))
}

fn release<O: Object, K: Object>(owner: &O, object: &K) -> Action {
    set_owners(Target::of(object), object.revision(), other_owners(owner, object))
        .because(format!("it no longer matches {}", Target::of(owner)))
}

fn other_owners<'a, O: Object, K: Object>(owner: &'a O, object: &'a K) -> impl Iterator<Item = &'a OwnerReference> {
    object.owners().iter().filter(|reference| reference.uid != owner.uid())
}

pub fn set_owners<'a>(target: Target, revision: u64, owners: impl Iterator<Item = &'a OwnerReference>) -> Request {
    let owners: Vec<_> = owners.collect();
    Request::set_metadata(target, revision, "ownerReferences", json!((!owners.is_empty()).then_some(owners)))
}

/// Objects by the UID of each of their owners.
pub fn by_owner<K: client::Object>(informer: &Informer<K>) -> Index<K> {
    informer.index("owner", |object| object.owners().iter().map(|owner| owner.uid.clone()).collect())
}

/// The key of the `O` that controls `object`, if one does.
pub fn controller_key<O: Object>(object: &impl ObjectExt) -> Option<Key> {
    let controller = object.controller().filter(|owner| Kind::of::<O>().is(&owner.api_version, &owner.kind))?;
    Some(Key::new(object.namespace(), &controller.name))
}

/// The objects of kind `K`, as their controllers look for them.
pub struct Controlled<K> {
    by_owner: Index<K>,
    orphans: Index<K>,
}

impl<K: Object> Controlled<K> {
    pub fn new(objects: &Informer<K>) -> Self {
        let orphans = objects.index("orphan", |object| match object.controller() {
            Some(_) => Vec::new(),
            None => {
                let labels = object.labels().iter().map(|(key, value)| format!("{}/{key}={value}", object.namespace()));
                labels.chain([object.namespace().to_owned()]).collect()
            }
        });
        Self { by_owner: by_owner(objects), orphans }
    }

    pub fn by(&self, namespace: &str, uid: &str) -> Vec<Arc<K>> {
        let mut objects = self.by_owner.get(uid);
        objects.retain(|object| object.namespace() == namespace && object.controller().is_some_and(|by| by.uid == uid));
        objects
    }

    /// What `owner` controls, and at least every orphan that its selector matches.
    pub fn candidates(&self, owner: &impl ObjectExt, labels: &LabelSelector) -> Vec<Arc<K>> {
        let namespace = owner.namespace();
        let narrowest = match labels.match_labels.iter().flatten().next() {
            Some((key, value)) => format!("{namespace}/{key}={value}"),
            None => namespace.to_owned(),
        };
        let mut objects = self.by(namespace, owner.uid());
        objects.extend(self.orphans.get(&narrowest));
        objects
    }
}

/// Queues an owner when it changes, when something it controls does, and when an orphan that it matches appears.
pub fn queue_owners<O: Object, K: Object, L: Labels>(
    queue: &Queue<Key>,
    owners: &Informer<O>,
    objects: &Informer<K>,
    labels_of: fn(&O) -> &L,
) {
    queue_owners_if(queue, owners, objects, labels_of, |_, _| true);
}

/// The same, except that an update to an object counts only if it `matters`, given the object before and after.
pub fn queue_owners_if<O: Object, K: Object, L: Labels>(
    queue: &Queue<Key>,
    owners: &Informer<O>,
    objects: &Informer<K>,
    labels_of: fn(&O) -> &L,
    matters: fn(&K, &K) -> bool,
) {
    queue_changes(queue, owners);
    let (queue, owners) = (queue.clone(), owners.clone());
    objects.on_change(move |change| {
        if matches!(change, Change::Updated { old, new } if !matters(old, new)) {
            return;
        }
        let (before, after) = (change.before(), change.after());
        before
            .into_iter()
            .chain(after)
            .filter_map(|object| controller_key::<O>(&**object))
            .for_each(|key| queue.add(key));

        let Some(orphan) = after.filter(|object| object.controller().is_none()) else { return };
        if before.is_none_or(|before| before.controller().is_some() || before.labels() != orphan.labels()) {
            let matches = |owner: &Arc<O>| selector(labels_of(owner)).is_some_and(|by| by.matches(orphan.labels()));
            owners
                .in_namespace(orphan.namespace())
                .into_iter()
                .filter(matches)
                .for_each(|owner| queue.add(owner.key()));
        }
    });
}
