//! The conditions that tell why a namespace is still Terminating.

use std::collections::BTreeMap;

use coracle_api::{condition, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, NamespaceCondition};

use super::plan::Observed;
use crate::plan::{Action, Request, Verb};

/// A reason and a message.
type Explanation = (&'static str, String);

/// The write that brings the status up to date, if it is not.
pub fn update(observed: &Observed, now: Timestamp) -> Option<Action> {
    let mut namespace = Namespace::clone(&observed.namespace);
    let status = namespace.status.get_or_insert_default();
    status.phase = Some("Terminating".to_owned());
    let mut set = |type_: &str, problem: Option<Explanation>, fine: (&'static str, &str)| {
        let holds = condition::status(problem.is_some());
        let (reason, message) = problem.unwrap_or((fine.0, fine.1.to_owned()));
        let new = NamespaceCondition {
            type_: type_.to_owned(),
            status: holds,
            reason: Some(reason.to_owned()),
            message: Some(message),
            last_transition_time: Some(time::stamp(now)),
        };
        condition::set(status.conditions.get_or_insert_default(), new);
    };
    set(
        "NamespaceDeletionDiscoveryFailure",
        discovery_failure(observed),
        ("ResourcesDiscovered", "All resources successfully discovered"),
    );
    set(
        "NamespaceDeletionGroupVersionParsingFailure",
        None,
        ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
    );
    set(
        "NamespaceDeletionContentFailure",
        deletion_failure(observed),
        ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
    );
    set("NamespaceContentRemaining", content(observed), ("ContentRemoved", "All content successfully removed"));
    set(
        "NamespaceFinalizersRemaining",
        finalizers(observed),
        ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
    );
    (namespace != *observed.namespace)
        .then(|| Request::replace_part(&namespace, "status").because("its content changed"))
}

fn discovery_failure(observed: &Observed) -> Option<Explanation> {
    let failures = &observed.discovery_failures;
    let message = format!("Discovery failed for some groups, {} failing: {}", failures.len(), failures.join(", "));
    (!failures.is_empty()).then_some(("DiscoveryFailed", message))
}

fn deletion_failure(observed: &Observed) -> Option<Explanation> {
    let refusal = observed.refusal.as_ref().filter(|refusal| matches!(refusal.verb, Verb::Delete | Verb::Read))?;
    Some(("ContentDeletionFailed", format!("Failed to delete all resource types, 1 remaining: {}", refusal.message)))
}

fn content(observed: &Observed) -> Option<Explanation> {
    let remaining = observed.content.iter().filter(|content| !content.objects().is_empty());
    let list = sorted_list(remaining.map(|content| {
        format!("{}.{} has {} resource instances", content.kind.plural, content.kind.group(), content.objects().len())
    }))?;
    Some(("SomeResourcesRemain", format!("Some resources are remaining: {list}")))
}

fn finalizers(observed: &Observed) -> Option<Explanation> {
    let mut holding = BTreeMap::<_, usize>::new();
    for finalizer in observed.content.iter().flat_map(|content| content.objects()).flat_map(|held| held.finalizers()) {
        *holding.entry(finalizer).or_default() += 1;
    }
    let list =
        sorted_list(holding.iter().map(|(finalizer, count)| format!("{finalizer} in {count} resource instances")))?;
    Some(("SomeFinalizersRemain", format!("Some content in the namespace has finalizers remaining: {list}")))
}

fn sorted_list(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    (!items.is_empty()).then(|| items.join(", "))
}
