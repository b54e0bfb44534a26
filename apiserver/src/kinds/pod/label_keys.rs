//! `matchLabelKeys` and `mismatchLabelKeys`: selectors that depend on the labels a pod is created with.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta};

use crate::kinds::zero::{Entries, Items};

pub fn merge_into_selectors(spec: &mut PodSpec, meta: &ObjectMeta) {
    let labels = meta.labels.entries();
    for spread in spec.topology_spread_constraints.items_mut() {
        merge(&mut spread.label_selector, "In", spread.match_label_keys.items(), labels);
    }
    let Some(affinity) = &mut spec.affinity else { return };
    let attracting = affinity.pod_affinity.as_mut().map(|pods| {
        let required = &mut pods.required_during_scheduling_ignored_during_execution;
        (required, &mut pods.preferred_during_scheduling_ignored_during_execution)
    });
    let repelling = affinity.pod_anti_affinity.as_mut().map(|pods| {
        let required = &mut pods.required_during_scheduling_ignored_during_execution;
        (required, &mut pods.preferred_during_scheduling_ignored_during_execution)
    });
    for (required, preferred) in attracting.into_iter().chain(repelling) {
        let preferred = preferred.iter_mut().flatten().map(|weighted| &mut weighted.pod_affinity_term);
        for term in required.iter_mut().flatten().chain(preferred) {
            merge(&mut term.label_selector, "In", term.match_label_keys.items(), labels);
            merge(&mut term.label_selector, "NotIn", term.mismatch_label_keys.items(), labels);
        }
    }
}

fn merge(selector: &mut Option<LabelSelector>, operator: &str, keys: &[String], labels: &BTreeMap<String, String>) {
    let Some(selector) = selector else { return };
    let mut seen = HashSet::new();
    // An invalid value is refused later; copying it once for each term first could take any amount of memory.
    let values = keys.iter().filter_map(|key| labels.get_key_value(key)).filter(|(_, value)| value.len() <= 63);
    for (key, value) in values.filter(|(key, _)| seen.insert(*key)) {
        selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: key.clone(),
            operator: operator.into(),
            values: Some(vec![value.clone()]),
        });
    }
}
