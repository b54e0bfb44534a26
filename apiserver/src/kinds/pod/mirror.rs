//! A mirror pod only shows a static pod, so it stays a mirror and gains no containers.

use coracle_api::{MIRROR_ANNOTATION, PodExt};
use k8s_openapi::api::core::v1::Pod;

use crate::validation::Field;

pub fn validate_update(pod: &Pod, old: &Pod, at: Field) {
    if pod.mirror_of() != old.mirror_of() {
        let verb = if old.mirror_of().is_some() { "remove or update" } else { "add" };
        at.child("metadata.annotations")
            .key(MIRROR_ANNOTATION)
            .forbidden(format!("may not {verb} mirror pod annotation"));
    }
    if pod.mirror_of().is_some() && pod.spec.as_ref().is_some_and(|spec| spec.ephemeral_containers.is_some()) {
        at.child("spec.ephemeralContainers").forbidden("static pods do not support ephemeral containers");
    }
}
