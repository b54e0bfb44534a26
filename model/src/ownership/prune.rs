//! Taking out of an object what a manager no longer applies.

use serde_json::{Map, Value};

use super::schema::Schema;
use super::set::{Set, field_step};

/// Removes each field of `released` that is not `kept`. A struct counts as held by whoever holds any field in it, so it
/// goes, defaults and all, with the last of them.
pub fn prune(object: &mut Value, released: &Set, kept: &Set, schema: Schema) {
    if released.children.is_empty() {
        return;
    }
    match object {
        Value::Object(fields) if schema.splits_maps() => fields.retain(|name, value| {
            let step = field_step(name);
            let (released, kept) = (released.child(&step), kept.child(&step));
            let holds = |set: &Set| set.member || (!set.is_empty() && schema.declared(name).is_some());
            if holds(released) && !holds(kept) {
                return false;
            }
            let was_hollow = is_hollow(value);
            prune(value, released, kept, schema.field(name));
            // Unset, since an empty probe or volume source would not mean the same as none.
            if is_hollow(value) && !was_hollow {
                *value = Value::Null;
            }
            true
        }),
        Value::Array(items) if schema.splits_lists() => items.retain_mut(|item| {
            let step = schema.step(item);
            let (released, kept) = (released.child(&step), kept.child(&step));
            if released.member && !kept.member {
                return false;
            }
            // An item that stays must stay the same item, whoever owns its keys.
            let keys: Vec<_> =
                schema.keys().into_iter().filter_map(|key| Some((key, item.get(key)?.clone()))).collect();
            prune(item, released, kept, schema.item());
            keys.into_iter().for_each(|(key, value)| item[key] = value);
            true
        }),
        _ => {}
    }
}

fn is_hollow(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}
