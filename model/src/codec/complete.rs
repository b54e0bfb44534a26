//! What encoding a value and parsing it again would give, without the text in between.

use serde_json::{Map, Value};

use super::json::is_omitted;
use super::unset;
use crate::schema::{Field, Shape, Type};

/// Adds the unset fields that Go always writes, such as `resources: {}`, and removes those that it leaves out.
pub fn complete(value: &mut Value, of: &Type) {
    let Some(fields) = value.as_object_mut() else { return };
    fields.retain(|name, value| {
        let Some(field) = of.field(name) else { return true };
        let is_set = !unset::is_unset(value, field);
        if is_set {
            complete_within(value, field.shape);
        }
        is_set
    });
    for field in of.fields().iter().filter(|field| !is_omitted(field)) {
        if !fields.contains_key(field.name) {
            fields.insert(field.name.into(), written_zero(field));
        }
    }
}

fn complete_within(value: &mut Value, shape: Shape) {
    match (value, shape) {
        (value, Shape::Struct(of)) => complete(value, of),
        (Value::Array(items), Shape::List(shape)) => items.iter_mut().for_each(|it| complete_within(it, *shape)),
        (Value::Object(map), Shape::Map(shape)) => map.values_mut().for_each(|it| complete_within(it, *shape)),
        _ => {}
    }
}

fn written_zero(field: &Field) -> Value {
    match field.shape {
        _ if field.pointer => Value::Null,
        Shape::List(_) | Shape::Map(_) | Shape::Bytes | Shape::Time | Shape::MicroTime => Value::Null,
        Shape::Struct(of) => {
            let mut zero = Value::Object(Map::new());
            complete(&mut zero, of);
            zero
        }
        shape => unset::zero(shape),
    }
}
