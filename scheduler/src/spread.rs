//! Topology spread constraints. Nodes with the same value of a constraint's label form a *domain*, and a pod may go
//! where that leaves its domain at most `maxSkew` matching pods ahead of the emptiest one.

pub mod defaults;

use std::collections::HashMap;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Node, Pod, TopologySpreadConstraint};

use crate::filter::{Candidate, Objection, Rule};
use crate::score::BEST;
use crate::selection::{self, Selection};
use crate::snapshot::{Host, Snapshot};
use crate::tenant::Profile;

const HOSTNAME: &str = "kubernetes.io/hostname";
const SKEWED: &str = "node(s) didn't match pod topology spread constraints";
const UNLABELLED: &str = "node(s) didn't match pod topology spread constraints (missing required label)";

#[derive(Debug)]
pub struct Constraint {
    pub selection: Selection,
    key: String,
    max_skew: i64,
    min_domains: usize,
    honours_affinity: bool,
    honours_taints: bool,
}

impl Constraint {
    /// Those of `pod` that have this `whenUnsatisfiable`.
    pub fn all_of(pod: &Pod, when_unsatisfiable: &str) -> Vec<Self> {
        let all = pod.spec.iter().flat_map(|spec| &spec.topology_spread_constraints).flatten();
        all.filter(|it| it.when_unsatisfiable == when_unsatisfiable).map(|it| Self::new(it, pod.namespace())).collect()
    }

    /// The apiserver has merged `matchLabelKeys` into the selector.
    fn new(given: &TopologySpreadConstraint, namespace: &str) -> Self {
        let selector = selection::selector(given.label_selector.as_ref()).unwrap_or_default();
        Self {
            selection: Selection::to_spread(namespace, selector.requirements().to_vec()),
            key: given.topology_key.clone(),
            max_skew: given.max_skew.into(),
            min_domains: given.min_domains.and_then(|least| least.try_into().ok()).unwrap_or(1),
            honours_affinity: given.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: given.node_taints_policy.as_deref() == Some("Honor"),
        }
    }

    /// Whether its policies let `node`, and the pods there, count.
    fn includes(&self, candidate: &Candidate, node: &Node) -> bool {
        (!self.honours_affinity || candidate.affinity.admits(node))
            && (!self.honours_taints || candidate.tolerates(node))
    }

    /// Adds each matching pod to its node's domain, if the node has one and that is among the `domains`.
    fn count<'a>(
        &self,
        snapshot: &'a Snapshot,
        domains: &mut HashMap<&'a str, i64>,
        domain_of: impl Fn(&'a Node) -> Option<&'a str>,
    ) {
        for (node, pods) in snapshot.picked_by(&self.selection).into_iter().flat_map(|it| snapshot.whereabouts(it)) {
            if let Some(count) = domain_of(node).and_then(|domain| domains.get_mut(domain)) {
                *count += pods;
            }
        }
    }
}

/// A node that lacks the label of one constraint counts for none of them.
fn has_labels(constraints: &[Constraint], node: &Node) -> bool {
    constraints.iter().all(|constraint| node.label(&constraint.key).is_some())
}

/// How the pods stand under a candidate's `DoNotSchedule` constraints.
pub struct Skews<'a> {
    candidate: &'a Candidate,
    snapshot: &'a Snapshot,
    /// One for each constraint.
    tallies: Vec<Tally<'a>>,
}

struct Tally<'a> {
    domains: HashMap<&'a str, i64>,
    /// The two lowest counts, so that the lowest apart from any one domain's is known.
    lowest: [i64; 2],
}

impl<'a> Skews<'a> {
    pub fn new(candidate: &'a Candidate, snapshot: &'a Snapshot) -> Self {
        let tally = |constraint: &Constraint| {
            let domain_of = |node: &'a Node| {
                let counts = has_labels(&candidate.hard_spread, node) && constraint.includes(candidate, node);
                node.label(&constraint.key).filter(|_| counts)
            };
            let mut domains: HashMap<_, _> =
                snapshot.hosts().filter_map(|host| Some((domain_of(&host.node)?, 0))).collect();
            constraint.count(snapshot, &mut domains, domain_of);
            // Until there are enough domains, the missing ones are taken to be empty.
            let start = if domains.len() < constraint.min_domains { [0; 2] } else { [i64::MAX; 2] };
            let lowest = domains.values().fold(start, |[a, b], &count| [a.min(count), b.min(a.max(count))]);
            Tally { domains, lowest }
        };
        Self { candidate, snapshot, tallies: candidate.hard_spread.iter().map(tally).collect() }
    }

    /// Notes in `shifts`, which has a count for each constraint, that `pod` joins `node` or, with `times` -1, leaves.
    pub fn shift(&self, shifts: &mut [i64], node: &Node, pod: &Profile, times: i64) {
        let constraints = &self.candidate.hard_spread;
        for (constraint, shift) in constraints.iter().zip(shifts) {
            if constraint.selection.picks(pod, &self.snapshot.namespaces) && has_labels(constraints, node) {
                *shift += times;
            }
        }
    }

    pub fn check(&self, node: &Node, shifts: &[i64]) -> Result<(), Objection> {
        for ((constraint, tally), shift) in self.candidate.hard_spread.iter().zip(&self.tallies).zip(shifts) {
            let Some(domain) = node.label(&constraint.key) else {
                return Err(Objection::firm(Rule::OfNode, UNLABELLED));
            };
            let (here, [lowest, next]) = (tally.domains.get(domain).copied().unwrap_or(0), tally.lowest);
            let elsewhere = if here == lowest && tally.domains.contains_key(domain) { next } else { lowest };
            let itself = constraint.selection.picks(&self.candidate.tenant.profile, &self.snapshot.namespaces);
            if here + shift + i64::from(itself) > elsewhere.saturating_add(constraint.max_skew) {
                return Err(Objection::crowding(Rule::Spread, SKEWED));
            }
        }
        Ok(())
    }
}

/// Scores the `hosts` by `ScheduleAnyway` constraints. A node without their labels scores nothing, unless they
/// `are_defaults`: clusters without zones are common, and should still be spread by node.
pub fn score(
    candidate: &Candidate,
    (constraints, are_defaults): (&[Constraint], bool),
    hosts: &[&Host],
    snapshot: &Snapshot,
) -> Vec<f64> {
    let is_ranked = |node: &Node| are_defaults || has_labels(constraints, node);
    let mut crowding = Vec::from_iter(hosts.iter().map(|host| is_ranked(&host.node).then_some(0.0)));
    for constraint in constraints {
        let ranked = hosts.iter().filter(|host| is_ranked(&host.node));
        let mut domains: HashMap<_, _> = ranked.clone().map(|host| (soft_domain(constraint, &host.node), 0)).collect();
        if constraint.key == HOSTNAME {
            // Each domain is one of the hosts, so the pods on all the other nodes need no counting.
            let cohorts = snapshot.picked_by(&constraint.selection);
            for host in ranked.filter(|host| constraint.includes(candidate, &host.node)) {
                domains.insert(host.name(), cohorts.iter().filter_map(|cohort| cohort.nodes.get(host.name())).sum());
            }
        } else if hosts.iter().any(|host| host.node.label(&constraint.key).is_some()) {
            constraint.count(snapshot, &mut domains, |node| {
                (is_ranked(node) && constraint.includes(candidate, node)).then(|| soft_domain(constraint, node))
            });
        }
        // With more domains to choose from each pod counts for more, and with a larger `maxSkew` for less.
        let weight = (domains.len() as f64 + 2.0).ln();
        for (host, crowding) in hosts.iter().zip(&mut crowding) {
            let pods = host.node.label(&constraint.key).and(domains.get(soft_domain(constraint, &host.node)));
            if let Some((crowding, pods)) = crowding.as_mut().zip(pods) {
                *crowding += *pods as f64 * weight + (constraint.max_skew - 1) as f64;
            }
        }
    }
    let rounded = || crowding.iter().flatten().map(|crowding: &f64| crowding.round());
    let (least, most) = (rounded().fold(f64::MAX, f64::min), rounded().fold(0.0, f64::max));
    let points = |crowding: f64| if most == 0.0 { BEST } else { BEST * (most + least - crowding.round()) / most };
    crowding.iter().map(|crowding| crowding.map_or(0.0, points)).collect()
}

fn soft_domain<'a>(constraint: &Constraint, node: &'a Node) -> &'a str {
    if constraint.key == HOSTNAME { node.name() } else { node.label(&constraint.key).unwrap_or_default() }
}
