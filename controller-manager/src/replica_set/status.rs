//! A ReplicaSet's status: its pods, counted.

use coracle_api::selector::Selector;
use coracle_api::{ObjectExt, PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{ReplicaSetCondition, ReplicaSetStatus};
use k8s_openapi::api::core::v1::Pod;

use super::kinds::Replicator;
use super::plan::Observed;
use super::{REPLICA_FAILURE, ReplicaSetExt};
use crate::plan::{Action, Request, Verb};

/// The write that brings the status up to date, if it is not.
pub fn update<K: Replicator>(
    observed: &Observed<K>,
    selector: &Selector,
    active: &[&Pod],
    now: Timestamp,
) -> Option<Action> {
    let set = observed.set;
    let count = |counts: &dyn Fn(&Pod) -> bool| number(active.iter().filter(|pod| counts(pod)).count());
    let template_labels = set.spec.template.as_ref().and_then(|template| template.metadata.as_ref()?.labels.as_ref());
    let is_fully_labeled =
        |pod: &Pod| template_labels.into_iter().flatten().all(|(key, value)| pod.label(key) == Some(value));
    let terminating = observed.pods.iter().filter(|pod| {
        pod.is_terminating() && !pod.is_finished() && pod.controller().is_some() && selector.matches(pod.labels())
    });

    // The server leaves zeros out, and the two must compare equal when nothing has changed.
    let nonzero = |count: i32| (count != 0).then_some(count);
    let status = ReplicaSetStatus {
        replicas: number(active.len()),
        fully_labeled_replicas: nonzero(count(&is_fully_labeled)),
        ready_replicas: nonzero(count(&Pod::is_ready)),
        available_replicas: nonzero(count(&|pod| pod.is_available(set.min_ready_seconds(), now))),
        terminating_replicas: K::COUNTS_TERMINATING.then(|| number(terminating.count())),
        observed_generation: set.metadata.generation,
        conditions: conditions(observed, now),
    };
    (Some(&status) != set.status.as_ref()).then(|| {
        Request::replace_part(&observed.owner.with_status(status), "status").because("its pods or its spec changed")
    })
}

fn number(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn conditions<K>(observed: &Observed<K>, now: Timestamp) -> Option<Vec<ReplicaSetCondition>> {
    let mut conditions = observed.set.conditions().to_vec();
    let failure = observed.refusal.as_ref().and_then(|refusal| match refusal.verb {
        Verb::Create => Some(("FailedCreate", &refusal.message)),
        Verb::Delete => Some(("FailedDelete", &refusal.message)),
        Verb::Update | Verb::Read => None,
    });
    match failure {
        None => conditions.retain(|condition| condition.type_.as_deref() != Some(REPLICA_FAILURE)),
        // Each refusal names a different pod. Keeping the first saves a write, and a wake-up, for every retry.
        Some(_) if condition::is_true(&conditions, REPLICA_FAILURE) => {}
        Some((reason, message)) => {
            let failure = ReplicaSetCondition {
                type_: Some(REPLICA_FAILURE.to_owned()),
                status: Some(condition::status(true)),
                reason: Some(reason.to_owned()),
                message: Some(message.clone()),
                last_transition_time: Some(time::stamp(now)),
            };
            condition::set(&mut conditions, failure);
        }
    }
    (!conditions.is_empty()).then_some(conditions)
}
