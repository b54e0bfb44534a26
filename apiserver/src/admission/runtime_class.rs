//! Gives a pod the overhead of its RuntimeClass, and keeps it to the nodes that have that runtime.

use std::collections::BTreeMap;

use coracle_api::quantity::Quantity;
use coracle_api::taint::NO_EXECUTE;
use k8s_openapi::api::core::v1::{PodSpec, Toleration};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;

use super::{Forbidden, Lookup};
use crate::kinds::zero::{Entries, Items, Text};
use crate::validation::resources::parsed;

/// Pruning compares every pair, so a longer list is left as it is.
const MAX_PRUNED: usize = 256;

fn class_of(spec: &PodSpec, cluster: &dyn Lookup) -> Result<RuntimeClass, Forbidden> {
    let Some(name) = &spec.runtime_class_name else { return Ok(RuntimeClass::default()) };
    cluster.runtime_class(name).ok_or_else(|| Forbidden(format!("pod rejected: RuntimeClass {name:?} not found")))
}

pub fn admit(spec: &mut PodSpec, cluster: &dyn Lookup) -> Result<(), Forbidden> {
    let class = class_of(spec, cluster)?;
    if spec.overhead.is_none() {
        spec.overhead = class.overhead.and_then(|overhead| overhead.pod_fixed);
    }
    let Some(scheduling) = class.scheduling else { return Ok(()) };
    for (key, value) in scheduling.node_selector.entries() {
        let own = spec.node_selector.get_or_insert_default().entry(key.clone()).or_insert_with(|| value.clone());
        if own != value {
            return Err(Forbidden(format!(
                "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {own}"
            )));
        }
    }
    let all = [spec.tolerations.items(), scheduling.tolerations.items()].concat();
    spec.tolerations = Some(if all.len() > MAX_PRUNED { all } else { pruned(&all) }).filter(|all| !all.is_empty());
    Ok(())
}

/// A pod has no other overhead than its class's.
pub fn check(spec: &PodSpec, cluster: &dyn Lookup) -> Result<(), Forbidden> {
    let why = match class_of(spec, cluster)?.overhead {
        None if spec.overhead.is_some() => "Pod Overhead set without corresponding RuntimeClass defined Overhead",
        Some(fixed) if !amounts(&fixed.pod_fixed).eq(amounts(&spec.overhead)) => {
            "Pod's Overhead doesn't match RuntimeClass's defined Overhead"
        }
        _ => return Ok(()),
    };
    Err(Forbidden(format!("pod rejected: {why}")))
}

fn amounts(list: &Option<BTreeMap<String, QuantityText>>) -> impl Iterator<Item = (&String, Quantity)> {
    list.entries().iter().map(|(name, amount)| (name, parsed(amount)))
}

/// Leaves out each toleration that another makes needless.
fn pruned(all: &[Toleration]) -> Vec<Toleration> {
    let mut kept: Vec<Toleration> = Vec::new();
    for toleration in all {
        if !kept.iter().any(|other| covers(other, toleration)) {
            kept.retain(|other| !covers(toleration, other));
            kept.push(toleration.clone());
        }
    }
    kept
}

fn covers(wide: &Toleration, narrow: &Toleration) -> bool {
    let takes_any_value = wide.operator.text() == "Exists";
    let patience = |toleration: &Toleration| toleration.toleration_seconds.unwrap_or(i64::MAX);
    wide == narrow
        || ((wide.key == narrow.key || (wide.key.is_none() && takes_any_value))
            && (wide.effect == narrow.effect || wide.effect.is_none())
            && (wide.effect.text() != NO_EXECUTE || patience(wide) >= patience(narrow))
            && (takes_any_value || (narrow.operator.text() == "Equal" && wide.value == narrow.value)))
}
