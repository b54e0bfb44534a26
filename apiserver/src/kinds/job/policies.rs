//! Validates a Job's pod failure, success and replacement policies.

use std::collections::HashSet;

use coracle_api::job::{Indexes, is_indexed};
use coracle_model::pod::all_containers;
use k8s_openapi::api::batch::v1::{
    JobSpec, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule, SuccessPolicy, SuccessPolicyRule,
};

use crate::kinds::zero::{Items, Text};
use crate::validation::{Field, syntax};

const MAX_RULES: usize = 20;
const MAX_PATTERNS: usize = 20;
const MAX_EXIT_CODES: usize = 255;
const MAX_INDEXES_BYTES: usize = 64 << 10;

/// `at` is the position of the spec.
pub fn validate(spec: &JobSpec, at: Field) {
    if let Some(policy) = &spec.pod_failure_policy {
        let containers = spec.template.spec.iter().flat_map(all_containers).map(|it| it.name.as_str()).collect();
        at.child("podFailurePolicy.rules").max_items(policy.rules.len(), MAX_RULES);
        at.each("podFailurePolicy.rules", &policy.rules)
            .for_each(|(at, rule)| failure_rule(rule, spec, &containers, at));
    }
    if let Some(policy) = &spec.success_policy {
        success_policy(policy, spec, at.child("successPolicy"));
    }
    // A failure policy judges a pod by how it ended, so it must wait for the end.
    let choices: &[_] =
        if spec.pod_failure_policy.is_some() { &["Failed"] } else { &["Failed", "TerminatingOrFailed"] };
    at.child("podReplacementPolicy").one_of_if_set(&spec.pod_replacement_policy, choices);
}

fn choice(value: &str, choices: &[&str], at: Field) {
    if value.is_empty() {
        at.required(format!(r#"valid values: ["{}"]"#, choices.join(r#"" ""#)));
    } else {
        at.one_of(value, choices);
    }
}

fn failure_rule(rule: &PodFailurePolicyRule, spec: &JobSpec, containers: &HashSet<&str>, at: Field) {
    choice(&rule.action, &["Count", "FailIndex", "FailJob", "Ignore"], at.child("action"));
    if rule.action == "FailIndex" && spec.backoff_limit_per_index.is_none() {
        at.child("action").invalid(&rule.action, "requires the backoffLimitPerIndex to be set");
    }
    if let Some(codes) = &rule.on_exit_codes {
        exit_codes(codes, containers, at.child("onExitCodes"));
    }
    let patterns = rule.on_pod_conditions.items();
    at.child("onPodConditions").max_items(patterns.len(), MAX_PATTERNS);
    for (at, pattern) in at.each("onPodConditions", patterns) {
        at.child("type").follows(&pattern.type_, syntax::qualified_name);
        choice(pattern.status.text(), &["False", "True", "Unknown"], at.child("status"));
    }
    match (&rule.on_exit_codes, patterns) {
        (Some(_), [_, ..]) => at.inconsistent("specifying both OnExitCodes and OnPodConditions is not supported"),
        (None, []) => at.inconsistent("specifying one of OnExitCodes and OnPodConditions is required"),
        _ => {}
    }
}

fn exit_codes(codes: &PodFailurePolicyOnExitCodesRequirement, containers: &HashSet<&str>, at: Field) {
    choice(&codes.operator, &["In", "NotIn"], at.child("operator"));
    if let Some(name) = codes.container_name.as_deref().filter(|name| !containers.contains(name)) {
        at.child("containerName")
            .invalid(name, "must be one of the container or initContainer names in the pod template");
    }
    if codes.values.is_empty() {
        at.child("values").invalid((), "at least one value is required");
    }
    at.child("values").max_items(codes.values.len(), MAX_EXIT_CODES);
    let mut seen = HashSet::new();
    for (at, &code) in at.each("values", &codes.values) {
        if code == 0 && codes.operator == "In" {
            at.invalid(code, "must not be 0 for the In operator");
        }
        at.unique(code, &mut seen);
    }
    if !codes.values.is_sorted() {
        at.child("values").invalid(&codes.values, "must be ordered");
    }
}

fn success_policy(policy: &SuccessPolicy, spec: &JobSpec, at: Field) {
    if !is_indexed(spec) {
        return at.invalid(policy, "requires indexed completion mode");
    }
    if policy.rules.is_empty() {
        at.child("rules").required("at least one rules must be specified when the successPolicy is specified");
    }
    at.child("rules").max_items(policy.rules.len(), MAX_RULES);
    let completions = spec.completions.unwrap_or(i32::MAX);
    at.each("rules", &policy.rules).for_each(|(at, rule)| success_rule(rule, completions, at));
}

fn success_rule(rule: &SuccessPolicyRule, completions: i32, at: Field) {
    if *rule == SuccessPolicyRule::default() {
        at.required("at least one of succeededCount or succeededIndexes must be specified");
    }
    let listed = rule.succeeded_indexes.as_ref().map(|text| {
        let at = at.child("succeededIndexes");
        at.max_bytes(text.len(), MAX_INDEXES_BYTES);
        let parsed = Indexes::parse(text, completions);
        parsed.map_err(|why| at.invalid(text, format!("error parsing succeededIndexes: {why}"))).unwrap_or_default()
    });
    let (Some(count), at) = (rule.succeeded_count, at.child("succeededCount")) else { return };
    at.non_negative(Some(count));
    for (limit, meaning) in [
        (Some(completions), "specified completions"),
        (listed.map(|listed| listed.count()), "indexes in the specified succeededIndexes field"),
    ] {
        if let Some(limit) = limit.filter(|limit| count > *limit) {
            at.invalid(count, format!("must be less than or equal to {limit} (the number of {meaning})"));
        }
    }
}
