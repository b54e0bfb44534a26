//! The `binding` subresource: the only way to give an existing pod a node.

use coracle_api::{ObjectExt, PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Binding, Pod, PodCondition};

use super::is_gated;
use crate::kinds::zero::{Entries, Text};
use crate::validation::{self, FieldError, metadata, syntax};

pub fn validate_binding(binding: &Binding) -> Vec<FieldError> {
    validation::collect(|at| {
        if !matches!(binding.target.kind.text(), "" | "Node") {
            at.child("target.kind").not_supported(&binding.target.kind, &["Node", "<empty>"]);
        }
        // These end up in the pod, which could never be updated again if they were invalid.
        at.child("target.name").present_and_follows(binding.target.name.text(), syntax::dns_subdomain);
        metadata::labels(binding.labels(), at.child("metadata.labels"));
        metadata::annotations(binding.annotations(), at.child("metadata.annotations"));
    })
}

/// Assigns `pod` to the binding's node, or says what that conflicts with.
pub fn bind(pod: &mut Pod, binding: &Binding, now: Timestamp) -> Result<(), String> {
    let name = pod.name();
    if pod.is_terminating() {
        return Err(format!("pod {name} is being deleted, cannot be assigned to a host"));
    }
    if let Some(node) = pod.node_name() {
        return Err(format!("pod {name} is already assigned to node {node:?}"));
    }
    if pod.spec.as_ref().is_some_and(is_gated) {
        return Err(format!("pod {name} has non-empty .spec.schedulingGates"));
    }

    pod.spec.get_or_insert_default().node_name.clone_from(&binding.target.name);
    let meta = &mut pod.metadata;
    for (own, added) in
        [(&mut meta.labels, &binding.metadata.labels), (&mut meta.annotations, &binding.metadata.annotations)]
    {
        if !added.entries().is_empty() {
            own.get_or_insert_default().extend(added.entries().clone());
        }
    }
    let status = pod.status.get_or_insert_default();
    status.nominated_node_name = None;
    let scheduled = PodCondition {
        type_: "PodScheduled".into(),
        status: "True".into(),
        last_transition_time: Some(time::stamp(now)),
        ..Default::default()
    };
    condition::set(status.conditions.get_or_insert_default(), scheduled);
    Ok(())
}
