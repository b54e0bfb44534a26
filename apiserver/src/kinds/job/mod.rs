//! Jobs.

mod columns;
mod policies;
mod selector;
pub mod spec;
mod status;
#[cfg(test)]
mod tests;
mod update;

use coracle_api::ObjectExt;
use coracle_api::job::JobExt;
use k8s_openapi::api::batch::v1::Job;

use super::parts::{Differs, Status, generation, status};
use super::table::Printer;
use super::typed::{Rules, Selectable};
use super::zero::fill;
use super::{Kind, Part, Subresource};
use crate::validation::{Field, syntax};

pub fn kind() -> Kind {
    Kind {
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        orphans_by_default: true,
        default_delete_warning: Some(
            "child pods are preserved by default when jobs are deleted; set propagationPolicy=Background to remove \
             them or set propagationPolicy=Orphan to suppress this warning",
        ),
        ..Kind::of::<Job>()
    }
}

impl Rules for Job {
    const STATUS: Option<Status<Self>> = status!(Some(Default::default()));
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const FIELDS: &'static [Selectable<Self>] =
        &[("status.successful", |job| job.status().succeeded.unwrap_or(0).to_string())];
    const COLUMNS: &'static [Printer<Self>] = columns::COLUMNS;

    fn set_defaults(&mut self) {
        let spec = self.spec.get_or_insert_default();
        // Parallelism without completions means a work queue, which is done when any pod succeeds.
        if spec.parallelism.is_none() {
            fill(&mut spec.completions, 1);
        }
        fill(&mut spec.parallelism, 1);
        fill(&mut spec.backoff_limit, if spec.backoff_limit_per_index.is_some() { i32::MAX } else { 6 });
        fill(&mut spec.completion_mode, "NonIndexed");
        fill(&mut spec.suspend, false);
        fill(&mut spec.manual_selector, false);
        let replace_when = if spec.pod_failure_policy.is_some() { "Failed" } else { "TerminatingOrFailed" };
        fill(&mut spec.pod_replacement_policy, replace_when);
        spec::default_template(spec);
        self.status.get_or_insert_default();
    }

    fn prepare_create(&mut self) {
        selector::generate(self);
        inherit_labels(self);
    }

    fn prepare_update(&mut self, _: Part, _: &Self) {
        inherit_labels(self);
    }

    fn validate(&self, at: Field) {
        selector::validate_generated(self, at.child("spec"));
        spec::validate(self.spec(), at.child("spec"));
        selector::validate(self.spec(), at.child("spec"));
        if let (true, Some(count @ 1..)) = (self.is_indexed(), self.spec().completions) {
            let longest_hostname = format!("{}-{}", self.name(), count - 1);
            if !syntax::dns_label(&longest_hostname).is_empty() {
                let why = format!("will not able to create pod with invalid DNS label: {longest_hostname}");
                at.child("metadata.name").invalid(self.name(), why);
            }
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part == Part::Status {
            return status::validate(self, old, at.child("status"));
        }
        self.validate(at);
        update::validate(self.spec(), old, at.child("spec"));
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let of_name = name_warning(self.name()).filter(|_| old.is_none());
        of_name.into_iter().chain(spec::warnings(self.spec(), old.map(JobExt::spec), "spec")).collect()
    }
}

pub fn name_warning(name: &str) -> Option<String> {
    let problems = syntax::dns_label(name);
    (!problems.is_empty()).then(|| {
        format!(
            "metadata.name: this is used in Pod names and hostnames, which can result in surprising behavior; \
             a DNS label is recommended: [{}]",
            problems.join(" ")
        )
    })
}

/// A Job without labels takes its pods', the generated ones included.
fn inherit_labels(job: &mut Job) {
    if job.labels().is_empty() {
        job.metadata.labels = job.spec().template.metadata.as_ref().and_then(|meta| meta.labels.clone());
    }
}
