//! A pod that asks for nodes by name, as every DaemonSet's does, needs no search of the others.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Pod};

/// The only nodes that could meet the pod's required affinity, if each of its terms lists them.
pub fn of(pod: &Pod) -> Option<BTreeSet<&str>> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    let lists: Vec<_> = terms.iter().map(listed).collect::<Option<_>>()?;
    Some(lists.into_iter().flatten().collect())
}

/// The names that are in every one of the term's lists.
fn listed(term: &NodeSelectorTerm) -> Option<BTreeSet<&str>> {
    let fields = term.match_fields.iter().flatten().filter(|it| it.key == "metadata.name" && it.operator == "In");
    fields.map(|field| BTreeSet::from_iter(field.values.iter().flatten().map(String::as_str))).reduce(|a, b| &a & &b)
}
