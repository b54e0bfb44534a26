//! The part of the scheduler's state that follows preemptions.
//!
//! A pod that preempts is *nominated* to its victims' node, which keeps the room from pods that do not outrank it. It
//! chooses no more victims until those are gone.

use std::sync::Arc;

use coracle_api::ObjectExt;

use super::{Decision, Scheduler};
use crate::explanation::Prospect;
use crate::filter::Candidate;
use crate::preemption::Plan;
use crate::tenant::Tenant;

impl Scheduler {
    pub fn nominated_node(&self, pod: &impl ObjectExt) -> Option<&str> {
        self.snapshot.nominees.node_of(pod.uid())
    }

    /// The apiserver refused to delete `victim`, so whoever waited for that must think again.
    pub fn preemption_refused(&mut self, victim: &Tenant, node: &str) {
        if self.doomed.remove(victim.uid()) {
            self.wake_nominees(node);
        }
    }

    /// Keeps a pending pod's nomination up to date with the pod.
    pub(super) fn note_nominee(&mut self, candidate: &Candidate) {
        let (pod, tenant) = (candidate.pod(), &candidate.tenant);
        // The status is believed only at first sight, as after a restart. From then on it is an echo, and may be stale.
        let node = match self.turns.contains_key(tenant.uid()) {
            true => self.nominated_node(&**pod),
            false => pod.status.as_ref().and_then(|status| status.nominated_node_name.as_deref()),
        };
        if let Some(node) = node.filter(|node| !node.is_empty()).map(str::to_owned) {
            self.nominate(&node, tenant);
        }
    }

    /// The decision for a pod that fits nowhere.
    pub(super) fn follow_prospect(&mut self, candidate: &Candidate, prospect: Prospect) -> Decision {
        let (pod, tenant) = (candidate.pod().clone(), &candidate.tenant);
        match prospect {
            Prospect::Forbidden | Prospect::AwaitsVictims => Decision::Unschedulable { pod },
            Prospect::Hopeless(_) => {
                self.withdraw_nomination(tenant.uid());
                Decision::Unschedulable { pod }
            }
            Prospect::Planned(Plan { node, victims, .. }) => {
                // The plan took no account of the nominees that it outranks, so there may be no room left for them.
                let outranked: Vec<_> = self.snapshot.nominees.below(&node, tenant.priority()).cloned().collect();
                outranked.iter().for_each(|nominee| self.withdraw_nomination(nominee.uid()));
                self.wake(outranked.iter().filter_map(|nominee| self.turns.get(nominee.uid())).copied().collect());
                self.nominate(&node, tenant);
                let newly_doomed = victims.iter().filter(|victim| self.doomed.insert(victim.uid().to_owned()));
                let victims = newly_doomed.filter(|it| !it.profile.is_terminating).cloned().collect();
                Decision::Preempt { pod, node, victims }
            }
        }
    }

    /// Whether a preempted pod of lower priority has yet to leave the node that `tenant` is nominated to.
    pub(super) fn awaits_victims(&self, tenant: &Tenant) -> bool {
        self.nominated_node(tenant).is_some_and(|node| {
            let mut outranked = self.snapshot.placed().below(node, tenant.priority());
            outranked.any(|other| self.doomed.contains(other.uid()) || other.is_victim)
        })
    }

    pub(super) fn withdraw_nomination(&mut self, uid: &str) {
        if let Some(seat) = self.snapshot.nominees.remove(uid) {
            self.freed(&seat);
        }
    }

    pub(super) fn wake_nominees(&mut self, node: &str) {
        let nominees = self.snapshot.nominees.on(node);
        self.wake(nominees.filter_map(|nominee| self.turns.get(nominee.uid())).copied().collect());
    }

    fn nominate(&mut self, node: &str, tenant: &Arc<Tenant>) {
        match self.snapshot.nominees.insert(node, tenant.clone()) {
            Some(old) if old.node == node => self.altered(&old, tenant),
            Some(old) => self.freed(&old),
            None => {}
        }
    }
}
