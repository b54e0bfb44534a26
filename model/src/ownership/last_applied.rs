//! The hand-over between `kubectl apply`, which keeps its record in an annotation, and `kubectl apply --server-side`.

use serde_json::Value;

use super::diff::Diff;
use super::merge::claims;
use super::schema::Schema;
use super::set::Set;
use crate::codec;
use crate::validation::metadata::MAX_ANNOTATION_BYTES;

/// Only kubectl's own manager takes part.
pub const MANAGER: &str = "kubectl";
const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The fields that are still as the last client-side apply left them. Taking those over is no conflict.
pub fn fields(live: &Value, schema: Schema) -> Option<Set> {
    let text = live["metadata"]["annotations"][ANNOTATION].as_str()?;
    let last = codec::parse_json_leniently(text.as_bytes()).ok()?.value;
    if last["apiVersion"] != live["apiVersion"] {
        return None;
    }
    let (mut fields, since) = (claims(&last, schema), Diff::of(&last, live, schema));
    fields.remove(&since.changed);
    fields.remove(&since.removed);
    Some(fields)
}

/// Keeps an existing annotation true, so that the user can go back to applying on the client.
pub fn refresh(object: &mut Value, config: &Value) {
    let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) else { return };
    if annotations.get(ANNOTATION).and_then(Value::as_str).is_none_or(str::is_empty) {
        return;
    }
    let mut config = config.clone();
    if let Some(own) = config.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        own.remove(ANNOTATION);
    }
    // Escaped as kubectl does, which compares the text.
    let text = format!("{config}\n").replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    annotations.insert(ANNOTATION.into(), text.into());
    let size = |(key, value): (&String, &Value)| key.len() + value.as_str().map_or(0, str::len);
    if annotations.iter().map(size).sum::<usize>() > MAX_ANNOTATION_BYTES {
        annotations.remove(ANNOTATION);
    }
}
