//! An informer's objects and indexes. Every edit returns the changes that it amounts to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use slab::Slab;

use super::Change;
use crate::client::Readable;

pub(super) struct Cache<K> {
    pub revision: u64,
    /// An object keeps its slot for life, so that an update seldom touches an index.
    slots: Slab<Arc<K>>,
    all: Shelf,
    indexes: HashMap<&'static str, Filing<K>>,
}

/// The slots of some objects.
type Shelf = BTreeMap<Arc<Key>, usize>;

struct Filing<K> {
    values_of: fn(&K) -> Vec<String>,
    filed: HashMap<String, Shelf>,
}

impl<K> Filing<K> {
    fn refile(&mut self, key: &Arc<Key>, slot: usize, old: Option<&K>, new: Option<&K>) {
        let [old, new] = [old, new].map(|object| object.map(self.values_of).unwrap_or_default());
        if old == new {
            return;
        }
        for value in old {
            let Some(shelf) = self.filed.get_mut(&value) else { continue };
            shelf.remove(key);
            if shelf.is_empty() {
                self.filed.remove(&value);
            }
        }
        for value in new {
            self.filed.entry(value).or_default().insert(key.clone(), slot);
        }
    }
}

impl<K: Readable> Cache<K> {
    pub fn new() -> Self {
        Self { revision: 0, slots: Slab::new(), all: Shelf::new(), indexes: HashMap::new() }
    }

    pub fn add_index(&mut self, name: &'static str, values_of: fn(&K) -> Vec<String>) {
        self.indexes.entry(name).or_insert_with(|| {
            let mut filing = Filing { values_of, filed: HashMap::new() };
            self.all.iter().for_each(|(key, &slot)| filing.refile(key, slot, None, Some(&self.slots[slot])));
            filing
        });
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.all.get(key).map(|&slot| self.slots[slot].clone())
    }

    pub fn list(&self) -> Vec<Arc<K>> {
        self.objects(self.all.values())
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        let from_first = self.all.range::<Key, _>(Key::new(namespace, "")..);
        self.objects(from_first.take_while(|(key, _)| key.namespace == namespace).map(|(_, slot)| slot))
    }

    pub fn filed_under(&self, index: &str, value: &str) -> Vec<Arc<K>> {
        self.shelf(index, value).map(|shelf| self.objects(shelf.values())).unwrap_or_default()
    }

    pub fn count_under(&self, index: &str, value: &str) -> usize {
        self.shelf(index, value).map_or(0, Shelf::len)
    }

    fn shelf(&self, index: &str, value: &str) -> Option<&Shelf> {
        self.indexes.get(index)?.filed.get(value)
    }

    fn objects<'a>(&self, slots: impl Iterator<Item = &'a usize>) -> Vec<Arc<K>> {
        slots.map(|&slot| self.slots[slot].clone()).collect()
    }

    pub fn put(&mut self, object: K) -> Vec<Change<K>> {
        self.revision = object.revision();
        let (key, new) = (object.key(), Arc::new(object));
        let (key, slot, old) = match self.all.get_key_value(&key) {
            Some((key, &slot)) => (key.clone(), slot, Some(std::mem::replace(&mut self.slots[slot], new.clone()))),
            None => {
                let (key, slot) = (Arc::new(key), self.slots.insert(new.clone()));
                self.all.insert(key.clone(), slot);
                (key, slot, None)
            }
        };
        self.indexes.values_mut().for_each(|filing| filing.refile(&key, slot, old.as_deref(), Some(&new)));
        match old {
            None => vec![Change::Added(new)],
            Some(old) if old.uid() != new.uid() => vec![Change::Deleted(old), Change::Added(new)],
            Some(old) if old.revision() == new.revision() => Vec::new(),
            Some(old) => vec![Change::Updated { old, new }],
        }
    }

    /// The last write to an object can also be its removal. Listeners hear of both, so that one who
    /// follows, say, owner references sees the same state leave as it saw arrive.
    pub fn remove(&mut self, last: K) -> Vec<Change<K>> {
        self.revision = last.revision();
        let Some(old) = self.take(&last.key()) else { return Vec::new() };
        let last = Arc::new(last);
        if old.owners() == last.owners() && old.labels() == last.labels() {
            vec![Change::Deleted(last)]
        } else {
            vec![Change::Updated { old, new: last.clone() }, Change::Deleted(last)]
        }
    }

    /// Makes the cache hold exactly `objects`, as after a watch that could not be resumed.
    pub fn replace(&mut self, objects: Vec<K>, revision: u64) -> Vec<Change<K>> {
        let listed: HashSet<Key> = objects.iter().map(ObjectExt::key).collect();
        let gone: Vec<_> = self.all.keys().filter(|key| !listed.contains(&***key)).cloned().collect();
        let mut changes: Vec<_> = gone.iter().filter_map(|key| self.take(key)).map(Change::Deleted).collect();
        changes.extend(objects.into_iter().flat_map(|object| self.put(object)));
        self.revision = revision;
        changes
    }

    fn take(&mut self, key: &Key) -> Option<Arc<K>> {
        let (key, slot) = self.all.remove_entry(key)?;
        let old = self.slots.remove(slot);
        self.indexes.values_mut().for_each(|filing| filing.refile(&key, slot, Some(&old), None));
        Some(old)
    }
}
