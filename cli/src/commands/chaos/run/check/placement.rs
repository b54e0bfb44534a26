//! No pod runs on two nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Lives};
use crate::commands::chaos::run::history::History;

/// A pod is bound once and for all, so a second node is a violation even after the first has let go.
pub fn no_pod_is_on_two_nodes(history: &History, lives: &Lives) -> Finding {
    let mut nodes = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (pod, node) in history.sightings().filter_map(|pod| Some((pod, pod.node()?))) {
        nodes.entry(&pod.uid).or_default().insert(node);
    }
    let last = history.ending.iter().flat_map(|ending| &ending.inventories);
    for inventory in history.inventories.iter().chain(last) {
        for pod in inventory.holdings.iter().filter_map(|holding| holding.pod.as_deref()) {
            nodes.entry(pod).or_default().insert(&inventory.node);
        }
    }
    let violations = nodes.iter().filter(|(_, nodes)| nodes.len() > 1).map(|(uid, nodes)| {
        let pod = lives.get(uid).map_or_else(|| format!("the pod with UID {uid}"), |life| life.first.to_string());
        format!("{pod} was on {}", Vec::from_iter(nodes.iter().copied()).join(" and "))
    });
    Finding { examined: nodes.len(), violations: violations.collect(), remark: None }
}
