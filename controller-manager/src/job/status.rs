//! A Job's status, and the events that announce a change in it.

use coracle_api::job::{COMPLETE, FAILED, FAILURE_TARGET, JobExt, SUCCESS_CRITERIA_MET, SUSPENDED};
use coracle_api::{ObjectExt, PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition, JobStatus, UncountedTerminatedPods};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::count;
use super::ledger::Ledger;
use super::tally::Tally;
use super::verdict::Verdict;
use crate::kind::Target;
use crate::plan::{Action, Event, Plan, Request};

/// Adds the status to `plan`, if it has changed.
pub fn report(
    mut plan: Plan,
    job: &Job,
    tally: &Tally,
    ledger: Ledger,
    verdict: Option<Verdict>,
    now: Timestamp,
) -> Plan {
    let is_at_rest = ledger.is_closed && tally.active.is_empty() && tally.terminating.is_empty();
    let mut status = counts(job, tally, ledger);
    if !job.is_suspended() {
        status.start_time = Some(start_time(job, now));
    }
    let on_success = match verdict {
        None => suspension(job, &mut status, now),
        Some(verdict) => {
            let notice = if verdict.is_success { SUCCESS_CRITERIA_MET } else { FAILURE_TARGET };
            if !job.has(notice) {
                set(&mut status, notice, true, &verdict.reason, &verdict.message, now);
            }
            if is_at_rest && verdict.is_success && job.spec().completions.is_some_and(|all| tally.succeeded > all) {
                let message = "Too many succeeded pods running after completion count reached";
                plan.events.push(Event::warning(Target::of(job), "TooManySucceededPods", message));
            }
            is_at_rest.then(|| finish(job, &mut status, verdict, now))
        }
    };
    if status != *job.status() {
        let write = Request::replace_part(&Job { status: Some(status), ..job.clone() }, "status");
        plan.status = Some(Action { on_success, ..write.because("its pods or its spec have changed") });
    }
    plan
}

/// When the clock of a Job that is not suspended started. Suspension clears it.
pub fn start_time(job: &Job, now: Timestamp) -> Time {
    job.status().start_time.clone().unwrap_or(time::stamp(now))
}

fn counts(job: &Job, tally: &Tally, Ledger { succeeded, failed, .. }: Ledger) -> JobStatus {
    /// As the value will read back from the API.
    fn unless_zero<T: Default + PartialEq>(value: T) -> Option<T> {
        (value != T::default()).then_some(value)
    }
    let spec = job.spec();
    JobStatus {
        active: unless_zero(count(&tally.active)),
        ready: Some(count(tally.active.iter().filter(|pod| pod.is_ready()))),
        terminating: Some(count(&tally.terminating)),
        succeeded: unless_zero(match job.is_indexed() {
            false => succeeded.counted,
            true if spec.completions == spec.parallelism => tally.succeeded,
            // The server would refuse a lower number.
            true => tally.succeeded.max(succeeded.counted),
        }),
        failed: unless_zero(failed.counted),
        uncounted_terminated_pods: Some(UncountedTerminatedPods {
            succeeded: unless_zero(succeeded.noted),
            failed: unless_zero(failed.noted),
        }),
        completed_indexes: unless_zero(tally.completed_indexes.to_string()),
        failed_indexes: spec.backoff_limit_per_index.map(|_| tally.failed_indexes.to_string()),
        ..job.status().clone()
    }
}

fn suspension(job: &Job, status: &mut JobStatus, now: Timestamp) -> Option<Event> {
    let (event, reason, message) = match (job.is_suspended(), job.has(SUSPENDED)) {
        (true, false) if status.active.is_none() && !job.is_terminating() => {
            status.start_time = None;
            ("Suspended", "JobSuspended", "Job suspended")
        }
        (false, true) => ("Resumed", "JobResumed", "Job resumed"),
        _ => return None,
    };
    set(status, SUSPENDED, job.is_suspended(), reason, message, now);
    Some(Event::normal(Target::of(job), event, message))
}

fn finish(job: &Job, status: &mut JobStatus, verdict: Verdict, now: Timestamp) -> Event {
    // A Job can end while it is suspended, and the server requires a start of any that had work to do.
    if job.spec().completions != Some(0) {
        status.start_time.get_or_insert(time::stamp(now));
    }
    set(status, if verdict.is_success { COMPLETE } else { FAILED }, true, &verdict.reason, &verdict.message, now);
    if !verdict.is_success {
        return Event::warning(Target::of(job), verdict.event_reason(), verdict.message);
    }
    status.completion_time = status.start_time.clone().max(Some(time::stamp(now)));
    Event::normal(Target::of(job), "Completed", "Job completed")
}

fn set(status: &mut JobStatus, type_: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
    let new = JobCondition {
        type_: type_.to_owned(),
        status: condition::status(holds),
        reason: Some(reason.to_owned()),
        message: Some(message.to_owned()),
        last_probe_time: Some(time::stamp(now)),
        last_transition_time: Some(time::stamp(now)),
    };
    condition::set(status.conditions.get_or_insert_default(), new);
}
