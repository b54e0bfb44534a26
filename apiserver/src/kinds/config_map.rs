//! ConfigMaps.

use k8s_openapi::api::core::v1::ConfigMap;

use super::table::Printer;
use super::typed::Rules;
use super::zero::Entries;
use super::{Kind, Part};
use crate::validation::{Field, syntax};

/// The most that the values of a ConfigMap or a Secret may add up to.
pub const MAX_DATA_BYTES: usize = 1 << 20;

pub fn kind() -> Kind {
    Kind { short_names: vec!["cm".into()], ..Kind::of::<ConfigMap>() }
}

impl Rules for ConfigMap {
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Data", "The number of keys.", |map, _| {
            (map.data.entries().len() + map.binary_data.entries().len()).into()
        }),
        Printer::AGE,
    ];

    fn validate(&self, at: Field) {
        let (text, binary) = (self.data.entries(), self.binary_data.entries());
        for key in text.keys() {
            at.child("data").key(key).follows(key, syntax::config_key);
            if binary.contains_key(key) {
                at.child("data").key(key).invalid(key, "duplicate of key present in binaryData");
            }
        }
        for key in binary.keys() {
            at.child("binaryData").key(key).follows(key, syntax::config_key);
        }
        let size = text.values().map(String::len).chain(binary.values().map(|bytes| bytes.0.len())).sum();
        // The limit belongs to neither map, and upstream spells the path of the whole object `[]`.
        at.key("").max_bytes(size, MAX_DATA_BYTES);
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        if old.immutable == Some(true) {
            let changes = [
                ("immutable", self.immutable != old.immutable),
                ("data", self.data.entries() != old.data.entries()),
                ("binaryData", self.binary_data.entries() != old.binary_data.entries()),
            ];
            forbid_changes(&changes, at);
        }
        self.validate(at);
    }
}

/// Refuses each named field of an immutable object that has changed.
pub fn forbid_changes(changes: &[(&str, bool)], at: Field) {
    for (name, _) in changes.iter().filter(|(_, changed)| *changed) {
        at.child(name).forbidden("field is immutable when `immutable` is set");
    }
}
