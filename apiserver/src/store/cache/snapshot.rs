//! The objects of one resource at one revision. The maps are persistent, so a copy costs nothing.

use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;

use crate::store::filter::NODE_NAME;
use crate::store::{Filter, Key, Revision, Stored};

type Ordered = OrdMap<Key, Arc<Stored>>;

#[derive(Clone, Default)]
pub(super) struct Objects {
    all: Ordered,
    by_node: OrdMap<String, Ordered>,
}

impl Objects {
    pub fn get(&self, key: &Key) -> Option<&Arc<Stored>> {
        self.all.get(key)
    }

    /// Puts `object` at `key`, or clears the key, and returns what was there.
    pub fn set(&mut self, key: &Key, object: Option<Arc<Stored>>) -> Option<Arc<Stored>> {
        let previous = match &object {
            Some(object) => self.all.insert(key.clone(), object.clone()),
            None => self.all.remove(key),
        };
        if let Some(node) = previous.as_ref().map(|previous| previous.field(NODE_NAME))
            && let Some(on_node) = self.by_node.get_mut(node)
        {
            on_node.remove(key);
            if on_node.is_empty() {
                self.by_node.remove(node);
            }
        }
        if let Some(object) = object.filter(|object| !object.field(NODE_NAME).is_empty()) {
            self.by_node.entry(object.field(NODE_NAME).to_owned()).or_default().insert(key.clone(), object);
        }
        previous
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub revision: Revision,
    pub(super) resource: String,
    pub(super) objects: Objects,
}

impl Snapshot {
    pub fn count(&self) -> usize {
        self.objects.all.len()
    }

    /// The objects that match `filter` and come after the key `after`, in order.
    pub fn select<'a>(&'a self, filter: &'a Filter, after: Option<Key>) -> impl Iterator<Item = &'a Arc<Stored>> {
        let objects = match filter.required_node() {
            Some(node) => self.objects.by_node.get(node),
            None => Some(&self.objects.all),
        };
        let is_cluster_scoped = || self.objects.all.keys().next().is_some_and(|key| key.namespace().is_empty());
        let prefix = match filter.required_namespace().or_else(|| is_cluster_scoped().then_some("")) {
            Some(namespace) => Key::new(&self.resource, namespace, filter.required_name().unwrap_or_default()),
            None => Key::from(""),
        };
        let start = after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix.clone()), Bound::Excluded);
        objects
            .map(|objects| objects.range((start, Bound::Unbounded)))
            .into_iter()
            .flatten()
            .take_while(move |(key, _)| key.as_str().starts_with(prefix.as_str()))
            .map(|(_, object)| object)
            .filter(|object| filter.matches(object))
    }
}
