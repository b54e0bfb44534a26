//! Strategic merge patch: a merge patch in which the field table says which lists merge item by item, and in which
//! keys that start with `$` give directions.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::PatchError::{self, Malformed, Rejected};
use super::list::ListPatch;
use crate::schema::{Field, Shape, Type};

pub(super) const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder/";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

/// A patch may name the same item again and again, and each time that item's own lists are gone through. Patches that
/// name each item once stay far below this.
const MAX_VISITS: usize = 2_000_000;

type Object = Map<String, Value>;

pub(super) fn apply(object: &mut Value, patch: &Object, of: &'static Type) -> Result<(), PatchError> {
    let object = object.as_object_mut().ok_or_else(|| Malformed("invalid JSON document".into()))?;
    Merger { visits: 0 }.merge_object(object, patch, Shape::Struct(of))
}

pub(super) struct Merger {
    visits: usize,
}

impl Merger {
    pub fn visit(&mut self, items: usize) -> Result<(), PatchError> {
        self.visits += items;
        if self.visits > MAX_VISITS {
            return Err(Rejected(format!("the patch goes through more than {MAX_VISITS} items")));
        }
        Ok(())
    }

    pub fn merge_object(&mut self, object: &mut Object, patch: &Object, shape: Shape) -> Result<(), PatchError> {
        if let Some(directive) = patch.get(DIRECTIVE) {
            *object = match directive.as_str() {
                Some("replace") => literal_object(patch),
                Some("delete") => Object::new(),
                _ => return Err(unknown_directive(directive)),
            };
            return Ok(());
        }
        if let Some(keys) = patch.get(RETAIN_KEYS) {
            self.visit(object.len())?;
            retain_keys(object, patch, keys)?;
        }
        for (key, value) in patch {
            if let Some(name) = key.strip_prefix(DELETE_FROM) {
                self.delete_from_list(object, name, value)?;
            } else if let Some(name) = key.strip_prefix(SET_ORDER) {
                self.merge_in_order(object, name, patch.get(name), value, member(shape, name))?;
            } else if key != RETAIN_KEYS && !(value.is_array() && patch.contains_key(&format!("{SET_ORDER}{key}"))) {
                self.merge_field(object, key, value, member(shape, key))?;
            }
        }
        Ok(())
    }

    fn merge_field(&mut self, object: &mut Object, name: &str, patch: &Value, field: Field) -> Result<(), PatchError> {
        match (object.get_mut(name), patch) {
            (Some(Value::Object(inner)), Value::Object(patch)) if !field.has_patch_strategy("replace") => {
                return self.merge_object(inner, patch, field.shape);
            }
            (Some(Value::Array(items)), Value::Array(patch)) if field.has_patch_strategy("merge") => {
                return ListPatch { field, items: patch, order: None, replaces: false }.apply(items, self);
            }
            _ => {}
        }
        match literal(patch).filter(|value| !value.is_null()) {
            Some(value) => object.insert(name.into(), value),
            None => object.remove(name),
        };
        Ok(())
    }

    fn merge_in_order(
        &mut self,
        object: &mut Object,
        name: &str,
        patch: Option<&Value>,
        order: &Value,
        field: Field,
    ) -> Result<(), PatchError> {
        let malformed = || Malformed("invalid patch format of setElementOrder".into());
        let order = order.as_array().ok_or_else(malformed)?;
        let patch = patch.map(|patch| patch.as_array().ok_or_else(malformed)).transpose()?;
        if patch.is_none() && object.get(name).is_none_or(Value::is_null) {
            return Ok(());
        }
        let (mut items, replaces) = match object.remove(name) {
            Some(Value::Array(items)) if patch.is_none() || field.has_patch_strategy("merge") => (items, false),
            Some(Value::Array(_) | Value::Null) | None => (Vec::new(), true),
            Some(_) => return Err(malformed()),
        };
        ListPatch { field, items: patch.map_or(&[], Vec::as_slice), order: Some(order), replaces }
            .apply(&mut items, self)?;
        object.insert(name.into(), Value::Array(items));
        Ok(())
    }

    fn delete_from_list(&mut self, object: &mut Object, name: &str, unwanted: &Value) -> Result<(), PatchError> {
        if unwanted.is_null() {
            object.remove(name);
        } else if let (Some(Value::Array(items)), Value::Array(unwanted)) = (object.get_mut(name), unwanted) {
            self.visit(items.len())?;
            let unwanted: HashSet<_> = unwanted.iter().collect();
            items.retain(|item| !unwanted.contains(item));
        }
        Ok(())
    }
}

/// The rules for one key of a struct or a map. An unknown field has none; decoding the result reports it.
fn member(shape: Shape, name: &str) -> Field {
    match shape {
        Shape::Struct(of) => of.field(name).copied().unwrap_or_default(),
        Shape::Map(value) => Field { shape: *value, ..Field::default() },
        _ => Field::default(),
    }
}

fn retain_keys(object: &mut Object, patch: &Object, keys: &Value) -> Result<(), PatchError> {
    let malformed = || Malformed("invalid patch format of retainKeys".into());
    let keys: HashSet<_> = keys.as_array().ok_or_else(malformed)?.iter().filter_map(Value::as_str).collect();
    if patch.iter().any(|(key, value)| !value.is_null() && !is_directive(key) && !keys.contains(key.as_str())) {
        return Err(malformed());
    }
    object.retain(|key, _| keys.contains(key.as_str()));
    Ok(())
}

fn is_directive(key: &str) -> bool {
    key == DIRECTIVE || key == RETAIN_KEYS || key.starts_with(SET_ORDER) || key.starts_with(DELETE_FROM)
}

pub(super) fn unknown_directive(directive: &Value) -> PatchError {
    Rejected(format!("unknown patch type: {}", directive.as_str().map_or_else(|| directive.to_string(), String::from)))
}

/// What a part of the patch amounts to where there is nothing to merge it with. Like upstream, this drops an object
/// that carries `$patch`, whichever it is.
pub(super) fn literal(patch: &Value) -> Option<Value> {
    match patch {
        Value::Object(patch) if patch.contains_key(DIRECTIVE) => None,
        Value::Object(patch) => Some(Value::Object(literal_object(patch))),
        Value::Array(items) => Some(items.iter().filter_map(literal).collect()),
        scalar => Some(scalar.clone()),
    }
}

fn literal_object(patch: &Object) -> Object {
    let entries = patch.iter().filter(|(key, value)| !is_directive(key) && !value.is_null());
    entries.filter_map(|(key, value)| Some((key.clone(), literal(value)?))).collect()
}
