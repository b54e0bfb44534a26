//! Makes an object fit its schema: unknown fields are pruned, and defaults filled in.

use serde_json::{Map, Value, json};

use super::{EMBEDDED, KEEPS_UNKNOWN, Node, RESOURCE_FIELDS, Trail};
use crate::codec::{self, DecodeError, Decoded, StrictError};
use crate::schema;

const MAX_REPORTED: usize = 100;
/// A default within a list is copied for each item, so a small request could otherwise fill the memory.
const MAX_DEFAULT_BYTES: usize = 3 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the schema's defaults would add more than {MAX_DEFAULT_BYTES} bytes to the object")]
pub struct TooManyDefaults;

/// Drops the fields that `schema` does not know, and names them. Nulls that it does not allow go in silence.
/// A `resource` is a whole object, whose metadata has been dealt with.
pub fn prune(schema: Node, value: &mut Value, is_resource: bool) -> Vec<String> {
    let mut unknown = Vec::new();
    match value {
        Value::Object(fields) if is_resource => {
            prune_fields(schema, fields, schema.flag(KEEPS_UNKNOWN), true, &mut Trail::default(), &mut unknown);
        }
        value => prune_value(schema, value, false, &mut Trail::default(), &mut unknown),
    }
    unknown
}

fn prune_value(schema: Node, value: &mut Value, keeps_unknown: bool, trail: &mut Trail, unknown: &mut Vec<String>) {
    let keeps_unknown = keeps_unknown || schema.flag(KEEPS_UNKNOWN);
    match value {
        Value::Object(fields) => {
            if schema.flag(EMBEDDED) {
                prune_metadata(fields, trail, unknown);
            }
            prune_fields(schema, fields, keeps_unknown, schema.flag(EMBEDDED), trail, unknown);
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                trail.item(index, |trail| prune_value(schema.items(), item, keeps_unknown, trail, unknown));
            }
        }
        _ => {}
    }
}

fn prune_fields(
    schema: Node,
    fields: &mut Map<String, Value>,
    keeps_unknown: bool,
    is_resource: bool,
    trail: &mut Trail,
    unknown: &mut Vec<String>,
) {
    fields.retain(|name, value| match schema.field(name) {
        _ if is_resource && RESOURCE_FIELDS.contains(&name.as_str()) => true,
        Some(field) if is_forbidden_null(field, value) => field.has("default"),
        Some(field) => {
            trail.field(name, |trail| prune_value(field, value, false, trail, unknown));
            true
        }
        None if keeps_unknown => true,
        None => {
            note(trail, name, unknown);
            false
        }
    });
}

/// Metadata that cannot be read is left for validation to refuse.
fn prune_metadata(resource: &mut Map<String, Value>, trail: &mut Trail, unknown: &mut Vec<String>) {
    let Some(metadata) = resource.get_mut("metadata") else { return };
    let Ok(Decoded { value, strict_errors }) = normal_metadata(metadata) else { return };
    *metadata = value;
    for error in strict_errors {
        if let StrictError::Unknown(path) = error {
            note(trail, &path, unknown);
        }
    }
}

pub(super) fn normal_metadata(metadata: &Value) -> Result<Decoded, DecodeError> {
    let of = schema::find("meta.k8s.io/v1", "PartialObjectMetadata").expect("the field table has it");
    let Decoded { mut value, strict_errors } = codec::normalize(json!({"metadata": metadata}), of)?;
    Ok(Decoded { value: value.get_mut("metadata").map_or(json!({}), Value::take), strict_errors })
}

fn note(trail: &mut Trail, name: &str, unknown: &mut Vec<String>) {
    if unknown.len() < MAX_REPORTED {
        unknown.push(trail.field(name, |trail| format!("{:.512}", trail.0)));
    }
}

fn is_forbidden_null(schema: Node, value: &Value) -> bool {
    value.is_null() && schema.0.is_object() && !schema.flag("nullable")
}

/// Gives its default to each field that is absent, or is null and may not be. Defaults within a default apply too.
pub fn fill_defaults(schema: Node, value: &mut Value) -> Result<(), TooManyDefaults> {
    fill(schema, value, &mut { MAX_DEFAULT_BYTES })
}

fn fill(schema: Node, value: &mut Value, budget: &mut usize) -> Result<(), TooManyDefaults> {
    let copy = |name: &str, default: &Value, budget: &mut usize| {
        *budget = budget.checked_sub(name.len() + default.to_string().len()).ok_or(TooManyDefaults)?;
        Ok(default.clone())
    };
    if let Some(default) = schema.0.get("default").filter(|_| is_forbidden_null(schema, value)) {
        *value = copy("", default, budget)?;
    }
    match value {
        Value::Object(fields) => {
            for (name, property) in schema.properties() {
                if let Some(default) = property.0.get("default").filter(|_| !fields.contains_key(name)) {
                    fields.insert(name.to_owned(), copy(name, default, budget)?);
                }
            }
            fields
                .iter_mut()
                .try_for_each(|(name, value)| schema.field(name).map_or(Ok(()), |it| fill(it, value, budget)))
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(schema.items(), item, budget)),
        _ => Ok(()),
    }
}
