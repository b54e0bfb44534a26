//! A CronJob's status: which runs are active, and when the latest was due and the latest succeeded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use coracle_api::job::{COMPLETE, FAILED, JobExt};
use coracle_api::{ObjectExt, time};
use k8s_openapi::api::batch::v1::{CronJob, CronJobStatus, Job};
use k8s_openapi::api::core::v1::ObjectReference;

use super::run;
use crate::kind::Target;
use crate::plan::{Action, Event, Request};

/// The status that `jobs` call for, and the events that tell of the difference.
pub fn observe(cron: &CronJob, jobs: &[Arc<Job>]) -> (CronJobStatus, Vec<Event>) {
    let CronJobStatus { active, last_schedule_time, last_successful_time } = cron.status.clone().unwrap_or_default();
    let (mut runs, mut events) = (active.unwrap_or_default(), Vec::new());
    let listed: HashSet<_> = runs.iter().filter_map(|run| run.uid.clone()).collect();

    // A run enters the status when its Job is seen, so a restart just after the create needs no case of its own.
    let mut latest = last_schedule_time.clone();
    for job in jobs.iter().filter(|job| !listed.contains(job.uid())) {
        let due = run::due(cron, job).map(time::stamp);
        if due > last_schedule_time {
            let resource_version = job.metadata.resource_version.clone();
            runs.push(ObjectReference { resource_version, ..Target::of(&**job).reference() });
            latest = latest.max(due);
        } else if !job.is_finished() && !job.is_terminating() {
            let message = format!("Saw a job that the controller did not create or forgot: {}", job.name());
            events.push(Event::warning(Target::of(cron), "UnexpectedJob", message));
        }
    }

    let by_uid: HashMap<_, _> = jobs.iter().map(|job| (job.uid(), job)).collect();
    runs.retain(|run| {
        let name = run.name.as_deref().unwrap_or_default();
        let (reason, message) = match run.uid.as_deref().and_then(|uid| by_uid.get(uid)) {
            Some(job) if !job.is_finished() => return true,
            Some(job) => {
                let outcome = if job.has(COMPLETE) { COMPLETE } else { FAILED };
                ("SawCompletedJob", format!("Saw completed job: {name}, condition: {outcome}"))
            }
            None => ("MissingJob", format!("Active job went missing: {name}")),
        };
        events.push(Event::normal(Target::of(cron), reason, message));
        false
    });

    let successes = jobs.iter().filter(|job| job.has(COMPLETE)).filter_map(|job| job.status().completion_time.clone());
    let status = CronJobStatus {
        active: (!runs.is_empty()).then_some(runs),
        last_schedule_time: latest,
        last_successful_time: successes.chain(last_successful_time).max(),
    };
    (status, events)
}

pub fn write(cron: &CronJob, status: CronJobStatus) -> Action {
    Request::replace_part(&CronJob { status: Some(status), ..cron.clone() }, "status").because("its Jobs have changed")
}
