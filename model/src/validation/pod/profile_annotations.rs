//! The seccomp and AppArmor annotations, which the fields of `securityContext` replaced.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::PodSpec;

use crate::pod::{APP_ARMOR_PREFIX, all_containers, annotated_profile};
use crate::validation::{Field, syntax};

/// `at` is the annotations.
pub fn validate(annotations: &BTreeMap<String, String>, spec: &PodSpec, at: Field) {
    let mut names = None;
    for (key, value) in annotations {
        if let Some(container) = key.strip_prefix(APP_ARMOR_PREFIX) {
            let names = names.get_or_insert_with(|| {
                let ephemeral = spec.ephemeral_containers.iter().flatten().map(|it| it.name.as_str());
                all_containers(spec).map(|it| it.name.as_str()).chain(ephemeral).collect::<HashSet<_>>()
            });
            if !names.contains(container) {
                at.key(key).invalid(container, "container not found");
            }
            if !value.is_empty() && annotated_profile(value).is_none() {
                at.key(key).invalid(value, format!("invalid AppArmor profile name: {value:?}"));
            }
        } else if key == "seccomp.security.alpha.kubernetes.io/pod"
            || key.starts_with("container.seccomp.security.alpha.kubernetes.io/")
        {
            match value.strip_prefix("localhost/") {
                Some(path) => at.child(key).follows(path, syntax::descending_path),
                None if matches!(value.as_str(), "runtime/default" | "docker/default" | "unconfined") => {}
                None => at.child(key).invalid(value, "must be a valid seccomp profile"),
            }
        }
    }
}
