//! What to do so that a ReplicaSet has exactly the pods it asks for.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;

use super::kinds::Replicator;
use super::scale_down::least_valuable;
use super::{ReplicaSetExt, status};
use crate::kind::Target;
use crate::ownership::{self, Claim};
use crate::plan::{Plan, Refusal};
use crate::pod_control;

/// The most pods created or deleted before looking again, so that a changed spec is soon noticed.
const BURST: usize = 500;

pub struct Observed<'a, K> {
    /// The object that the pods, the events and the status belong to.
    pub owner: &'a K,
    /// The same object, read as a ReplicaSet.
    pub set: &'a ReplicaSet,
    /// The pods that it controls, and any without a controller that it might adopt.
    pub pods: Vec<Arc<Pod>>,
    /// The pods of every set that shares its owner, its own included. Only scaling down looks at them.
    pub related_pods: Vec<Arc<Pod>>,
    pub refusal: Option<Refusal>,
}

pub fn plan(observed: &Observed<impl Replicator>, now: Timestamp) -> Plan {
    let Observed { owner, set, .. } = *observed;
    let Some(selector) = ownership::selector(&set.spec.selector) else { return Plan::default() };

    // A terminating pod no longer counts, so its replacement starts while it is still stopping.
    let active = match ownership::claim(owner, &selector, observed.pods.iter().filter(|pod| pod.is_active())) {
        Claim::Settled(pods) => pods,
        Claim::Unsettled(plan) => return *plan,
    };

    let (has, wants) = (active.len(), set.desired());
    let difference = has.abs_diff(wants).min(BURST);
    let reason = || format!("{} has {has} pods and wants {wants}", Target::of(owner));
    let plan = match (has.cmp(&wants), &set.spec.template) {
        _ if set.is_terminating() => Plan::default(),
        (Equal, _) | (Less, None) => Plan::default(),
        (Less, Some(template)) => {
            Plan::default().then_slowly(&pod_control::create(owner, template, reason()), difference)
        }
        (Greater, _) => {
            let surplus = least_valuable(&active, &observed.related_pods, difference, now);
            Plan::default().then(surplus.into_iter().map(|pod| pod_control::delete(owner, pod, reason())))
        }
    };

    let next_available = active.iter().filter_map(|pod| pod.available_at(set.min_ready_seconds()));
    Plan {
        status: status::update(observed, &selector, &active, now),
        wake_at: next_available.filter(|at| *at > now).min(),
        ..plan
    }
}
