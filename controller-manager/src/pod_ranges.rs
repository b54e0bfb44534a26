//! Gives each node a /24 of the cluster's range for its pods. The nodes themselves are the only record of who has what.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::str::FromStr;
use std::sync::Arc;

use coracle_api::{NodeExt, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use ipnet::Ipv4Net;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use crate::executor::{Context, Controller};
use crate::kind::Target;
use crate::plan::{Event, Plan, Refusal, Request};

const NODE_PREFIX: u8 = 24;
/// A /8 has 65,536 node ranges, which are few enough to walk through.
const WIDEST_PREFIX: u8 = 8;
/// All nodes share one key, so that no two plans can hand out the same range.
const ALL_NODES: &str = "nodes";

#[derive(Clone, Copy, Debug)]
pub struct ClusterRange(Ipv4Net);

impl FromStr for ClusterRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range =
            text.parse::<Ipv4Net>().ok().filter(|range| (WIDEST_PREFIX..=NODE_PREFIX).contains(&range.prefix_len()));
        let advice =
            || format!("expected an IPv4 range from /{WIDEST_PREFIX} to /{NODE_PREFIX}, such as 10.244.0.0/16");
        range.map(|range| Self(range.trunc())).ok_or_else(advice)
    }
}

pub struct PodRanges {
    nodes: Informer<Node>,
    cluster: ClusterRange,
}

impl Controller for PodRanges {
    type Key = &'static str;
    const EVENT_SOURCE: &str = "cidrAllocator";

    fn new(context: &Context, queue: &Queue<Self::Key>) -> Self {
        let (nodes, queue) = (context.caches.informer::<Node>(), queue.clone());
        nodes.on_change(move |change| {
            if change.before().is_none() || change.after().is_none() {
                queue.add(ALL_NODES);
            }
        });
        Self { nodes, cluster: context.cluster_range }
    }

    fn plan(&self, _: &Self::Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan(self.cluster, &self.nodes.list()))
    }
}

fn plan(cluster: ClusterRange, nodes: &[Arc<Node>]) -> Plan {
    let mut free = free_ranges(cluster, nodes.iter().filter_map(|node| node.pod_cidr()?.parse().ok()));
    let mut waiting: Vec<&Node> = nodes.iter().map(|node| &**node).filter(|node| node.pod_cidr().is_none()).collect();
    waiting.sort_by_key(|node| node.created());

    let (mut assignments, mut events) = (Vec::new(), Vec::new());
    for node in waiting {
        let target = Target::of(node);
        match free.next().map(|range| range.to_string()) {
            Some(range) => {
                let patch = json!({"metadata": {"uid": node.uid()}, "spec": {"podCIDR": range, "podCIDRs": [range]}});
                assignments
                    .push(Request::Patch { target, subresource: None, patch }.because("it has no range for its pods"));
            }
            None => {
                let message = format!("Node {} status is now: CIDRNotAvailable", node.name());
                events.push(Event::normal(target, "CIDRNotAvailable", message));
            }
        }
    }
    Plan { events, ..Plan::default().then(assignments) }
}

/// The ranges that overlap none in use. Those above the highest in use come first, so that a deleted node's
/// range, to which routes may linger, is reused late.
fn free_ranges(
    ClusterRange(cluster): ClusterRange,
    used: impl Iterator<Item = Ipv4Net>,
) -> impl Iterator<Item = Ipv4Net> {
    let number = |address: Ipv4Addr| address.to_bits() >> (32 - NODE_PREFIX);
    let (first, last) = (number(cluster.network()), number(cluster.broadcast()));
    let taken: BTreeSet<u32> =
        used.flat_map(|range| number(range.network()).max(first)..=number(range.broadcast()).min(last)).collect();
    let next = taken.last().map_or(first, |highest| highest + 1);
    let free = (next..=last).chain(first..next).filter(move |number| !taken.contains(number));
    free.filter_map(|number| Ipv4Net::new(Ipv4Addr::from_bits(number << (32 - NODE_PREFIX)), NODE_PREFIX).ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Model, object};

    #[test]
    fn nodes_get_ranges_that_overlap_none_in_use() {
        for (before, after) in [
            (vec!["", ""], vec!["10.1.0.0/24", "10.1.1.0/24"]),
            (vec!["10.1.2.0/24", "", ""], vec!["10.1.2.0/24", "10.1.3.0/24", "10.1.0.0/24"]),
            (vec!["10.1.0.0/23", "10.1.2.128/25", ""], vec!["10.1.0.0/23", "10.1.2.128/25", "10.1.3.0/24"]),
            (vec!["192.168.0.0/24", "fd00::/64", ""], vec!["192.168.0.0/24", "fd00::/64", "10.1.0.0/24"]),
            (vec!["0.0.0.0/0", ""], vec!["0.0.0.0/0", ""]),
        ] {
            let node = |(index, range)| object::<Node>(&format!("node-{index}"), json!({"spec": {"podCIDR": range}}));
            let mut model = Model::of(before.iter().enumerate().map(node));
            model.settle(|model| plan("10.1.0.0/22".parse().unwrap(), &model.all()));
            assert_eq!(model.all::<Node>().iter().map(|node| node.pod_cidr().unwrap_or("")).collect::<Vec<_>>(), after);
            assert_eq!(model.events.iter().any(|event| event.starts_with("CIDRNotAvailable")), after.contains(&""));
        }
    }

    #[test]
    fn a_cluster_range_that_cannot_be_divided_is_refused() {
        for range in ["10.0.0.0/25", "0.0.0.0/0", "fd00::/16", "10.0.0.0"] {
            assert!(range.parse::<ClusterRange>().is_err(), "{range}");
        }
    }
}
