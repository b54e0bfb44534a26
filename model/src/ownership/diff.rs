//! The fields in which two objects differ.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::schema::Schema;
use super::set::{Set, field_step};

#[derive(Debug, Default)]
pub struct Diff {
    /// Added or modified.
    pub changed: Set,
    pub removed: Set,
}

impl Diff {
    pub fn of(old: &Value, new: &Value, schema: Schema) -> Self {
        Self::between(Some(old), Some(new), schema)
    }

    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.removed.is_empty()
    }

    fn between(old: Option<&Value>, new: Option<&Value>, schema: Schema) -> Self {
        let mut diff = Self::default();
        let [old_fields, new_fields] = [old, new].map(|side| schema.fields(side?));
        let [old_items, new_items] = [old, new].map(|side| schema.items(side?));
        diff.fields(old_fields, new_fields, schema);
        diff.items([old_items, new_items].map(Option::unwrap_or_default), schema);

        let has_parts = [old_fields, new_fields].iter().flatten().any(|fields| !fields.is_empty())
            || [old_items, new_items].iter().flatten().any(|items| !items.is_empty());
        let is_whole =
            |value: &Value| !value.is_null() && schema.fields(value).is_none() && schema.items(value).is_none();
        diff.removed.member = new.is_none();
        diff.changed.member = match (old, new) {
            (Some(old), Some(new)) => (!has_parts || is_whole(old) || is_whole(new)) && old != new,
            _ => new.is_some(),
        };
        diff
    }

    fn fields(&mut self, old: Option<&Map<String, Value>>, new: Option<&Map<String, Value>>, schema: Schema) {
        for (name, value) in new.into_iter().flatten() {
            let before = old.and_then(|old| old.get(name));
            if before != Some(value) {
                self.put(|| field_step(name), Self::between(before, Some(value), schema.field(name)));
            }
        }
        for (name, value) in old.into_iter().flatten().filter(|(name, _)| !new.is_some_and(|it| it.contains_key(*name)))
        {
            self.put(|| field_step(name), Self::between(Some(value), None, schema.field(name)));
        }
    }

    fn items(&mut self, sides: [&[Value]; 2], schema: Schema) {
        let mut by_step = BTreeMap::<String, [Vec<&Value>; 2]>::new();
        for (side, items) in sides.into_iter().enumerate() {
            items.iter().for_each(|item| by_step.entry(schema.step(item)).or_default()[side].push(item));
        }
        for (step, [old, new]) in by_step.into_iter().filter(|(_, [old, new])| old != new) {
            // Items that share a key, as environment variables may, are owned together and whole.
            let [before, after] = [&old, &new].map(|items| items.first().copied().filter(|_| items.len() == 1));
            let mut diff = before.or(after).map(|_| Self::between(before, after, schema.item())).unwrap_or_default();
            diff.changed.member |= new.len() > 1;
            diff.removed.member |= old.len() > 1 && new.len() <= 1;
            self.put(|| step.clone(), diff);
        }
    }

    fn put(&mut self, step: impl Fn() -> String, inner: Self) {
        self.changed.put(&step, inner.changed);
        self.removed.put(&step, inner.removed);
    }
}
