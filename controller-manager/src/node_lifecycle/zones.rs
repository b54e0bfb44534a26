//! Paces the NoExecute taints of nodes that are not Ready, zone by zone. The more nodes are ill, the likelier it is
//! that the network is at fault, and that their pods are best left alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::taint::NO_EXECUTE;
use coracle_api::{NodeExt, ObjectExt, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::taints::{self, is_for_unreadiness, key_for_unreadiness};
use super::{NodeSettings, is_unreachable, ready_condition};
use crate::plan::{Action, Plan};

/// A node with this label has no say in the health of its zone.
const EXCLUDED: &str = "node.kubernetes.io/exclude-disruption";
/// Every node registers before it is Ready. For this many seconds that is not held against it.
const TIME_TO_GET_READY: i64 = 5;

/// All that this plan reads of a node.
pub fn facts(node: &Node) -> impl PartialEq {
    (node.is_ready(), key_for_unreadiness(node), node.labels(), is_tainted(node))
}

pub fn plan(nodes: &[Arc<Node>], settings: &NodeSettings, now: Timestamp) -> Plan {
    let nodes = nodes.iter().map(|node| &**node);
    if let Census { ready: 0, unready: 1.. } = Census::of(nodes.clone()) {
        return Plan::default().then(nodes.filter_map(reprieve));
    }
    let mut zones = BTreeMap::<_, Vec<_>>::new();
    nodes.for_each(|node| zones.entry(zone_of(node)).or_default().push(node));

    let (mut actions, mut wake_times) = (Vec::new(), Vec::new());
    for zone in zones.into_values() {
        let mut pace = Pace::of(&zone, Census::of(zone.iter().copied()).eviction_rate(settings), now);
        let untainted = zone.into_iter().filter(|node| !is_tainted(node));
        let mut waiting: Vec<_> = untainted.filter_map(|node| Some((node, key_for_unreadiness(node)?))).collect();
        waiting.sort_by_key(|(node, _)| ready_condition(node).and_then(|ready| ready.last_transition_time.clone()));
        for (node, key) in waiting {
            let Some(turn) = pace.next_turn() else { break };
            let due =
                if is_unreachable(node) { turn } else { turn.max(time::after(node.created(), TIME_TO_GET_READY)) };
            if due > now {
                wake_times.push(due);
                continue;
            }
            pace.tainted_at.push(time::stamp(now).0);
            let all = [node.taints(), &[taints::added_now(key, NO_EXECUTE, now)]].concat();
            actions.extend(taints::set(node, &all, "it is not Ready, and its zone can spare it"));
        }
    }
    Plan { wake_at: wake_times.into_iter().min(), ..Plan::default().then(actions) }
}

fn zone_of(node: &Node) -> [Option<&str>; 2] {
    ["topology.kubernetes.io/region", "topology.kubernetes.io/zone"].map(|label| node.label(label))
}

fn is_tainted(node: &Node) -> bool {
    node.taints().iter().any(is_for_unreadiness)
}

fn reprieve(node: &Node) -> Option<Action> {
    let others: Vec<_> = node.taints().iter().filter(|taint| !is_for_unreadiness(taint)).cloned().collect();
    taints::set(node, &others, "no node is Ready, so evictions stop")
}

struct Census {
    ready: usize,
    unready: usize,
}

impl Census {
    fn of<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> Self {
        let counted = nodes.filter(|node| node.label(EXCLUDED).is_none());
        let ready = counted.clone().filter(|node| node.is_ready()).count();
        Self { ready, unready: counted.count() - ready }
    }

    /// A zone that is wholly down is emptied at the full rate, since another zone is there to take its pods.
    fn eviction_rate(&self, settings: &NodeSettings) -> f64 {
        let size = self.ready + self.unready;
        let is_unhealthy = self.unready > 2 && self.unready as f64 / size as f64 >= settings.unhealthy_zone_threshold;
        if self.ready == 0 || !is_unhealthy {
            settings.node_eviction_rate
        } else if size > settings.large_cluster_size_threshold {
            settings.secondary_node_eviction_rate
        } else {
            0.0
        }
    }
}

/// A rate limit whose only record is the taints themselves, so that a new leader keeps it.
struct Pace {
    rate: f64,
    /// Oldest first.
    tainted_at: Vec<Timestamp>,
}

impl Pace {
    fn of(zone: &[&Node], rate: f64, now: Timestamp) -> Self {
        let taints = zone.iter().flat_map(|node| node.taints()).filter(|taint| is_for_unreadiness(taint));
        let times = taints.filter_map(|taint| Some(taint.time_added.as_ref()?.0));
        let mut tainted_at: Vec<_> = times.filter(|time| *time <= now).collect();
        tainted_at.sort();
        Self { rate, tainted_at }
    }

    /// `None` for never. Taints are dated in whole seconds, so above one a second they come in a burst each second.
    fn next_turn(&self) -> Option<Timestamp> {
        let burst = self.rate.ceil();
        let interval = Duration::try_from_secs_f64(burst / self.rate).ok()?;
        match self.tainted_at.iter().nth_back(burst as usize - 1) {
            Some(start_of_burst) => start_of_burst.checked_add(interval).ok(),
            None => Some(Timestamp::MIN),
        }
    }
}
