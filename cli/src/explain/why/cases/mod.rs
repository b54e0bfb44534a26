//! One module for each kind of trouble, and the way from an object to the one that knows its kind.
//!
//! A case gives `None` when it lacks a fact that it cannot do without.

mod absent;
mod autoscaler;
mod budget;
mod claim;
pub mod component;
mod cron_job;
mod deletion;
mod dependents;
mod job;
mod namespace;
mod node;
mod other;
mod pod;
mod refusal;
mod replicas;
mod rollout;
mod service;

use coracle_api::ObjectExt;
use coracle_component::kind::Object;
use k8s_openapi::api::core::v1::Pod;

use super::answer::{Cause, Code, Finding};
use super::facts::{Facts, subject_of};
use crate::explain::Subject;

/// These bound the work that any arrangement of owners can cause.
const DEEPEST: usize = 12;
const MOST_EXAMINED: usize = 200;

pub fn examine(facts: &Facts, subject: &Subject) -> Option<Finding> {
    visit(facts, subject, || match (subject.kind.group(), &*subject.kind.name) {
        ("", "Namespace") => fetched(facts, subject, namespace::examine),
        ("", "Node") => living(facts, subject, node::examine),
        ("", "PersistentVolumeClaim") => living(facts, subject, claim::examine),
        ("", "Pod") => fetched(facts, subject, pod::examine),
        ("", "ReplicationController") => living(facts, subject, rollout::replication_controller),
        ("", "Service") => living(facts, subject, service::examine),
        ("apps", "DaemonSet") => living(facts, subject, rollout::daemon_set),
        ("apps", "Deployment") => living(facts, subject, rollout::deployment),
        ("apps", "ReplicaSet") => living(facts, subject, rollout::replica_set),
        ("apps", "StatefulSet") => living(facts, subject, rollout::stateful_set),
        ("autoscaling", "HorizontalPodAutoscaler") => living(facts, subject, autoscaler::examine),
        ("batch", "CronJob") => living(facts, subject, cron_job::examine),
        ("batch", "Job") => living(facts, subject, job::examine),
        ("policy", "PodDisruptionBudget") => living(facts, subject, budget::examine),
        _ => other::examine(facts, subject),
    })
}

/// What is wrong with an object that another depends on. Nothing, if it is fine or cannot be read.
fn follow(facts: &Facts, subject: &Subject) -> Vec<Cause> {
    examine(facts, subject).map(Finding::causes).unwrap_or_default()
}

/// The same, for a pod that has come in a list.
fn follow_pod(facts: &Facts, pod: &Pod) -> Vec<Cause> {
    visit(facts, &subject_of(pod), || pod::examine(facts, pod)).map(Finding::causes).unwrap_or_default()
}

fn is_being_examined(facts: &Facts, subject: &Subject) -> bool {
    let is_subject = |it: &Subject| it.key == subject.key && it.kind.is(&subject.kind.api_version, &subject.kind.name);
    facts.trail.lock().path.iter().any(is_subject)
}

fn visit(facts: &Facts, subject: &Subject, case: impl FnOnce() -> Option<Finding>) -> Option<Finding> {
    if is_being_examined(facts, subject) {
        return None;
    }
    {
        let mut trail = facts.trail.lock();
        if trail.path.len() >= DEEPEST || trail.examined >= MOST_EXAMINED {
            return Some(not_examined(facts, subject).into());
        }
        trail.path.push(subject.clone());
        trail.examined += 1;
    }
    let finding = case();
    facts.trail.lock().path.pop();
    finding
}

fn not_examined(facts: &Facts, subject: &Subject) -> Cause {
    Cause::new(Code::NotExamined, subject, "It was not examined, since there is too much to follow.")
        .fix(facts.ask_why("Go on from here.", subject))
}

type Case<K> = fn(&Facts, &K) -> Option<Finding>;

fn fetched<K: Object>(
    facts: &Facts,
    subject: &Subject,
    case: impl Fn(&Facts, &K) -> Option<Finding>,
) -> Option<Finding> {
    match facts.get::<K>(&subject.key.namespace, &subject.key.name)? {
        Some(object) => case(facts, object),
        None => Some(absent::explain(facts, subject).into()),
    }
}

/// For a kind whose deletion waits for finalizers alone.
fn living<K: Object>(facts: &Facts, subject: &Subject, case: Case<K>) -> Option<Finding> {
    fetched(facts, subject, |facts, object: &K| match object.is_terminating() {
        true => Some(deletion::examine(facts, subject, object)),
        false => case(facts, object),
    })
}
