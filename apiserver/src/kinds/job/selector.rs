//! Unless a Job sets `manualSelector`, it selects its pods by its own UID, so that no two Jobs can overlap.

use std::collections::BTreeMap;

use coracle_api::ObjectExt;
use coracle_api::job::JobExt;
use coracle_api::selector::Selector;
use k8s_openapi::api::batch::v1::{Job, JobSpec};

use crate::kinds::zero::Entries;
use crate::validation::{self, Field};

const CONTROLLER_UID: &str = "batch.kubernetes.io/controller-uid";

/// The labels that a Job's pods are given, if its selector is generated.
fn generated_labels(job: &Job) -> Option<[(String, String); 4]> {
    let (uid, name) = (job.uid(), job.name());
    let labels =
        [("controller-uid", uid), ("job-name", name), (CONTROLLER_UID, uid), ("batch.kubernetes.io/job-name", name)];
    (job.spec().manual_selector != Some(true)).then(|| labels.map(|(key, value)| (key.to_owned(), value.to_owned())))
}

fn template_labels(spec: &JobSpec) -> &Option<BTreeMap<String, String>> {
    spec.template.metadata.as_ref().map_or(&None, |meta| &meta.labels)
}

/// What the client has set stays, for validation to refuse: it is usually the mark of a copied Job.
pub fn generate(job: &mut Job) {
    let Some(generated) = generated_labels(job) else { return };
    let spec = job.spec.get_or_insert_default();
    let labels = spec.template.metadata.get_or_insert_default().labels.get_or_insert_default();
    let selected = spec.selector.get_or_insert_default().match_labels.get_or_insert_default();
    for (key, value) in generated {
        if key == CONTROLLER_UID {
            selected.entry(key.clone()).or_insert_with(|| value.clone());
        }
        labels.entry(key).or_insert(value);
    }
}

/// `at` is the position of the spec.
pub fn validate_generated(job: &Job, at: Field) {
    let (Some(generated), Some(selector)) = (generated_labels(job), &job.spec().selector) else { return };
    let (labels, labels_at) = (template_labels(job.spec()), at.child("template.metadata.labels"));
    for (key, value) in &generated {
        match labels.entries().get(key) {
            None => labels_at.key(key).required(format!("must be '{value}'")),
            Some(actual) if actual != value => labels_at.key(key).invalid(labels, format!("must be '{value}'")),
            Some(_) => {}
        }
    }
    if Selector::try_from(selector).is_ok_and(|parsed| !parsed.matches(&generated.into())) {
        at.child("selector").invalid(selector, "`selector` not auto-generated");
    }
}

pub fn validate(spec: &JobSpec, at: Field) {
    let labels = template_labels(spec);
    match &spec.selector {
        None => at.child("selector").required(""),
        Some(selector) => validation::selector::validate(selector, at.child("selector")),
    }
    let misses = |selector| Selector::try_from(selector).is_ok_and(|parsed| !parsed.matches(labels.entries()));
    if spec.selector.as_ref().is_none_or(misses) {
        at.child("template.metadata.labels").invalid(labels, "`selector` does not match template `labels`");
    }
}
