//! Resolves a pod's priority class to a number, and keeps the default class unique.

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::api::scheduling::v1::PriorityClass;

use super::{Forbidden, Lookup};
use crate::kinds::priority_class::DEFAULT_PREEMPTION_POLICY;
use crate::kinds::zero::Text;

pub fn admit(spec: &mut PodSpec, cluster: &dyn Lookup) -> Result<(), Forbidden> {
    let class = match spec.priority_class_name.text() {
        "" => default_class(cluster).unwrap_or_default(),
        name => (cluster.priority_class(name))
            .ok_or_else(|| Forbidden(format!("no PriorityClass with name {name} was found")))?,
    };
    spec.priority_class_name = class.metadata.name;
    let priority = class.value.unwrap_or(0);
    let policy = class.preemption_policy.unwrap_or_else(|| DEFAULT_PREEMPTION_POLICY.into());
    if let Some(given) = spec.priority.replace(priority).filter(|given| *given != priority) {
        return Err(Forbidden(format!(
            "the integer value of priority ({given}) must not be provided in pod spec; \
             priority admission controller computed {priority} from the given PriorityClass name"
        )));
    }
    if let Some(given) = spec.preemption_policy.replace(policy.clone()).filter(|given| *given != policy) {
        return Err(Forbidden(format!(
            "the string value of PreemptionPolicy ({given}) must not be provided in pod spec; \
             priority admission controller computed {policy} from the given PriorityClass name"
        )));
    }
    Ok(())
}

/// `replaced` is the name of the class that this one is an update of.
pub fn admit_class(class: &PriorityClass, replaced: Option<&str>, cluster: &dyn Lookup) -> Result<(), Forbidden> {
    match default_class(cluster) {
        Some(other) if class.global_default == Some(true) && Some(other.name()) != replaced => Err(Forbidden(format!(
            "PriorityClass {} is already marked as default. Only one default can exist",
            other.name()
        ))),
        _ => Ok(()),
    }
}

/// Two writes at once can each make a default. The lower one then counts.
fn default_class(cluster: &dyn Lookup) -> Option<PriorityClass> {
    let defaults = cluster.priority_classes().into_iter().filter(|class| class.global_default == Some(true));
    defaults.min_by_key(|class| class.value)
}

/// Lets a client replace a pod with its original manifest, which has neither field.
pub fn keep(spec: &mut PodSpec, old: &PodSpec) {
    spec.priority = spec.priority.or(old.priority);
    if spec.preemption_policy.is_none() {
        spec.preemption_policy.clone_from(&old.preemption_policy);
    }
}
