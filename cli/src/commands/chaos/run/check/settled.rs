//! What the objects look like once the controllers have nothing left to do.

use std::collections::BTreeSet;

use super::Finding;
use crate::commands::chaos::run::history::{Ending, History};
use crate::commands::chaos::run::object::{Kind, Object};

/// Every set of replicas has exactly its pods, all Ready, and every Deployment has finished its rollout.
pub fn sets_have_their_pods(_: &History, ending: &Ending) -> Finding {
    let mut finding = Finding::default();
    for (set, scale) in ending.objects().filter_map(|object| Some((object, object.scale?))) {
        finding.examined += 1;
        let (wanted, generation, observed) = (scale.replicas, scale.generation, scale.observed_generation);
        let owned: Vec<_> = ending.objects().filter(|object| object.controller() == Some(&set.uid)).collect();
        let fault = match set.kind {
            _ if observed != generation => Some(format!("is at generation {generation} and reports {observed}")),
            Kind::Deployment => unfinished_rollout(&owned, wanted),
            _ => wrong_pods(&owned, wanted),
        };
        finding.violations.extend(fault.map(|fault| format!("{set} {fault}")));
    }
    finding
}

fn wrong_pods(pods: &[&Object], wanted: usize) -> Option<String> {
    let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
    if active.len() != wanted {
        return Some(format!("has {} pods and wants {wanted}", active.len()));
    }
    active.into_iter().find_map(|pod| unready(pod))
}

fn unready(pod: &Object) -> Option<String> {
    (!pod.is_ready()).then(|| format!("has {pod} on {}, which is not Ready", pod.node().unwrap_or("no node")))
}

/// What keeps `pod` from being one that a finished rollout of `set` leaves.
pub fn unready_or_outdated(pod: &Object, set: &Object) -> Option<String> {
    unready(pod).or_else(|| (pod.version != set.version).then(|| format!("has {pod} from an old template")))
}

fn unfinished_rollout(sets: &[&Object], wanted: usize) -> Option<String> {
    let sizes: Vec<_> = sets.iter().filter_map(|set| Some(set.scale?.replicas)).filter(|size| *size > 0).collect();
    (sizes.len() > 1 || sizes.iter().sum::<usize>() != wanted)
        .then(|| format!("wants {wanted} pods in one ReplicaSet, and has sets of {sizes:?}"))
}

/// Nothing refers to a missing owner, and no deletion is stuck half way.
pub fn no_owner_is_missing(_: &History, ending: &Ending) -> Finding {
    let present: BTreeSet<_> = ending.objects().map(|object| &object.uid).collect();
    let mut finding = Finding::default();
    for object in ending.objects() {
        finding.examined += object.owners.len();
        let missing = object.owners.iter().filter(|owner| !present.contains(&owner.uid));
        finding.violations.extend(missing.map(|owner| format!("{object} refers to {}, which is gone", owner.uid)));
        if object.terminating {
            finding.violations.push(format!("{object} is still terminating, with finalizers {:?}", object.finalizers));
        }
    }
    finding
}
