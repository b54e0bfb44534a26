//! The spec of a PersistentVolumeClaim, in a claim or in a template for claims.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};

use crate::pod::defaults::round_to_milli;
use crate::validation::{Field, resources, selector, syntax};
use crate::zero::{Entries, Items, Text, fill};

pub const VOLUME_MODES: &[&str] = &["Block", "Filesystem"];

/// The defaults of a whole claim, such as one of a StatefulSet's templates.
pub fn set_defaults(claim: &mut PersistentVolumeClaim) {
    default_spec(claim.spec.get_or_insert_default());
    let status = claim.status.get_or_insert_default();
    fill(&mut status.phase, "Pending");
    round_to_milli(&mut status.capacity);
    round_to_milli(&mut status.allocated_resources);
}

pub fn default_spec(spec: &mut PersistentVolumeClaimSpec) {
    fill(&mut spec.volume_mode, "Filesystem");
    let resources = spec.resources.get_or_insert_default();
    round_to_milli(&mut resources.limits);
    round_to_milli(&mut resources.requests);
}

/// `at` is the spec itself.
pub fn validate_spec(spec: &PersistentVolumeClaimSpec, at: Field) {
    if spec.access_modes.items().is_empty() {
        at.child("accessModes").required("at least 1 access mode is required");
    }
    if let Some(labels) = &spec.selector {
        selector::validate(labels, at.child("selector"));
    }
    validate_access_modes(spec.access_modes.items(), at.child("accessModes"));
    match spec.resources.as_ref().and_then(|resources| resources.requests.entries().get("storage")) {
        None => at.child("resources[storage]").required(""),
        Some(size) if resources::parsed(size).value() <= 0 => {
            at.child("resources[storage]").invalid(size, "must be greater than zero");
        }
        Some(_) => {}
    }
    validate_class_name(&spec.storage_class_name, at.child("storageClassName"));
    at.child("volumeMode").one_of_if_set(&spec.volume_mode, VOLUME_MODES);
    data_sources(spec, at);
    validate_class_name(&spec.volume_attributes_class_name, at.child("volumeAttributesClassName"));
}

pub fn validate_access_modes(modes: &[String], at: Field) {
    const SHARED: [&str; 3] = ["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce"];
    for mode in modes {
        at.one_of(mode, &[SHARED.as_slice(), &["ReadWriteOncePod"]].concat());
    }
    if modes.iter().any(|mode| mode == "ReadWriteOncePod") && modes.iter().any(|mode| SHARED.contains(&mode.as_str())) {
        at.forbidden("may not use ReadWriteOncePod with other access modes");
    }
}

pub fn validate_class_name(name: &Option<String>, at: Field) {
    if !name.text().is_empty() {
        at.follows(name.text(), syntax::dns_subdomain);
    }
}

fn data_sources(spec: &PersistentVolumeClaimSpec, at: Field) {
    let local = spec.data_source.as_ref().map(|it| (it.api_group.text(), it.kind.as_str(), it.name.as_str()));
    let any = spec.data_source_ref.as_ref().map(|it| (it.api_group.text(), it.kind.as_str(), it.name.as_str()));
    for (field, source) in [("dataSource", local), ("dataSourceRef", any)] {
        let (Some((group, kind, name)), at) = (source, at.child(field)) else { continue };
        at.child("name").present(name);
        at.child("kind").present(kind);
        if !group.is_empty() {
            at.child("apiGroup").follows(group, syntax::dns_subdomain);
        } else if kind != "PersistentVolumeClaim" {
            at.invalid(kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup");
        }
    }
    let namespace = spec.data_source_ref.as_ref().map_or("", |source| source.namespace.text());
    if !namespace.is_empty() {
        at.child("dataSourceRef.namespace").follows(namespace, syntax::dns_label);
        if local.is_some() {
            at.invalid("dataSource", "may not be specified when dataSourceRef.namespace is specified");
        }
    } else if local.zip(any).is_some_and(|(local, any)| local != any) {
        at.invalid("dataSource", "must match dataSourceRef");
    }
}
