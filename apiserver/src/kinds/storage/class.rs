//! StorageClasses.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use coracle_api::{ObjectExt, storage};
use k8s_openapi::api::core::v1::TopologySelectorTerm;
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::{Value, json};

use super::ignored;
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Entries, Items, Text, fill};
use crate::kinds::{Kind, Part};
use crate::validation::{Field, syntax};

const MAX_PARAMETERS: usize = 512;
const MAX_PARAMETER_BYTES: usize = 256 << 10;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["sc".into()],
        delete_returns_object: true,
        first_objects: || vec![standard()],
        ..Kind::of::<StorageClass>()
    }
}

/// The class that a cluster starts with.
fn standard() -> Value {
    json!({
        "metadata": {"name": "standard", "annotations": {storage::DEFAULT_CLASS: "true"}},
        "provisioner": storage::FOLDER_PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer",
    })
}

impl Rules for StorageClass {
    const NAMESPACED: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::<Self>::NAME.filled_by(|class, _| {
            format!("{}{}", class.name(), if storage::is_default(class) { " (default)" } else { "" }).into()
        }),
        Printer::<Self>::text("Provisioner", "What makes its volumes.", |class, _| class.provisioner.as_str().into()),
        Printer::<Self>::text("ReclaimPolicy", "That of its volumes.", |class, _| class.reclaim_policy.text().into()),
        Printer::<Self>::text("VolumeBindingMode", "When its claims are bound.", |class, _| {
            class.volume_binding_mode.text().into()
        }),
        Printer::<Self>::text("AllowVolumeExpansion", "Whether its claims may grow.", |class, _| {
            class.allow_volume_expansion.unwrap_or(false).into()
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.reclaim_policy, "Delete");
        fill(&mut self.volume_binding_mode, "Immediate");
    }

    fn validate(&self, at: Field) {
        at.child("provisioner")
            .present_and_follows(&self.provisioner, |name| syntax::qualified_name(&name.to_lowercase()));
        validate_parameters(self.parameters.entries(), at.child("parameters"));
        if !self.reclaim_policy.text().is_empty() {
            at.child("reclaimPolicy").one_of(self.reclaim_policy.text(), &["Delete", "Retain"]);
        }
        at.child("volumeBindingMode").one_of(self.volume_binding_mode.text(), &["Immediate", "WaitForFirstConsumer"]);
        // Upstream refuses an empty term as a duplicate.
        let mut seen = HashSet::from([BTreeMap::new()]);
        for (at, term) in at.each("allowedTopologies", self.allowed_topologies.items()) {
            if !seen.insert(validate_topology(term, at)) {
                at.child("matchLabelExpressions").duplicate("");
            }
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        let changes = [
            ("parameters", self.parameters.entries() != old.parameters.entries()),
            ("provisioner", self.provisioner != old.provisioner),
            ("reclaimPolicy", self.reclaim_policy != old.reclaim_policy),
        ];
        for (field, _) in changes.into_iter().filter(|(_, has_changed)| *has_changed) {
            at.child(field).forbidden(format!("updates to {field} are forbidden."));
        }
        at.child("volumeBindingMode").immutable(&self.volume_binding_mode, &old.volume_binding_mode);
    }

    fn warnings(&self, _: Option<&Self>) -> Vec<String> {
        // What another provisioner makes of them is its own affair.
        let fields = ignored([
            ("allowVolumeExpansion", self.allow_volume_expansion == Some(true)),
            ("mountOptions", !self.mount_options.items().is_empty()),
            ("parameters", !self.parameters.entries().is_empty()),
        ]);
        fields.filter(|_| self.provisioner == storage::FOLDER_PROVISIONER).collect()
    }
}

pub fn validate_parameters(parameters: &BTreeMap<String, String>, at: Field) {
    if parameters.len() > MAX_PARAMETERS {
        return at.max_bytes(parameters.len(), MAX_PARAMETERS);
    }
    if parameters.contains_key("") {
        at.invalid("", "field can not be empty.");
    }
    at.max_bytes(parameters.iter().map(|(key, value)| key.len() + value.len()).sum(), MAX_PARAMETER_BYTES);
}

/// Returns the term in a form in which order does not matter.
fn validate_topology<'a>(term: &'a TopologySelectorTerm, at: Field) -> BTreeMap<&'a str, BTreeSet<&'a String>> {
    let mut keys = BTreeMap::new();
    for (at, expression) in at.each("matchLabelExpressions", term.match_label_expressions.items()) {
        if expression.values.is_empty() {
            at.child("values").required("");
        }
        let mut values = HashSet::new();
        at.each("values", &expression.values).for_each(|(at, value)| at.unique(value, &mut values));
        at.child("key").follows(&expression.key, syntax::qualified_name);
        if keys.insert(expression.key.as_str(), BTreeSet::from_iter(values)).is_some() {
            at.child("key").duplicate(&expression.key);
        }
    }
    keys
}
