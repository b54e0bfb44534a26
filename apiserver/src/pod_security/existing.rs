//! The warnings about the pods that are in a namespace when it gets a stricter level.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;

use super::labels::Standard;
use super::subject::Subject;
use crate::server::Server;
use crate::store::Filter;

const MAX_PODS: usize = 3000;

pub fn warnings(server: &Server, namespace: &str, standard: Standard) -> Vec<String> {
    let (snapshot, filter) = (server.store.snapshot("pods"), Filter::namespace(namespace));
    let mut pods = snapshot.select(&filter, None);
    // For each set of reasons, the first pod by name, and how many others.
    let mut offenders: BTreeMap<String, (&str, usize)> = BTreeMap::new();
    for stored in pods.by_ref().take(MAX_PODS) {
        let pod: Option<Pod> = server.read(&stored.key);
        let violations = pod.as_ref().and_then(Subject::of).map(|pod| standard.violations(&pod)).unwrap_or_default();
        if !violations.is_empty() {
            let reasons = Vec::from_iter(violations.iter().map(|it| it.reason)).join(", ");
            offenders.entry(reasons).and_modify(|(_, others)| *others += 1).or_insert((stored.key.name(), 0));
        }
    }
    let lines = offenders.iter().map(|(reasons, (first, others))| match others {
        0 => format!("{first}: {reasons}"),
        1 => format!("{first} (and 1 other pod): {reasons}"),
        _ => format!("{first} (and {others} other pods): {reasons}"),
    });
    let (mut lines, mut warnings) = (Vec::from_iter(lines), Vec::new());
    lines.sort();
    if let unchecked @ 1.. = pods.count() {
        let total = MAX_PODS + unchecked;
        warnings.push(format!(
            "new PodSecurity enforce level only checked against the first {MAX_PODS} of {total} existing pods"
        ));
    }
    if !lines.is_empty() {
        warnings.push(format!(
            "existing pods in namespace {namespace:?} violate the new PodSecurity enforce level \"{standard}\""
        ));
    }
    warnings.extend(lines);
    warnings
}
