//! PersistentVolumes, their claims and their classes.

pub mod claim;
pub mod class;
#[cfg(test)]
mod tests;
pub mod volume;

use coracle_api::ObjectExt;
use coracle_api::storage::CLASS_ANNOTATION;
use serde_json::Value;

use super::compatibility;

/// As `RWO,RWX`.
fn access_modes_cell(modes: &[String]) -> Value {
    let short =
        [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
    let present = short.into_iter().filter(|(long, _)| modes.iter().any(|mode| mode == long));
    Vec::from_iter(present.map(|(_, short)| short)).join(",").into()
}

/// A warning for each of `fields` that is set.
fn ignored<const N: usize>(fields: [(&str, bool); N]) -> impl Iterator<Item = String> {
    fields.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| compatibility::warning(field))
}

fn class_annotation_warning(object: &impl ObjectExt) -> Option<String> {
    let advice = r#"deprecated since v1.8; use "storageClassName" attribute instead"#;
    object.annotation(CLASS_ANNOTATION).map(|_| format!("metadata.annotations[{CLASS_ANNOTATION}]: {advice}"))
}
