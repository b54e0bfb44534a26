//! What `kubectl get jobs` shows.

use coracle_api::job::{COMPLETE, FAILED, FAILURE_TARGET, JobExt, SUCCESS_CRITERIA_MET, SUSPENDED};
use coracle_api::{ObjectExt, age};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use serde_json::Value;

use crate::kinds::table::{self, Printer};
use crate::kinds::workload;

pub const COLUMNS: &[Printer<Job>] = &[
    Printer::NAME,
    Printer::text("Status", "How far it has got.", status),
    Printer::text("Completions", "The pods that have succeeded, out of those that must.", completions),
    Printer::text("Duration", "The time from its start to its completion, or to now.", duration),
    Printer::AGE,
    Printer::<Job>::text("Containers", "The containers of its template.", |job, _| {
        workload::container_names(Some(&job.spec().template))
    })
    .wide(),
    Printer::<Job>::text("Images", "Their images.", |job, _| workload::images(Some(&job.spec().template))).wide(),
    Printer::<Job>::text("Selector", "The labels of its pods.", |job, _| {
        table::or(&job.spec().selector.as_ref().map(workload::selector_text).unwrap_or_default(), "<none>")
    })
    .wide(),
];

fn status(job: &Job, _: Timestamp) -> Value {
    if job.is_terminating() && !job.is_finished() {
        return "Terminating".into();
    }
    let by_rank = [COMPLETE, FAILED, SUSPENDED, FAILURE_TARGET, SUCCESS_CRITERIA_MET];
    by_rank.into_iter().find(|type_| job.has(type_)).unwrap_or("Running").into()
}

fn completions(job: &Job, _: Timestamp) -> Value {
    let succeeded = job.status().succeeded.unwrap_or(0);
    match (job.spec().completions, job.spec().parallelism) {
        (None, Some(workers @ 2..)) => format!("{succeeded}/1 of {workers}"),
        (wanted, _) => format!("{succeeded}/{}", wanted.unwrap_or(1)),
    }
    .into()
}

fn duration(job: &Job, now: Timestamp) -> Value {
    let end = job.status().completion_time.as_ref().map_or(now, |time| time.0);
    job.status().start_time.as_ref().map(|start| age::since(start.0, end)).unwrap_or_default().into()
}
