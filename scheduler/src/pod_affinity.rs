//! Affinity and anti-affinity between pods. Both work in two directions: a new pod's terms pick placed pods, and
//! placed pods' terms pick the new one.

use std::collections::{BTreeSet, HashMap};

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Node;

use crate::cohorts::Cohort;
use crate::filter::{Objection, Rule};
use crate::score::BEST;
use crate::selection::Namespaces;
use crate::snapshot::{Host, Snapshot};
use crate::tenant::{Profile, Term};

const LONELY: &str = "node(s) didn't match pod affinity rules";
const SHUNS: &str = "node(s) didn't match pod anti-affinity rules";
const SHUNNED: &str = "node(s) didn't satisfy existing pods anti-affinity rules";
/// A placed pod's required affinity binds only that pod, but draws the pods it wants as a preference of this weight.
const WEIGHT_OF_WANTED: i64 = 1;

/// A sum for each domain, by topology key and then by value.
#[derive(Default)]
struct Domains<'a>(HashMap<&'a str, HashMap<&'a str, i64>>);

impl<'a> Domains<'a> {
    /// Adds `weight` for each pod of `cohort` to the domain that it is in.
    fn add(&mut self, snapshot: &'a Snapshot, cohort: &'a Cohort, key: &'a str, weight: i64) {
        let sums = self.0.entry(key).or_default();
        for (value, pods) in snapshot.whereabouts(cohort).filter_map(|(node, pods)| Some((node.label(key)?, pods))) {
            *sums.entry(value).or_default() += weight * pods;
        }
    }

    fn at(&self, key: &str, node: &Node) -> i64 {
        node.label(key).and_then(|value| self.0.get(key)?.get(value)).copied().unwrap_or(0)
    }

    /// The total over all the domains that `node` is in.
    fn around(&self, node: &Node) -> i64 {
        self.0.keys().map(|key| self.at(key, node)).sum()
    }
}

/// Where the pods are that a pod must be with, or apart from.
pub struct Company<'a> {
    pod: &'a Profile,
    namespaces: &'a Namespaces,
    wanted: Domains<'a>,
    /// How many of those pods are in any domain at all.
    wanted_anywhere: i64,
    shunned: Domains<'a>,
    shunning: Domains<'a>,
}

/// How those counts would change if pods joined or left one node.
#[derive(Clone, Copy, Default)]
pub struct Shift {
    wanted: i64,
    shunned: i64,
    shunning: i64,
}

impl<'a> Company<'a> {
    pub fn new(pod: &'a Profile, snapshot: &'a Snapshot) -> Self {
        let namespaces = &snapshot.namespaces;
        let [mut wanted, mut shunned, mut shunning] = <[Domains; 3]>::default();
        let mut wanted_anywhere = 0;
        let keys: BTreeSet<_> = pod.wanted.iter().map(|term| term.key.as_str()).collect();
        for cohort in pod.wanted.first().map(|term| snapshot.picked_by(&term.selection)).unwrap_or_default() {
            if wants(pod, &cohort.profile, namespaces) {
                keys.iter().for_each(|key| wanted.add(snapshot, cohort, key, 1));
                let is_in_domain = |(node, _): &(&Node, i64)| keys.iter().any(|key| node.label(key).is_some());
                wanted_anywhere += snapshot.whereabouts(cohort).filter(is_in_domain).map(|(_, pods)| pods).sum::<i64>();
            }
        }
        for Term { selection, key } in &pod.shunned {
            snapshot.picked_by(selection).into_iter().for_each(|cohort| shunned.add(snapshot, cohort, key, 1));
        }
        for cohort in snapshot.interested_in(pod) {
            objecting(&cohort.profile, pod, namespaces).for_each(|term| shunning.add(snapshot, cohort, &term.key, 1));
        }
        Self { pod, namespaces, wanted, wanted_anywhere, shunned, shunning }
    }

    /// Notes that `other` joins `node` or, with `times` -1, leaves it.
    pub fn shift(&self, shift: &mut Shift, node: &Node, other: &Profile, times: i64) {
        let clashes = |pod: &Profile, with: &Profile| -> i64 {
            objecting(pod, with, self.namespaces).filter(|term| node.label(&term.key).is_some()).map(|_| times).sum()
        };
        shift.wanted += times * i64::from(wants(self.pod, other, self.namespaces));
        shift.shunned += clashes(self.pod, other);
        shift.shunning += clashes(other, self.pod);
    }

    pub fn check(&self, node: &Node, shift: Shift) -> Result<(), Objection> {
        // The first of a group that wants its own kind may go anywhere, or none of them ever could.
        let is_first = || self.wanted_anywhere + shift.wanted == 0 && wants(self.pod, self.pod, self.namespaces);
        let is_met = |Term { key, .. }: &Term| {
            node.label(key).is_some() && (self.wanted.at(key, node) + shift.wanted > 0 || is_first())
        };
        if !self.pod.wanted.iter().all(is_met) {
            Err(Objection::firm(Rule::Wants, LONELY))
        } else if self.shunned.around(node) + shift.shunned > 0 {
            Err(Objection::crowding(Rule::Shuns, SHUNS))
        } else if self.shunning.around(node) + shift.shunning > 0 {
            Err(Objection::crowding(Rule::IsShunned, SHUNNED))
        } else {
            Ok(())
        }
    }
}

/// One pod must meet all the required terms. Several that each meet one will not do.
pub fn wants(pod: &Profile, other: &Profile, namespaces: &Namespaces) -> bool {
    !pod.wanted.is_empty() && pod.wanted.iter().all(|term| term.selection.picks(other, namespaces))
}

/// The required anti-affinity terms of `pod` that pick `other`.
pub fn objecting<'a>(
    pod: &'a Profile,
    other: &'a Profile,
    namespaces: &'a Namespaces,
) -> impl Iterator<Item = &'a Term> {
    pod.shunned.iter().filter(move |term| term.selection.picks(other, namespaces))
}

/// Sums the weights of every preference between `pod` and the pods around each host.
pub fn score(pod: &Profile, hosts: &[&Host], snapshot: &Snapshot) -> Vec<f64> {
    let mut pull = Domains::default();
    for (weight, Term { selection, key }) in &pod.preferred {
        snapshot.picked_by(selection).into_iter().for_each(|cohort| pull.add(snapshot, cohort, key, *weight));
    }
    for cohort in snapshot.interested_in(pod) {
        let wanted = cohort.profile.wanted.iter().map(|term| (WEIGHT_OF_WANTED, term));
        for (weight, term) in wanted.chain(cohort.profile.preferred.iter().map(|(weight, term)| (*weight, term))) {
            if term.selection.picks(pod, &snapshot.namespaces) {
                pull.add(snapshot, cohort, &term.key, weight);
            }
        }
    }
    let sums = Vec::from_iter(hosts.iter().map(|host| pull.around(&host.node)));
    let (least, most) = (*sums.iter().min().unwrap_or(&0), *sums.iter().max().unwrap_or(&0));
    sums.iter().map(|sum| BEST * (sum - least) as f64 / (most - least).max(1) as f64).collect()
}
