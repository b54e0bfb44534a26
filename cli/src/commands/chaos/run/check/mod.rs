//! The checker: one pure function of the history for each guarantee.

mod daemons;
mod jobs;
mod leaks;
mod linearizable;
mod lives;
mod ownership;
mod placement;
mod revisions;
mod settled;
mod stateful;
mod surplus;
#[cfg(test)]
mod tests;
mod watches;
mod writes;

use self::lives::Lives;
use super::history::{Ending, History};

pub struct Check {
    pub name: &'static str,
    /// What its finding counts.
    pub unit: &'static str,
    judge: Judge,
}

enum Judge {
    /// What must hold at every moment.
    Always(fn(&History, &Lives) -> Finding),
    /// What must hold once the faults have stopped and the cluster has settled.
    AtLast(fn(&History, &Ending) -> Finding),
}

const fn always(name: &'static str, unit: &'static str, judge: fn(&History, &Lives) -> Finding) -> Check {
    Check { name, unit, judge: Judge::Always(judge) }
}

const fn at_last(name: &'static str, unit: &'static str, judge: fn(&History, &Ending) -> Finding) -> Check {
    Check { name, unit, judge: Judge::AtLast(judge) }
}

static CHECKS: [Check; 17] = [
    always("no-lost-write", "acknowledged writes", writes::none_is_lost),
    always("linearizable", "reads and writes", linearizable::counters_have_one_order),
    always("revisions-advance", "revisions", revisions::never_go_back),
    always("watches-in-order", "events", watches::have_no_gap_or_repeat),
    always("one-node-per-pod", "placed pods", placement::no_pod_is_on_two_nodes),
    always("owners-keep-dependents", "collected dependents", ownership::no_dependent_goes_early),
    always("foreground-owners-wait", "blocking dependents", ownership::foreground_owners_go_last),
    always("no-surplus-pods", "pod creations", surplus::kills_cause_none),
    always("exact-job-counts", "completed Jobs", jobs::each_pod_is_counted_once),
    always("no-run-twice", "runs of CronJobs", jobs::no_run_starts_twice),
    always("ordinals-keep-claims", "claims", stateful::ordinals_keep_their_claims),
    at_last("exact-replicas", "sets", settled::sets_have_their_pods),
    at_last("one-daemon-per-node", "eligible nodes", daemons::each_eligible_node_has_one),
    at_last("one-pod-per-ordinal", "ordinals", stateful::each_ordinal_has_its_pod_and_claim),
    at_last("jobs-finish", "Jobs and CronJobs", jobs::all_have_finished),
    at_last("no-missing-owner", "owner references", settled::no_owner_is_missing),
    at_last("no-leaks", "addresses and things on nodes", leaks::nothing_is_left),
];

#[derive(Debug, Default)]
pub struct Finding {
    /// How many things were judged.
    pub examined: usize,
    /// The evidence, a sentence for each.
    pub violations: Vec<String>,
    pub remark: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Held,
    Violated,
    /// There was nothing to judge, which is no pass.
    NoData,
}

impl Finding {
    pub fn verdict(&self) -> Verdict {
        match (self.violations.len(), self.examined) {
            (1.., _) => Verdict::Violated,
            (0, 0) => Verdict::NoData,
            (0, 1..) => Verdict::Held,
        }
    }
}

pub fn all(history: &History) -> Vec<(&'static Check, Finding)> {
    let lives = Lives::of(history);
    let find = |check: &Check| match check.judge {
        Judge::Always(judge) => judge(history, &lives),
        Judge::AtLast(judge) => history.ending.as_ref().map(|ending| judge(history, ending)).unwrap_or_default(),
    };
    CHECKS.iter().map(|check| (check, find(check))).collect()
}

/// Whether the cluster has nothing left to put right.
pub fn is_settled(history: &History, ending: &Ending) -> bool {
    CHECKS.iter().all(|check| match check.judge {
        Judge::Always(_) => true,
        Judge::AtLast(judge) => judge(history, ending).violations.is_empty(),
    })
}
