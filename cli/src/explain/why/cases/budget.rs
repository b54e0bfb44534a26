//! A disruption budget that allows no eviction.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::disruption::{self, SYNC_FAILED};
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::{component, pod};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::fix::Fix;
use crate::explain::why::template::Template;
use crate::explain::why::words;

pub fn examine(facts: &Facts, budget: &PodDisruptionBudget) -> Option<Finding> {
    let (subject, status) = (subject_of(budget), budget.status.clone().unwrap_or_default());
    let [healthy, needed, expected, allowed] =
        [status.current_healthy, status.desired_healthy, status.expected_pods, status.disruptions_allowed]
            .map(|it| it.unwrap_or(0));
    let misconfigured = |message: &str, advice: &str| {
        Cause::new(Code::BudgetMisconfigured, &subject, message).fix(facts.act(advice, "edit", &subject, ""))
    };
    if let Some(failure) = status.conditions.iter().flatten().find(|it| it.reason == SYNC_FAILED) {
        let cause =
            misconfigured("It allows no eviction, because it cannot count its pods.", "Give minAvailable as a number.");
        return Some(cause.detail(words::quote("Its controller says", Some(&failure.message))).into());
    }
    if status.observed_generation.unwrap_or(0) < budget.generation() {
        let cause = Cause::new(Code::NotObserved, &subject, "It allows no eviction until its controller has seen it.");
        return Some(cause.because(component::controller_manager(facts)).into());
    }
    if allowed > 0 {
        let summary = format!(
            "It allows {} now: it needs {needed} healthy, and has {healthy}.",
            words::count(allowed, "eviction")
        );
        return Some(Finding::Fine(summary));
    }
    let selected = match disruption::selector(budget) {
        Some(selector) => facts.select::<Pod>(budget.namespace(), &selector.to_string(), ""),
        None => Some(&[][..]),
    };
    if selected.is_some_and(<[_]>::is_empty) {
        return Some(
            misconfigured("It protects nothing, because its selector matches no pod.", "Correct its selector.").into(),
        );
    }
    let pods: Vec<_> = selected.unwrap_or_default().iter().map(Arc::as_ref).filter(|pod| !pod.is_finished()).collect();
    let troubles = pod::several(facts, pods.iter().copied().filter(|pod| !pod.is_ready() || pod.is_terminating()));
    // A fixed minimum is compared with the pods that exist, among which are the extra ones of a rollout.
    let workload = has_fixed_minimum(budget).then(|| sole_workload(facts, &pods)).flatten();
    let expected = workload.as_ref().map_or(expected, |(_, replicas)| *replicas);
    if needed >= expected {
        let message = format!(
            "It never allows an eviction: it needs {}, of the {expected} that are meant to exist.",
            words::count(needed, "healthy pod")
        );
        let loosen = facts.merge(
            "Let one pod go at a time.",
            &subject,
            json!({"spec": {"minAvailable": null, "maxUnavailable": 1}}),
        );
        let loosen =
            if expected <= 1 { loosen.losing("With a single pod, each drain is then an outage.") } else { loosen };
        let grow = workload.map(|(owner, _)| grow(facts, &owner, needed.saturating_add(1)));
        return Some(
            Cause::new(Code::BudgetTooStrict, &subject, message).because(troubles).fixes(grow).fix(loosen).into(),
        );
    }
    let message =
        format!("It allows no eviction now: it needs {}, and has {healthy}.", words::count(needed, "healthy pod"));
    let is_lenient =
        budget.spec.as_ref().is_some_and(|it| it.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"));
    let lenient = json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}});
    let lenient = (healthy < needed && !is_lenient)
        .then(|| facts.merge("Let pods that are not Ready be evicted.", &subject, lenient));
    let down = troubles.is_empty().then(|| component::controller_manager(facts)).flatten();
    Some(Cause::new(Code::BudgetExhausted, &subject, message).because(troubles).because(down).fixes(lenient).into())
}

/// An autoscaler would undo `kubectl scale`, so where there is one its minimum is raised.
fn grow(facts: &Facts, workload: &Subject, replicas: i32) -> Fix {
    let autoscalers = facts.all::<HorizontalPodAutoscaler>(&workload.key.namespace).unwrap_or_default();
    let autoscaler = autoscalers.iter().find(|it| {
        let target = &it.spec.scale_target_ref;
        target.kind == *workload.kind.name && target.name == *workload.key.name
    });
    let Some(autoscaler) = autoscaler else {
        return facts.act("Run a pod to spare.", "scale", workload, &format!("--replicas {replicas}"));
    };
    let range = json!({"minReplicas": replicas, "maxReplicas": autoscaler.spec.max_replicas.max(replicas)});
    facts.merge("Have its autoscaler keep a pod to spare.", &subject_of(&**autoscaler), json!({"spec": range}))
}

/// The workload that has all of `pods`, and how many it wants.
fn sole_workload(facts: &Facts, pods: &[&Pod]) -> Option<(Subject, i32)> {
    let by_controller = BTreeMap::from_iter(pods.iter().map(|pod| (pod.controller().map(|it| &it.uid), *pod)));
    let mut owners = by_controller.into_values().map(|pod| Template::of(facts, pod).owner);
    let owner = owners.next().filter(|first| first.kind.group() == "apps" && owners.all(|other| other == *first))?;
    let replicas = facts.json(&owner)??["spec"]["replicas"].as_i64()?.try_into().ok()?;
    Some((owner, replicas))
}

/// Whether more replicas would leave some to spare.
fn has_fixed_minimum(budget: &PodDisruptionBudget) -> bool {
    budget.spec.as_ref().is_some_and(|spec| matches!(spec.min_available, Some(IntOrString::Int(_))))
}
