//! The review of resilience. Each rule is a pure function of a [`Scene`], or of one workload in it.

mod budgets;
mod capacity;
mod ownership;
mod probes;
mod requests;
mod shutdown;
mod spread;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use coracle_api::ObjectExt;

use super::finding::{Finding, Rule, Severity};
use super::manifest::Manifest;
use super::scene::{Case, Scene};
use super::spelling::suggestion;
use super::validate::versions;
use super::{load, validate};

const UNKNOWN_RULE: Rule = Rule {
    id: "unknown-rule",
    severity: Severity::Warning,
    consequence: "The annotation silences nothing.",
    fix: "Give the rules' names as findings show them, with commas between.",
};

pub const ALL: &[&Rule] = &[
    &load::UNREADABLE,
    &load::NOT_AN_OBJECT,
    &load::DUPLICATE_KEY,
    &versions::REMOVED_API,
    &versions::WRONG_KIND,
    &versions::UNKNOWN_KIND,
    &validate::UNKNOWN_FIELD,
    &validate::WRONG_TYPE,
    &validate::INVALID,
    &validate::API_WARNING,
    &validate::NODE_PORT_OUT_OF_RANGE,
    &validate::DUPLICATE_OBJECT,
    &UNKNOWN_RULE,
    &requests::NO_REQUESTS,
    &requests::AUTOSCALER_WITHOUT_REQUEST,
    &requests::SIDECAR_DILUTES_AUTOSCALER,
    &requests::REQUEST_BELOW_USE,
    &probes::STRICT_LIVENESS,
    &probes::LONG_INITIAL_DELAY,
    &probes::DEFAULT_PROBE_TIMEOUT,
    &probes::FREQUENT_EXEC_PROBE,
    &probes::SLOW_START,
    &shutdown::NO_PRE_STOP,
    &shutdown::PRE_STOP_USES_UP_GRACE,
    &shutdown::GRACE_TOO_LONG_FOR_SPOT,
    &shutdown::SHELL_AS_PID_1,
    &budgets::BLOCKS_DRAIN,
    &budgets::SINGLE_REPLICA,
    &budgets::NO_UNHEALTHY_POLICY,
    &budgets::OVERLAPPING,
    &spread::NO_SPREAD,
    &spread::NO_MATCH_LABEL_KEYS,
    &spread::NO_TAINTS_POLICY,
    &spread::NO_ROOM,
    &capacity::OVER_QUOTA,
    &capacity::OVER_ADDRESSES,
    &capacity::OVER_CAPACITY,
    &ownership::REPLICAS_BESIDE_AUTOSCALER,
    &ownership::OVERLAPPING_SELECTORS,
    &ownership::BARE_POD,
];

const OF_WORKLOADS: [fn(Case) -> Vec<Finding>; 6] =
    [requests::review, probes::review, shutdown::review, spread::review, capacity::review, ownership::review];

pub fn review(scene: &Scene) -> Vec<Finding> {
    // Nobody wrote a pod that an operator or a kubelet made, though it still counts for a budget.
    let written = scene.cases().filter(|case| case.workload.pod.controller().is_none());
    let of_workloads = written.flat_map(|case| OF_WORKLOADS.iter().flat_map(move |review| review(case)));
    of_workloads.chain(budgets::review(scene)).collect()
}

pub fn unknown_ids(manifest: &Rc<Manifest>) -> Vec<Finding> {
    let known = || ALL.iter().map(|rule| rule.id);
    let unknown = manifest.ignored.iter().filter(|(id, _)| !known().any(|it| it == *id)).take(ALL.len());
    unknown
        .map(|(id, field)| {
            UNKNOWN_RULE.at(manifest.place(field), format!("there is no rule {id:?}{}", suggestion(id, known())))
        })
        .collect()
}
