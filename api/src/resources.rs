//! Amounts of CPU, memory and other resources, and what a pod asks for in all.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;

use crate::quantity::Quantity;
use crate::{PodExt, condition};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";

/// The condition of a pod whose node has not made room for its resize, and its reason when the node never can.
pub const RESIZE_PENDING: &str = "PodResizePending";
pub const INFEASIBLE: &str = "Infeasible";

/// An amount of each named resource. What is not named is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources(BTreeMap<String, Quantity>);

impl Resources {
    /// Reads a list from the API, which has already refused anything that is not a quantity.
    pub fn from_list(list: Option<&BTreeMap<String, Text>>) -> Self {
        Self(list.into_iter().flatten().filter_map(|(name, text)| Some((name.clone(), text.0.parse().ok()?))).collect())
    }

    pub fn get(&self, name: &str) -> Quantity {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// Tells an amount of zero from none.
    pub fn find(&self, name: &str) -> Option<Quantity> {
        self.0.get(name).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those for which `keep` holds.
    pub fn only(&self, keep: impl Fn(&str, Quantity) -> bool) -> Self {
        self.iter().filter(|(name, amount)| keep(name, *amount)).map(|(name, it)| (name.to_owned(), it)).collect()
    }

    pub fn to_list(&self) -> BTreeMap<String, Text> {
        self.iter().map(|(name, amount)| (name.to_owned(), amount.into())).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours + theirs);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours - theirs);
    }

    fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, theirs) in &other.0 {
            match self.0.get_mut(name) {
                Some(ours) => *ours = operation(*ours, *theirs),
                None => drop(self.0.insert(name.clone(), operation(Quantity::default(), *theirs))),
            }
        }
    }
}

impl FromIterator<(String, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (String, Quantity)>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}

/// As `cpu=1,memory=1Gi`.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(name, amount)| format!("{name}={amount}")).collect::<Vec<_>>().join(","))
    }
}

/// An init container that keeps running beside the main ones.
pub fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

/// The most that the pod requests at any moment of its life.
pub fn pod_requests(spec: &PodSpec) -> Resources {
    sum(spec, |container| requests(&container.resources))
}

/// The sum of the limits that the pod has, at its highest. A container without one adds nothing.
pub fn pod_limits(spec: &PodSpec) -> Resources {
    let mut peak = peak(spec, |container| limits(&container.resources));
    peak.0.extend(limits(&spec.resources).0);
    peak.add(&Resources::from_list(spec.overhead.as_ref()).only(|name, _| !peak.get(name).is_zero()));
    peak
}

/// The room to keep for a pod that may be in the midst of a resize: enough for the old size and for the new.
pub fn reserved_for(pod: &Pod) -> Resources {
    let pending = condition::find(pod.conditions(), RESIZE_PENDING);
    let is_infeasible = pending.is_some_and(|pending| pending.reason.as_deref() == Some(INFEASIBLE));
    let statuses = pod.init_container_statuses().iter().chain(pod.container_statuses());
    let sized: BTreeMap<_, _> = statuses.filter(|it| it.resources.is_some()).map(|it| (&it.name, it)).collect();
    let of_container = |container: &Container| {
        let Some(status) = sized.get(&container.name) else { return requests(&container.resources) };
        let mut most = requests(&status.resources);
        most.raise_to(&Resources::from_list(status.allocated_resources.as_ref()));
        if !is_infeasible {
            most.raise_to(&requests(&container.resources));
        }
        most
    };
    pod.spec.as_ref().map(|spec| sum(spec, of_container)).unwrap_or_default()
}

/// The requests of a container, or those made for a whole pod.
pub fn requests(resources: &Option<ResourceRequirements>) -> Resources {
    Resources::from_list(resources.as_ref().and_then(|resources| resources.requests.as_ref()))
}

pub fn limits(resources: &Option<ResourceRequirements>) -> Resources {
    Resources::from_list(resources.as_ref().and_then(|resources| resources.limits.as_ref()))
}

fn sum(spec: &PodSpec, of_container: impl Fn(&Container) -> Resources) -> Resources {
    let mut peak = peak(spec, of_container);
    // A request made for the whole pod stands in for its containers'.
    peak.0.extend(requests(&spec.resources).0);
    peak.add(&Resources::from_list(spec.overhead.as_ref()));
    peak
}

fn peak(spec: &PodSpec, of_container: impl Fn(&Container) -> Resources) -> Resources {
    // Init containers run one at a time, each beside the sidecars that started before it.
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for container in spec.init_containers.iter().flatten() {
        let mut own = of_container(container);
        if is_sidecar(container) {
            running.add(&own);
        } else {
            own.add(&running);
            peak.raise_to(&own);
        }
    }
    for container in &spec.containers {
        running.add(&of_container(container));
    }
    peak.raise_to(&running);
    peak
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn asking(cpu: &str) -> Value {
        json!({"resources": {"requests": {"cpu": cpu}}})
    }

    fn cpu_of(spec: Value) -> String {
        pod_requests(&serde_json::from_value(spec).unwrap()).get(CPU).to_string()
    }

    #[test]
    fn containers_add_up_and_init_containers_take_turns() {
        assert_eq!(
            cpu_of(json!({"containers": [asking("1"), asking("500m")], "initContainers": [asking("1")]})),
            "1500m"
        );
        assert_eq!(cpu_of(json!({"containers": [asking("1")], "initContainers": [asking("2"), asking("3")]})), "3");
    }

    #[test]
    fn a_sidecar_runs_beside_everything_after_it() {
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
        assert_eq!(cpu_of(json!({"containers": [asking("1")], "initContainers": [sidecar, asking("3")]})), "4");
        assert_eq!(cpu_of(json!({"containers": [asking("1")], "initContainers": [asking("3"), sidecar]})), "3");
    }

    #[test]
    fn overhead_comes_on_top_of_a_request_for_the_whole_pod() {
        let spec =
            json!({"containers": [asking("1")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "1"}});
        assert_eq!(cpu_of(spec), "3");
    }
}
