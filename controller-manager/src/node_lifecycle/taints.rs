//! Mirrors a node's conditions, and its being cordoned, as taints, which are all that the scheduler looks at.

use coracle_api::taint::{self, NO_EXECUTE, NO_SCHEDULE, NOT_READY, UNREACHABLE, UNSCHEDULABLE};
use coracle_api::{NodeExt, ObjectExt, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use serde_json::json;

use super::ready_condition;
use crate::kind::Target;
use crate::plan::{Action, Request};

/// A condition's type and status, and the taint that stands for them.
const MIRRORED: [(&str, &str, &str); 6] = [
    ("Ready", "False", NOT_READY),
    ("Ready", "Unknown", UNREACHABLE),
    ("MemoryPressure", "True", "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", "True", "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", "True", "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable"),
];

/// Whether this is one of the two taints that empty a node which is not Ready.
pub fn is_for_unreadiness(taint: &Taint) -> bool {
    taint.effect == NO_EXECUTE && [NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
}

/// The key of the one that `node` deserves.
pub fn key_for_unreadiness(node: &Node) -> Option<&'static str> {
    match ready_condition(node)?.status.as_str() {
        "False" => Some(NOT_READY),
        "Unknown" => Some(UNREACHABLE),
        _ => None,
    }
}

pub fn added_now(key: &str, effect: &str, now: Timestamp) -> Taint {
    Taint { time_added: Some(time::stamp(now)), ..taint::new(key, effect) }
}

/// Does all but give a node its first NoExecute taint, for which it waits its turn in its zone.
pub fn follow_conditions(node: &Node, now: Timestamp) -> Option<Action> {
    let has = |type_, status| node.conditions().iter().any(|held| held.type_ == type_ && held.status == status);
    let mirrored = MIRRORED.map(|(type_, status, key)| (key, has(type_, status)));

    let mut taints = node.taints().to_vec();
    for (key, is_wanted) in mirrored.into_iter().chain([(UNSCHEDULABLE, node.is_unschedulable())]) {
        let is_it = |taint: &Taint| taint.key == key && taint.effect == NO_SCHEDULE;
        if !is_wanted {
            taints.retain(|taint| !is_it(taint));
        } else if !taints.iter().any(is_it) {
            taints.push(added_now(key, NO_SCHEDULE, now));
        }
    }
    // A taint that changes its key keeps its time, so a node that is ill in a new way buys its pods no delay.
    let mut deserved = key_for_unreadiness(node);
    taints.retain_mut(|taint| {
        !is_for_unreadiness(taint) || deserved.take().map(|key| key.clone_into(&mut taint.key)).is_some()
    });
    set(node, &taints, "its taints follow its conditions and its being cordoned")
}

/// `None` if those are the taints it has.
pub fn set(node: &Node, taints: &[Taint], reason: &str) -> Option<Action> {
    (taints != node.taints()).then(|| {
        // The list is replaced whole, so the revision keeps a taint that somebody has just added from being lost.
        let patch = json!({"metadata": {"resourceVersion": node.revision().to_string()}, "spec": {"taints": taints}});
        Request::Patch { target: Target::of(node), subresource: None, patch }.because(reason)
    })
}
