//! The rules of a Job's spec that hold in a CronJob's `jobTemplate` too, where it has no selector and few defaults.

use coracle_api::job::is_indexed;
use k8s_openapi::api::batch::v1::JobSpec;

use super::policies;
use crate::kinds::zero::{Items, Text, fill};
use crate::kinds::{compatibility, pod, workload};
use crate::validation::{self, Field, syntax};

/// These bound the length of the lists of indexes in a Job's status.
const MANY: i32 = 100_000;
const FEWER: i32 = 10_000;

/// The defaults that a spec gets even as a template.
pub fn default_template(spec: &mut JobSpec) {
    workload::default_template(&mut spec.template);
    let rules = spec.pod_failure_policy.iter_mut().flat_map(|policy| &mut policy.rules);
    rules.flat_map(|rule| rule.on_pod_conditions.items_mut()).for_each(|pattern| fill(&mut pattern.status, "True"));
}

/// Validates everything but `selector` and `manualSelector`, given the position of the spec.
pub fn validate(spec: &JobSpec, at: Field) {
    at.child("parallelism").non_negative(spec.parallelism);
    at.child("completions").non_negative(spec.completions);
    at.child("activeDeadlineSeconds").non_negative(spec.active_deadline_seconds);
    at.child("backoffLimit").non_negative(spec.backoff_limit);
    at.child("ttlSecondsAfterFinished").non_negative(spec.ttl_seconds_after_finished);
    at.child("backoffLimitPerIndex").non_negative(spec.backoff_limit_per_index);
    at.child("maxFailedIndexes").non_negative(spec.max_failed_indexes);
    if spec.max_failed_indexes.is_some() && spec.backoff_limit_per_index.is_none() {
        at.child("backoffLimitPerIndex").required("when maxFailedIndexes is specified");
    }
    if let Some(controller) = &spec.managed_by {
        managed_by(controller, at.child("managedBy"));
    }
    match spec.completion_mode.as_deref() {
        Some("Indexed") => indexed_limits(spec, at),
        None | Some("NonIndexed") => {
            for (name, value) in
                [("backoffLimitPerIndex", spec.backoff_limit_per_index), ("maxFailedIndexes", spec.max_failed_indexes)]
            {
                value.into_iter().for_each(|value| at.child(name).invalid(value, "requires indexed completion mode"));
            }
        }
        Some(other) => at.child("completionMode").not_supported(other, &["NonIndexed", "Indexed"]),
    }
    policies::validate(spec, at);
    validation::pod::template(&spec.template, at.child("template"));
    restart_policy(spec, at.child("template.spec.restartPolicy"));
}

fn managed_by(controller: &str, at: Field) {
    if !at.present(controller) {
        return;
    }
    match controller.split_once('/').filter(|(domain, path)| !domain.is_empty() && !path.is_empty()) {
        None => at.invalid(controller, r#"must be a domain-prefixed path (such as "acme.io/foo")"#),
        Some((domain, path)) => {
            at.follows(domain, syntax::dns_subdomain);
            if !path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c)) {
                at.invalid(path, r"Invalid path (regex used for validation is '[A-Za-z0-9/\-._~%!$&'()*+,;=:]+')");
            }
        }
    }
    at.max_bytes(controller.len(), 63);
}

fn indexed_limits(spec: &JobSpec, at: Field) {
    let at_most = |name: &str, value: Option<i32>, limit: i32, when: &str| {
        if let Some(value) = value.filter(|value| *value > limit) {
            at.child(name).invalid(value, format!("must be less than or equal to {limit}{when}"));
        }
    };
    if spec.completions.is_none() {
        at.child("completions").required("when completion mode is Indexed");
    }
    at_most("parallelism", spec.parallelism, MANY, " when completion mode is Indexed");
    if spec.max_failed_indexes.zip(spec.completions).is_some_and(|(failed, all)| failed > all) {
        at.child("maxFailedIndexes").invalid(spec.max_failed_indexes, "must be less than or equal to completions");
    }
    at_most("maxFailedIndexes", spec.max_failed_indexes, MANY, "");
    if spec.completions > Some(MANY) && spec.backoff_limit_per_index.is_some() {
        if spec.max_failed_indexes.is_none() {
            at.child("maxFailedIndexes").required(format!("must be specified when completions is above {MANY}"));
        }
        let when = format!(" when completions are above {MANY} and used with backoff limit per index");
        at_most("parallelism", spec.parallelism, FEWER, &when);
        at_most("maxFailedIndexes", spec.max_failed_indexes, FEWER, &when);
    }
}

fn restart_policy(spec: &JobSpec, at: Field) {
    match spec.template.spec.as_ref().map_or("", |pod| pod.restart_policy.text()) {
        // `Always` is the default, so it cannot be told from an omission.
        "" | "Always" => at.required(r#"valid values: "OnFailure", "Never""#),
        "OnFailure" if spec.pod_failure_policy.is_some() => {
            at.invalid("OnFailure", r#"only "Never" is supported when podFailurePolicy is specified"#);
        }
        policy => at.one_of(policy, &["OnFailure", "Never"]),
    }
}

/// Warns of a spec when it is new or has changed. `path` is where it lies in its object.
pub fn warnings(spec: &JobSpec, old: Option<&JobSpec>, path: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    if old == Some(spec) {
        return warnings;
    }
    if is_indexed(spec) && spec.completions > Some(MANY) && spec.parallelism > Some(FEWER) {
        warnings.push(format!(
            "{path}: In Indexed Jobs with a number of completions higher than 10^5 and a parallelism higher than 10^4, \
             Kubernetes might not be able to track completedIndexes when a big number of indexes fail"
        ));
    }
    if spec.scheduling.is_some() {
        warnings.push(compatibility::warning(&format!("{path}.scheduling")));
    }
    if let Some(pod) = spec.template.spec.as_ref().filter(|_| old.is_none_or(|old| old.template != spec.template)) {
        warnings.extend(pod::warnings::of_spec(pod, &format!("{path}.template.spec")));
    }
    warnings
}
