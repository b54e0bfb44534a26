//! The scheduler's decisions, with no I/O: told of each change, it says where the next pod goes.
//!
//! A pod without a node is *queued* until its turn. Then it is either *assumed* to be on the node chosen
//! for it, so that the next pod need not wait for the binding, or *parked* until a change could help it.

mod claims;
mod hope;
mod nominations;
mod parking;
mod search;
mod waking;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use k8s_openapi::api::core::v1::Pod;

use self::parking::Parking;
use crate::filter::Candidate;
use crate::multimap::MultiMap;
use crate::preemption::budgets::Budgets;
use crate::sighting::{Sighting, Standing};
use crate::snapshot::Snapshot;
use crate::spread::defaults::Defaults;
use crate::storage::{Reservation, Storage};
use crate::tenant::Tenant;

pub const NAME: &str = "default-scheduler";

#[derive(Debug)]
pub enum Decision {
    Bind {
        pod: Arc<Pod>,
        node: String,
    },
    /// The pod has a node, and will be bound once its claims are.
    Reserve {
        pod: Arc<Pod>,
        reservations: Vec<Reservation>,
    },
    /// The pod is parked, and nominated to `node`. The `victims` are those there that have yet to be deleted.
    Preempt {
        pod: Arc<Pod>,
        node: String,
        victims: Vec<Arc<Tenant>>,
    },
    /// `Scheduler::explanation` says why.
    Unschedulable {
        pod: Arc<Pod>,
    },
}

/// Higher priorities first, then in order of arrival.
type Turn = (Reverse<i32>, u64);

#[derive(Debug, Default)]
pub struct Scheduler {
    /// No change to these, or to the budgets, can make a pod fit.
    pub defaults: Defaults,
    pub budgets: Budgets,
    snapshot: Snapshot,
    /// By UID, the turn of each pod that is queued, parked or assumed.
    turns: HashMap<String, Turn>,
    queued: BTreeMap<Turn, Candidate>,
    parked: Parking,
    assumed: HashMap<Turn, Candidate>,
    /// Nodes where a parked pod may now fit, under the first turn that they have yet to be offered to.
    openings: BTreeMap<Turn, BTreeSet<String>>,
    /// The UIDs of the pods that were chosen as victims and are not gone yet.
    doomed: HashSet<String>,
    storage: Storage,
    /// By claim, the turns of the pods that name it.
    claimants: MultiMap<Key, Turn>,
    /// The node of each assumed pod whose claims are not bound yet.
    held: HashMap<Turn, String>,
    /// Held pods that a change concerns.
    stirred: BTreeSet<Turn>,
    arrivals: u64,
    last_searched: String,
}

impl Scheduler {
    pub fn see(&mut self, Sighting { tenant, standing }: &Sighting) {
        match standing {
            Standing::Bound { node } => {
                self.dequeue(tenant);
                self.place(node, tenant);
            }
            Standing::Waiting(pod) => self.enqueue(Candidate::new(pod.clone(), tenant.clone())),
            Standing::Elsewhere => self.forget(tenant),
        }
    }

    pub fn forget(&mut self, pod: &Tenant) {
        self.dequeue(pod);
        self.doomed.remove(pod.uid());
        self.withdraw_nomination(pod.uid());
        self.vacate(pod.uid());
    }

    /// The apiserver refused to bind `pod`, so its room is given back and it queues again.
    pub fn binding_refused(&mut self, pod: &Pod) {
        if let Some((turn, candidate)) = self.turns.get(pod.uid()).and_then(|turn| self.assumed.remove_entry(turn)) {
            self.vacate(pod.uid());
            self.queued.insert(turn, candidate);
        }
    }

    /// Decides on the next pod, if any is due.
    pub fn decide(&mut self) -> Option<Decision> {
        if let Some(decision) = self.release_one() {
            return Some(decision);
        }
        self.offer_openings();
        let (turn, candidate) = self.queued.pop_first()?;
        Some(match self.search(&candidate) {
            Ok((node, needs)) => {
                let pod = candidate.pod().clone();
                self.place(&node, &candidate.tenant);
                self.assumed.insert(turn, candidate);
                self.bind_or_hold(turn, pod, node, &needs)
            }
            Err(failure) => {
                let decision = self.follow_prospect(&candidate, failure.prospect);
                self.parked.insert(turn, candidate, failure.explanation, failure.hopes);
                decision
            }
        })
    }

    /// Why `pod` fits nowhere, if it is parked.
    pub fn explanation(&self, pod: &Pod) -> Option<String> {
        self.parked.explanation(self.turns.get(pod.uid())?).map(str::to_owned)
    }

    fn enqueue(&mut self, candidate: Candidate) {
        let tenant = &candidate.tenant;
        self.note_nominee(&candidate);
        let turn = *self.turns.entry(tenant.uid().to_owned()).or_insert_with(|| {
            self.arrivals += 1;
            (Reverse(tenant.priority()), self.arrivals)
        });
        tenant.demand.claims.iter().for_each(|claim| self.claimants.insert(claim.clone(), turn));
        // Writing a parked pod's condition must not wake it.
        let is_same = |old: &Candidate| {
            old.pod().spec == candidate.pod().spec
                && (&old.tenant.profile, &old.tenant.demand) == (&tenant.profile, &tenant.demand)
        };
        let resting = self.parked.candidate_mut(&turn).filter(|parked| is_same(parked));
        if let Some(known) = resting.or(self.assumed.get_mut(&turn)) {
            *known = candidate;
        } else {
            self.parked.remove(&turn);
            self.queued.insert(turn, candidate);
        }
    }

    fn dequeue(&mut self, pod: &Tenant) {
        if let Some(turn) = self.turns.remove(pod.uid()) {
            pod.demand.claims.iter().for_each(|claim| self.claimants.remove(claim, &turn));
            self.held.remove(&turn);
            self.queued.remove(&turn);
            self.parked.remove(&turn);
            self.assumed.remove(&turn);
        }
    }
}
