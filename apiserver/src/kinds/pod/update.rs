//! The little that may change in a pod once it exists.

use std::collections::{HashMap, HashSet};

use coracle_api::PodExt;
use k8s_openapi::api::core::v1::{NodeSelectorTerm, Pod, PodSpec, Toleration};

use super::{all_containers, all_containers_mut, is_gated, spec_text, status_text};
use crate::kinds::zero::{Entries, Items, Text};
use crate::validation::{Field, syntax};

const ONLY_THESE: &str = "pod updates may not change fields other than `spec.containers[*].image`,\
    `spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,\
    `spec.tolerations` (only additions to existing tolerations),\
    `spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)";

pub fn validate_spec(spec: &PodSpec, old: &PodSpec, at: Field) {
    for (name, count, old_count) in [
        ("containers", spec.containers.len(), old.containers.len()),
        ("initContainers", spec.init_containers.items().len(), old.init_containers.items().len()),
    ] {
        if count != old_count {
            return at.child(name).forbidden("pod updates may not add or remove containers");
        }
    }
    deadline_only_shrinks(spec.active_deadline_seconds, old.active_deadline_seconds, at.child("activeDeadlineSeconds"));
    tolerations_only_grow(spec.tolerations.items(), old.tolerations.items(), at.child("tolerations"));
    let old_gates: HashSet<_> = old.scheduling_gates.items().iter().map(|gate| &gate.name).collect();
    for (at, gate) in at.each("schedulingGates", spec.scheduling_gates.items()) {
        if !old_gates.contains(&gate.name) {
            at.child("name")
                .forbidden(format!("only deletion is allowed, but found new scheduling gate '{}'", gate.name));
        }
    }

    // With every permitted change undone, nothing may differ.
    let mut undone = PodSpec {
        active_deadline_seconds: old.active_deadline_seconds,
        tolerations: old.tolerations.clone(),
        scheduling_gates: old.scheduling_gates.clone(),
        ..spec.clone()
    };
    for (container, old) in all_containers_mut(&mut undone).zip(all_containers(old)) {
        container.image.clone_from(&old.image);
    }
    if is_gated(old) {
        placement_only_narrows(spec, old, at);
        undo_placement(&mut undone, old);
    }
    if undone != *old {
        at.forbidden(ONLY_THESE);
    }
}

fn deadline_only_shrinks(seconds: Option<i64>, old: Option<i64>, at: Field) {
    match (seconds, old) {
        (Some(seconds), Some(old)) if seconds > old => {
            at.invalid(seconds, "must be less than or equal to previous value")
        }
        (None, Some(_)) => at.invalid(seconds, "must not update from a positive integer to nil value"),
        _ => {}
    }
}

fn tolerations_only_grow(tolerations: &[Toleration], old: &[Toleration], at: Field) {
    fn identity(toleration: &Toleration) -> [&str; 4] {
        [&toleration.key, &toleration.operator, &toleration.value, &toleration.effect].map(Text::text)
    }
    let kept: HashSet<_> = tolerations.iter().map(identity).collect();
    if !old.iter().all(|toleration| kept.contains(&identity(toleration))) {
        at.forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
}

fn required_terms(spec: &PodSpec) -> &[NodeSelectorTerm] {
    let nodes = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = nodes.and_then(|nodes| nodes.required_during_scheduling_ignored_during_execution.as_ref());
    required.map_or(&[], |required| &required.node_selector_terms)
}

/// Whoever holds a scheduling gate may rule out more nodes, but never fewer.
fn placement_only_narrows(spec: &PodSpec, old: &PodSpec, at: Field) {
    let selector = spec.node_selector.entries();
    if !old.node_selector.entries().iter().all(|(key, value)| selector.get(key) == Some(value)) {
        at.child("nodeSelector")
            .invalid(selector, "only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    }
    let (terms, old_terms) = (required_terms(spec), required_terms(old));
    let path = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
    if !old_terms.is_empty() && terms.len() != old_terms.len() {
        return at.child(path).invalid(terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed");
    }
    for ((at, term), old) in at.each(path, terms).zip(old_terms) {
        if !term.match_expressions.items().starts_with(old.match_expressions.items())
            || !term.match_fields.items().starts_with(old.match_fields.items())
        {
            at.invalid(term, "only additions are allowed (no mutations or deletions)");
        }
    }
}

fn undo_placement(spec: &mut PodSpec, old: &PodSpec) {
    spec.node_selector.clone_from(&old.node_selector);
    let mut affinity = spec.affinity.take().unwrap_or_default();
    affinity.node_affinity = old.affinity.as_ref().and_then(|old| old.node_affinity.clone());
    spec.affinity = Some(affinity).filter(|affinity| old.affinity.is_some() || *affinity != Default::default());
}

pub fn validate_status(pod: &Pod, old: &Pod, at: Field) {
    let Some(status) = &pod.status else { return };
    at.child("nominatedNodeName").follows_if_set(&status.nominated_node_name, syntax::dns_subdomain);
    at.child("qosClass").immutable(status.qos_class.text(), status_text(old, |status| &status.qos_class));
    at.child("observedGeneration").non_negative(status.observed_generation);
    for (at, condition) in at.each("conditions", pod.conditions()) {
        at.child("type").follows(&condition.type_, syntax::qualified_name);
        at.child("observedGeneration").non_negative(condition.observed_generation);
    }
    addresses("podIPs", &status.pod_ips.items().iter().map(|entry| &entry.ip).collect::<Vec<_>>(), at);
    addresses("hostIPs", &status.host_ips.items().iter().map(|entry| &entry.ip).collect::<Vec<_>>(), at);
    finished_containers_stay_finished(pod, old, at);
}

fn addresses(name: &str, addresses: &[&String], at: Field) {
    at.each(name, addresses).for_each(|(at, address)| at.follows(address, syntax::ip_address));
    if !syntax::is_one_per_family(addresses.iter().copied()) {
        at.child(name).invalid(addresses, "may specify no more than one IP for each IP family");
    }
}

fn finished_containers_stay_finished(pod: &Pod, old: &Pod, at: Field) {
    let policy = spec_text(old, |spec| &spec.restart_policy);
    // A container with a policy of its own, or one beside it that can restart them all, is not bound by the pod's.
    if policy == "Always" || old.containers().iter().any(|container| container.restart_policy.is_some()) {
        return;
    }
    let exit_codes: HashMap<_, _> = (old.container_statuses().iter())
        .filter_map(|status| Some((&status.name, status.state.as_ref()?.terminated.as_ref()?.exit_code)))
        .collect();
    for (at, status) in at.each("containerStatuses", pod.container_statuses()) {
        let was_final = exit_codes.get(&status.name).is_some_and(|code| policy == "Never" || *code == 0);
        if was_final && status.state.as_ref().is_none_or(|state| state.terminated.is_none()) {
            at.child("state").forbidden("may not be transitioned to non-terminated state");
        }
    }
}
