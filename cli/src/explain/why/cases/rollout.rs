//! What is particular to each kind of workload: where its pods are found, and what can hold its rollout back.

use coracle_api::{ObjectExt, PodExt, condition};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, ReplicationController};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::json;

use super::replicas::{Replicas, controlled};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::words;

const REVISION: &str = "deployment.kubernetes.io/revision";

fn is_observed(object: &dyn ObjectExt, observed: Option<i64>) -> bool {
    observed.unwrap_or(0) >= object.generation()
}

fn revision(set: &ReplicaSet) -> u64 {
    set.annotation(REVISION).and_then(|number| number.parse().ok()).unwrap_or(0)
}

fn creator(set: &ReplicaSet) -> (&dyn ObjectExt, Option<&str>) {
    let conditions = set.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default();
    (set, condition::find(conditions, "ReplicaFailure").and_then(|failure| failure.message.as_deref()))
}

pub fn deployment(facts: &Facts, deployment: &Deployment) -> Option<Finding> {
    let (subject, spec, status) =
        (subject_of(deployment), &deployment.spec, deployment.status.clone().unwrap_or_default());
    let mut sets = controlled::<ReplicaSet>(facts, deployment, &spec.selector, |uid| uid == deployment.uid());
    sets.iter_mut().for_each(|sets| sets.sort_by_key(|set| revision(set)));
    let pods = controlled(facts, deployment, &spec.selector, |uid| sets.iter().flatten().any(|set| set.uid() == uid));
    let (desired, updated) = (spec.replicas.unwrap_or(1), status.updated_replicas.unwrap_or(0));
    let rolling = (status.replicas.unwrap_or(0) > updated).then_some(updated);
    let is_observed = is_observed(deployment, status.observed_generation);
    if spec.paused == Some(true) && is_observed && (rolling.is_some() || sets.as_ref().is_some_and(Vec::is_empty)) {
        let message = format!("Its rollout is paused, with {updated} of {} updated.", words::count(desired, "pod"));
        let resume = facts.act("Resume it.", "rollout resume", &subject, "");
        return Some(Cause::new(Code::RolloutPaused, &subject, message).fix(resume).into());
    }

    let (newest, older) = sets.as_ref().and_then(|sets| sets.split_last()).unzip();
    let (ready, pods) = (status.ready_replicas.unwrap_or(0), pods.filter(|_| sets.is_some()));
    let creator = newest.map(|set| creator(set)).or(sets.as_ref().map(|_| (deployment as &dyn ObjectExt, None)));
    let replicas = Replicas { subject: subject.clone(), desired, ready, rolling, is_observed, pods, creator };
    let mut cause = match replicas.examine(facts) {
        Finding::Fine(summary) if spec.paused == Some(true) => {
            return Some(Finding::Fine(summary + " It is paused, so a change to it will not be rolled out."));
        }
        Finding::Troubled(mut causes) => causes.pop()?,
        fine => return Some(fine),
    };
    let progress = condition::find(status.conditions.as_deref().unwrap_or_default(), "Progressing");
    if progress.is_some_and(|it| it.reason.as_deref() == Some("ProgressDeadlineExceeded")) {
        let seconds = spec.progress_deadline_seconds.unwrap_or(600);
        cause = cause.detail(format!("It has made no progress for over {seconds}s, its progressDeadlineSeconds."));
        if cause.code == Code::RolloutInProgress {
            (cause.code, cause.message) = (Code::RolloutStalled, cause.message.replace("is under way", "is stuck"));
        }
    }
    let ready_in = |set: &ReplicaSet| set.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
    let serving = older.unwrap_or_default().iter().rfind(|set| ready_in(set) > 0);
    if let Some(set) = serving.filter(|_| cause.code == Code::RolloutStalled) {
        let (number, pods) = (revision(set), words::count(ready_in(set), "Ready pod"));
        let undo = facts.act(
            "Or go back to the revision that works.",
            "rollout undo",
            &subject,
            &format!("--to-revision {number}"),
        );
        cause = cause.detail(format!("Revision {number} still has {pods}.")).fix(undo);
    }
    Some(cause.into())
}

pub fn replica_set(facts: &Facts, set: &ReplicaSet) -> Option<Finding> {
    let replicas = Replicas {
        subject: subject_of(set),
        desired: set.spec.replicas.unwrap_or(1),
        ready: set.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0),
        rolling: None,
        is_observed: is_observed(set, set.status.as_ref().and_then(|status| status.observed_generation)),
        pods: controlled(facts, set, &set.spec.selector, |uid| uid == set.uid()),
        creator: Some(creator(set)),
    };
    Some(replicas.examine(facts))
}

pub fn replication_controller(facts: &Facts, set: &ReplicationController) -> Option<Finding> {
    let (spec, status) = (set.spec.clone().unwrap_or_default(), set.status.clone().unwrap_or_default());
    let selector = LabelSelector { match_labels: spec.selector, match_expressions: None };
    let replicas = Replicas {
        subject: subject_of(set),
        desired: spec.replicas.unwrap_or(1),
        ready: status.ready_replicas.unwrap_or(0),
        rolling: None,
        is_observed: is_observed(set, status.observed_generation),
        pods: controlled(facts, set, &selector, |uid| uid == set.uid()),
        creator: Some((set, None)),
    };
    Some(replicas.examine(facts))
}

pub fn stateful_set(facts: &Facts, set: &StatefulSet) -> Option<Finding> {
    let (subject, status) = (subject_of(set), set.status.clone().unwrap_or_default());
    let (desired, updated) = (set.spec.replicas.unwrap_or(1), status.updated_replicas.unwrap_or(0));
    let pods = controlled::<Pod>(facts, set, &set.spec.selector, |uid| uid == set.uid());
    let is_outdated = |pod: &Pod| pod.label("controller-revision-hash") != status.update_revision.as_deref();
    let outdated: Vec<_> = pods.iter().flatten().copied().filter(|pod| pod.is_active() && is_outdated(pod)).collect();
    let strategy = set.spec.update_strategy.clone().unwrap_or_default();
    let partition = strategy.rolling_update.and_then(|it| it.partition).unwrap_or(0);
    let replicas = Replicas {
        subject: subject.clone(),
        desired,
        ready: status.ready_replicas.unwrap_or(0),
        rolling: (status.replicas > updated).then_some(updated),
        is_observed: is_observed(set, status.observed_generation),
        pods,
        creator: Some((set, None)),
    };
    let mut cause = match replicas.examine(facts) {
        Finding::Troubled(mut causes) => causes.pop()?,
        fine => return Some(fine),
    };
    if cause.code == Code::RolloutInProgress && cause.causes.is_empty() {
        if strategy.type_.as_deref() == Some("OnDelete") {
            return Some(on_delete(facts, &subject, updated, desired).into());
        }
        if partition > 0 && updated >= desired.saturating_sub(partition) {
            let release = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}});
            let message =
                format!("Its rollout stops at partition {partition}: pods numbered below that are not updated.");
            let release = facts.merge("Let the rollout reach them all.", &subject, release);
            return Some(Cause::new(Code::RolloutHeld, &subject, message).fix(release).into());
        }
    }
    if set.spec.pod_management_policy.as_deref() != Some("Parallel") && !cause.causes.is_empty() {
        cause = cause.detail("A StatefulSet goes one pod at a time, and waits for each to be Ready.");
        if let Some(pod) = outdated.iter().find(|pod| !pod.is_ready()) {
            let description = "If the template has already been corrected, delete the old pod.";
            let stale = format!("pod/{} is of an earlier template, and is not replaced until it is Ready.", pod.name());
            cause = cause.detail(stale);
            cause =
                cause.fix(facts.act(description, "delete", &subject_of(*pod), "").losing("Only its claims are kept."));
        }
    }
    Some(cause.into())
}

pub fn daemon_set(facts: &Facts, set: &DaemonSet) -> Option<Finding> {
    let (subject, status) = (subject_of(set), set.status.clone().unwrap_or_default());
    let (desired, updated) = (status.desired_number_scheduled, status.updated_number_scheduled.unwrap_or(0));
    let is_observed = is_observed(set, status.observed_generation);
    if desired == 0 && is_observed {
        let selector = set.spec.template.spec.as_ref().and_then(|spec| spec.node_selector.as_ref());
        let cause =
            Cause::new(Code::NoEligibleNodes, &subject, "It has no pods, because no node is one that it may use.")
                .detail(
                    "A node must match its nodeSelector and nodeAffinity, and have no taint that it does not tolerate.",
                )
                .detail(words::quote("Its nodeSelector", selector.map(words::labels)))
                .fix(facts.kubectl("Compare that with the nodes' labels.", "get nodes --show-labels").reading());
        return Some(cause.into());
    }
    let replicas = Replicas {
        subject: subject.clone(),
        desired,
        ready: status.number_ready,
        rolling: (status.current_number_scheduled > updated).then_some(updated),
        is_observed,
        pods: controlled(facts, set, &set.spec.selector, |uid| uid == set.uid()),
        creator: Some((set, None)),
    };
    let is_manual = set.spec.update_strategy.as_ref().is_some_and(|it| it.type_.as_deref() == Some("OnDelete"));
    Some(match replicas.examine(facts) {
        Finding::Troubled(causes) if is_manual && causes.iter().all(|it| it.code == Code::RolloutInProgress) => {
            on_delete(facts, &subject, updated, desired).into()
        }
        finding => finding,
    })
}

fn on_delete(facts: &Facts, subject: &Subject, updated: i32, desired: i32) -> Cause {
    let rolling = json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}});
    Cause::new(
        Code::RolloutHeld,
        subject,
        "Its updateStrategy is OnDelete, so a pod is updated only when you delete it.",
    )
    .detail(format!("Updated so far: {updated} of {desired}."))
    .fix(facts.merge("Delete the old pods, or have them replaced in turn.", subject, rolling))
}
