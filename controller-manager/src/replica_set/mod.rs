//! The ReplicaSet controller keeps a given number of like pods running. It serves ReplicationControllers too.

mod kinds;
mod plan;
mod scale_down;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{ReplicaSet, ReplicaSetCondition, ReplicaSetStatus};
use k8s_openapi::api::core::v1::{Pod, ReplicationController};

use self::kinds::Replicator;
use self::plan::Observed;
use crate::executor::{Context, Controller};
use crate::ownership::{self, Controlled};
use crate::plan::{Plan, Refusal};

/// The condition of a set whose pods the server refuses to create or delete.
pub const REPLICA_FAILURE: &str = "ReplicaFailure";

pub type ReplicaSets = Replicas<ReplicaSet>;
pub type ReplicationControllers = Replicas<ReplicationController>;

pub struct Replicas<K> {
    sets: Informer<K>,
    siblings: Controlled<K>,
    pods: Controlled<Pod>,
}

impl<K: Replicator> Controller for Replicas<K> {
    type Key = Key;
    const EVENT_SOURCE: &str = K::EVENT_SOURCE;

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (sets, pods) = (context.caches.informer::<K>(), context.caches.informer());
        ownership::queue_owners(queue, &sets, &pods, K::selector);
        Self { siblings: Controlled::new(&sets), pods: Controlled::new(&pods), sets }
    }

    fn plan(&self, key: &Key, refusal: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let owner = self.sets.get(key)?;
        let set = owner.as_replica_set();
        let pods = self.pods.candidates(&*set, &set.spec.selector);
        let related_pods = if pods.len() > set.desired() { self.related_pods(&set) } else { Vec::new() };
        Some(plan::plan(&Observed { owner: &*owner, set: &set, pods, related_pods, refusal }, now))
    }
}

impl<K: Replicator> Replicas<K> {
    fn related_pods(&self, set: &ReplicaSet) -> Vec<Arc<Pod>> {
        let siblings = set.controller().into_iter().flat_map(|owner| self.siblings.by(set.namespace(), &owner.uid));
        siblings.flat_map(|sibling| self.pods.by(set.namespace(), sibling.uid())).collect()
    }
}

/// A ReplicaSet's numbers, with the `Option`s unwrapped.
pub trait ReplicaSetExt {
    /// How many pods it asks for.
    fn size(&self) -> i64;
    fn min_ready_seconds(&self) -> i32;
    fn conditions(&self) -> &[ReplicaSetCondition];
    /// Whether its status describes its current spec.
    fn is_observed(&self) -> bool;
    fn reported(&self, count: fn(&ReplicaSetStatus) -> Option<i32>) -> i64;

    fn desired(&self) -> usize {
        self.size().try_into().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.reported(|status| Some(status.replicas))
    }

    fn ready(&self) -> i64 {
        self.reported(|status| status.ready_replicas)
    }

    fn available(&self) -> i64 {
        self.reported(|status| status.available_replicas)
    }

    fn terminating(&self) -> i64 {
        self.reported(|status| status.terminating_replicas)
    }
}

impl ReplicaSetExt for ReplicaSet {
    fn size(&self) -> i64 {
        self.spec.replicas.unwrap_or(1).max(0).into()
    }

    fn min_ready_seconds(&self) -> i32 {
        self.spec.min_ready_seconds.unwrap_or(0)
    }

    fn conditions(&self) -> &[ReplicaSetCondition] {
        self.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default()
    }

    fn is_observed(&self) -> bool {
        self.status.as_ref().and_then(|status| status.observed_generation) >= self.metadata.generation
    }

    fn reported(&self, count: fn(&ReplicaSetStatus) -> Option<i32>) -> i64 {
        self.status.as_ref().and_then(count).unwrap_or(0).into()
    }
}
