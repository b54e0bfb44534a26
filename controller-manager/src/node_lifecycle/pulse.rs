//! Decides that a node is unreachable, going by when this process saw its heartbeats and never by the node's clock.
//!
//! Silence may be the fault of this process, its watch or the apiserver. So halfway through the grace period the
//! apiserver is asked for the lease, and the second half is counted from its answer: a node is given up only for a
//! silence that began, and went on, while it could have been heard. A healthy node never gets that far.

use std::time::Duration;

use coracle_api::{Key, NodeExt, ObjectExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, NodeCondition};

use super::{NodeSettings, is_unreachable, ready_condition};
use crate::kind::Target;
use crate::plan::{Action, Event, Fact, Plan, Request};

pub const LEASE_NAMESPACE: &str = "kube-node-lease";
const KUBELETS_CONDITIONS: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

pub struct Pulse {
    pub node: Target,
    heartbeat: Heartbeat,
    silence: Silence,
}

/// The times that a kubelet writes. All that matters is that they change.
#[derive(PartialEq)]
struct Heartbeat {
    lease: Option<Timestamp>,
    status: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
enum Silence {
    Since(Timestamp),
    /// The apiserver has yet to confirm it.
    InQuestion,
    ConfirmedAt(Timestamp),
}

impl Heartbeat {
    fn of(node: &Node, lease: Option<&Lease>) -> Self {
        Self {
            lease: lease.and_then(|lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)),
            status: ready_condition(node).and_then(|ready| Some(ready.last_heartbeat_time.as_ref()?.0)),
        }
    }
}

impl Pulse {
    /// However old its lease, a node seen for the first time gets a whole grace period.
    pub fn new(node: &Node, lease: Option<&Lease>, now: Timestamp) -> Self {
        Self { node: Target::of(node), heartbeat: Heartbeat::of(node, lease), silence: Silence::Since(now) }
    }

    pub fn plan(&mut self, node: &Node, lease: Option<&Lease>, settings: &NodeSettings, now: Timestamp) -> Plan {
        if self.heartbeat != Heartbeat::of(node, lease) {
            *self = Self::new(node, lease, now);
        }
        if is_unreachable(node) {
            return Plan::default();
        }
        let grace = match ready_condition(node) {
            Some(_) => settings.node_monitor_grace_period,
            None => settings.node_startup_grace_period,
        };
        let after = |start: Timestamp, wait: Duration| start.checked_add(wait).unwrap_or(Timestamp::MAX);
        let halfway_from = |start| Plan { wake_at: Some(after(start, grace / 2)), ..Plan::default() };
        let lease_key = Key::new(LEASE_NAMESPACE, node.name());
        let ask_for_lease = [Action::confirm(Fact::as_cached(lease_key, lease))];
        match self.silence {
            Silence::Since(start) | Silence::ConfirmedAt(start) if now < after(start, grace / 2) => halfway_from(start),
            // A verdict that is long overdue was held up by a pause or an outage, and the second half starts again.
            Silence::ConfirmedAt(start) if now < after(start, grace / 4 * 3) => {
                Plan::default().then(ask_for_lease).then([give_up(node, now)])
            }
            _ => {
                self.silence = Silence::InQuestion;
                halfway_from(now).then(ask_for_lease)
            }
        }
    }

    /// The last plan has been carried out.
    pub fn confirm(&mut self, now: Timestamp) {
        if self.silence == Silence::InQuestion {
            self.silence = Silence::ConfirmedAt(now);
        }
    }
}

fn give_up(node: &Node, now: Timestamp) -> Action {
    let mut marked = node.clone();
    let conditions = marked.status.get_or_insert_default().conditions.get_or_insert_default();
    for type_ in KUBELETS_CONDITIONS {
        let (reason, message, heartbeat) = match condition::find(node.conditions(), type_) {
            Some(last) if last.status == "Unknown" => continue,
            Some(last) => ("NodeStatusUnknown", "Kubelet stopped posting node status.", &last.last_heartbeat_time),
            None => ("NodeStatusNeverUpdated", "Kubelet never posted node status.", &node.metadata.creation_timestamp),
        };
        let unknown = NodeCondition {
            type_: type_.to_owned(),
            status: "Unknown".to_owned(),
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
            last_heartbeat_time: heartbeat.clone(),
            last_transition_time: Some(time::stamp(now)),
        };
        condition::set(conditions, unknown);
    }
    let message = format!("Node {} status is now: NodeNotReady", node.name());
    Action {
        on_success: node.is_ready().then(|| Event::normal(Target::of(node), "NodeNotReady", message)),
        ..Request::replace_part(&marked, "status").because("its kubelet has stopped renewing its lease")
    }
}
