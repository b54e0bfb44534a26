//! Notices that a node has fallen silent, and taints the nodes that are not well.

mod pulse;
mod settings;
mod taints;
#[cfg(test)]
mod tests;
mod zones;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Key, NodeExt, ObjectExt, PodExt, condition, time};
use coracle_component::informer::{Index, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, NodeCondition, Pod, PodCondition};
use parking_lot::Mutex;

use self::pulse::{LEASE_NAMESPACE, Pulse};
pub use self::settings::NodeSettings;
pub use self::taints::is_for_unreadiness;
use crate::executor::{Context, Controller};
use crate::kind::Target;
use crate::plan::{Action, Event, Plan, Refusal};
use crate::pod_control;

/// A kubelet that is back may report its pods before its node. This is its time to do both.
const RETURN_ALLOWANCE: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Concern {
    /// Whether the node of this name is still heard from.
    Pulse(String),
    /// What follows from its conditions, for its taints and its pods.
    Conditions(String),
    /// Which nodes' turn it is to be emptied.
    Zones,
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pulse(node) | Self::Conditions(node) => f.write_str(node),
            Self::Zones => f.write_str("zones"),
        }
    }
}

pub struct NodeLifecycle {
    nodes: Informer<Node>,
    leases: Informer<Lease>,
    pods_by_node: Index<Pod>,
    settings: NodeSettings,
    pulses: Mutex<HashMap<String, Pulse>>,
}

impl Controller for NodeLifecycle {
    type Key = Concern;
    const EVENT_SOURCE: &str = "node-controller";

    fn new(context: &Context, queue: &Queue<Concern>) -> Self {
        let caches = &context.caches;
        let (nodes, leases, pods) = (caches.informer::<Node>(), caches.informer::<Lease>(), caches.informer::<Pod>());
        let (for_nodes, for_leases, for_pods) = (queue.clone(), queue.clone(), queue.clone());
        nodes.on_change(move |change| {
            for_nodes.add(Concern::Pulse(change.object().name().to_owned()));
            for_nodes.add(Concern::Conditions(change.object().name().to_owned()));
            if change.before().map(|old| zones::facts(old)) != change.after().map(|new| zones::facts(new)) {
                for_nodes.add(Concern::Zones);
            }
        });
        leases.on_change(move |change| {
            if change.object().namespace() == LEASE_NAMESPACE {
                for_leases.add(Concern::Pulse(change.object().name().to_owned()));
            }
        });
        let hosts = nodes.clone();
        pods.on_change(move |change| {
            let host = change.after().filter(|pod| pod.is_ready()).and_then(|pod| pod_control::host(&hosts, pod));
            if let Some(host) = host.filter(|host| is_unreachable(host)) {
                for_pods.add_after(Concern::Conditions(host.name().to_owned()), RETURN_ALLOWANCE);
            }
        });
        let pods_by_node = pod_control::by_node(&pods);
        Self { nodes, leases, pods_by_node, settings: context.node_settings, pulses: Mutex::default() }
    }

    fn plan(&self, concern: &Concern, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        match concern {
            Concern::Pulse(name) => self.take_pulse(name, now),
            Concern::Conditions(name) => {
                let node = self.nodes.get(&Key::cluster(name))?;
                let stranded = if is_unreachable(&node) { self.pods_by_node.get(name) } else { Vec::new() };
                Some(follow_conditions(&node, &stranded, now))
            }
            Concern::Zones => Some(zones::plan(&self.nodes.list(), &self.settings, now)),
        }
    }

    fn carried_out(&self, concern: &Concern, now: Timestamp) {
        if let Concern::Pulse(name) = concern
            && let Some(pulse) = self.pulses.lock().get_mut(name)
        {
            pulse.confirm(now);
        }
    }
}

impl NodeLifecycle {
    fn take_pulse(&self, name: &str, now: Timestamp) -> Option<Plan> {
        let mut pulses = self.pulses.lock();
        let event = |node, reason, what| Event::normal(node, reason, format!("Node {name} event: {what} Controller"));
        let Some(node) = self.nodes.get(&Key::cluster(name)) else {
            let removal = event(pulses.remove(name)?.node, "RemovingNode", format!("Removing Node {name} from"));
            return Some(Plan { events: vec![removal], ..Plan::default() });
        };
        let (lease, mut events) = (self.leases.get(&Key::new(LEASE_NAMESPACE, name)), Vec::new());
        if pulses.get(name).is_none_or(|pulse| pulse.node.uid != node.uid()) {
            pulses.insert(name.to_owned(), Pulse::new(&node, lease.as_deref(), now));
            events.push(event(Target::of(&*node), "RegisteredNode", format!("Registered Node {name} in")));
        }
        Some(Plan { events, ..pulses.get_mut(name)?.plan(&node, lease.as_deref(), &self.settings, now) })
    }
}

fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    condition::find(node.conditions(), "Ready")
}

fn is_unreachable(node: &Node) -> bool {
    ready_condition(node).is_some_and(|ready| ready.status == "Unknown")
}

/// `stranded` are the node's pods, if its kubelet is not there to speak for them.
fn follow_conditions(node: &Node, stranded: &[Arc<Pod>], now: Timestamp) -> Plan {
    let unready = stranded.iter().filter_map(|pod| mark_unready(pod, now));
    Plan::default().then(taints::follow_conditions(node, now).into_iter().chain(unready))
}

fn mark_unready(pod: &Pod, now: Timestamp) -> Option<Action> {
    let ready = condition::find(pod.conditions(), "Ready").filter(|ready| ready.status != "False")?;
    let (status, last_transition_time) = (condition::status(false), Some(time::stamp(now)));
    let marked = pod_control::conditions_with(pod, PodCondition { status, last_transition_time, ..ready.clone() });
    let event = Event::warning(Target::of(pod), "NodeNotReady", "Node is not ready");
    Some(pod_control::set_conditions(pod, &marked).because("its node is unreachable").on_success(event))
}
