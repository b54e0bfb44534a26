//! What an applied configuration claims, and what it makes of an object.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::schema::Schema;
use super::set::{Set, field_step};

/// A struct is claimed only by way of its fields, so that two managers can share it. A map's key and a list's item are
/// claimed themselves too, and stay for as long as anybody claims them.
pub fn claims(config: &Value, schema: Schema) -> Set {
    let mut claimed = Set::default();
    if let Some(fields) = schema.fields(config) {
        for (name, value) in fields {
            let mut inner = claims(value, schema.field(name));
            inner.member |= value.as_object().is_some_and(Map::is_empty) || schema.declared(name).is_none();
            claimed.put(|| field_step(name), inner);
        }
    } else if let Some(items) = schema.items(config) {
        for item in items {
            claimed.put(|| schema.step(item), Set { member: true, ..claims(item, schema.item()) });
        }
    } else {
        claimed.member = true;
    }
    claimed
}

pub fn merge(live: &mut Value, config: &Value, schema: Schema) {
    match (live, config) {
        (Value::Object(live), Value::Object(config)) if schema.splits_maps() => {
            for (name, value) in config {
                merge(live.entry(name).or_insert(Value::Null), value, schema.field(name));
            }
        }
        (Value::Array(live), Value::Array(config)) if schema.splits_lists() => {
            *live = merge_items(std::mem::take(live), config, schema);
        }
        // A null says nothing about the parts, which may be somebody else's.
        (Value::Object(live), Value::Null) if schema.splits_maps() && !live.is_empty() => {}
        (Value::Array(live), Value::Null) if schema.splits_lists() && !live.is_empty() => {}
        (live, config) => live.clone_from(config),
    }
}

/// The configuration's items come out in its order. Each of the others stays ahead of the applied item that it
/// preceded, and a new item goes directly before the next of the configuration's that was already there.
fn merge_items(mut live: Vec<Value>, config: &[Value], schema: Schema) -> Vec<Value> {
    let steps = |items: &[Value]| items.iter().map(|item| schema.step(item)).collect::<Vec<_>>();
    let (live_steps, config_steps) = (steps(&live), steps(config));
    let applied: HashSet<_> = config_steps.iter().collect();
    let mut positions = HashMap::new();
    for (position, step) in live_steps.iter().enumerate() {
        let first = *positions.entry(step).or_insert(position);
        // Items that share a key give way together to the applied one.
        if first != position && applied.contains(step) {
            live[first] = Value::Null;
        }
    }

    let mut anchors = config_steps.iter().filter_map(|step| positions.get(step).copied()).peekable();
    let (mut merged, mut cursor) = (Vec::with_capacity(live.len().max(config.len())), 0);
    let mut keep_others_until = |anchor: Option<usize>, live: &mut [Value], merged: &mut Vec<Value>| {
        while cursor < live.len() && Some(cursor) != anchor {
            if !applied.contains(&live_steps[cursor]) {
                merged.push(live[cursor].take());
            }
            cursor += 1;
        }
    };
    for (step, wanted) in config_steps.iter().zip(config) {
        keep_others_until(anchors.peek().copied(), &mut live, &mut merged);
        let position = anchors.next_if(|_| positions.contains_key(step));
        let mut item = position.map_or(Value::Null, |position| live[position].take());
        merge(&mut item, wanted, schema.item());
        merged.push(item);
    }
    keep_others_until(None, &mut live, &mut merged);
    merged
}
