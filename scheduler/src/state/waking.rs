//! Applies changes to the snapshot, and sends back to the queue the parked pods that each could help.
//!
//! A change helps in one of two ways. It makes an *opening* on one node, which is offered to the parked pods in turn.
//! Or it raises the *hope* of a pod that was kept out by pods elsewhere.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Namespace, Node};

use super::{Scheduler, Turn};
use crate::filter::{self, Candidate};
use crate::snapshot::{Host, NodeChange, Seat};
use crate::tenant::{Profile, Tenant};
use crate::trial::Attempt;

const FIRST_TURN: Turn = (Reverse(i32::MAX), 0);

/// Refreshing explanations helps no pod, so the more there are the less often it is done.
const SOONEST_REFRESH: Duration = Duration::from_secs(1);
const DELAY_FOR_EACH_POD: Duration = Duration::from_millis(10);
const LATEST_REFRESH: Duration = Duration::from_secs(300);

impl Scheduler {
    pub fn set_node(&mut self, node: Arc<Node>) {
        let change = self.snapshot.set_node(node.clone());
        self.node_changed(node.name(), change);
    }

    pub fn remove_node(&mut self, node: &Node) {
        self.snapshot.remove_node(node.name());
        self.node_changed(node.name(), NodeChange::Topology);
    }

    pub fn set_namespace(&mut self, name: &str, namespace: Option<&Namespace>) {
        let labels = namespace.map(|namespace| namespace.labels());
        let old = match labels {
            Some(labels) => self.snapshot.namespaces.insert(name.to_owned(), labels.clone()),
            None => self.snapshot.namespaces.remove(name),
        };
        if old.as_ref() != labels {
            self.wake(self.parked.hoping(|hope| hope.depends_on(name)));
        }
    }

    /// How long to wait before `refresh`, if a change to a node may have made some explanation untrue.
    pub fn refresh_delay(&self) -> Option<Duration> {
        let pods = self.parked.count().try_into().unwrap_or(u32::MAX);
        self.parked.has_outdated().then(|| (SOONEST_REFRESH + DELAY_FOR_EACH_POD * pods).min(LATEST_REFRESH))
    }

    pub fn refresh(&mut self) {
        let outdated = self.parked.take_outdated();
        self.wake(outdated);
    }

    fn node_changed(&mut self, node: &str, change: NodeChange) {
        match change {
            NodeChange::None => return,
            NodeChange::Local => {}
            NodeChange::Topology => self.wake(self.parked.hoping(|_| true)),
        }
        self.wake_nominees(node);
        self.open(node);
        self.stirred.extend(self.held.keys());
        self.parked.outdate();
    }

    pub(super) fn place(&mut self, node: &str, tenant: &Arc<Tenant>) {
        // A nominee that arrives where it was expected frees nothing.
        let nomination = self.snapshot.nominees.remove(tenant.uid());
        if let Some(seat) = nomination.filter(|seat| seat.node != node || !is_alike(&seat.tenant, tenant)) {
            self.freed(&seat);
        }
        match self.snapshot.place(node, tenant) {
            Some(old) if old.node == node => self.altered(&old, tenant),
            old => {
                if let Some(old) = old {
                    self.left(&old);
                }
                self.raise_hopes(None, Some(&tenant.profile));
            }
        }
    }

    /// Takes a pod off its node.
    pub(super) fn vacate(&mut self, uid: &str) {
        if let Some(seat) = self.snapshot.remove(uid) {
            self.left(&seat);
        }
    }

    fn left(&mut self, seat: &Seat) {
        self.freed(seat);
        // Even if they still do not fit, they may now be free to preempt again.
        self.wake_nominees(&seat.node);
        self.wake_rivals(&seat.tenant);
    }

    /// A placed pod or a nominee no longer has this seat.
    pub(super) fn freed(&mut self, seat: &Seat) {
        self.open(&seat.node);
        self.raise_hopes(Some(&seat.tenant.profile), None);
    }

    /// A placed pod or a nominee has kept its seat, and is now as `new`.
    pub(super) fn altered(&mut self, old: &Seat, new: &Tenant) {
        if old.tenant.demand != new.demand {
            self.open(&old.node);
        }
        if old.tenant.profile != new.profile {
            self.raise_hopes(Some(&old.tenant.profile), Some(&new.profile));
        }
    }

    fn raise_hopes(&mut self, old: Option<&Profile>, new: Option<&Profile>) {
        self.wake(self.parked.hoping(|hope| hope.is_raised(old, new, &self.snapshot.namespaces)));
    }

    pub(super) fn wake(&mut self, turns: Vec<Turn>) {
        for turn in turns {
            if let Some(candidate) = self.parked.remove(&turn) {
                self.queued.insert(turn, candidate);
            } else if self.held.contains_key(&turn) {
                self.stirred.insert(turn);
            }
        }
    }

    pub(super) fn open(&mut self, node: &str) {
        if self.parked.count() > 0 {
            self.openings.entry(FIRST_TURN).or_default().insert(node.to_owned());
        }
    }

    /// Offers the openings to the parked pods that are ahead of every queued one. Each goes to one pod at a time,
    /// because that one may take all the room there is.
    pub(super) fn offer_openings(&mut self) {
        while let Some(opening) = self.openings.first_entry()
            && self.queued.first_key_value().is_none_or(|(next, _)| opening.key() <= next)
        {
            let (from, mut nodes) = opening.remove_entry();
            // This spares a long backlog of like pods from being gone through whenever one of them is placed.
            while nodes.first().is_some_and(|node| !self.has_room_for_any(node, from)) {
                nodes.pop_first();
            }
            if nodes.is_empty() {
                continue;
            }
            let hosts = || nodes.iter().filter_map(|node| self.snapshot.host(node));
            let taker = self.parked.starting_at(from).find(|(_, candidate)| self.might_fit(candidate, hosts()));
            if let Some(turn @ (priority, arrival)) = taker.map(|(turn, _)| turn) {
                self.wake(vec![turn]);
                self.openings.entry((priority, arrival + 1)).or_default().append(&mut nodes);
            }
        }
    }

    fn has_room_for_any(&self, node: &str, from: Turn) -> bool {
        let Some(host) = self.snapshot.host(node) else { return false };
        self.parked.sizes_starting_at(from).any(|(priority, wanted)| {
            let mut used = host.load.requests.clone();
            self.snapshot.placed().below(node, *priority).for_each(|tenant| used.add(&tenant.demand.requests, -1));
            filter::requests_fit(wanted, &used, &host.allocatable).is_ok()
        })
    }

    /// Whether it would fit on one of the `hosts`, by preemption if need be, but for spreading and other pods' affinity.
    fn might_fit<'a>(&self, candidate: &Candidate, mut hosts: impl Iterator<Item = &'a Host>) -> bool {
        let Ok(needs) = self.storage.needs(candidate.pod(), &self.snapshot) else { return false };
        let attempt = Attempt::without_neighbours(candidate, &self.snapshot, &needs);
        let may_preempt = candidate.may_preempt() && !self.awaits_victims(&candidate.tenant);
        hosts.any(|host| {
            let mut trial = attempt.on(host);
            if may_preempt {
                let outranked = self.snapshot.placed().below(host.name(), candidate.tenant.priority());
                outranked.for_each(|tenant| trial.suppose(tenant, -1));
            }
            trial.check().is_ok()
        })
    }
}

fn is_alike(one: &Tenant, other: &Tenant) -> bool {
    one.demand == other.demand && one.profile == other.profile
}
