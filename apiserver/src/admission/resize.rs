//! Refuses a resize that the pod's node could never make room for.

use coracle_api::quantity::Quantity;
use coracle_api::resources::{CPU, MEMORY, Resources, pod_requests};
use coracle_api::{NodeExt, PodExt};
use k8s_openapi::api::core::v1::Pod;

use super::Lookup;
use crate::error::{ApiError, Result, Subject};

/// `pod` is valid, and `subject` names it.
pub fn admit(pod: &Pod, old: &Pod, subject: Subject, cluster: &dyn Lookup) -> Result<()> {
    let Some(name) = pod.node_name().filter(|_| pod.spec != old.spec) else { return Ok(()) };
    let node = cluster.node(name).ok_or_else(|| ApiError::forbidden(subject, format!("node {name:?} not found")))?;
    let [wanted, before] = [pod, old].map(|pod| pod.spec.as_ref().map(pod_requests).unwrap_or_default());
    let excesses = excesses(&wanted, &node.allocatable());
    // A pod on a node that has shrunk may still change its limits.
    if excesses.is_empty() || wanted == before {
        return Ok(());
    }
    let why = format!("node didn't have enough allocatable resources: {}", excesses.join("; "));
    Err(ApiError::forbidden(subject, &why).caused_by("NodeCapacity", why, None))
}

fn excesses(wanted: &Resources, room: &Resources) -> Vec<String> {
    let excess = |name| {
        let in_units = |amount: Quantity| if name == CPU { amount.milli() } else { amount.value() };
        let [requested, allocatable] = [wanted, room].map(|resources| in_units(resources.get(name)));
        (requested > allocatable).then(|| format!("{name}, requested: {requested}, allocatable: {allocatable}"))
    };
    [CPU, MEMORY].into_iter().filter_map(excess).collect()
}
