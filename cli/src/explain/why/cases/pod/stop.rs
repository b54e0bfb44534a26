//! A pod that is Terminating: its containers must stop, its kubelet must say so, and its finalizers must go.

use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::Pod;

use super::members;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::cases::{deletion, node};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::words;

/// How long after the grace period a healthy kubelet may still be cleaning up.
const CLEANING_SECONDS: i64 = 30;

pub fn examine(facts: &Facts, pod: &Pod) -> Finding {
    // The kubelet confirms the stop by deleting the pod again with no grace period.
    let is_confirmed = pod.metadata.deletion_grace_period_seconds.unwrap_or(0) == 0;
    let stopping = pod.node_name().filter(|_| !is_confirmed).map(|node| stopping(facts, pod, node));
    // A Job's finalizer waits for the containers, so until they stop it is no cause of its own.
    let is_only_tracked = pod.finalizers().iter().all(|name| name == "batch.kubernetes.io/job-tracking");
    match stopping {
        Some(cause) if is_only_tracked => cause.into(),
        None => deletion::examine(facts, &subject_of(pod), pod),
        Some(cause) => {
            Finding::Troubled([vec![cause], deletion::examine(facts, &subject_of(pod), pod).causes()].concat())
        }
    }
}

pub fn is_overdue(facts: &Facts, pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.as_ref().is_some_and(|deadline| facts.seconds_since(deadline.0) > CLEANING_SECONDS)
}

fn stopping(facts: &Facts, pod: &Pod, node: &str) -> Cause {
    let subject = subject_of(pod);
    let deadline = pod.metadata.deletion_timestamp.as_ref().map_or(facts.now, |time| time.0);
    let outage = node::outage(facts, node);
    if outage.is_some() || is_overdue(facts, pod) {
        let force =
            facts.act("If the node will not come back, remove the pod without it.", "delete", &subject, "--force");
        let warning = facts.events(pod).into_iter().find(|event| event.is_warning && event.time >= deadline);
        let message = format!("It is being deleted, but the kubelet on {node} has not confirmed that it stopped.");
        return Cause::new(Code::StopUnconfirmed, &subject, message)
            .detail(words::quote("Its last warning", warning.map(|event| event.message)))
            .because(outage)
            .fix(force.losing("If it is still running there, two copies may then use the same data."));
    }

    let running: Vec<_> = members(facts, pod).filter(|member| member.running_since().is_some()).collect();
    let states = running.iter().map(|member| {
        let has_hook = member.spec.lifecycle.as_ref().is_some_and(|hooks| hooks.pre_stop.is_some());
        let state = if has_hook { "is in its preStop hook, or has not obeyed TERM" } else { "has not obeyed TERM yet" };
        format!("Container {} {state}.", member.spec.name)
    });
    let left = coracle_api::age::human(facts.seconds_since(deadline).saturating_neg().max(0));
    let hurry = facts.act("Wait, or have it killed now.", "delete", &subject, "--grace-period 1");
    Cause::new(Code::Stopping, &subject, "It is being deleted, and its containers are being stopped.")
        .details(states)
        .detail(format!("The grace period ends in {left}, and what is left then is killed."))
        .fixes((!running.is_empty()).then(|| hurry.losing("The work that it is finishing is lost.")))
}
