//! A CronJob that did not fire, or whose last run went wrong.

use std::sync::Arc;

use coracle_api::cron::{Schedule, zone};
use coracle_api::job::JobExt;
use coracle_api::{ObjectExt, age};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use serde_json::json;

use super::{component, follow, refusal};
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::words;

/// A run is not called missed while its controller may still be starting it.
const SLACK_SECONDS: i64 = 10;

pub fn examine(facts: &Facts, cron: &CronJob) -> Option<Finding> {
    let subject = subject_of(cron);
    if cron.spec.suspend == Some(true) {
        let resume = facts.merge(
            "Resume it. A run that it missed may start at once.",
            &subject,
            json!({"spec": {"suspend": false}}),
        );
        return Some(
            Cause::new(Code::Suspended, &subject, "It is suspended, so it starts no Jobs.").fix(resume).into(),
        );
    }
    let bad = |message: String| {
        Cause::new(Code::BadSchedule, &subject, message).fix(facts.act("Correct it.", "edit", &subject, "")).into()
    };
    let schedules = match schedules(facts, cron) {
        Ok(schedules) => schedules,
        Err(error) => return Some(bad(format!("Its schedule cannot be read: {error}."))),
    };
    let last_run = cron.status.as_ref().and_then(|status| status.last_schedule_time.as_ref()).map(|time| time.0);
    let previous = last_run.unwrap_or(cron.created());
    let upcoming = |it: &Schedule| it.next(it.latest(previous, facts.now).unwrap_or(previous));
    let Some(next) = upcoming(&schedules[0]) else {
        return Some(bad(format!("Its schedule, {}, names a day that never comes.", cron.spec.schedule)));
    };

    let all = facts.all::<Job>(cron.namespace()).unwrap_or_default().iter().map(Arc::as_ref);
    let jobs: Vec<_> = all.filter(|job| job.controller().is_some_and(|owner| owner.uid == cron.uid())).collect();
    let settled = coracle_api::time::after(facts.now, -SLACK_SECONDS);
    if let [Some(due), Some(_)] = schedules.each_ref().map(|schedule| schedule.latest(previous, settled)) {
        return Some(missed(facts, cron, &jobs, due).into());
    }
    let newest = jobs.iter().max_by_key(|job| job.created());
    let troubles = newest.map(|job| follow(facts, &subject_of(*job))).unwrap_or_default();
    if !troubles.is_empty() {
        let cause = Cause::new(Code::RunFailing, &subject, "It fires, but its latest Job is in trouble.");
        return Some(cause.because(troubles).into());
    }
    let last =
        last_run.map_or("It has not been due yet".to_owned(), |time| format!("It last fired {} ago", facts.age(time)));
    let wait = age::human(facts.seconds_since(next).saturating_neg().max(0));
    let caveat = match upcoming(&schedules[1]) == Some(next) {
        true => "",
        false => " It has no timeZone, so that holds only if the controller-manager's is UTC.",
    };
    Some(Finding::Fine(format!("{last}. The next run is at {next}, in {wait}.{caveat}")))
}

/// With no `timeZone` the controller uses its own, which the API does not tell. UTC and ours are the likely ones.
fn schedules(facts: &Facts, cron: &CronJob) -> anyhow::Result<[Schedule; 2]> {
    let named = cron.spec.time_zone.as_deref().map(zone::named).transpose()?;
    let parse =
        |otherwise: &TimeZone| Schedule::parse(&cron.spec.schedule, named.as_ref().unwrap_or(otherwise).clone());
    Ok([parse(&TimeZone::UTC)?, parse(&facts.zone)?])
}

fn missed(facts: &Facts, cron: &CronJob, jobs: &[&Job], due: Timestamp) -> Cause {
    let subject = subject_of(cron);
    let cause = Cause::new(Code::RunMissed, &subject, format!("It did not fire at {due}, {} ago.", facts.age(due)));
    let unfinished = jobs.iter().find(|job| !job.is_finished());
    if let Some(job) = unfinished.filter(|_| cron.spec.concurrency_policy.as_deref() == Some("Forbid")) {
        let (job, age) = (subject_of(*job), facts.age(job.created()));
        let end = facts.act("If that run is stuck, end it.", "delete", &job, "").losing("Its work so far is lost.");
        let detail = format!("Its concurrencyPolicy is Forbid, and {job} has not finished after {age}.");
        return cause.detail(detail).because(follow(facts, &job)).fix(end);
    }
    if let Some(down) = component::controller_manager(facts) {
        return cause.because([down]);
    }
    let events = facts.events(cron);
    if let Some(refused) = events.iter().find(|event| event.reason == "FailedCreate" && event.time >= due) {
        return cause.because([refusal::explain(facts, &subject, refused.message, 1)]);
    }
    match cron.spec.starting_deadline_seconds.filter(|seconds| facts.seconds_since(due) >= *seconds) {
        Some(seconds) => {
            let lift = json!({"spec": {"startingDeadlineSeconds": null}});
            cause
                .detail(format!("A run is skipped unless it starts within {seconds}s, its startingDeadlineSeconds."))
                .fix(facts.merge("Let runs start late. The missed one then starts at once.", &subject, lift))
        }
        None => cause
            .detail(words::quote("Its last event", events.first().map(|event| event.message)))
            .fix(facts.act("See all its events.", "describe", &subject, "").reading()),
    }
}
