//! What Kubernetes' own keywords ask of an object: well-formed embedded resources, and lists without repetition.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::coerce::normal_metadata;
use super::{EMBEDDED, LIST_TYPE, Node};
use crate::kinds::definition::validate_kind;
use crate::validation::{Field, metadata, syntax};

pub fn check_embedded(schema: Node, value: &Value, at: Field) {
    walk(schema, value, at, &|schema, value, at| {
        if schema.flag(EMBEDDED) && value.is_object() {
            check_resource(value, at);
        }
    });
}

pub fn check_lists(schema: Node, value: &Value, at: Field) {
    walk(schema, value, at, &|schema, value, at| {
        let (Some(items), list_type @ ("set" | "map")) = (value.as_array(), schema.text(LIST_TYPE)) else { return };
        let mut counts = HashMap::new();
        for (index, item) in items.iter().enumerate() {
            let identity = || if list_type == "map" { schema.key_of(item) } else { item.clone() };
            let count = counts.entry(identity()).or_insert(0_usize);
            *count += 1;
            if *count == 2 {
                at.key(&index.to_string()).duplicate(identity());
            }
        }
    });
}

/// Visits each list and object that the schema describes.
fn walk(schema: Node, value: &Value, at: Field, visit: &dyn Fn(Node, &Value, Field)) {
    let is_compound = |value: &Value| value.is_array() || value.is_object();
    visit(schema, value, at);
    for (name, value) in value.as_object().into_iter().flatten().filter(|(_, value)| is_compound(value)) {
        if let Some(property) = schema.property(name) {
            walk(property, value, at.child(name), visit);
        } else if let Some(entry) = schema.part("additionalProperties") {
            walk(entry, value, at.key(name), visit);
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate().filter(|(_, item)| is_compound(item)) {
        walk(schema.items(), item, at.key(&index.to_string()), visit);
    }
}

fn check_resource(resource: &Value, at: Field) {
    for name in ["apiVersion", "kind"] {
        let at = at.child(name);
        match resource.get(name) {
            None => at.required(""),
            Some(Value::String(text)) if text.is_empty() => at.invalid(text, "must not be empty"),
            Some(Value::String(text)) if name == "kind" => validate_kind(text, at),
            Some(Value::String(text)) if text.matches('/').count() > 1 => {
                at.invalid(text, format!("unexpected GroupVersion string: {text}"));
            }
            Some(Value::String(_)) => {}
            Some(other) => at.invalid(other, "must be a string"),
        }
    }
    let (Some(sent), at) = (resource.get("metadata"), at.child("metadata")) else { return };
    match normal_metadata(sent).map(|normal| serde_json::from_value::<ObjectMeta>(normal.value).unwrap_or_default()) {
        Ok(mut meta) => {
            // A template needs no name.
            meta.name.get_or_insert_with(|| "unnamed".into());
            metadata::validate(&meta, meta.namespace.is_some(), syntax::path_segment, at);
        }
        Err(error) => at.invalid(sent, error),
    }
}
