//! Revision numbers, which `kubectl rollout history` and `undo` read from the sets' annotations.

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::ReplicaSet;

use super::rollback::ROLLBACK_TO;
use super::rollout::Rollout;
use super::scaling::{DESIRED_REPLICAS, MAX_REPLICAS};
use crate::kind::Target;
use crate::plan::{Action, Request};
use crate::replica_set::ReplicaSetExt;

pub const REVISION: &str = "deployment.kubernetes.io/revision";
/// The numbers that a set had before rollbacks returned to it.
const HISTORY: &str = "deployment.kubernetes.io/revision-history";
const LONGEST_HISTORY: usize = 2000;

/// A Deployment's annotations that say nothing about its new set.
const NOT_INHERITED: [&str; 6] = [
    REVISION,
    HISTORY,
    DESIRED_REPLICAS,
    MAX_REPLICAS,
    "kubectl.kubernetes.io/last-applied-configuration",
    ROLLBACK_TO,
];

pub fn is_inherited(annotation: &str) -> bool {
    !NOT_INHERITED.contains(&annotation)
}

pub fn of(set: &ReplicaSet) -> i64 {
    set.annotation(REVISION).and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// The number that the new set has, or is about to be given.
pub fn latest(rollout: &Rollout) -> i64 {
    let after_the_old = rollout.old.iter().map(|set| of(set)).max().unwrap_or(0).saturating_add(1);
    rollout.new.map_or(0, of).max(after_the_old)
}

/// Gives the new set the latest number and what it inherits from the Deployment.
pub fn make_latest(rollout: &Rollout, set: &mut ReplicaSet) {
    let (had, latest) = (of(set), latest(rollout));
    set.spec.min_ready_seconds = rollout.deployment.spec.min_ready_seconds;
    let annotations = set.metadata.annotations.get_or_insert_default();
    let inherited = rollout.deployment.annotations().iter().filter(|(key, _)| is_inherited(key));
    annotations.extend(inherited.map(|(key, value)| (key.clone(), value.clone())));
    annotations.insert(REVISION.to_owned(), latest.to_string());
    if had != 0 && had != latest {
        let history = annotations.get(HISTORY).map_or(had.to_string(), |history| format!("{history},{had}"));
        let mut kept = history.as_str();
        while kept.len() > LONGEST_HISTORY {
            kept = kept.split_once(',').map_or("", |(_, later)| later);
        }
        annotations.insert(HISTORY.to_owned(), kept.to_owned());
    }
}

/// The write that the new set needs after a rollback to it, its adoption, or a change to what it inherits.
pub fn bring_up_to_date(rollout: &Rollout) -> Option<Action> {
    let new = rollout.new?;
    let mut updated = new.clone();
    make_latest(rollout, &mut updated);
    let reason = || format!("it is revision {} of {}", of(&updated), Target::of(rollout.deployment));
    (updated != *new).then(|| Request::replace(&updated).because(reason()))
}

/// Deletes the earliest revisions beyond `revisionHistoryLimit`, once they are certain to have no pods.
pub fn trim_history(rollout: &Rollout) -> Vec<Action> {
    let Some(limit) = rollout.deployment.spec.revision_history_limit else { return Vec::new() };
    let mut old: Vec<_> = rollout.old.iter().copied().filter(|set| !set.is_terminating()).collect();
    old.sort_by_key(|set| of(set));
    old.truncate(old.len().saturating_sub(limit.try_into().unwrap_or(0)));
    old.retain(|set| set.size() == 0 && set.replicas() == 0 && set.is_observed());
    let reason = || format!("{} keeps only {limit} old revisions", Target::of(rollout.deployment));
    old.into_iter().map(|set| Request::delete(Target::of(set)).because(reason())).collect()
}
