//! Go's zero values. Outside a pointer a zero means "unset", so a normal value leaves it out.

use serde_json::{Map, Value};

use crate::schema::{Field, Shape, Type};

const ZERO_TIME: &str = "0001-01-01T00:00:00Z";
const ZERO_MICRO_TIME: &str = "0001-01-01T00:00:00.000000Z";

/// What a null becomes as an item of a list or a map.
pub(super) fn zero(shape: Shape) -> Value {
    match shape {
        Shape::Bool => false.into(),
        Shape::Int32 | Shape::Int64 | Shape::Float64 | Shape::IntOrString => 0.into(),
        Shape::String | Shape::Bytes => "".into(),
        Shape::Time => ZERO_TIME.into(),
        Shape::MicroTime => ZERO_MICRO_TIME.into(),
        Shape::Quantity => "0".into(),
        Shape::Any | Shape::Union(_) => Value::Null,
        Shape::List(_) => Value::Array(Vec::new()),
        Shape::Map(_) => Value::Object(Map::new()),
        Shape::Struct(of) => complete(Map::new(), of),
    }
}

pub(super) fn is_zero_time(text: &str) -> bool {
    text == ZERO_TIME || text == ZERO_MICRO_TIME
}

pub(super) fn is_unset(value: &Value, field: &Field) -> bool {
    match (field.shape, value) {
        (_, Value::Null) => true,
        // Upstream writes a zero time as null, so even a pointer to one reads back as unset.
        (Shape::Time | Shape::MicroTime, Value::String(text)) => is_zero_time(text),
        _ if field.pointer => false,
        (Shape::Any, _) | (Shape::IntOrString, Value::String(_)) => false,
        // k8s-openapi would fill a required quantity with "", which is no quantity.
        (Shape::Quantity, Value::String(text)) => text == "0" && !field.required,
        (_, Value::Bool(flag)) => !flag,
        (_, Value::Number(number)) => number.as_i64() == Some(0),
        (_, Value::String(text)) => text.is_empty(),
        (_, Value::Array(items)) => items.is_empty(),
        (_, Value::Object(entries)) => entries.is_empty(),
    }
}

/// Finishes a decoded struct. k8s-openapi fills in every missing field but these two times.
pub(super) fn complete(mut fields: Map<String, Value>, of: &Type) -> Value {
    let (name, time) = match of.name {
        "meta.v1.Condition" => ("lastTransitionTime", ZERO_TIME),
        "events.v1.EventSeries" => ("lastObservedTime", ZERO_MICRO_TIME),
        _ => return Value::Object(fields),
    };
    fields.entry(name).or_insert_with(|| time.into());
    Value::Object(fields)
}
