//! Strategic merge of one list. The resulting order has to be upstream's: it decides, for one, which environment
//! variables may refer to which.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::PatchError::{self, Rejected};
use super::strategic::{DIRECTIVE, Merger, literal, unknown_directive};
use crate::schema::{Field, Shape};

pub(super) struct ListPatch<'a> {
    pub field: Field,
    pub items: &'a [Value],
    /// From `$setElementOrder`. Without it, the patch's own items give the order.
    pub order: Option<&'a [Value]>,
    /// Whether the items are the whole list. They are then taken as they are, even if two have the same key.
    pub replaces: bool,
}

/// Where each key first appears in a list.
type Positions = HashMap<Value, usize>;

impl ListPatch<'_> {
    pub fn apply(&self, list: &mut Vec<Value>, merger: &mut Merger) -> Result<(), PatchError> {
        merger.visit(list.len())?;
        let original_length = list.len();
        let changes = self.follow_directives(list)?;
        self.check_order(&changes)?;

        if self.replaces || self.items.iter().any(|item| item[DIRECTIVE] == "replace") {
            *list = changes.into_iter().filter_map(literal).collect();
            if let Some(order) = self.order {
                *list = self.arrange(std::mem::take(list), &self.positions(order.iter()), |_| None);
            }
            return Ok(());
        }

        let mut positions = self.positions(list.iter());
        let kept = list.len();
        for change in &changes {
            let position = *positions.entry(self.required_key(change)?.clone()).or_insert(list.len());
            match (list.get_mut(position), change, self.field.shape) {
                (Some(Value::Object(item)), Value::Object(patch), Shape::List(shape)) => {
                    merger.merge_object(item, patch, *shape)?;
                }
                (Some(_), ..) => {}
                (None, ..) => list.extend(literal(change)),
            }
        }
        if self.field.patch_merge_key.is_none() {
            let mut seen = HashSet::new();
            list.retain(|item| seen.insert(item.clone()));
        }

        let (wanted, known) = match self.order {
            // Upstream merges in place, so new items that fill the room of deleted ones count as having been there.
            Some(order) => (self.positions(order.iter()), original_length),
            None => (self.positions(changes.iter().copied()), kept),
        };
        *list =
            self.arrange(std::mem::take(list), &wanted, |key| positions.get(key).filter(|at| **at < known).copied());
        Ok(())
    }

    /// Carries out `$patch: delete`, and returns the ordinary items.
    fn follow_directives(&self, list: &mut Vec<Value>) -> Result<Vec<&Value>, PatchError> {
        let mut changes = Vec::new();
        let mut deleted = HashSet::new();
        for item in self.items {
            match item.get(DIRECTIVE) {
                None => changes.push(item),
                Some(directive) if directive == "delete" => _ = deleted.insert(self.required_key(item)?),
                Some(directive) if directive == "replace" => {}
                Some(directive) if directive == "merge" => {
                    return Err(Rejected("merging lists cannot yet be specified in the patch".into()));
                }
                Some(directive) => return Err(unknown_directive(directive)),
            }
        }
        list.retain(|item| !deleted.contains(self.key(item)));
        Ok(changes)
    }

    /// The patch's items must appear in `$setElementOrder`, and in the same order.
    fn check_order(&self, changes: &[&Value]) -> Result<(), PatchError> {
        let Some(order) = self.order.filter(|order| !order.is_empty()) else { return Ok(()) };
        let mut order = order.iter().map(|item| self.required_key(item)).collect::<Result<Vec<_>, _>>()?.into_iter();
        for change in changes {
            let key = self.required_key(change)?;
            if !order.any(|ordered| ordered == key) {
                let name = self.field.name;
                return Err(Rejected(format!("The order in patch list {name} doesn't match $setElementOrder list")));
            }
        }
        Ok(())
    }

    /// Puts the items that the patch names in its order. Each of the others goes in before the first of those that it
    /// used to precede.
    fn arrange(&self, list: Vec<Value>, wanted: &Positions, was_at: impl Fn(&Value) -> Option<usize>) -> Vec<Value> {
        let mut arranged = Vec::with_capacity(list.len());
        let (mut named, mut others): (Vec<_>, Vec<_>) =
            list.into_iter().partition(|item| wanted.contains_key(self.key(item)));
        named.sort_by_cached_key(|item| wanted.get(self.key(item)));
        others.sort_by_cached_key(|item| was_at(self.key(item)).unwrap_or(usize::MAX));
        let mut others = others.into_iter().peekable();
        for item in named {
            if let Some(position) = was_at(self.key(&item)) {
                let came_before = |other: &Value| was_at(self.key(other)).is_some_and(|other| other < position);
                arranged.extend(std::iter::from_fn(|| others.next_if(came_before)));
            }
            arranged.push(item);
        }
        arranged.extend(others);
        arranged
    }

    fn positions<'v>(&self, items: impl Iterator<Item = &'v Value>) -> Positions {
        let mut positions = Positions::new();
        for (position, item) in items.enumerate() {
            positions.entry(self.key(item).clone()).or_insert(position);
        }
        positions
    }

    /// What identifies an item: its merge key, or in a list of scalars the item itself.
    fn key<'v>(&self, item: &'v Value) -> &'v Value {
        self.field.patch_merge_key.map_or(item, |key| item.get(key).unwrap_or(&Value::Null))
    }

    fn required_key<'v>(&self, item: &'v Value) -> Result<&'v Value, PatchError> {
        let Some(key) = self.field.patch_merge_key else { return Ok(item) };
        item.get(key).ok_or_else(|| Rejected(format!("map: {item} does not contain declared merge key: {key}")))
    }
}
