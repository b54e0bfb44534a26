//! Deletes each pod on a node with a NoExecute taint, once the pod's toleration of it has run out.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use coracle_api::ObjectExt;
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use parking_lot::Mutex;

use self::plan::{Countdown, evicting_taints};
use crate::executor::{Context, Controller};
use crate::kind::Target;
use crate::plan::{Plan, Refusal};
use crate::pod_control;

pub struct TaintEviction {
    nodes: Informer<Node>,
    pods: Informer<Pod>,
    /// Only for the pods that are due to be evicted.
    countdowns: Mutex<HashMap<Target, Countdown>>,
}

impl Controller for TaintEviction {
    type Key = Target;
    const EVENT_SOURCE: &str = "taint-eviction-controller";

    fn new(context: &Context, queue: &Queue<Target>) -> Self {
        let (nodes, pods) = (context.caches.informer::<Node>(), context.caches.informer::<Pod>());
        let (for_nodes, pods_by_node) = (queue.clone(), pod_control::by_node(&pods));
        nodes.on_change(move |change| {
            let [before, after] = [change.before(), change.after()].map(|node| node.map(|node| evicting_taints(node)));
            if before.unwrap_or_default() != after.unwrap_or_default() {
                pods_by_node.get(change.object().name()).iter().for_each(|pod| for_nodes.add(Target::of(&**pod)));
            }
        });
        let (for_pods, hosts) = (queue.clone(), nodes.clone());
        pods.on_change(move |change| {
            if pod_control::host(&hosts, change.object()).is_some_and(|host| !evicting_taints(&host).is_empty()) {
                for_pods.add(Target::of(&**change.object()));
            }
        });
        Self { nodes, pods, countdowns: Mutex::default() }
    }

    fn plan(&self, target: &Target, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let mut countdowns = self.countdowns.lock();
        let mut countdown = countdowns.remove(target).unwrap_or_default();
        let pod = self.pods.get(&target.key).filter(|pod| pod.uid() == target.uid && !pod.is_terminating())?;
        let plan = countdown.plan(&pod, pod_control::host(&self.nodes, &pod).as_deref(), now);
        if countdown.is_running() {
            countdowns.insert(target.clone(), countdown);
        }
        Some(plan)
    }
}
