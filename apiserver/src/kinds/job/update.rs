//! What may change in a Job's spec once it exists.

use coracle_api::job::{JobExt, SUSPENDED, is_indexed};
use coracle_model::pod::{all_containers, all_containers_mut};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{Affinity, PodSpec};

use crate::validation::Field;

/// `at` is the position of the spec.
pub fn validate(spec: &JobSpec, old_job: &Job, at: Field) {
    let old = old_job.spec();
    if !is_indexed(spec) {
        at.child("completions").immutable(spec.completions, old.completions);
    } else if spec.completions.is_some() && ![old.completions, spec.parallelism].contains(&spec.completions) {
        at.child("completions").invalid(spec.completions, "can only be modified in tandem with spec.parallelism");
    }
    at.child("selector").immutable(&spec.selector, &old.selector);
    match (&spec.template.spec, &old.template.spec) {
        (Some(pod), Some(old_pod)) if is_at_rest(old_job) => {
            at.child("template.spec").immutable(pod, &with_placement_of(pod, old_pod.clone()));
        }
        _ => at.child("template").immutable(&spec.template, &old.template),
    }
    at.child("completionMode").immutable(&spec.completion_mode, &old.completion_mode);
    at.child("podFailurePolicy").immutable(&spec.pod_failure_policy, &old.pod_failure_policy);
    at.child("backoffLimitPerIndex").immutable(spec.backoff_limit_per_index, old.backoff_limit_per_index);
    at.child("managedBy").immutable(&spec.managed_by, &old.managed_by);
    at.child("successPolicy").immutable(&spec.success_policy, &old.success_policy);
}

/// While a Job is suspended and has no pods, whoever queues it may decide where its pods go and how big they are.
fn is_at_rest(job: &Job) -> bool {
    let status = job.status();
    job.is_suspended() && (status.start_time.is_none() || job.has(SUSPENDED)) && status.active.unwrap_or(0) == 0
}

/// `old` with all of the changes in `new` that are permitted.
fn with_placement_of(new: &PodSpec, mut old: PodSpec) -> PodSpec {
    old.node_selector.clone_from(&new.node_selector);
    old.tolerations.clone_from(&new.tolerations);
    old.scheduling_gates.clone_from(&new.scheduling_gates);
    let between_pods = |spec: &PodSpec| Affinity { node_affinity: None, ..spec.affinity.clone().unwrap_or_default() };
    if between_pods(&old) == between_pods(new) {
        old.affinity.clone_from(&new.affinity);
    }
    for (old, new) in all_containers_mut(&mut old).zip(all_containers(new)) {
        old.resources.clone_from(&new.resources);
    }
    old
}
