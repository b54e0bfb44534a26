//! The next step from a Deployment's ReplicaSets towards its spec.

use std::sync::Arc;

use coracle_api::ObjectExt;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};

use super::rollout::Rollout;
use super::status::{self, Creation};
use super::{revision, rollback, scaling, strategy, template};
use crate::ownership::{self, Claim};
use crate::plan::{Action, Plan, Refusal, Verb};

pub struct Observed {
    pub deployment: Arc<Deployment>,
    /// The sets that it controls, and any without a controller that it might adopt.
    pub sets: Vec<Arc<ReplicaSet>>,
    /// The UIDs of those sets that have a pod which is not finished, be it terminating. Only Recreate looks at them.
    pub sets_with_pods: Vec<String>,
    /// Whether some set already has the name that a new one would get.
    pub name_is_taken: bool,
    pub refusal: Option<Refusal>,
}

pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let deployment = &*observed.deployment;
    let Some(selector) = ownership::selector(&deployment.spec.selector) else { return Plan::default() };
    let rollout = match ownership::claim(deployment, &selector, &observed.sets) {
        Claim::Settled(sets) => Rollout::new(deployment, sets),
        Claim::Unsettled(plan) => return *plan,
    };

    // Alone, because a status written after it would conflict with it.
    if !rollout.is_paused()
        && !deployment.is_terminating()
        && let Some(answer) = rollback::answer(&rollout)
    {
        return Plan::default().then([answer]);
    }
    let actions = match next_step(&rollout, observed) {
        Step::Change(actions) => actions,
        Step::CreateSet => return create_set(&rollout, observed, now),
    };
    let (status, wake_at) = status::update(&rollout, Creation::NotNeeded, now);
    Plan { status, wake_at, ..Plan::default().then(actions) }
}

enum Step {
    Change(Vec<Action>),
    CreateSet,
}

fn next_step(rollout: &Rollout, observed: &Observed) -> Step {
    if rollout.deployment.is_terminating() {
        return Step::Change(Vec::new());
    }
    if let Some(update) = revision::bring_up_to_date(rollout) {
        return Step::Change(vec![update]);
    }
    // A change of size is shared out among the sets before any more pods move between them.
    if rollout.is_paused() || scaling::was_resized(rollout) {
        let actions = scaling::resize(rollout);
        if !actions.is_empty() {
            return Step::Change(actions);
        }
    }
    if rollout.is_paused() || rollout.is_complete() {
        return Step::Change(revision::trim_history(rollout));
    }
    let must_wait = || rollout.is_recreate() && strategy::old_pods_remain(rollout, &observed.sets_with_pods);
    match rollout.new {
        _ if must_wait() => Step::Change(strategy::stop_old_sets(rollout)),
        None => Step::CreateSet,
        Some(new) => Step::Change(strategy::advance(rollout, new)),
    }
}

fn create_set(rollout: &Rollout, observed: &Observed, now: Timestamp) -> Plan {
    let report = |creation| status::update(rollout, creation, now).0;
    if observed.name_is_taken {
        return Plan { status: report(Creation::Collided), ..Plan::default() };
    }
    let name = template::set_name(rollout.deployment);
    let plan = Plan::default().then([template::create_set(rollout)]);
    match observed.refusal.as_ref().filter(|refusal| refusal.verb == Verb::Create) {
        Some(refusal) => Plan { status: report(Creation::Refused { name, error: &refusal.message }), ..plan },
        None => plan.then(report(Creation::Done { name })),
    }
}
