//! An index: any number of values under each key, in order.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap, btree_set};
use std::hash::Hash;

/// A key goes when its last value does.
#[derive(Debug)]
pub struct MultiMap<K, V>(HashMap<K, BTreeSet<V>>);

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V: Ord> MultiMap<K, V> {
    pub fn insert(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().insert(value);
    }

    pub fn remove(&mut self, key: &K, value: &V) {
        if self.0.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
            self.0.remove(key);
        }
    }

    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> btree_set::Iter<'_, V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map(BTreeSet::iter).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &BTreeSet<V>)> {
        self.0.iter()
    }
}
