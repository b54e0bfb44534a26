//! Moving pods from the old sets to the new one: a few at a time (RollingUpdate), or all old first (Recreate).

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::ReplicaSet;

use super::rollout::Rollout;
use super::scaling::scale;
use crate::plan::Action;
use crate::replica_set::ReplicaSetExt;

/// How far the new set can grow from `size` within the surge.
pub fn size_for_new_set(rollout: &Rollout, size: i64) -> i64 {
    // An old set that was just scaled down has its pods until it reports otherwise.
    let old_pods: i64 = rollout.old.iter().map(|old| old.size().max(old.replicas())).sum();
    let room = rollout.max_replicas() - old_pods - size;
    (size + room.max(0)).min(rollout.desired())
}

/// Grows the new set if there is room, and otherwise makes room. Under Recreate the old sets are empty by now.
pub fn advance(rollout: &Rollout, new: &ReplicaSet) -> Vec<Action> {
    match size_for_new_set(rollout, new.size()) {
        size if size == new.size() => shrink_old_sets(rollout, new),
        size => Vec::from_iter(scale(rollout, new, size, "has room for more of its new revision")),
    }
}

fn shrink_old_sets(rollout: &Rollout, new: &ReplicaSet) -> Vec<Action> {
    // A set that was just scaled down still reports the pods that it is about to lose.
    let available = |set: &ReplicaSet| set.available().min(set.size());

    // Old pods that are not available go first, but only as many as could go if they were: they may recover,
    // while the new ones may never start.
    let new_unavailable = new.size() - available(new);
    let mut spare_unavailable = rollout.total(ReplicaSet::size) - rollout.min_available() - new_unavailable;
    let mut spare_available = rollout.total(available) - rollout.min_available();
    let take = |spare: &mut i64, wanted: i64| {
        let taken = wanted.min(*spare).max(0);
        *spare -= taken;
        taken
    };

    let mut actions = Vec::new();
    for &old in &rollout.old {
        let size = old.size() - take(&mut spare_unavailable, old.size() - available(old));
        let size = size - take(&mut spare_available, size);
        if size != old.size() {
            actions.extend(scale(rollout, old, size, "can spare pods of this old revision"));
        }
    }
    actions
}

pub fn old_pods_remain(rollout: &Rollout, sets_with_pods: &[String]) -> bool {
    rollout.old.iter().any(|old| {
        // Until its controller has seen the size of zero, it may still be creating pods.
        old.size() > 0 || old.replicas() > 0 || !old.is_observed() || sets_with_pods.iter().any(|uid| uid == old.uid())
    })
}

pub fn stop_old_sets(rollout: &Rollout) -> Vec<Action> {
    let running = rollout.old.iter().filter(|old| old.size() > 0);
    running.filter_map(|old| scale(rollout, old, 0, "stops every old pod before it starts a new one")).collect()
}
