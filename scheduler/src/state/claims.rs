//! The part of the scheduler's state that follows claims.
//!
//! A pod with unbound claims is assumed to be on its node like any other, but it is *held* there, not yet bound, until
//! its claims are. If a reservation falls through, it gives the room back and queues again.

use std::sync::Arc;

use coracle_api::storage::VolumeExt;
use coracle_api::{Key, ObjectExt};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;

use super::{Decision, Scheduler, Turn};
use crate::storage::{Needs, Reservation};
use crate::tenant::Tenant;

impl Scheduler {
    pub fn set_claim(&mut self, key: Key, claim: Option<Arc<PersistentVolumeClaim>>) {
        self.wake_claimants(&key);
        self.storage.set_claim(key, claim);
    }

    pub fn set_volume(&mut self, name: &str, volume: Option<Arc<PersistentVolume>>) {
        let old = self.storage.set_volume(name, volume.clone());
        if volume.as_ref().is_some_and(|volume| volume.is_available()) {
            self.wake_all_claimants();
        }
        old.iter().chain(&volume).filter_map(|volume| volume.claim_key()).for_each(|key| self.wake_claimants(&key));
    }

    pub fn set_class(&mut self, name: &str, class: Option<Arc<StorageClass>>) {
        self.storage.set_class(name, class);
        self.wake_all_claimants();
    }

    pub fn reservation_refused(&mut self, reservation: &Reservation) {
        match reservation {
            _ if !self.storage.is_assumed(reservation) => {}
            Reservation::Volume { old, .. } => self.set_volume(old.name(), Some(old.clone())),
            Reservation::Provision { old, .. } => self.set_claim(old.key(), Some(old.clone())),
        }
    }

    /// The decision for a pod that has just been assumed to be on `node`.
    pub(super) fn bind_or_hold(&mut self, turn: Turn, pod: Arc<Pod>, node: String, needs: &Needs) -> Decision {
        let Some(host) = self.snapshot.host(&node).filter(|_| !needs.are_bound()) else {
            return Decision::Bind { pod, node };
        };
        let reservations = needs.reservations(&host.node);
        reservations.iter().for_each(|reservation| self.storage.assume(reservation));
        self.held.insert(turn, node);
        Decision::Reserve { pod, reservations }
    }

    /// Looks again at the held pods that a change concerns, until one can be bound.
    pub(super) fn release_one(&mut self) -> Option<Decision> {
        while let Some(turn) = self.stirred.pop_first() {
            let Some((node, candidate)) = self.held.get(&turn).zip(self.assumed.get(&turn)) else { continue };
            let (node, pod) = (node.clone(), candidate.pod().clone());
            let needs = self.storage.needs(&pod, &self.snapshot).ok().filter(|needs| {
                let host = self.snapshot.host(&node);
                host.is_some_and(|host| needs.check(&host.node, 0).is_ok() && needs.reservations(&host.node).is_empty())
            });
            if needs.as_ref().is_some_and(|needs| !needs.are_bound()) {
                continue;
            }
            self.held.remove(&turn);
            match needs {
                Some(_) => return Some(Decision::Bind { pod, node }),
                None => self.binding_refused(&pod),
            }
        }
        None
    }

    /// A pod that leaves its node may free a claim that only one pod can use.
    pub(super) fn wake_rivals(&mut self, departed: &Tenant) {
        for claim in &departed.demand.claims {
            if self.storage.is_exclusive(claim) {
                self.wake_claimants(claim);
            }
        }
    }

    fn wake_claimants(&mut self, key: &Key) {
        self.wake(self.claimants.get(key).copied().collect());
    }

    fn wake_all_claimants(&mut self) {
        self.wake(self.claimants.iter().flat_map(|(_, turns)| turns).copied().collect());
    }
}
