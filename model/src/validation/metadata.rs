//! The metadata that every object has.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::Field;
use super::syntax::{self, Rule};
use crate::zero::{Entries, Items, Text};

pub const MAX_ANNOTATION_BYTES: usize = 256 << 10;
pub const MAX_MANAGER_BYTES: usize = 128;
const MAX_SUBRESOURCE_BYTES: usize = 256;

/// Validates the metadata of a new object, whose name must follow `name_rule`.
pub fn validate(meta: &ObjectMeta, namespaced: bool, name_rule: Rule, at: Field) {
    if let Some(prefix) = &meta.generate_name {
        // A prefix may end in a dash, since letters will follow it.
        let completed = prefix.strip_suffix('-').filter(|stem| !stem.is_empty()).map(|stem| format!("{stem}a"));
        for problem in name_rule(completed.as_ref().unwrap_or(prefix)) {
            at.child("generateName").invalid(prefix, problem);
        }
    }
    match meta.name.text() {
        "" => at.child("name").required("name or generateName is required"),
        name => at.child("name").follows(name, name_rule),
    }
    if namespaced {
        at.child("namespace").present_and_follows(meta.namespace.text(), syntax::dns_label);
    } else if !meta.namespace.text().is_empty() {
        at.child("namespace").forbidden("not allowed on this type");
    }
    at.child("generation").non_negative(meta.generation);
    contents(meta, at);
}

pub fn validate_update(meta: &ObjectMeta, old: &ObjectMeta, at: Field) {
    if old.deletion_timestamp.is_some() {
        let held: BTreeSet<_> = old.finalizers.items().iter().collect();
        let added: BTreeSet<_> = meta.finalizers.items().iter().filter(|name| !held.contains(name)).collect();
        if !added.is_empty() {
            at.child("finalizers").forbidden(format!(
                "no new finalizers can be added if the object is being deleted, found new finalizers []string{added:?}"
            ));
        }
    }
    at.child("name").immutable(meta.name.text(), old.name.text());
    at.child("namespace").immutable(meta.namespace.text(), old.namespace.text());
    at.child("uid").immutable(meta.uid.text(), old.uid.text());
    at.child("creationTimestamp").immutable(&meta.creation_timestamp, &old.creation_timestamp);
    at.child("deletionTimestamp").immutable(&meta.deletion_timestamp, &old.deletion_timestamp);
    at.child("deletionGracePeriodSeconds")
        .immutable(meta.deletion_grace_period_seconds, old.deletion_grace_period_seconds);
    contents(meta, at);
}

/// The parts that may change during an object's life.
fn contents(meta: &ObjectMeta, at: Field) {
    labels(meta.labels.entries(), at.child("labels"));
    annotations(meta.annotations.entries(), at.child("annotations"));
    owners(meta.owner_references.items(), at);
    for (at, entry) in at.each("managedFields", meta.managed_fields.items()) {
        field_manager(entry.manager.text(), at.child("manager"));
        at.child("subresource").max_bytes(entry.subresource.text().len(), MAX_SUBRESOURCE_BYTES);
    }

    let finalizers = meta.finalizers.items();
    for finalizer in finalizers {
        at.child("finalizers").follows(finalizer, syntax::qualified_name);
    }
    if ["orphan", "foregroundDeletion"].iter().all(|policy| finalizers.iter().any(|name| name == policy)) {
        at.child("finalizers").invalid(finalizers, "finalizer orphan and foregroundDeletion cannot be both set");
    }
}

pub fn field_manager(name: &str, at: Field) {
    at.max_bytes(name.len(), MAX_MANAGER_BYTES);
    if let Some((position, character)) = name.char_indices().find(|(_, character)| !is_printable(*character)) {
        at.invalid(name, format!("invalid character U+{:04X} (at position {position})", u32::from(character)));
    }
}

pub fn is_printable(character: char) -> bool {
    character == ' ' || !(character.is_control() || character.is_whitespace())
}

pub fn labels(labels: &BTreeMap<String, String>, at: Field) {
    for (key, value) in labels {
        at.follows(key, syntax::qualified_name);
        at.follows(value, syntax::label_value);
    }
}

pub fn annotations(annotations: &BTreeMap<String, String>, at: Field) {
    for key in annotations.keys() {
        at.follows(key, |key| syntax::qualified_name(&key.to_lowercase()));
    }
    at.max_bytes(annotations.iter().map(|(key, value)| key.len() + value.len()).sum(), MAX_ANNOTATION_BYTES);
}

fn owners(owners: &[OwnerReference], meta_at: Field) {
    let list = meta_at.child("ownerReferences");
    for (at, owner) in meta_at.each("ownerReferences", owners) {
        let version = owner.api_version.split_once('/').map_or(owner.api_version.as_str(), |(_, version)| version);
        if owner.api_version.is_empty() {
            at.child("apiVersion").required("must not be empty");
        } else if version.is_empty() || version.contains('/') {
            at.child("apiVersion").invalid(&owner.api_version, "must be <group>/<version> or <version>");
        }
        for (name, value) in [("kind", &owner.kind), ("name", &owner.name), ("uid", &owner.uid)] {
            if value.is_empty() {
                at.child(name).required("must not be empty");
            }
        }
        if owner.api_version == "v1" && owner.kind == "Event" {
            at.invalid(owner, "/v1, Kind=Event is disallowed from being an owner");
        }
    }
    let mut controllers = owners.iter().filter(|owner| owner.controller == Some(true));
    if let (Some(first), Some(second)) = (controllers.next(), controllers.next()) {
        let both = format!("{}/{} and {}/{}", first.kind, first.name, second.kind, second.name);
        let detail =
            format!("Only one reference can have Controller set to true. Found \"true\" in references for {both}");
        list.invalid(owners, detail);
    }
}

/// Most built-in kinds insist that a finalizer which is not Kubernetes' own has a domain.
pub fn finalizer_has_domain(name: &str) -> Vec<String> {
    if name.contains('/') || matches!(name, "kubernetes" | "orphan" | "foregroundDeletion") {
        return Vec::new();
    }
    vec!["name is neither a standard finalizer name nor is it fully qualified".into()]
}
