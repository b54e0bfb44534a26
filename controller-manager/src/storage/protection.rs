//! A claim outlasts its deletion for as long as a pod uses it, and a volume for as long as it is bound.

use std::sync::Arc;

use coracle_api::storage::{self, CLAIM_PROTECTION, Terms, VOLUME_PROTECTION};
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::{Index, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};

use super::{pods_by_claim, set_finalizer};
use crate::executor::{Context, Controller, queue_changes};
use crate::plan::{Action, Fact, Plan, Refusal};

pub struct ClaimProtection {
    claims: Informer<PersistentVolumeClaim>,
    pods_by_claim: Index<Pod>,
}

impl Controller for ClaimProtection {
    type Key = Key;
    const EVENT_SOURCE: &str = "pvc-protection-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (claims, pods) = (context.caches.informer(), context.caches.informer::<Pod>());
        queue_changes(queue, &claims);
        let queue = queue.clone();
        pods.on_change(move |change| {
            if change.after().is_none_or(|pod| pod.is_terminating()) {
                storage::claims_of(change.object()).for_each(|(key, _)| queue.add(key));
            }
        });
        Self { claims, pods_by_claim: pods_by_claim(&pods) }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan_claim(&self.claims.get(key)?, &self.pods_by_claim.get(&key.to_string())))
    }
}

pub fn plan_claim(claim: &Arc<PersistentVolumeClaim>, pods: &[Arc<Pod>]) -> Plan {
    let protect = |is_wanted, reason: &str| [set_finalizer(&**claim, CLAIM_PROTECTION, is_wanted).because(reason)];
    match (claim.is_terminating(), claim.has_finalizer(CLAIM_PROTECTION)) {
        (false, false) => Plan::default().then(protect(true, "every claim is protected")),
        (true, true) if !pods.iter().any(|pod| storage::holds(pod, claim)) => {
            Plan::default().then([Action::confirm(Fact::Unused(claim.clone()))]).then(protect(false, "no pod uses it"))
        }
        _ => Plan::default(),
    }
}

pub struct VolumeProtection {
    volumes: Informer<PersistentVolume>,
}

impl Controller for VolumeProtection {
    type Key = Key;
    const EVENT_SOURCE: &str = "pv-protection-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let volumes = context.caches.informer();
        queue_changes(queue, &volumes);
        Self { volumes }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan_volume(&*self.volumes.get(key)?))
    }
}

pub fn plan_volume(volume: &PersistentVolume) -> Plan {
    let protect = |is_wanted, reason: &str| [set_finalizer(volume, VOLUME_PROTECTION, is_wanted).because(reason)];
    match (volume.is_terminating(), volume.has_finalizer(VOLUME_PROTECTION)) {
        (false, false) => Plan::default().then(protect(true, "every volume is protected")),
        (true, true) if volume.phase() != "Bound" => Plan::default().then(protect(false, "it is not bound")),
        _ => Plan::default(),
    }
}
