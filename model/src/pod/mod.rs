//! What makes a pod well-formed, whether it comes in a request or from a file.

pub mod defaults;
pub mod qos;
pub mod references;

use coracle_api::{MIRROR_ANNOTATION, ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{AppArmorProfile, Container, EphemeralContainer, Pod, PodSpec};

use crate::validation::{self, Field};
use crate::zero::{Items, Text};

/// Followed by a container's name, the annotation that gives its AppArmor profile.
pub const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";

/// What the value of such an annotation stands for.
pub fn annotated_profile(value: &str) -> Option<AppArmorProfile> {
    let (type_, name) = match value {
        "runtime/default" => ("RuntimeDefault", None),
        "unconfined" => ("Unconfined", None),
        _ => ("Localhost", Some(value.strip_prefix("localhost/")?)),
    };
    Some(AppArmorProfile { type_: type_.into(), localhost_profile: name.map(str::to_owned) })
}

/// Init containers and the others alike.
pub fn all_containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.items().iter().chain(&spec.containers)
}

pub fn all_containers_mut(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    spec.init_containers.items_mut().iter_mut().chain(&mut spec.containers)
}

pub fn is_gated(spec: &PodSpec) -> bool {
    !spec.scheduling_gates.items().is_empty()
}

/// The two types have the same fields, but for `targetContainerName`, so the conversion cannot fail.
pub fn as_container(ephemeral: &EphemeralContainer) -> Container {
    serde_json::to_value(ephemeral).and_then(serde_json::from_value).unwrap_or_default()
}

/// Makes a change that is written for ordinary containers.
fn edit_ephemeral(ephemeral: &mut EphemeralContainer, change: fn(&mut Container)) {
    let mut container = as_container(ephemeral);
    change(&mut container);
    if let Ok(changed) = serde_json::to_value(container).and_then(serde_json::from_value) {
        *ephemeral = EphemeralContainer { target_container_name: ephemeral.target_container_name.take(), ..changed };
    }
}

/// The rules of a new pod, beyond those of any object.
pub fn validate_new(pod: &Pod, at: Field) {
    validate_contents(pod, at);
    let Some(spec) = &pod.spec else { return };
    if !spec.ephemeral_containers.items().is_empty() {
        at.child("spec.ephemeralContainers").forbidden("cannot be set on create; use the ephemeralcontainers updates");
    }
    if spec.node_name.is_some() && is_gated(spec) {
        at.child("spec.nodeName").forbidden("cannot be set until all schedulingGates have been cleared");
    }
}

/// The rules of any pod spec, and those that a template is spared.
pub fn validate_contents(pod: &Pod, at: Field) {
    validation::pod::annotations(pod.annotations(), pod.spec.as_ref(), at.child("metadata.annotations"));
    if let Some(uid) = pod.mirror_of().filter(|_| pod.node_name().is_none()) {
        let why = "must set spec.nodeName if mirror pod annotation is set";
        at.child("metadata.annotations").key(MIRROR_ANNOTATION).invalid(uid, why);
    }
    let Some(spec) = &pod.spec else { return };
    let at = at.child("spec");
    validation::pod::spec(spec, at);
    for (at, container) in
        at.each("containers", pod.containers()).chain(at.each("initContainers", pod.init_containers()))
    {
        let image = container.image.text();
        if image != image.trim() {
            at.child("image").invalid(image, "must not have leading or trailing whitespace");
        }
    }
    for (at, volume) in at.each("volumes", spec.volumes.items()) {
        if let Some(image) = &volume.image {
            at.child("image.reference").present(image.reference.text());
        }
    }
}
