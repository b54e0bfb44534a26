//! Finds the objects that belong to another, of whatever kind, and what is wrong with them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_component::client::PartialObject;
use coracle_component::kind::Kind;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::{component, follow, not_examined, pod};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code};
use crate::explain::why::facts::Facts;

/// Each of these costs a request or more.
const MOST_FOLLOWED: usize = 50;

pub type Dependent<'a> = (Subject, &'a PartialObject);

/// Every kind is searched only if the one that `owner` usually owns has no such object.
pub fn find<'a>(facts: &'a Facts, owner: &Subject, belongs: &dyn Fn(&dyn ObjectExt) -> bool) -> Vec<Dependent<'a>> {
    let namespace = &owner.key.namespace;
    let keep = |all: Vec<Dependent<'a>>| Vec::from_iter(all.into_iter().filter(|(_, object)| belongs(*object)));
    let usual = match (owner.kind.group(), &*owner.kind.name) {
        ("apps", "Deployment") => Some(Kind::of::<ReplicaSet>()),
        ("batch", "CronJob") => Some(Kind::of::<Job>()),
        ("apps" | "batch", _) => Some(Kind::of::<Pod>()),
        _ => None,
    };
    if let Some(kind) = usual {
        let found = keep(of_kind(facts, &kind, namespace));
        if !found.is_empty() || facts.list_metadata(&kind, namespace, "").is_none() {
            return found;
        }
    }
    keep(everything(facts, namespace))
}

/// All that is in `namespace` or, with none, in the cluster. Events are left out.
pub fn everything<'a>(facts: &'a Facts, namespace: &str) -> Vec<Dependent<'a>> {
    let kinds = facts.kinds.stored().filter(|kind| (kind.namespaced || namespace.is_empty()) && kind.name != "Event");
    kinds.flat_map(|kind| of_kind(facts, kind, namespace)).collect()
}

pub fn of_kind<'a>(facts: &'a Facts, kind: &Kind, namespace: &str) -> Vec<Dependent<'a>> {
    let objects = facts.list_metadata(kind, namespace, "").unwrap_or_default();
    objects.iter().map(|object| (Subject::new(kind, object.namespace(), object.name()), &**object)).collect()
}

pub fn troubles(facts: &Facts, dependents: &[Dependent]) -> Vec<Cause> {
    let (pods, others): (Vec<_>, Vec<_>) =
        dependents.iter().map(|(subject, _)| subject).partition(|subject| subject.kind == Kind::of::<Pod>());
    let keys: HashSet<_> = pods.iter().map(|pod| &pod.key).collect();
    let namespaces: BTreeSet<_> = pods.iter().map(|pod| &pod.key.namespace).collect();
    let listed = namespaces.into_iter().flat_map(|namespace| facts.all::<Pod>(namespace).unwrap_or_default());
    let mut causes = pod::several(facts, listed.map(Arc::as_ref).filter(|pod| keys.contains(&pod.key())));

    let mut others = others.into_iter();
    causes.extend(others.by_ref().take(MOST_FOLLOWED).flat_map(|subject| follow(facts, subject)));
    causes.extend(
        others
            .next()
            .map(|next| Cause { alike: others.map(ToString::to_string).collect(), ..not_examined(facts, next) }),
    );
    causes
}

/// Why objects that should be gone are not.
pub fn leaving(facts: &Facts, dependents: &[Dependent]) -> Vec<Cause> {
    let (asked, unasked): (Vec<_>, Vec<_>) = dependents.iter().cloned().partition(|(_, it)| it.is_terminating());
    let mut causes = troubles(facts, &asked);
    if let Some(((first, _), rest)) = unasked.split_first() {
        let cause = Cause::new(Code::NotYetDeleted, first, "The controller-manager has not deleted it yet.");
        let alike = rest.iter().map(|(subject, _)| subject.to_string()).collect();
        causes.push(Cause { alike, ..cause.because(component::controller_manager(facts)) });
    }
    causes
}
