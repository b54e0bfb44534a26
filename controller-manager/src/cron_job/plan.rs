//! What to do so that a CronJob has started its latest run, once, and keeps no more history than it asks for.

use std::collections::HashSet;
use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_api::job::{COMPLETE, FAILED, JobExt};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::{CronJob, CronJobStatus, Job};

use super::timetable::{self, Timetable};
use super::{run, status};
use crate::kind::Target;
use crate::plan::{Action, Event, Plan};

/// `jobs` are those that it controls.
pub fn plan(cron: &CronJob, jobs: &[Arc<Job>], local_zone: &TimeZone, now: Timestamp) -> Plan {
    // Until the status records a run, its Job is the only sign that it happened. So nothing is deleted before then.
    let (status, mut events) = status::observe(cron, jobs);
    if cron.status.clone().unwrap_or_default() != status {
        return Plan { status: Some(status::write(cron, status)), events, ..Plan::default() };
    }

    let (mut plan, mut creation) = (Plan::default(), None);
    if !cron.is_terminating() && cron.spec.suspend != Some(true) {
        let Timetable { due, next } = timetable::consult(cron, local_zone, now, &mut events);
        plan.wake_at = next;
        // Two runs of `@every 10s` can fall in one minute, and so have one name.
        let has_job = |name: String| jobs.iter().any(|job| job.name() == name);
        if let Some(due) = due.filter(|due| !has_job(run::name(cron, *due))) {
            match cron.spec.concurrency_policy.as_deref().filter(|_| status.active.is_some()) {
                Some("Forbid") => {
                    let why = "Not starting job because prior execution is running and concurrency policy is Forbid";
                    events.push(Event::normal(Target::of(cron), "JobAlreadyActive", why));
                }
                Some("Replace") => {
                    plan = Plan { wake_at: next, ..end_active_runs(cron, jobs, status) };
                    creation = Some(run::create(cron, due));
                }
                _ => creation = Some(run::create(cron, due)),
            }
        }
    }

    // One stage, so that a refusal of either does not hold up the other.
    let succeeded = forget_oldest(cron, jobs, COMPLETE, cron.spec.successful_jobs_history_limit);
    let failed = forget_oldest(cron, jobs, FAILED, cron.spec.failed_jobs_history_limit);
    Plan { events, ..plan.then(succeeded.into_iter().chain(failed).chain(creation)) }
}

fn end_active_runs(cron: &CronJob, jobs: &[Arc<Job>], mut status: CronJobStatus) -> Plan {
    let active: HashSet<_> = status.active.take().into_iter().flatten().filter_map(|run| run.uid).collect();
    let running = jobs.iter().filter(|job| active.contains(job.uid()));
    Plan::default()
        .then(running.map(|job| run::delete(cron, job, "the next run replaces it")))
        .then([status::write(cron, status)])
}

fn forget_oldest(cron: &CronJob, jobs: &[Arc<Job>], outcome: &str, limit: Option<i32>) -> Vec<Action> {
    let mut history: Vec<&Job> = jobs.iter().map(Arc::as_ref).filter(|job| job.has(outcome)).collect();
    history.sort_by_key(|job| (job.status().start_time.as_ref().map_or(Timestamp::MAX, |time| time.0), job.name()));
    let kept = limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
    history.truncate(history.len().saturating_sub(kept));
    history.retain(|job| !job.is_terminating());
    history.into_iter().map(|job| run::delete(cron, job, "it is beyond the history limit")).collect()
}
