//! What to do so that each ordinal of a StatefulSet has its claims and a pod of the right revision.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};

use super::claims::Claims;
use super::identity::{self, Ordinal};
use super::roll::Roll;
use super::{order, status};
use crate::history::{self, History, REVISION_LABEL};
use crate::ownership::{self, Claim, controller_key};
use crate::plan::{Action, Fact, Plan};
use crate::pod_control;

pub struct Observed {
    pub set: Arc<StatefulSet>,
    pub revisions: history::Observed,
    /// Every pod that has the set's name and an ordinal, whoever owns it.
    pub pods: Vec<Arc<Pod>>,
    /// Every claim that is named after one of its claim templates.
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
}

pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let set = &*observed.set;
    let Some(selector) = ownership::selector(&set.spec.selector) else { return Plan::default() };
    let history = match History::of(set, &selector, &observed.revisions) {
        Ok(history) => history,
        Err(plan) => return *plan,
    };
    let roll = match ownership::claim(set, &selector, &observed.pods) {
        Claim::Settled(pods) => Roll::new(set, &history, pods, now),
        Claim::Unsettled(plan) => return *plan,
    };
    let status = status::update(&roll);
    if set.is_terminating() {
        return Plan { status, ..Plan::default() };
    }

    let (claims, due) = (Claims::new(set, &observed.claims), order::due(&roll));
    // A claim must belong to its pod before the pod goes, or nothing would ever collect it.
    let plan = apply_retention_policy(&roll, &claims);
    let deletions = due.delete.iter().map(|(pod, why)| identity::delete(set, pod, why));
    let plan = create_pods(plan.then(deletions), observed, &roll, &claims, due.create);

    let deleted: HashSet<_> = due.delete.iter().map(|(pod, _)| pod.uid()).collect();
    let staying = || roll.replicas().filter(|(_, pod)| pod.is_active() && !deleted.contains(pod.uid()));
    let repairs = staying().filter_map(|(ordinal, pod)| identity::restore_labels(set, ordinal, pod));
    // A pod cannot be scheduled without its claims, so one that was deleted under a waiting pod is made again.
    let waiting = staying().filter(|(_, pod)| pod.phase() == "Pending");
    let lost_claims = waiting.flat_map(|(ordinal, _)| claims.create_missing(ordinal));
    let revisions = roll.pods.values().filter_map(|pod| pod.label(REVISION_LABEL));
    let in_use: HashSet<_> = revisions.chain([roll.current.name()]).collect();
    let trimming = history.trim(set, |revision| in_use.contains(revision.name()));

    let next_available = roll.pods.values().filter_map(|pod| pod.available_at(roll.min_ready_seconds()));
    let wake_at = next_available.filter(|at| *at > now).min();
    Plan { status, wake_at, ..plan.then(repairs.chain(lost_claims).chain(trimming)) }
}

fn apply_retention_policy(roll: &Roll, claims: &Claims) -> Plan {
    let mut plan = Plan::default();
    let retain = |(ordinal, pod): (&Ordinal, &&Pod)| {
        claims.retain(*ordinal, pod, roll.wanted.contains(ordinal), &mut plan.events)
    };
    let changes: Vec<_> = roll.pods.iter().flat_map(retain).collect();
    // A set that has just orphaned its claims, or changed its policy, must not condemn their data from a stale cache.
    let guard = (!changes.is_empty()).then(|| Action::confirm(Fact::as_cached(roll.set.key(), Some(roll.set))));
    plan.then(guard).then(changes)
}

/// Adds the stages that create the pods of `ordinals`, each after its claims. Those that must wait are left out.
fn create_pods(mut plan: Plan, observed: &Observed, roll: &Roll, claims: &Claims, mut ordinals: Vec<Ordinal>) -> Plan {
    if ordinals.is_empty() {
        return plan;
    }
    let set = roll.set;
    let by_name: HashMap<_, _> = observed.pods.iter().map(|pod| (pod.name(), pod)).collect();
    ordinals.retain(|&ordinal| {
        let complaint = if let Some(stranger) = by_name.get(identity::pod_name(set, ordinal).as_str()) {
            let is_leaving = stranger.is_terminating() || controller_key::<StatefulSet>(&***stranger).is_some();
            (!is_leaving).then(|| format!("pods {:?} already exists", stranger.name()))
        } else if let Some(claim) = claims.of(ordinal).find(|claim| claim.is_terminating()) {
            Some(format!("pvc {} is being deleted", claim.name()))
        } else if claims.of(ordinal).any(|claim| claims.is_left_over(claim, ordinal, None)) {
            None
        } else {
            return true;
        };
        plan.events.extend(complaint.map(|why| identity::held_up(set, ordinal, &why)));
        false
    });

    let (current_template, first_updated) = (history::template(roll.current), roll.first_updated());
    let create = |&ordinal: &Ordinal| match &current_template {
        Some(template) if ordinal < first_updated => identity::create(set, ordinal, roll.current.name(), template),
        _ => identity::create(set, ordinal, roll.update.name(), &set.spec.template),
    };
    pod_control::batches(ordinals).fold(plan, |plan, batch| {
        plan.then(batch.iter().flat_map(|&ordinal| claims.create_missing(ordinal))).then(batch.iter().map(create))
    })
}
