//! The nodes and what is placed on them, kept up to date one change at a time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use coracle_api::{Key, NodeExt, ObjectExt};
use k8s_openapi::api::core::v1::Node;

use crate::cohorts::{Cohort, Cohorts};
use crate::demand::{Amounts, Load};
use crate::multimap::MultiMap;
use crate::selection::{Namespaces, Selection};
use crate::tenant::{Profile, Tenant};

/// A node and its load.
#[derive(Debug)]
pub struct Host {
    pub node: Arc<Node>,
    pub allocatable: Amounts,
    pub load: Load,
}

impl Host {
    pub fn name(&self) -> &str {
        self.node.name()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum NodeChange {
    /// Nothing that a filter looks at, as with a heartbeat.
    None,
    /// It affects only what fits on this node.
    Local,
    /// It may also redraw the domains of a topology, and so affect other nodes.
    Topology,
}

/// A pod and its node.
#[derive(Debug)]
pub struct Seat {
    pub node: String,
    pub tenant: Arc<Tenant>,
}

/// Pods by UID and by node.
#[derive(Debug, Default)]
pub struct Seating {
    seats: HashMap<String, Seat>,
    /// Priorities and UIDs.
    by_node: MultiMap<String, (i32, String)>,
}

impl Seating {
    pub fn node_of(&self, uid: &str) -> Option<&str> {
        self.seats.get(uid).map(|seat| seat.node.as_str())
    }

    /// Lowest priority first.
    pub fn on<'a>(&'a self, node: &str) -> impl DoubleEndedIterator<Item = &'a Arc<Tenant>> + use<'a> {
        self.by_node.get(node).filter_map(|(_, uid)| self.seats.get(uid)).map(|seat| &seat.tenant)
    }

    /// Those on `node` that a pod of this `priority` outranks.
    pub fn below<'a>(&'a self, node: &str, priority: i32) -> impl Iterator<Item = &'a Arc<Tenant>> + use<'a> {
        self.on(node).take_while(move |tenant| tenant.priority() < priority)
    }

    /// Returns the seat that it had.
    pub fn insert(&mut self, node: &str, tenant: Arc<Tenant>) -> Option<Seat> {
        let (uid, old) = (tenant.uid().to_owned(), self.remove(tenant.uid()));
        self.by_node.insert(node.to_owned(), (tenant.priority(), uid.clone()));
        self.seats.insert(uid, Seat { node: node.to_owned(), tenant });
        old
    }

    pub fn remove(&mut self, uid: &str) -> Option<Seat> {
        let (uid, seat) = self.seats.remove_entry(uid)?;
        self.by_node.remove(&seat.node, &(seat.tenant.priority(), uid));
        Some(seat)
    }
}

#[derive(Debug, Default)]
pub struct Snapshot {
    hosts: BTreeMap<String, Host>,
    /// Pods can be bound to a node before it registers, and can outlast it.
    absent: HashMap<String, Load>,
    placed: Seating,
    cohorts: Cohorts,
    /// By claim, the UIDs of the placed pods that use it.
    users: MultiMap<Key, String>,
    /// Pods that room is being made for. They are in no load and no cohort.
    pub nominees: Seating,
    pub namespaces: Namespaces,
}

impl Snapshot {
    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.get(name)
    }

    pub fn hosts(&self) -> impl ExactSizeIterator<Item = &Host> {
        self.hosts.values()
    }

    /// Every host once, in order of name, starting after `name` and wrapping round.
    pub fn hosts_after<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Host> + use<'a> {
        let after = self.hosts.range::<str, _>((Bound::Excluded(name), Bound::Unbounded));
        after.chain(self.hosts.range::<str, _>((Bound::Unbounded, Bound::Included(name)))).map(|(_, host)| host)
    }

    pub fn placed(&self) -> &Seating {
        &self.placed
    }

    /// How many placed pods other than `uid` use the claim.
    pub fn other_users(&self, claim: &Key, uid: &str) -> usize {
        self.users.get(claim).filter(|user| *user != uid).count()
    }

    pub fn picked_by(&self, selection: &Selection) -> Vec<&Cohort> {
        self.cohorts.picked_by(selection, &self.namespaces)
    }

    pub fn interested_in(&self, pod: &Profile) -> Vec<&Cohort> {
        self.cohorts.interested_in(pod)
    }

    /// The nodes that exist and have pods of `cohort`, and how many each has.
    pub fn whereabouts<'a>(&'a self, cohort: &'a Cohort) -> impl Iterator<Item = (&'a Node, i64)> {
        cohort.nodes.iter().filter_map(|(name, pods)| Some((&*self.hosts.get(name)?.node, *pods)))
    }

    pub fn set_node(&mut self, node: Arc<Node>) -> NodeChange {
        let (name, allocatable) = (node.name().to_owned(), Amounts::new(&node.allocatable()));
        let old = self.hosts.remove(&name);
        let change = match &old {
            Some(old) if old.node.labels() == node.labels() && old.node.taints() == node.taints() => {
                let is_same = old.allocatable == allocatable && old.node.is_unschedulable() == node.is_unschedulable();
                if is_same { NodeChange::None } else { NodeChange::Local }
            }
            _ => NodeChange::Topology,
        };
        let load = old.map(|old| old.load).or_else(|| self.absent.remove(&name)).unwrap_or_default();
        self.hosts.insert(name, Host { node, allocatable, load });
        change
    }

    pub fn remove_node(&mut self, name: &str) {
        if let Some(host) = self.hosts.remove(name).filter(|host| host.load.requests.pods > 0) {
            self.absent.insert(name.to_owned(), host.load);
        }
    }

    /// Records that `tenant` is on `node`, and returns the seat that it had.
    pub fn place(&mut self, node: &str, tenant: &Arc<Tenant>) -> Option<Seat> {
        // It is counted in before it is counted out, so that a cohort of one is not dissolved and founded again.
        self.count(node, tenant, 1);
        let old = self.placed.insert(node, tenant.clone());
        if let Some(old) = &old {
            self.count(&old.node, &old.tenant, -1);
        }
        tenant.demand.claims.iter().for_each(|claim| self.users.insert(claim.clone(), tenant.uid().to_owned()));
        old
    }

    pub fn remove(&mut self, uid: &str) -> Option<Seat> {
        let seat = self.placed.remove(uid)?;
        self.count(&seat.node, &seat.tenant, -1);
        seat.tenant.demand.claims.iter().for_each(|claim| self.users.remove(claim, &uid.to_owned()));
        Some(seat)
    }

    fn count(&mut self, node: &str, tenant: &Tenant, times: i64) {
        self.cohorts.count(&tenant.profile, node, times);
        let load = match self.hosts.get_mut(node) {
            Some(host) => &mut host.load,
            None => self.absent.entry(node.to_owned()).or_default(),
        };
        load.count(&tenant.demand, times);
        if load.requests.pods == 0 {
            self.absent.remove(node);
        }
    }
}
