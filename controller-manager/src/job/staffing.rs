//! Which pods a running Job should start or stop.

use std::cmp::Reverse;
use std::collections::HashSet;

use coracle_api::job::JobExt;
use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::plan::Observed;
use super::pod::{self, JobPod};
use super::tally::Tally;
use crate::kind::Target;

/// The most pods created or deleted before looking again, so that a changed spec is soon noticed.
const BURST: usize = 500;

pub struct Change<'a> {
    pub dismiss: Vec<&'a Pod>,
    pub create: Vec<Pod>,
    pub reason: String,
    /// When a back-off that holds up a pod ends.
    pub wake_at: Option<Timestamp>,
}

pub fn change<'a>(observed: &Observed, tally: &Tally<'a>, now: Timestamp) -> Change<'a> {
    let &Observed { job, streak, settings, .. } = observed;
    let (has, wants) = (tally.active.len(), wanted(job, tally));
    let reason = format!("{} has {has} active pods and wants {wants}", Target::of(job));
    let mut change = Change { dismiss: surplus(job, tally, wants), create: Vec::new(), reason, wake_at: None };

    let stopping: &[_] = if super::waits_for_terminating_pods(job) { &tally.terminating } else { &[] };
    let vacancies = wants.saturating_sub(has + stopping.len()).min(BURST);
    if vacancies == 0 || !change.dismiss.is_empty() {
        return change;
    }
    if job.spec().backoff_limit_per_index.is_none() {
        change.wake_at = streak.retry_at(settings).filter(|at| *at > now);
        if change.wake_at.is_some() {
            return change;
        }
    }
    if !job.is_indexed() {
        return Change { create: vec![pod::new(job); vacancies], ..change };
    }
    let taken = tally.ended_indexes().with(tally.active.iter().chain(stopping).filter_map(|pod| pod.index(job)));
    for index in taken.missing(job.spec().completions.unwrap_or(0)).take(vacancies) {
        let predecessor = tally.predecessors.get(&index).copied();
        match predecessor.map(|pod| settings.retry_at(pod.ended_at(), pod.history().total())) {
            Some(at) if at > now => change.wake_at = Some(change.wake_at.map_or(at, |other| other.min(at))),
            _ => change.create.push(pod::with_index(job, index, predecessor)),
        }
    }
    change
}

fn wanted(job: &Job, tally: &Tally) -> usize {
    let parallelism = job.spec().parallelism.unwrap_or(1);
    let wanted = match job.spec().completions {
        _ if job.is_suspended() => 0,
        Some(completions) => completions.saturating_sub(tally.succeeded).min(parallelism),
        // The work queue is empty, and the other workers finish what they have in hand.
        None if tally.succeeded > 0 => return tally.active.len(),
        None => parallelism,
    };
    wanted.try_into().unwrap_or(0)
}

/// The pods without an index of their own to work on, and then those that have got least far.
fn surplus<'a>(job: &Job, tally: &Tally<'a>, wanted: usize) -> Vec<&'a Pod> {
    let mut best_first = tally.active.clone();
    best_first.sort_by_cached_key(|&pod| {
        // An untracked pod is half dismissed already, and its success would not be counted.
        let progress = (pod.is_tracked(), pod.node_name().is_some(), pod.phase() == "Running", pod.is_ready());
        (Reverse(progress), pod.ready_since(), pod.restarts(), pod.created(), pod.uid())
    });
    let (ended, mut seen) = (tally.ended_indexes(), HashSet::new());
    let (useful, useless): (Vec<&Pod>, Vec<&Pod>) = best_first.into_iter().partition(|pod| {
        !job.is_indexed() || pod.index(job).is_some_and(|index| !ended.contains(index) && seen.insert(index))
    });
    useless.into_iter().chain(useful.into_iter().skip(wanted).rev()).take(BURST).collect()
}
