//! Each ordinal of a StatefulSet has one pod, and one claim for good.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Lives, settled};
use crate::commands::chaos::run::history::{Ending, History};
use crate::commands::chaos::run::object::{Kind, Object};

/// A second claim of a name, a second volume or a second node would each mean that the data was left behind.
pub fn ordinals_keep_their_claims(history: &History, _: &Lives) -> Finding {
    let mut seen = BTreeMap::<(&str, &str), BTreeSet<&str>>::new();
    for object in history.sightings() {
        if object.kind == Kind::PersistentVolumeClaim {
            seen.entry((&object.name, "UIDs")).or_default().insert(&object.uid);
            seen.entry((&object.name, "volumes")).or_default().extend(object.volume.as_deref());
        } else if let Some(claim) = object.claim() {
            seen.entry((claim, "nodes")).or_default().extend(object.node());
        }
    }
    let violations = seen.iter().filter(|(_, values)| values.len() > 1).map(|((claim, what), values)| {
        format!("the claim {claim} had the {what} {}", Vec::from_iter(values.iter().copied()).join(" and "))
    });
    let claims: BTreeSet<_> = seen.keys().map(|(claim, _)| claim).collect();
    Finding { examined: claims.len(), violations: violations.collect(), remark: None }
}

pub fn each_ordinal_has_its_pod_and_claim(_: &History, ending: &Ending) -> Finding {
    let mut finding = Finding::default();
    for set in ending.of_kind(Kind::StatefulSet) {
        for ordinal in 0..set.scale.map_or(0, |scale| scale.replicas) {
            finding.examined += 1;
            finding.violations.extend(fault(ending, set, ordinal).map(|fault| format!("{set} {fault}")));
        }
    }
    finding
}

fn fault(ending: &Ending, set: &Object, ordinal: usize) -> Option<String> {
    let name = format!("{}-{ordinal}", set.name);
    let Some(pod) = ending.active_pods_of(set).into_iter().find(|pod| pod.name == name) else {
        return Some(format!("has no pod {name}"));
    };
    let own = pod.claim().filter(|claim| claim.ends_with(&format!("-{name}")));
    let mut claims = ending.of_kind(Kind::PersistentVolumeClaim);
    if !claims.any(|claim| own == Some(&claim.name) && claim.volume.is_some()) {
        return Some(format!("has {pod} without a bound claim of its own"));
    }
    settled::unready_or_outdated(pod, set)
}
