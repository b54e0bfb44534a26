//! A Deployment beside its ReplicaSets, and the numbers that every step reasons with.
//!
//! Counts are `i64`, where sums of the API's `i32`s cannot overflow.

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::template;
use crate::replica_set::ReplicaSetExt;

pub struct Rollout<'a> {
    pub deployment: &'a Deployment,
    /// The set that has the Deployment's current template.
    pub new: Option<&'a ReplicaSet>,
    /// The others, oldest first.
    pub old: Vec<&'a ReplicaSet>,
}

impl<'a> Rollout<'a> {
    pub fn new(deployment: &'a Deployment, mut sets: Vec<&'a ReplicaSet>) -> Self {
        sets.sort_by_key(|&set| (set.created(), super::revision::of(set), set.name()));
        let new = sets.iter().position(|set| template::is_current(deployment, set)).map(|index| sets.remove(index));
        Self { deployment, new, old: sets }
    }

    /// Every set, the new one last.
    pub fn sets(&self) -> impl DoubleEndedIterator<Item = &'a ReplicaSet> {
        self.old.iter().copied().chain(self.new)
    }

    /// The sets that are meant to have pods.
    pub fn active_sets(&self) -> impl Iterator<Item = &'a ReplicaSet> {
        self.sets().filter(|set| set.size() > 0)
    }

    pub fn total(&self, count: impl Fn(&'a ReplicaSet) -> i64) -> i64 {
        self.sets().map(count).sum()
    }

    pub fn desired(&self) -> i64 {
        self.deployment.spec.replicas.unwrap_or(1).max(0).into()
    }

    pub fn is_paused(&self) -> bool {
        self.deployment.spec.paused == Some(true)
    }

    pub fn is_recreate(&self) -> bool {
        is_recreate(self.deployment)
    }

    /// Whether the new set has all the pods, each of them available, and no set is about to change that.
    pub fn is_complete(&self) -> bool {
        let counts = [ReplicaSet::size, ReplicaSet::replicas, ReplicaSet::available];
        let is_full = |new| counts.iter().all(|count| count(new) == self.desired());
        self.new.is_some_and(is_full) && self.old.iter().all(|old| old.size() == 0 && old.replicas() == 0)
    }

    /// The most pods that the sets may ask for between them.
    pub fn max_replicas(&self) -> i64 {
        self.desired() + self.leeway().0
    }

    /// The fewest available pods that a rollout may leave.
    pub fn min_available(&self) -> i64 {
        (self.desired() - self.leeway().1).max(0)
    }

    /// `maxSurge`, rounded up, and `maxUnavailable`, rounded down.
    fn leeway(&self) -> (i64, i64) {
        if self.is_recreate() {
            return (0, 0);
        }
        let limits = self.deployment.spec.strategy.as_ref().and_then(|strategy| strategy.rolling_update.as_ref());
        let hundredths = |limit: Option<&IntOrString>| match limit {
            None => 0,
            Some(IntOrString::Int(pods)) => i64::from(*pods).max(0) * 100,
            Some(IntOrString::String(percent)) => {
                percent.trim_end_matches('%').parse::<u32>().map_or(0, i64::from).saturating_mul(self.desired())
            }
        };
        let surge = hundredths(limits.and_then(|limits| limits.max_surge.as_ref())).saturating_add(99) / 100;
        let unavailable = hundredths(limits.and_then(|limits| limits.max_unavailable.as_ref())) / 100;
        // Rounding can make both zero, and then no pod could ever be replaced.
        (surge, if surge == 0 { unavailable.max(1) } else { unavailable })
    }
}

pub fn is_recreate(deployment: &Deployment) -> bool {
    deployment.spec.strategy.as_ref().is_some_and(|strategy| strategy.type_.as_deref() == Some("Recreate"))
}

/// A count as the API holds it.
pub fn narrow(count: i64) -> i32 {
    count.max(0).try_into().unwrap_or(i32::MAX)
}
