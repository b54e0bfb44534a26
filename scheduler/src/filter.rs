//! Filters say why a pod cannot run on a node. They run in upstream's order and the first to object is
//! the one reported, so that explanations count nodes as upstream's do.
//!
//! These are the ones that look only at the node and its load. `trial` runs them and the rest.

use std::borrow::Cow;
use std::sync::Arc;

use coracle_api::affinity::NodeAffinity;
use coracle_api::{NodeExt, PodExt, taint};
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::demand::{Amounts, Load};
use crate::snapshot::Host;
use crate::spread::Constraint;
use crate::tenant::Tenant;

/// A pod that needs a node, with its wishes read once.
#[derive(Debug)]
pub struct Candidate {
    pod: Arc<Pod>,
    pub tenant: Arc<Tenant>,
    pub affinity: NodeAffinity,
    pub hard_spread: Vec<Constraint>,
    pub soft_spread: Vec<Constraint>,
}

impl Candidate {
    pub fn new(pod: Arc<Pod>, tenant: Arc<Tenant>) -> Self {
        Self {
            affinity: NodeAffinity::of(&pod),
            hard_spread: Constraint::all_of(&pod, "DoNotSchedule"),
            soft_spread: Constraint::all_of(&pod, "ScheduleAnyway"),
            tenant,
            pod,
        }
    }

    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }

    /// Whether no taint keeps it off `node`.
    pub fn tolerates(&self, node: &Node) -> bool {
        let mut binding = node.taints().iter().filter(|taint| taint.effect != taint::PREFER_NO_SCHEDULE);
        binding.all(|taint| taint::is_tolerated(taint, self.pod().tolerations()))
    }

    pub fn may_preempt(&self) -> bool {
        self.pod().spec.as_ref().and_then(|spec| spec.preemption_policy.as_deref()) != Some("Never")
    }
}

/// What kind of rule an objection is under, which tells what changes could lift it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Any that involves no pod on another node.
    OfNode,
    Spread,
    /// The pod's own required affinity.
    Wants,
    /// The pod's own required anti-affinity.
    Shuns,
    /// Another pod's required anti-affinity.
    IsShunned,
}

#[derive(Debug)]
pub struct Objection {
    pub rule: Rule,
    pub reasons: Vec<Cow<'static, str>>,
    /// Whether it might be lifted if other pods left the node.
    pub is_crowding: bool,
}

impl Objection {
    pub fn firm(rule: Rule, reason: &'static str) -> Self {
        Self { rule, reasons: vec![reason.into()], is_crowding: false }
    }

    pub fn crowding(rule: Rule, reason: &'static str) -> Self {
        Self { is_crowding: true, ..Self::firm(rule, reason) }
    }

    fn unless(fits: bool, reason: &'static str) -> Result<(), Self> {
        if fits { Ok(()) } else { Err(Self::firm(Rule::OfNode, reason)) }
    }
}

/// `load` stands in for the host's own.
pub fn check(candidate: &Candidate, host: &Host, load: &Load) -> Result<(), Objection> {
    not_cordoned(candidate, host)?;
    Objection::unless(candidate.tolerates(&host.node), "node(s) had untolerated taint(s)")?;
    Objection::unless(candidate.affinity.admits(&host.node), "node(s) didn't match Pod's node affinity/selector")?;
    host_ports_free(candidate, load)?;
    requests_fit(&candidate.tenant.demand.requests, &load.requests, &host.allocatable)
}

fn not_cordoned(candidate: &Candidate, host: &Host) -> Result<(), Objection> {
    let tolerated =
        || taint::is_tolerated(&taint::new(taint::UNSCHEDULABLE, taint::NO_SCHEDULE), candidate.pod().tolerations());
    Objection::unless(!host.node.is_unschedulable() || tolerated(), "node(s) were unschedulable")
}

fn host_ports_free(candidate: &Candidate, load: &Load) -> Result<(), Objection> {
    let mut wanted = candidate.tenant.demand.host_ports.iter();
    if wanted.any(|wanted| load.host_ports.iter().any(|held| held.clashes_with(wanted))) {
        return Err(Objection::crowding(Rule::OfNode, "node(s) didn't have free ports for the requested pod ports"));
    }
    Ok(())
}

/// Only requests count. Limits, and what pods really use, play no part in placing them.
pub fn requests_fit(wanted: &Amounts, used: &Amounts, room: &Amounts) -> Result<(), Objection> {
    let mut objection = Objection { rule: Rule::OfNode, reasons: Vec::new(), is_crowding: true };
    if used.pods >= room.pods {
        objection.reasons.push("Too many pods".into());
    }
    let usual = [("cpu", wanted.cpu, used.cpu, room.cpu), ("memory", wanted.memory, used.memory, room.memory)];
    let others =
        wanted.others.iter().map(|(name, wanted)| (name.as_str(), *wanted, used.other(name), room.other(name)));
    for (name, wanted, used, room) in usual.into_iter().chain(others) {
        if wanted > 0 && used + wanted > room {
            objection.reasons.push(format!("Insufficient {name}").into());
            objection.is_crowding &= wanted <= room;
        }
    }
    if objection.reasons.is_empty() { Ok(()) } else { Err(objection) }
}
