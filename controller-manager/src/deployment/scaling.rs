//! Changing a set's size, and sharing a change of `replicas` among the sets of an unfinished rollout.

use std::cmp::Reverse;

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::ReplicaSet;

use super::rollout::{Rollout, narrow};
use crate::kind::Target;
use crate::plan::{Action, Event, Request};
use crate::replica_set::ReplicaSetExt;

/// The Deployment's `replicas` when the set was last sized.
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
/// The same plus the surge: the whole of which the set's size was a share.
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";

fn noted(set: &ReplicaSet, annotation: &str) -> Option<i64> {
    set.annotation(annotation)?.parse::<u32>().ok().map(i64::from)
}

pub fn set_size(rollout: &Rollout, set: &mut ReplicaSet, size: i64) {
    set.spec.replicas = Some(narrow(size));
    let annotations = set.metadata.annotations.get_or_insert_default();
    annotations.insert(DESIRED_REPLICAS.to_owned(), rollout.desired().to_string());
    annotations.insert(MAX_REPLICAS.to_owned(), narrow(rollout.max_replicas()).to_string());
}

pub fn event(rollout: &Rollout, set: &str, from: i64, to: i64) -> Option<Event> {
    let direction = if to > from { "up" } else { "down" };
    let message = format!("Scaled {direction} replica set {set} from {from} to {to}");
    (from != to).then(|| Event::normal(Target::of(rollout.deployment), "ScalingReplicaSet", message))
}

/// The write that gives `set` this size, if one is needed. `why` completes a sentence about the Deployment.
pub fn scale(rollout: &Rollout, set: &ReplicaSet, size: i64, why: &str) -> Option<Action> {
    let mut scaled = set.clone();
    set_size(rollout, &mut scaled, size);
    (scaled != *set).then(|| Action {
        on_success: event(rollout, set.name(), set.size(), scaled.size()),
        ..Request::replace(&scaled).because(format!("{} {why}", Target::of(rollout.deployment)))
    })
}

pub fn was_resized(rollout: &Rollout) -> bool {
    rollout.active_sets().any(|set| noted(set, DESIRED_REPLICAS).is_some_and(|then| then != rollout.desired()))
}

/// Fits the sets to `replicas` without taking the rollout any further.
pub fn resize(rollout: &Rollout) -> Vec<Action> {
    let desired = rollout.desired();
    let active: Vec<_> = rollout.active_sets().collect();
    let needs_no_help = |new: &ReplicaSet| {
        new.size() == desired && new.available() == desired && noted(new, DESIRED_REPLICAS) == Some(desired)
    };
    let sizes = match active[..] {
        [] => Vec::from_iter(rollout.sets().next_back().map(|latest| (latest, desired))),
        [only] => vec![(only, desired)],
        _ if rollout.new.is_some_and(needs_no_help) => {
            rollout.old.iter().filter(|old| old.size() > 0).map(|&old| (old, 0)).collect()
        }
        _ if rollout.is_recreate() => Vec::new(),
        _ => in_proportion(rollout, active),
    };
    let why = format!("wants {desired} replicas");
    sizes.into_iter().filter_map(|(set, size)| scale(rollout, set, size, &why)).collect()
}

/// Keeps each set's share of the whole, so that scaling does not raise the stakes of a rollout that may be bad.
fn in_proportion<'a>(rollout: &Rollout, mut sets: Vec<&'a ReplicaSet>) -> Vec<(&'a ReplicaSet, i64)> {
    let whole = if rollout.desired() == 0 { 0 } else { i64::from(narrow(rollout.max_replicas())) };
    let before = rollout.total(ReplicaSet::size);
    let mut left = whole - before;
    // The largest set goes first. Among equals, growth favours the newer and shrinking takes from the older.
    if left > 0 {
        sets.reverse();
    }
    sets.sort_by_key(|set| Reverse(set.size()));

    let mut sizes = Vec::new();
    for set in sets {
        let old_whole = noted(set, MAX_REPLICAS).filter(|max| *max > 0).unwrap_or(before);
        let fair = (set.size() * whole + old_whole / 2) / old_whole - set.size();
        let change = match left {
            0 => 0,
            1.. => fair.min(left),
            _ => fair.max(left),
        };
        left -= change;
        sizes.push((set, set.size() + change));
    }
    // What rounding leaves over goes to the largest, as far as it can take it.
    for (_, size) in &mut sizes {
        let change = left.max(-*size);
        *size += change;
        left -= change;
    }
    sizes
}
