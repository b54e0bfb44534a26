//! The scopes that narrow a quota to some pods or claims.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodAffinityTerm, ResourceQuota};

use super::User;
use crate::selector::Operator;

/// Each scope's name, and what it asks of the object's class. An object must be within them all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scopes(Vec<(String, Option<Operator>)>);

impl Scopes {
    pub fn of(quota: &ResourceQuota) -> Self {
        let Some(spec) = &quota.spec else { return Self::default() };
        let named = spec.scopes.iter().flatten().map(|name| (name.clone(), Some(Operator::Exists)));
        let selected = spec.scope_selector.iter().flat_map(|it| it.match_expressions.iter().flatten()).map(|it| {
            let operator = Operator::from_expression(&it.operator, it.values.as_deref().unwrap_or_default());
            (it.scope_name.clone(), operator.ok())
        });
        Self(named.chain(selected).collect())
    }

    pub fn admit(&self, user: User) -> bool {
        self.0.iter().all(|(scope, operator)| match (user, operator) {
            (User::Pod(pod), Some(operator)) => has_pod(scope, operator, pod),
            (User::Claim(claim), Some(operator)) => scope == "VolumeAttributesClass" && has_claim(operator, claim),
            _ => false,
        })
    }
}

fn has_pod(scope: &str, operator: &Operator, pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let is_best_effort = pod.status.as_ref().and_then(|status| status.qos_class.as_deref()) == Some("BestEffort");
    match scope {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort,
        "NotBestEffort" => !is_best_effort,
        "PriorityClass" => operator.admits(spec.priority_class_name.as_deref()),
        "CrossNamespacePodAffinity" => {
            affinity_terms(pod).any(|term| term.namespaces.is_some() || term.namespace_selector.is_some())
        }
        _ => false,
    }
}

fn affinity_terms(pod: &Pod) -> impl Iterator<Item = &PodAffinityTerm> {
    let affinity = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref());
    let near = affinity.and_then(|it| it.pod_affinity.as_ref()).map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let apart = affinity.and_then(|it| it.pod_anti_affinity.as_ref()).map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    near.into_iter().chain(apart).flat_map(|(required, preferred)| {
        required.iter().flatten().chain(preferred.iter().flatten().map(|it| &it.pod_affinity_term))
    })
}

/// A claim that is changing its class counts under the old and the new.
fn has_claim(operator: &Operator, claim: &PersistentVolumeClaim) -> bool {
    let status = claim.status.as_ref();
    let classes = [
        claim.spec.as_ref().and_then(|spec| spec.volume_attributes_class_name.as_deref()),
        status.and_then(|status| status.current_volume_attributes_class_name.as_deref()),
        status.and_then(|status| status.modify_volume_status.as_ref()?.target_volume_attributes_class_name.as_deref()),
    ];
    let mut classes = classes.into_iter().flatten().filter(|class| !class.is_empty()).peekable();
    if classes.peek().is_none() { operator.admits(None) } else { classes.any(|class| operator.admits(Some(class))) }
}
