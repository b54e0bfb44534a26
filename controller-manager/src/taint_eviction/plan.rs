//! When one pod is evicted, and how.

use std::collections::HashMap;

use coracle_api::taint::{self, NO_EXECUTE};
use coracle_api::{NodeExt, ObjectExt, PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};

use crate::kind::Target;
use crate::node_lifecycle::is_for_unreadiness;
use crate::plan::{Action, Event, Fact, Plan, Request};
use crate::pod_control;

/// A deadline that passed while no controller ran is put off by this many seconds. After a whole cluster has been
/// stopped, its kubelets are about to return.
const LAST_CHANCE: i64 = 5;

/// A node that is Ready again is about to lose its taint for not being so, and that must not race with evictions.
pub fn evicting_taints(node: &Node) -> Vec<&Taint> {
    let is_outlived = |taint| is_for_unreadiness(taint) && node.is_ready();
    node.taints().iter().filter(|taint| taint.effect == NO_EXECUTE && !is_outlived(taint)).collect()
}

/// For each taint that a pod does not tolerate for ever, by key, when this process first saw the two together.
#[derive(Default)]
pub struct Countdown(HashMap<String, Timestamp>);

impl Countdown {
    pub fn is_running(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn plan(&mut self, pod: &Pod, node: Option<&Node>, now: Timestamp) -> Plan {
        let earlier = std::mem::take(self);
        let deadlines = node.map(evicting_taints).into_iter().flatten().filter_map(|taint| {
            let (seconds, noticed) = (tolerated_for(pod, taint)?, earlier.0.get(&taint.key).copied().unwrap_or(now));
            self.0.insert(taint.key.clone(), noticed);
            Some((deadline(pod, taint, seconds, noticed), taint))
        });
        match node.zip(deadlines.min_by_key(|(deadline, _)| *deadline)) {
            Some((_, (deadline, _))) if now < deadline => Plan { wake_at: Some(deadline), ..Plan::default() },
            Some((node, (_, taint))) => evict(pod, node, taint, now),
            None => {
                let cancellation = earlier.is_running().then(|| event(pod, "Cancelling deletion of"));
                Plan { events: Vec::from_iter(cancellation), ..Plan::default() }
            }
        }
    }
}

/// In seconds, or `None` for ever. The first toleration that matches decides.
fn tolerated_for(pod: &Pod, taint: &Taint) -> Option<i64> {
    let toleration = pod.tolerations().iter().find(|toleration| taint::tolerates(toleration, taint));
    toleration.map_or(Some(0), |toleration| toleration.toleration_seconds)
}

/// A taint that is dated is counted from its date, or the pod's arrival, so that a restart does not begin again.
fn deadline(pod: &Pod, taint: &Taint, seconds: i64, noticed: Timestamp) -> Timestamp {
    let scheduled = condition::find(pod.conditions(), "PodScheduled").and_then(|it| it.last_transition_time.as_ref());
    let arrived = scheduled.map_or(pod.created(), |time| time.0.max(pod.created()));
    // Dates are rounded down to the second, and a pod is owed all of its time.
    let began = taint.time_added.as_ref().map_or(noticed, |added| time::after(added.0.max(arrived), 1).min(noticed));
    time::after(began, seconds).max(time::after(noticed, seconds.min(LAST_CHANCE)))
}

fn evict(pod: &Pod, node: &Node, taint: &Taint, now: Timestamp) -> Plan {
    let reason = format!("it no longer tolerates the taint {} of its node", taint.key);
    let message = "Taint manager: deleting due to NoExecute taint";
    let marked =
        pod_control::conditions_with(pod, pod_control::disruption(pod, "DeletionByTaintManager", message, now));
    Plan::default()
        .then([Action::confirm(Fact::as_cached(node.key(), Some(node)))])
        .then((marked != pod.conditions()).then(|| pod_control::set_conditions(pod, &marked).because(&reason)))
        .then([Request::delete(Target::of(pod)).because(&reason).on_success(event(pod, "Marking for deletion"))])
}

fn event(pod: &Pod, what: &str) -> Event {
    Event::normal(Target::of(pod), "TaintManagerEviction", format!("{what} Pod {}", pod.key()))
}
