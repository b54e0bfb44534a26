//! The Job of one run.

use coracle_api::ObjectExt;
use coracle_api::cron::zone;
use coracle_api::job::SCHEDULED_ANNOTATION;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::kind::Target;
use crate::ownership::controller_reference;
use crate::plan::{Action, Event, Request};

/// It depends on nothing but the time, so the server refuses a second Job for one run.
pub fn name(cron: &CronJob, due: Timestamp) -> String {
    format!("{}-{}", cron.name(), due.as_second() / 60)
}

/// When `job` was due, unless somebody else made it.
pub fn due(cron: &CronJob, job: &Job) -> Option<Timestamp> {
    job.annotation(SCHEDULED_ANNOTATION)?.parse().ok().filter(|due| job.name() == name(cron, *due))
}

pub fn create(cron: &CronJob, due: Timestamp) -> Action {
    let template = &cron.spec.job_template;
    let ObjectMeta { labels, mut annotations, .. } = template.metadata.clone().unwrap_or_default();
    let (name, due) = (name(cron, due), on_its_clock(cron, due));
    annotations.get_or_insert_default().insert(SCHEDULED_ANNOTATION.to_owned(), due.clone());
    let metadata = ObjectMeta {
        namespace: Some(cron.namespace().to_owned()),
        name: Some(name.clone()),
        owner_references: Some(vec![controller_reference(cron)]),
        labels,
        annotations,
        ..ObjectMeta::default()
    };
    Request::create(&Job { metadata, spec: template.spec.clone(), status: None })
        .because(format!("{} has a run due at {due}", Target::of(cron)))
        .on_success(Event::normal(Target::of(cron), "SuccessfulCreate", format!("Created job {name}")))
        .on_failure(Event::warning(Target::of(cron), "FailedCreate", "Error creating job"))
}

pub fn delete(cron: &CronJob, job: &Job, reason: &str) -> Action {
    Request::delete(Target::of(job))
        .because(reason)
        .on_success(Event::normal(Target::of(cron), "SuccessfulDelete", format!("Deleted job {}", job.name())))
        .on_failure(Event::warning(Target::of(cron), "FailedDelete", "Deleted job"))
}

fn on_its_clock(cron: &CronJob, instant: Timestamp) -> String {
    let offset = cron.spec.time_zone.as_ref().and_then(|name| zone::named(name).ok()).map(|it| it.to_offset(instant));
    match offset.filter(|offset| offset.seconds() != 0) {
        Some(offset) => instant.display_with_offset(offset).to_string(),
        None => instant.to_string(),
    }
}
