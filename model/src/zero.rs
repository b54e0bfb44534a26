//! Reads optional fields as the API defines them: what is absent is empty.

use std::collections::BTreeMap;

pub trait Text {
    fn text(&self) -> &str;
}

impl Text for Option<String> {
    fn text(&self) -> &str {
        self.as_deref().unwrap_or_default()
    }
}

pub trait Items<T> {
    fn items(&self) -> &[T];
    fn items_mut(&mut self) -> &mut [T];
}

impl<T> Items<T> for Option<Vec<T>> {
    fn items(&self) -> &[T] {
        self.as_deref().unwrap_or_default()
    }

    fn items_mut(&mut self) -> &mut [T] {
        self.as_deref_mut().unwrap_or_default()
    }
}

pub trait Entries<V> {
    fn entries(&self) -> &BTreeMap<String, V>;
}

impl<V: 'static> Entries<V> for Option<BTreeMap<String, V>> {
    fn entries(&self) -> &BTreeMap<String, V> {
        self.as_ref().unwrap_or(const { &BTreeMap::new() })
    }
}

/// Gives `field` its default, unless it has a value.
pub fn fill<T>(field: &mut Option<T>, default: impl Into<T>) {
    field.get_or_insert_with(|| default.into());
}
