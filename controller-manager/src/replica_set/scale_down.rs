//! Which pods to give up first: those whose loss costs least.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// What a pod is worth. The fields are compared in order, and the lesser pod goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    is_scheduled: bool,
    phase: u8,
    is_ready: bool,
    deletion_cost: i32,
    related_on_its_node: Reverse<usize>,
    ready_for: Option<u32>,
    restarts: Reverse<i32>,
    sidecar_restarts: Reverse<i32>,
    age: Option<u32>,
}

pub fn least_valuable<'a>(pods: &[&'a Pod], related: &[Arc<Pod>], count: usize, now: Timestamp) -> Vec<&'a Pod> {
    let mut crowds = HashMap::new();
    for pod in related.iter().filter(|pod| pod.is_active()) {
        *crowds.entry(pod.node_name()).or_default() += 1;
    }
    let worth = |pod: &Pod| Worth {
        is_scheduled: pod.node_name().is_some(),
        phase: match pod.phase() {
            "Running" => 2,
            "Unknown" => 1,
            _ => 0,
        },
        is_ready: pod.is_ready(),
        deletion_cost: pod.annotation(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
        related_on_its_node: Reverse(crowds.get(&pod.node_name()).copied().unwrap_or(0)),
        ready_for: pod.ready_since().and_then(|since| rough_age(since, now)),
        restarts: Reverse(most_restarts(pod.container_statuses().iter())),
        sidecar_restarts: Reverse(most_restarts(sidecar_statuses(pod))),
        age: rough_age(pod.created(), now),
    };
    let mut pods = pods.to_vec();
    pods.sort_by_cached_key(|&pod| (worth(pod), pod.uid()));
    pods.truncate(count);
    pods
}

/// Ages within a factor of two tie, and the random UID decides. Always taking the very newest pods would undo
/// whatever spreading the last scale-up achieved.
fn rough_age(since: Timestamp, now: Timestamp) -> Option<u32> {
    now.duration_since(since).as_nanos().checked_ilog2()
}

fn most_restarts<'a>(statuses: impl Iterator<Item = &'a ContainerStatus>) -> i32 {
    statuses.map(|status| status.restart_count).max().unwrap_or(0)
}

fn sidecar_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.init_container_statuses().iter().filter(|status| {
        let mut containers = pod.init_containers().iter();
        containers.any(|init| init.name == status.name && init.restart_policy.as_deref() == Some("Always"))
    })
}
