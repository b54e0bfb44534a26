//! A namespace that is stuck Terminating: what remains in it, and which API keeps it from being emptied.

use std::collections::BTreeMap;

use coracle_api::{ObjectExt, condition};
use coracle_component::kind::Kind;
use k8s_openapi::api::core::v1::{Namespace, Pod};

use super::{component, deletion, dependents, follow};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::words;

const FAILURES: [&str; 2] = ["NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure"];

pub fn examine(facts: &Facts, namespace: &Namespace) -> Option<Finding> {
    if !namespace.is_terminating() {
        return Some(Finding::Fine("It is active.".to_owned()));
    }
    let subject = subject_of(namespace);
    let mut causes = deletion::examine(facts, &subject, namespace).causes();
    let finalizers = namespace.spec.as_ref().and_then(|spec| spec.finalizers.as_deref()).unwrap_or_default();
    for finalizer in finalizers {
        causes.push(match finalizer.as_str() {
            "kubernetes" => content(facts, &subject, namespace),
            _ => Cause::new(Code::HeldByFinalizer, &subject, format!("Its spec has the finalizer {finalizer}."))
                .detail("Whoever added it should remove it, through the namespace's `finalize` subresource."),
        });
    }
    Some(Finding::unless(causes, "It is being deleted, and nothing holds it."))
}

fn content(facts: &Facts, subject: &Subject, namespace: &Namespace) -> Cause {
    let mut remaining = dependents::everything(facts, namespace.name());
    let mut counts = BTreeMap::<_, usize>::new();
    remaining.iter().for_each(|(subject, _)| *counts.entry(&subject.kind.name).or_default() += 1);
    let tally: Vec<_> = counts.iter().map(|(kind, number)| format!("{number} {kind}")).collect();

    let conditions = namespace.status.as_ref().and_then(|it| it.conditions.as_deref()).unwrap_or_default();
    let failures = FAILURES.iter().filter_map(|type_| condition::find(conditions, type_));
    let failures = failures.filter(|it| it.status == "True");
    // The controller deletes nothing else while there are pods, so that is no fault of its own.
    let (is_pod, count) = (|subject: &Subject| subject.kind == Kind::of::<Pod>(), remaining.len());
    if remaining.iter().any(|(subject, _)| is_pod(subject)) {
        remaining.retain(|(subject, object)| is_pod(subject) || object.is_terminating());
    }
    let order = (remaining.len() < count).then(|| "Its pods go first, and the rest once they are gone.".to_owned());
    let mut causes = dependents::leaving(facts, &remaining);
    causes.extend(silent_apis(facts));
    if causes.is_empty() {
        causes.extend(component::controller_manager(facts));
    }
    Cause::new(Code::NamespaceNotEmpty, subject, "It is being deleted, and stays until it is known to be empty.")
        .detail(words::quote("Still in it", Some(tally.join(", "))))
        .details(order)
        .details(failures.map(|it| words::quote("Its controller says", it.message.as_ref())))
        .because(causes)
}

/// A group that does not answer might have objects in the namespace.
fn silent_apis(facts: &Facts) -> Vec<Cause> {
    let Some(kind) = facts.kinds.find("apiregistration.k8s.io/v1", "APIService") else { return Vec::new() };
    let names = facts.kinds.failures.iter().filter_map(|(name, _)| name.split_once('/'));
    let causes = names.flat_map(|(group, version)| {
        let subject = Subject::new(kind, "", &format!("{version}.{group}"));
        let removal = facts.act("If that API is gone for good, unregister it.", "delete", &subject, "");
        let removal = removal.losing("Its kinds are no longer served.");
        follow(facts, &subject).into_iter().map(move |cause| cause.fix(removal.clone()))
    });
    causes.collect()
}
