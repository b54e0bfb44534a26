//! The `ephemeralcontainers` subresource, by which `kubectl debug` adds a container to a running pod.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{Pod, PodSpec};

use crate::kinds::zero::Items;
use crate::validation::Field;

pub fn keep_nothing_else(pod: &mut Pod, old: &Pod) {
    let wanted = pod.spec.take().and_then(|spec| spec.ephemeral_containers);
    pod.clone_from(old);
    pod.spec.get_or_insert_default().ephemeral_containers = wanted;
}

pub fn only_grow(spec: &PodSpec, old: &PodSpec, at: Field) {
    let kept: HashMap<_, _> = spec.ephemeral_containers.items().iter().map(|it| (&it.name, it)).collect();
    for old in old.ephemeral_containers.items() {
        let wrong = match kept.get(&old.name) {
            None => "removed",
            Some(new) if *new != old => "changed",
            Some(_) => continue,
        };
        at.forbidden(format!("existing ephemeral containers {:?} may not be {wrong}", old.name));
    }
}
