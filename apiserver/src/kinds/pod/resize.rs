//! The `resize` subresource, which changes the CPU and memory of a pod's containers.

use coracle_api::PodExt;
use coracle_api::resources::{CPU, MEMORY, is_sidecar};
use k8s_openapi::api::core::v1::{Container, Pod, ResourceRequirements};

use super::{all_containers, all_containers_mut, qos, status_text};
use crate::kinds::zero::Entries;
use crate::validation::Field;

const RESTART: &str = "RestartContainer";

/// Drops every change but those to `resources` and `resizePolicy`. Other containers than before are left to be refused.
pub fn keep_nothing_else(pod: &mut Pod, old: &Pod) {
    let same_names =
        |new: &[Container], old: &[Container]| new.iter().map(|it| &it.name).eq(old.iter().map(|it| &it.name));
    if !same_names(pod.containers(), old.containers()) || !same_names(pod.init_containers(), old.init_containers()) {
        return;
    }
    let wanted = std::mem::replace(pod, old.clone()).spec.unwrap_or_default();
    let spec = pod.spec.get_or_insert_default();
    for (container, wanted) in all_containers_mut(spec).zip(all_containers(&wanted)) {
        container.resources.clone_from(&wanted.resources);
        container.resize_policy.clone_from(&wanted.resize_policy);
    }
}

pub fn validate(pod: &Pod, old: &Pod, root: Field) {
    let Some(spec) = &pod.spec else { return };
    if let Some(kind) = unresizable(old) {
        // This is how upstream spells the path of the whole object.
        return root.child("[]").forbidden(format!("{kind} cannot be resized"));
    }
    let at = root.child("spec");
    let class = status_text(old, |status| &status.qos_class);
    if qos::class(spec) != class {
        at.invalid(class, "Pod QOS Class may not change as a result of resizing");
    }
    // A kubelet that can resize reports what its running containers have.
    let running = old.container_statuses().iter().find(|it| it.state.iter().any(|state| state.running.is_some()));
    if running.is_some_and(|status| status.resources.is_none()) {
        at.forbidden("Pod running on node without support for resize");
    }
    let lists = [
        ("containers", pod.containers(), old.containers()),
        ("initContainers", pod.init_containers(), old.init_containers()),
    ];
    if !at.passes(|| lists.iter().for_each(|(list, new, old)| same_containers(list, new, old, at))) {
        return;
    }
    for (list, new, old) in lists {
        for ((own, new), old) in at.each(list, new).zip(old) {
            let is_init = list == "initContainers";
            if is_init && new != old && forbidden_restarts(old).next().is_some() {
                own.forbidden("non-sidecar init containers with a resize policy of RestartContainer cannot be resized");
            }
            let keeps_policy = new.resize_policy == old.resize_policy;
            let [new, old] = [new, old].map(|container| container.resources.clone().unwrap_or_default());
            nothing_removed(&new, &old, own.child("resources"));
            if !keeps_policy || without_cpu_and_memory(new) != without_cpu_and_memory(old) {
                if is_init {
                    own.forbidden("only cpu and memory resources for init or sidecar containers are mutable");
                } else {
                    at.forbidden("only cpu and memory resources are mutable");
                }
            }
        }
    }
}

/// For a new pod only, so that one which was stored with such a policy can still be updated.
pub fn validate_policies(pod: &Pod, root: Field) {
    for (at, container) in root.each("spec.initContainers", pod.init_containers()) {
        for index in forbidden_restarts(container) {
            at.child(&format!("resizePolicy[{index}].restartPolicy"))
                .invalid(RESTART, "must not be set to 'RestartContainer' for non-sidecar initContainers");
        }
    }
}

/// The places in its `resizePolicy` at which an init container that is no sidecar asks for a restart.
fn forbidden_restarts(init: &Container) -> impl Iterator<Item = usize> {
    let policies = init.resize_policy.iter().flatten().enumerate();
    policies.filter(|(_, policy)| policy.restart_policy == RESTART && !is_sidecar(init)).map(|(index, _)| index)
}

fn unresizable(pod: &Pod) -> Option<&'static str> {
    let spec = pod.spec.as_ref()?;
    if pod.mirror_of().is_some() {
        Some("static pods")
    } else if spec.os.as_ref().is_some_and(|os| os.name == "windows") {
        Some("windows pods")
    } else {
        let has_own = spec.resources.iter().any(|whole| whole.requests.is_some() || whole.limits.is_some());
        has_own.then_some("pods with pod-level resources")
    }
}

fn same_containers(list: &str, new: &[Container], old: &[Container], at: Field) {
    if new.len() != old.len() {
        return at.child(list).forbidden(format!("{list} may not be added or removed on resize"));
    }
    for ((at, new), old) in at.each(list, new).zip(old) {
        if new.name != old.name {
            at.child("name").forbidden(format!("{list} may not be renamed or reordered on resize"));
        }
    }
}

fn nothing_removed(new: &ResourceRequirements, old: &ResourceRequirements, at: Field) {
    for (list, new, old) in [("requests", &new.requests, &old.requests), ("limits", &new.limits, &old.limits)] {
        if old.entries().keys().any(|name| !new.entries().contains_key(name)) {
            at.child(list).forbidden(format!("resource {list} cannot be removed"));
        }
    }
}

fn without_cpu_and_memory(mut resources: ResourceRequirements) -> ResourceRequirements {
    for list in [&mut resources.requests, &mut resources.limits] {
        list.get_or_insert_default().retain(|name, _| name != CPU && name != MEMORY);
    }
    resources
}
