//! Disruption budgets: which pods one covers, and what an eviction takes from it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::selector::Selector;
use crate::{ObjectExt, PodExt, condition, time};

const CONDITION: &str = "DisruptionAllowed";
/// The condition's reason when the controller cannot count the pods.
pub const SYNC_FAILED: &str = "SyncFailed";
/// The most evictions that a budget's status lists while its controller has not seen them.
const MOST_UNCONFIRMED: usize = 2000;

/// Why a budget does not let a pod go. Each reads as the end of "The disruption budget web …".
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("is still being processed by the server.")]
    Unobserved,
    #[error("needs {desired} healthy pods and has {current} currently")]
    TooFew { desired: i32, current: i32 },
    #[error("does not allow evicting pods currently because it failed sync: {0}")]
    SyncFailed(String),
    #[error("does not allow evicting pods currently")]
    Spent,
    #[error("does not allow evicting pods currently: too many pending evictions not confirmed by PDB controller")]
    Backlog,
}

/// Without a selector a budget covers no pod, and with an empty one every pod in its namespace.
pub fn selector(budget: &PodDisruptionBudget) -> Option<Selector> {
    budget.spec.as_ref()?.selector.as_ref()?.try_into().ok()
}

pub fn covers(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    budget.namespace() == pod.namespace() && selector(budget).is_some_and(|it| it.matches(pod.labels()))
}

/// Whether the pod has not begun to serve or has ceased to, so that no budget has a say in its eviction.
pub fn is_exempt(pod: &Pod) -> bool {
    !pod.is_active() || pod.phase() == "Pending"
}

/// The budget as it must be stored before `pod` is deleted, or `None` if the eviction costs it nothing.
pub fn spend(budget: &PodDisruptionBudget, pod: &Pod, now: Timestamp) -> Result<Option<PodDisruptionBudget>, Denial> {
    let mut status = budget.status.clone().unwrap_or_default();
    let (current, desired) = (status.current_healthy.unwrap_or(0), status.desired_healthy.unwrap_or(0));
    let policy = budget.spec.as_ref().and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
    if !pod.is_ready() && (policy == Some("AlwaysAllow") || (desired > 0 && current >= desired)) {
        return Ok(None);
    }
    if status.observed_generation.unwrap_or(0) < budget.generation() {
        return Err(Denial::Unobserved);
    }
    let evicted = status.disrupted_pods.get_or_insert_default();
    if evicted.len() > MOST_UNCONFIRMED {
        return Err(Denial::Backlog);
    }
    // Until its cache shows the pod terminating, the controller would count it as healthy and give the turn back.
    evicted.insert(pod.name().to_owned(), time::stamp(now));
    if let Some(allowed @ 1..) = status.disruptions_allowed {
        allow(&mut status, allowed - 1, now);
        return Ok(Some(PodDisruptionBudget { status: Some(status), ..budget.clone() }));
    }
    Err(match status.conditions.iter().flatten().find(|it| it.type_ == CONDITION && it.reason == SYNC_FAILED) {
        Some(failure) => Denial::SyncFailed(failure.message.clone()),
        None if current <= desired => Denial::TooFew { desired, current },
        None => Denial::Spent,
    })
}

/// Sets how many pods may be evicted, and the condition that goes with it.
pub fn allow(status: &mut PodDisruptionBudgetStatus, evictions: i32, now: Timestamp) {
    status.disruptions_allowed = Some(evictions);
    report(status, if evictions > 0 { "SufficientPods" } else { "InsufficientPods" }, "", now);
}

/// Says in the condition why evictions are, or are not, allowed.
pub fn report(status: &mut PodDisruptionBudgetStatus, reason: &str, message: &str, now: Timestamp) {
    let mut new = Condition {
        type_: CONDITION.to_owned(),
        status: condition::status(status.disruptions_allowed > Some(0)),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: status.observed_generation,
        last_transition_time: time::stamp(now),
    };
    let conditions = status.conditions.get_or_insert_default();
    let Some(old) = conditions.iter_mut().find(|old| old.type_ == CONDITION) else { return conditions.push(new) };
    if old.status == new.status {
        new.last_transition_time = old.last_transition_time.clone();
    }
    *old = new;
}
