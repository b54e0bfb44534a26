//! Where a pod may run: selectors, affinity, spreading, tolerations and gates.

use std::collections::{HashMap, HashSet};

use coracle_api::taint;
use k8s_openapi::api::core::v1::{
    NodeAffinity, PodAffinityTerm, PodSpec, Toleration, TopologySpreadConstraint, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::validation::{Field, metadata, selector, syntax};
use crate::zero::{Entries, Items, Text};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn validate(spec: &PodSpec, at: Field) {
    metadata::labels(spec.node_selector.entries(), at.child("nodeSelector"));
    if let Some(affinity) = &spec.affinity {
        if let Some(nodes) = &affinity.node_affinity {
            node_affinity(nodes, at.child("affinity.nodeAffinity"));
        }
        if let Some(pods) = &affinity.pod_affinity {
            let required = pods.required_during_scheduling_ignored_during_execution.items();
            let preferred = pods.preferred_during_scheduling_ignored_during_execution.items();
            pod_affinity(required, preferred, at.child("affinity.podAffinity"));
        }
        if let Some(pods) = &affinity.pod_anti_affinity {
            let required = pods.required_during_scheduling_ignored_during_execution.items();
            let preferred = pods.preferred_during_scheduling_ignored_during_execution.items();
            pod_affinity(required, preferred, at.child("affinity.podAntiAffinity"));
        }
    }

    let mut gates = HashSet::new();
    for (at, gate) in at.each("schedulingGates", spec.scheduling_gates.items()) {
        at.follows(&gate.name, syntax::qualified_name);
        at.unique(&gate.name, &mut gates);
    }
    let mut spreads = HashMap::new();
    for (at, constraint) in at.each("topologySpreadConstraints", spec.topology_spread_constraints.items()) {
        spread(constraint, at);
        let (key, when) = (&constraint.topology_key, &constraint.when_unsatisfiable);
        if let Some(earlier) = spreads.insert((key, when), at) {
            earlier.child("{topologyKey, whenUnsatisfiable}").duplicate(format!("{{{key}, {when}}}"));
        }
    }
    at.each("tolerations", spec.tolerations.items()).for_each(|(at, it)| toleration(it, at));

    at.child("nodeName").follows_if_set(&spec.node_name, syntax::dns_subdomain);
    at.child("priorityClassName").follows_if_set(&spec.priority_class_name, syntax::dns_subdomain);
    if let Some(policy) = &spec.preemption_policy {
        at.child("preemptionPolicy").present_and_one_of(policy, &["PreemptLowerPriority", "Never"]);
    }
}

fn weight(weight: i32, at: Field) {
    if !(1..=100).contains(&weight) {
        at.child("weight").invalid(weight, "must be in the range 1-100");
    }
}

fn node_affinity(affinity: &NodeAffinity, at: Field) {
    if let Some(required) = &affinity.required_during_scheduling_ignored_during_execution {
        let at = at.child(REQUIRED);
        if required.node_selector_terms.is_empty() {
            at.child("nodeSelectorTerms").required("must have at least one node selector term");
        }
        for (at, term) in at.each("nodeSelectorTerms", &required.node_selector_terms) {
            selector::node_term(term, true, at);
        }
    }
    for (at, term) in at.each(PREFERRED, affinity.preferred_during_scheduling_ignored_during_execution.items()) {
        weight(term.weight, at);
        selector::node_term(&term.preference, false, at.child("preference"));
    }
}

fn pod_affinity(required: &[PodAffinityTerm], preferred: &[WeightedPodAffinityTerm], at: Field) {
    at.each(REQUIRED, required).for_each(|(at, term)| pod_term(term, at));
    for (at, term) in at.each(PREFERRED, preferred) {
        weight(term.weight, at);
        pod_term(&term.pod_affinity_term, at.child("podAffinityTerm"));
    }
}

fn pod_term(term: &PodAffinityTerm, at: Field) {
    for (name, labels) in [("labelSelector", &term.label_selector), ("namespaceSelector", &term.namespace_selector)] {
        if let Some(labels) = labels {
            selector::validate(labels, at.child(name));
        }
    }
    for namespace in term.namespaces.items() {
        at.child("namespace").follows(namespace, syntax::dns_label);
    }
    label_keys("matchLabelKeys", term.match_label_keys.items(), term.label_selector.is_some(), at);
    label_keys("mismatchLabelKeys", term.mismatch_label_keys.items(), term.label_selector.is_some(), at);
    not_selected_twice(term.match_label_keys.items(), &term.label_selector, at);
    let mismatched: HashSet<_> = term.mismatch_label_keys.items().iter().collect();
    for (at, key) in
        at.each("matchLabelKeys", term.match_label_keys.items()).filter(|(_, key)| mismatched.contains(key))
    {
        at.invalid(key, "exists in both matchLabelKeys and mismatchLabelKeys");
    }
    if term.topology_key.is_empty() {
        at.child("topologyKey").required("can not be empty");
    }
    at.child("topologyKey").follows(&term.topology_key, syntax::qualified_name);
}

fn label_keys(name: &str, keys: &[String], has_selector: bool, at: Field) {
    if has_selector {
        at.each(name, keys).for_each(|(at, key)| at.follows(key, syntax::qualified_name));
    } else if !keys.is_empty() {
        at.child(name).forbidden("must not be specified when labelSelector is not set");
    }
}

/// A pod's selector has already gained an expression for each of `keys`, so only a second mention is the user's.
fn not_selected_twice(keys: &[String], selector: &Option<LabelSelector>, at: Field) {
    let Some(selector) = selector.as_ref().filter(|_| !keys.is_empty()) else { return };
    let positions: HashMap<_, _> = keys.iter().zip(0_usize..).collect();
    let mut seen: HashSet<_> = selector.match_labels.entries().keys().collect();
    for repeated in selector.match_expressions.items().iter().filter(|it| !seen.insert(&it.key)) {
        if let Some(position) = positions.get(&repeated.key) {
            at.key(&position.to_string()).invalid(&repeated.key, "exists in both matchLabelKeys and labelSelector");
        }
    }
}

fn spread(constraint: &TopologySpreadConstraint, at: Field) {
    if constraint.max_skew <= 0 {
        at.child("maxSkew").invalid(constraint.max_skew, "must be greater than zero");
    }
    if constraint.topology_key.is_empty() {
        at.child("topologyKey").required("can not be empty");
    }
    let when = constraint.when_unsatisfiable.as_str();
    at.child("whenUnsatisfiable").one_of(when, &["DoNotSchedule", "ScheduleAnyway"]);
    if let Some(domains) = constraint.min_domains {
        if domains <= 0 {
            at.child("minDomains").invalid(domains, "must be greater than zero");
        }
        if when != "DoNotSchedule" {
            let detail = format!("can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {when}");
            at.child("minDomains").invalid(domains, detail);
        }
    }
    at.child("nodeAffinityPolicy").one_of_if_set(&constraint.node_affinity_policy, &["Honor", "Ignore"]);
    at.child("nodeTaintsPolicy").one_of_if_set(&constraint.node_taints_policy, &["Honor", "Ignore"]);
    label_keys("matchLabelKeys", constraint.match_label_keys.items(), constraint.label_selector.is_some(), at);
    not_selected_twice(constraint.match_label_keys.items(), &constraint.label_selector, at);
    if let Some(labels) = &constraint.label_selector {
        selector::validate(labels, at.child("labelSelector"));
    }
}

pub fn toleration(toleration: &Toleration, at: Field) {
    let (operator, operator_at) = (toleration.operator.text(), at.child("operator"));
    at.child("key").follows_if_set(&toleration.key, syntax::qualified_name);
    if toleration.key.is_none() && operator != "Exists" {
        let detail = "operator must be Exists when `key` is empty, which means \"match all values and all keys\"";
        operator_at.invalid(operator, detail);
    }
    if toleration.toleration_seconds.is_some() && toleration.effect.text() != taint::NO_EXECUTE {
        at.child("effect")
            .invalid(toleration.effect.text(), "effect must be 'NoExecute' when `tolerationSeconds` is set");
    }
    match (operator, toleration.value.text()) {
        ("Equal" | "", value) => operator_at.follows(value, syntax::label_value),
        ("Exists", "") => {}
        ("Exists", value) => operator_at.invalid(value, "value must be empty when `operator` is 'Exists'"),
        _ => operator_at.not_supported(operator, &["Equal", "Exists"]),
    }
    let effects = [taint::NO_SCHEDULE, taint::PREFER_NO_SCHEDULE, taint::NO_EXECUTE];
    at.child("effect").one_of_if_set(&toleration.effect, &effects);
}
