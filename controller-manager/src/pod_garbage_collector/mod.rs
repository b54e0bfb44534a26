//! Finishes off the pods that no kubelet will: those of a node that is gone, and terminating ones that have no node
//! or whose node an administrator has declared out of service.

mod terminated;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use coracle_api::{Key, NodeExt, ObjectExt, PodExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use parking_lot::Mutex;
use serde_json::json;

pub use self::terminated::TerminatedPods;
use crate::executor::{Context, Controller};
use crate::kind::Target;
use crate::plan::{Action, Fact, Plan, Refusal, Request};
use crate::pod_control;

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub struct PodGarbageCollector {
    nodes: Informer<Node>,
    pods: Informer<Pod>,
    quarantine: Duration,
    /// For each pod whose node is missing, the end of its quarantine.
    orphans: Mutex<HashMap<Target, Timestamp>>,
}

impl Controller for PodGarbageCollector {
    type Key = Target;
    const EVENT_SOURCE: &str = "pod-garbage-collector-controller";

    fn new(context: &Context, queue: &Queue<Target>) -> Self {
        let (nodes, pods) = (context.caches.informer::<Node>(), context.caches.informer::<Pod>());
        let (for_nodes, pods_by_node) = (queue.clone(), pod_control::by_node(&pods));
        nodes.on_change(move |change| {
            if change.before().map(|old| is_out_of_service(old)) != change.after().map(|new| is_out_of_service(new)) {
                pods_by_node.get(change.object().name()).iter().for_each(|pod| for_nodes.add(Target::of(&**pod)));
            }
        });
        let (for_pods, hosts) = (queue.clone(), nodes.clone());
        pods.on_change(move |change| {
            let pod = &**change.object();
            if fault(pod, pod_control::host(&hosts, pod).as_deref()).is_some() {
                for_pods.add(Target::of(pod));
            }
        });
        Self { nodes, pods, quarantine: context.node_settings.orphaned_pod_quarantine, orphans: Mutex::default() }
    }

    fn plan(&self, target: &Target, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let mut orphans = self.orphans.lock();
        let release = orphans.remove(target).or(now.checked_add(self.quarantine).ok()).unwrap_or(Timestamp::MAX);
        let pod = self.pods.get(&target.key).filter(|pod| pod.uid() == target.uid)?;
        let fault = fault(&pod, pod_control::host(&self.nodes, &pod).as_deref())?;
        if let Fault::NodeMissing(_) = fault {
            orphans.insert(target.clone(), release);
        }
        Some(plan(&pod, fault, release, now))
    }
}

/// Why no kubelet will see a pod to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault<'a> {
    NodeMissing(&'a str),
    NodeOutOfService,
    NeverScheduled,
}

fn fault<'a>(pod: &'a Pod, node: Option<&Node>) -> Option<Fault<'a>> {
    match (pod.node_name(), node) {
        (Some(name), None) => Some(Fault::NodeMissing(name)),
        (_, Some(node)) => (pod.is_terminating() && is_out_of_service(node)).then_some(Fault::NodeOutOfService),
        (None, None) => pod.is_terminating().then_some(Fault::NeverScheduled),
    }
}

fn is_out_of_service(node: &Node) -> bool {
    !node.is_ready() && node.taints().iter().any(|taint| taint.key == OUT_OF_SERVICE)
}

/// A missing node has until `release` to appear: it may be about to register, or be registering again.
fn plan(pod: &Pod, fault: Fault, release: Timestamp, now: Timestamp) -> Plan {
    let is_deleted = pod.metadata.deletion_grace_period_seconds == Some(0);
    if is_deleted && pod.is_finished() {
        return Plan::default();
    }
    let (plan, marked, reason) = match fault {
        Fault::NodeMissing(_) if now < release => return Plan { wake_at: Some(release), ..Plan::default() },
        Fault::NodeMissing(name) => {
            let disruption = pod_control::disruption(pod, "DeletionByPodGC", "PodGC: node no longer exists", now);
            let confirmed = Plan::default().then([Action::confirm(Fact::as_cached::<Node>(Key::cluster(name), None))]);
            (confirmed, pod_control::conditions_with(pod, disruption), "its node no longer exists")
        }
        Fault::NodeOutOfService => {
            (Plan::default(), pod.conditions().to_vec(), "it is terminating on a node that is out of service")
        }
        Fault::NeverScheduled => (Plan::default(), pod.conditions().to_vec(), "it is terminating and has no node"),
    };
    // A finalizer may keep the pod, and whoever holds it is waiting for a final phase.
    let failed = json!({"phase": "Failed", "conditions": marked});
    plan.then((!pod.is_finished()).then(|| Request::patch_status(pod, failed).because(reason)))
        .then((!is_deleted).then(|| Request::force_delete(Target::of(pod)).because(reason)))
}
