//! What a Job's status promises its readers. Any controller may write it (`managedBy`), so the promises are enforced.

use std::collections::HashSet;

use coracle_api::condition;
use coracle_api::job::{COMPLETE, FAILED, FAILURE_TARGET, Indexes, JobExt, SUCCESS_CRITERIA_MET, SUSPENDED};
use k8s_openapi::api::batch::v1::Job;

use crate::kinds::zero::Text;
use crate::validation::Field;

/// `at` is the position of the status.
pub fn validate(job: &Job, old: &Job, at: Field) {
    counts(job, old, at);
    conditions(job, old, at.child("conditions"));
    times(job, old, at);
    indexes(job, old, at);
}

fn counts(job: &Job, old: &Job, at: Field) {
    let (status, before) = (job.status(), old.status());
    for (name, count) in [
        ("active", status.active),
        ("succeeded", status.succeeded),
        ("failed", status.failed),
        ("ready", status.ready),
        ("terminating", status.terminating),
    ] {
        at.child(name).non_negative(count);
        if matches!(name, "active" | "terminating") && count > Some(0) && job.is_finished() {
            at.child(name).invalid(count, format!("{name}>0 is invalid for finished job"));
        }
    }
    if status.ready > status.active.or(Some(0)) {
        at.child("ready").invalid(status.ready, "cannot set more ready pods than active");
    }

    // Lowering an Indexed Job's completions, which takes parallelism along, drops the indexes above them.
    let may_shrink = job.is_indexed() && job.spec().completions == job.spec().parallelism;
    for (name, count, before) in [
        ("failed", status.failed.unwrap_or(0), before.failed),
        ("succeeded", status.succeeded.unwrap_or(0), before.succeeded.filter(|_| !may_shrink)),
    ] {
        if count < before.unwrap_or(0) {
            at.child(name).invalid(count, format!("cannot decrease the {name} counter"));
        }
    }

    let (at, [succeeded, failed]) = (at.child("uncountedTerminatedPods"), job.uncounted());
    let mut seen = HashSet::new();
    for (at, uid) in at.each("succeeded", succeeded).chain(at.each("failed", failed)) {
        if uid.is_empty() { at.invalid(uid, "must not be empty") } else { at.unique(uid, &mut seen) }
    }
    if job.is_finished() && !(succeeded.is_empty() && failed.is_empty()) {
        at.invalid(&status.uncounted_terminated_pods, "must be empty for finished job");
    }
}

fn conditions(job: &Job, old: &Job, at: Field) {
    for success in [COMPLETE, SUCCESS_CRITERIA_MET].into_iter().filter(|type_| job.has(type_)) {
        for failure in [FAILED, FAILURE_TARGET].into_iter().filter(|type_| job.has(type_)) {
            at.inconsistent(format!("cannot set {success}=True and {failure}=true conditions"));
        }
    }
    for (end, notice) in [(FAILED, FAILURE_TARGET), (COMPLETE, SUCCESS_CRITERIA_MET)] {
        if job.has(end) && !job.has(notice) {
            at.inconsistent(format!("cannot set {end}=True condition without the {notice}=true condition"));
        }
    }
    for type_ in [FAILED, COMPLETE, FAILURE_TARGET, SUCCESS_CRITERIA_MET] {
        if old.has(type_) && !job.has(type_) {
            let terminal = if type_ == SUCCESS_CRITERIA_MET { "" } else { "terminal " };
            at.inconsistent(format!("cannot disable the {terminal}{type_}=True condition"));
        }
    }
}

fn times(job: &Job, old: &Job, at: Field) {
    let (start, end) = (&job.status().start_time, &job.status().completion_time);
    let (start_at, end_at) = (at.child("startTime"), at.child("completionTime"));
    match (end, job.has(COMPLETE)) {
        (Some(_), false) => end_at.invalid(end, "cannot set completionTime when there is no Complete=True condition"),
        (None, true) => end_at.required("completionTime is required for Complete jobs"),
        _ => {}
    }
    if end.is_some() && end < start {
        end_at.invalid(end, "must be equal to or after `startTime`");
    }
    if let (Some(end), Some(before)) = (end, &old.status().completion_time) {
        end_at.immutable(end, before);
    }

    let never_had_to_start = job.is_suspended() && job.spec().completions == Some(0);
    if start.is_none() && job.is_finished() && !never_had_to_start {
        start_at.required("startTime is required for finished job");
    }
    let resumes =
        old.has(SUSPENDED) && condition::find(job.conditions(), SUSPENDED).is_some_and(|it| it.status == "False");
    let before = &old.status().start_time;
    if before.is_some() && start != before && !job.is_suspended() && !resumes {
        start_at.invalid(start, "field is immutable for unsuspended job once set");
    }
}

/// Only a list that changes is checked, because a change of `completions` can outdate one.
fn indexes(job: &Job, old: &Job, at: Field) {
    let (status, before) = (job.status(), old.status());
    let (completed, failed) = (&status.completed_indexes, &status.failed_indexes);
    let limit = job.spec().completions.unwrap_or(i32::MAX);
    let read = |name: &str, text: &Option<String>, before: &Option<String>, refusal: Option<&str>| {
        let parsed = Indexes::parse(text.text(), limit);
        if text.is_some() && text != before {
            let malformed = parsed.as_ref().err().map(|why| format!("error parsing {name}: {why}"));
            malformed.as_deref().into_iter().chain(refusal).for_each(|why| at.child(name).invalid(text, why));
        }
        parsed.unwrap_or_default()
    };
    let unindexed = "cannot set non-empty completedIndexes when non-indexed completion mode";
    let unlimited = "cannot set non-null failedIndexes when backoffLimitPerIndex is null";
    let has_no_limit = job.spec().backoff_limit_per_index.is_none();
    let done = read("completedIndexes", completed, &before.completed_indexes, (!job.is_indexed()).then_some(unindexed));
    let lost = read("failedIndexes", failed, &before.failed_indexes, has_no_limit.then_some(unlimited));
    if let Some(index) = done.intersection(&lost).first() {
        let why = format!("failedIndexes and completedIndexes overlap at index: {index}");
        at.child("failedIndexes").invalid(failed, why);
    }
}
