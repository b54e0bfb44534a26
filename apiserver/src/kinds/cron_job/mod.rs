//! CronJobs.

#[cfg(test)]
mod tests;

use coracle_api::cron::{Schedule, zone};
use coracle_api::{ObjectExt, age};
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::{CronJob, JobSpec};

use super::parts::{Differs, Status, generation, status};
use super::table::{self, Printer};
use super::typed::Rules;
use super::zero::{Items, Text, fill};
use super::{Kind, Part, Subresource, job, workload};
use crate::validation::Field;

/// A Job's name may have 63 characters, and this leaves it room for a dash and the time.
const LONGEST_NAME: usize = 52;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["cj".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        ..Kind::of::<CronJob>()
    }
}

impl Rules for CronJob {
    const STATUS: Option<Status<Self>> = status!(Some(Default::default()));
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Schedule", "When it runs.", |cron, _| cron.spec.schedule.as_str().into()),
        Printer::<Self>::text("Timezone", "The zone of its schedule.", |cron, _| {
            table::or(cron.spec.time_zone.text(), "<none>")
        }),
        Printer::<Self>::boolean("Suspend", "Whether new runs are held back.", |cron, _| {
            if cron.spec.suspend == Some(true) { "True" } else { "False" }.into()
        }),
        Printer::<Self>::integer("Active", "Its runs that have not finished.", |cron, _| {
            cron.status.as_ref().map_or(0, |status| status.active.items().len()).into()
        }),
        Printer::<Self>::text("Last Schedule", "The time since its latest run was due.", |cron, now| {
            let last = cron.status.as_ref().and_then(|status| status.last_schedule_time.as_ref());
            table::or(&last.map(|time| age::since(time.0, now)).unwrap_or_default(), "<none>")
        }),
        Printer::AGE,
        Printer::<Self>::text("Containers", "The containers of its template.", |cron, _| {
            workload::container_names(job_spec(cron).map(|spec| &spec.template))
        })
        .wide(),
        Printer::<Self>::text("Images", "Their images.", |cron, _| {
            workload::images(job_spec(cron).map(|spec| &spec.template))
        })
        .wide(),
        Printer::<Self>::text("Selector", "None, since each Job gets its own.", |_, _| "<none>".into()).wide(),
    ];

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        fill(&mut spec.concurrency_policy, "Allow");
        fill(&mut spec.suspend, false);
        fill(&mut spec.successful_jobs_history_limit, 3);
        fill(&mut spec.failed_jobs_history_limit, 1);
        spec.job_template.metadata.get_or_insert_default();
        job::spec::default_template(spec.job_template.spec.get_or_insert_default());
        self.status.get_or_insert_default();
    }

    fn validate(&self, at: Field) {
        validate_spec(self, None, at.child("spec"));
        if self.name().len() > LONGEST_NAME {
            at.child("metadata.name").invalid(self.name(), format!("must be no more than {LONGEST_NAME} characters"));
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            validate_spec(self, Some(old), at.child("spec"));
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let of_name = job::name_warning(self.name()).filter(|_| old.is_none());
        let of_spec =
            job_spec(self).map(|spec| job::spec::warnings(spec, old.and_then(job_spec), "spec.jobTemplate.spec"));
        of_name.into_iter().chain(of_spec.into_iter().flatten()).collect()
    }
}

fn job_spec(cron: &CronJob) -> Option<&JobSpec> {
    cron.spec.job_template.spec.as_ref()
}

fn validate_spec(cron: &CronJob, old: Option<&CronJob>, at: Field) {
    let spec = &cron.spec;
    validate_schedule(&spec.schedule, at.child("schedule"));
    at.child("startingDeadlineSeconds").non_negative(spec.starting_deadline_seconds);
    // A zone that a later database drops must not block other changes.
    if let Some(name) = spec.time_zone.as_ref().filter(|_| old.is_none_or(|old| old.spec.time_zone != spec.time_zone)) {
        validate_zone(name, at.child("timeZone"));
    }
    at.child("concurrencyPolicy").one_of(spec.concurrency_policy.text(), &["Allow", "Forbid", "Replace"]);
    if let Some(template) = job_spec(cron) {
        validate_template(template, at.child("jobTemplate.spec"));
    }
    at.child("successfulJobsHistoryLimit").non_negative(spec.successful_jobs_history_limit);
    at.child("failedJobsHistoryLimit").non_negative(spec.failed_jobs_history_limit);
}

fn validate_schedule(schedule: &str, at: Field) {
    if at.present(schedule)
        && let Err(error) = Schedule::parse(schedule, TimeZone::UTC)
    {
        at.invalid(schedule, error);
    }
    if schedule.contains("TZ") {
        at.invalid(schedule, "cannot use TZ or CRON_TZ in schedule, use timeZone field instead");
    }
}

fn validate_zone(name: &str, at: Field) {
    if name.is_empty() {
        at.invalid(name, "timeZone must be nil or non-empty string");
    } else if name.eq_ignore_ascii_case("Local") {
        at.invalid(name, "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones");
    }
    if let Some(error) = zone::named(name).err().filter(|_| name != "Local") {
        at.invalid(name, error);
    }
}

fn validate_template(spec: &JobSpec, at: Field) {
    job::spec::validate(spec, at);
    if let Some(selector) = &spec.selector {
        at.child("selector").invalid(selector, "`selector` will be auto-generated");
    }
    if spec.manual_selector == Some(true) {
        at.child("manualSelector").not_supported(true, &["nil", "false"]);
    }
}
