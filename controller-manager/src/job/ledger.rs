//! Counts each pod exactly once, although the count is in one object and the finalizer in another.
//!
//! A pod that has ended takes three steps, each of which is safe to repeat: its UID is noted in
//! `uncountedTerminatedPods`, its finalizer is removed, and its UID is exchanged for one more in a counter. The success
//! of an index needs only two, because `completedIndexes` is a set.

use std::collections::HashSet;

use coracle_api::ObjectExt;
use coracle_api::job::JobExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::count;
use super::pod::JobPod;
use super::policy::{self, Response};
use super::tally::Tally;
use super::verdict::Verdict;

/// Keeps a status under 20 KiB of UIDs. Further pods wait their turn.
const MAX_NOTED: usize = 500;

pub struct Ledger<'a> {
    pub succeeded: Column,
    pub failed: Column,
    /// The pods whose finalizers can go.
    pub settled: Vec<&'a Pod>,
    /// Whether every pod has been counted.
    pub is_closed: bool,
}

pub struct Column {
    pub counted: i32,
    pub noted: Vec<String>,
}

enum Step {
    Wait,
    NoteSuccess,
    NoteFailure,
    Release,
}

impl<'a> Ledger<'a> {
    pub fn of(job: &Job, pods: &[&'a Pod], tally: &Tally, verdict: Option<&Verdict>) -> Self {
        let tracked: Vec<_> = pods.iter().copied().filter(|pod| pod.is_tracked()).collect();
        let tracked_uids: HashSet<_> = tracked.iter().map(|pod| pod.uid()).collect();
        let carry_forward = |counted: Option<i32>, noted: &[String]| {
            let (noted, released): (Vec<_>, Vec<_>) =
                noted.iter().cloned().partition(|uid| tracked_uids.contains(uid.as_str()));
            Column { counted: counted.unwrap_or(0).saturating_add(count(released)), noted }
        };
        let [successes, failures] = job.uncounted();
        let mut ledger = Self {
            succeeded: carry_forward(job.status().succeeded, successes),
            failed: carry_forward(job.status().failed, failures),
            settled: Vec::new(),
            is_closed: tracked.is_empty(),
        };

        let noted: HashSet<_> = successes.iter().chain(failures).map(String::as_str).collect();
        for pod in tracked {
            let has_room = ledger.succeeded.noted.len() + ledger.failed.noted.len() < MAX_NOTED;
            match if noted.contains(pod.uid()) { Step::Release } else { step(job, pod, tally, verdict) } {
                Step::NoteSuccess if has_room => ledger.succeeded.noted.push(pod.uid().to_owned()),
                Step::NoteFailure if has_room => ledger.failed.noted.push(pod.uid().to_owned()),
                Step::Release => ledger.settled.push(pod),
                _ => {}
            }
        }
        ledger
    }
}

/// For a tracked pod whose UID has not been noted.
fn step(job: &Job, pod: &Pod, tally: &Tally, verdict: Option<&Verdict>) -> Step {
    let goes_on = verdict.is_none() && !job.is_terminating();
    // A Job that fails takes its running pods with it.
    let has_failed = pod.has_failed(job) || verdict.is_some_and(|verdict| !verdict.is_success);
    if !pod.has_succeeded() && !has_failed {
        return if goes_on { Step::Wait } else { Step::Release };
    }
    match pod.index(job) {
        None if job.is_indexed() => Step::Release,
        None if pod.has_succeeded() => Step::NoteSuccess,
        Some(index) if pod.has_succeeded() && tally.recorded_indexes.contains(index) => Step::Release,
        Some(_) if pod.has_succeeded() => Step::Wait,
        // It holds the only record of its index's failures until its replacement does.
        Some(index) if goes_on && tally.predecessors.get(&index).is_some_and(|it| it.uid() == pod.uid()) => Step::Wait,
        _ if policy::respond(job, pod) == Response::Ignore => Step::Release,
        _ => Step::NoteFailure,
    }
}
