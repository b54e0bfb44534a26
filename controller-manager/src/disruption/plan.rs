//! A budget's status: the pods that there should be, those that are healthy, and how many of them can be spared.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt, disruption, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec, PodDisruptionBudgetStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::kind::Target;
use crate::plan::{Event, Plan, Request};
use crate::pod_control::hundredths;

/// The seconds for which a pod whose eviction was granted counts as gone, though it is not yet terminating.
const TIME_TO_DELETE: i64 = 120;

/// What is known of the workload behind a pod's controller.
#[derive(Clone, Debug)]
pub enum Size {
    /// The ReplicaSets of one Deployment all give the Deployment's UID and replicas.
    Of {
        uid: String,
        replicas: usize,
    },
    Missing,
    Unreadable(String),
    /// The budget will be queued again once it is known.
    Awaited,
}

/// `pods` are those that the budget covers. `None` while a size is awaited.
pub fn plan(
    budget: &PodDisruptionBudget,
    pods: &[Arc<Pod>],
    size_of: &dyn Fn(&OwnerReference) -> Size,
    now: Timestamp,
) -> Option<Plan> {
    let (spec, about) = (budget.spec.as_ref()?, Target::of(budget));
    let (mut plan, mut status) = (Plan::default(), budget.status.clone().unwrap_or_default());
    let is_relative = spec.max_unavailable.is_some() || matches!(spec.min_available, Some(IntOrString::String(_)));
    let expected = match spec.min_available {
        _ if is_relative => workload_sizes(pods, size_of)?,
        Some(_) => Ok(pods.len()),
        None => Ok(0),
    };
    if pods.is_empty() {
        plan.events.push(Event::normal(about.clone(), "NoPods", "No matching pods found"));
    }
    match expected {
        Ok(expected) => {
            let healthy = count_healthy(budget, pods, &mut status, &mut plan, now);
            let desired = desired_healthy(spec, expected);
            let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
            [status.expected_pods, status.current_healthy, status.desired_healthy] =
                [expected, healthy, desired].map(number).map(Some);
            status.observed_generation = budget.metadata.generation;
            disruption::allow(
                &mut status,
                if expected == 0 { 0 } else { number(healthy.saturating_sub(desired)) },
                now,
            );
            if is_relative && pods.iter().any(|pod| pod.controller().is_none()) {
                let message = "Some of the selected pods have no controller, so they are not among the expected pods. \
                               To account for them, set spec.minAvailable to a number";
                plan.events.push(Event::warning(about, "UnmanagedPods", message));
            }
        }
        Err(why) => {
            status.disruptions_allowed = Some(0);
            disruption::report(&mut status, disruption::SYNC_FAILED, &why, now);
            let message = format!("Failed to calculate the number of expected pods: {why}");
            plan.events.push(Event::warning(about, "CalculateExpectedPodCountFailed", message));
        }
    }
    if budget.status.as_ref() == Some(&status) {
        plan.events.clear();
    } else {
        // The write names the revision that was read, so it cannot give back what an eviction has taken since.
        let updated = PodDisruptionBudget { status: Some(status), ..budget.clone() };
        plan.status = Some(Request::replace_part(&updated, "status").because("its pods or its spec changed"));
    }
    Some(plan)
}

/// The replicas of the pods' workloads together. A pod that is lost thus still counts as one that should be there.
fn workload_sizes(pods: &[Arc<Pod>], size_of: &dyn Fn(&OwnerReference) -> Size) -> Option<Result<usize, String>> {
    let controllers = pods.iter().rev().filter_map(|pod| pod.controller().map(|owner| (&owner.uid, (owner, pod))));
    let mut sizes = HashMap::new();
    for (owner, pod) in BTreeMap::from_iter(controllers).into_values() {
        match size_of(owner) {
            Size::Of { uid, replicas } => sizes.insert(uid, replicas),
            Size::Missing => return Some(Err(format!("found no controllers for pod {:?}", pod.name()))),
            Size::Unreadable(why) => return Some(Err(why)),
            Size::Awaited => return None,
        };
    }
    Some(Ok(sizes.values().sum()))
}

/// A percentage is rounded up, whichever way that cuts.
pub fn desired_healthy(spec: &PodDisruptionBudgetSpec, expected: usize) -> usize {
    let pods = |bound: &Option<IntOrString>| hundredths(bound.as_ref(), expected).div_ceil(100);
    if spec.max_unavailable.is_some() {
        expected.saturating_sub(pods(&spec.max_unavailable))
    } else {
        pods(&spec.min_available)
    }
}

/// Leaves in `disruptedPods` the evictions whose deletions are still to be seen, and does not count their pods.
fn count_healthy(
    budget: &PodDisruptionBudget,
    pods: &[Arc<Pod>],
    status: &mut PodDisruptionBudgetStatus,
    plan: &mut Plan,
    now: Timestamp,
) -> usize {
    let (granted, mut healthy) = (status.disrupted_pods.take().unwrap_or_default(), 0);
    for pod in pods.iter().filter(|pod| !pod.is_terminating()) {
        if let Some(granted) = granted.get(pod.name()) {
            let deadline = time::after(granted.0, TIME_TO_DELETE);
            if now < deadline {
                status.disrupted_pods.get_or_insert_default().insert(pod.name().to_owned(), granted.clone());
                plan.wake_at = Some(plan.wake_at.map_or(deadline, |other| other.min(deadline)));
                continue;
            }
            let message = format!("Pod was expected by PDB {} to be deleted but it wasn't", budget.key());
            plan.events.push(Event::warning(Target::of(&**pod), "NotDeleted", message));
        }
        healthy += usize::from(pod.is_ready());
    }
    healthy
}
