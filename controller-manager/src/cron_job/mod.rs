//! The CronJob controller creates a Job whenever a schedule says so, and sleeps in between.

mod plan;
mod run;
mod status;
#[cfg(test)]
mod tests;
mod timetable;

use coracle_api::cron::zone;
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::{CronJob, Job};

use crate::executor::{Context, Controller, queue_changes};
use crate::ownership::{self, Controlled};
use crate::plan::{Plan, Refusal};

pub struct CronJobs {
    cron_jobs: Informer<CronJob>,
    jobs: Controlled<Job>,
    /// For a CronJob that names no zone.
    local_zone: TimeZone,
}

impl Controller for CronJobs {
    type Key = Key;
    const EVENT_SOURCE: &str = "cronjob-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (cron_jobs, jobs) = (context.caches.informer::<CronJob>(), context.caches.informer::<Job>());
        queue_changes(queue, &cron_jobs);
        let queue = queue.clone();
        jobs.on_change(move |change| {
            let versions = change.before().into_iter().chain(change.after());
            versions.filter_map(|job| ownership::controller_key::<CronJob>(&**job)).for_each(|key| queue.add(key));
        });
        Self { cron_jobs, jobs: Controlled::new(&jobs), local_zone: local_zone() }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let cron = self.cron_jobs.get(key)?;
        Some(plan::plan(&cron, &self.jobs.by(cron.namespace(), cron.uid()), &self.local_zone, now))
    }
}

/// The system cannot look `TZ` up where there is no tzdata.
fn local_zone() -> TimeZone {
    let named = std::env::var("TZ").ok().and_then(|name| zone::named(&name).ok());
    named.or_else(|| TimeZone::try_system().ok()).unwrap_or(TimeZone::UTC)
}
