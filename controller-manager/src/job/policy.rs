//! The user's own rules for what a failure means and for what counts as success. The first rule to match decides.

use coracle_api::job::{Indexes, JobExt};
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::batch::v1::{Job, PodFailurePolicyRule, SuccessPolicyRule};
use k8s_openapi::api::core::v1::Pod;

use super::pod::JobPod;

#[derive(Debug, PartialEq)]
pub enum Response {
    Count,
    Ignore,
    FailIndex,
    /// With the message for the Job's condition.
    FailJob(String),
}

/// What the pod failure policy makes of a pod that has failed.
pub fn respond(job: &Job, pod: &Pod) -> Response {
    let rules = job.spec().pod_failure_policy.iter().flat_map(|policy| &policy.rules);
    let response = rules.enumerate().find_map(|(position, rule)| {
        let evidence = exit_code_match(rule, pod).or_else(|| condition_match(rule, pod))?;
        Some(match rule.action.as_str() {
            "Ignore" => Response::Ignore,
            "FailIndex" => Response::FailIndex,
            "FailJob" => Response::FailJob(format!("{evidence} matching FailJob rule at index {position}")),
            _ => Response::Count,
        })
    });
    response.unwrap_or(Response::Count)
}

fn exit_code_match(rule: &PodFailurePolicyRule, pod: &Pod) -> Option<String> {
    let wanted = rule.on_exit_codes.as_ref()?;
    let is_meant = |container: &String| wanted.container_name.as_ref().is_none_or(|name| name == container);
    pod.statuses().filter(|status| is_meant(&status.name)).find_map(|status| {
        let code = status.state.as_ref()?.terminated.as_ref()?.exit_code;
        (code != 0 && wanted.values.contains(&code) == (wanted.operator == "In"))
            .then(|| format!("Container {} for pod {} failed with exit code {code}", status.name, pod.key()))
    })
}

fn condition_match(rule: &PodFailurePolicyRule, pod: &Pod) -> Option<String> {
    let patterns = rule.on_pod_conditions.as_ref()?;
    let found = pod.conditions().iter().find(|condition| {
        patterns.iter().any(|it| it.type_ == condition.type_ && it.status.as_ref() == Some(&condition.status))
    })?;
    Some(format!("Pod {} has condition {}", pod.key(), found.type_))
}

/// The position of the success policy's first rule that these indexes meet.
pub fn success_rule(job: &Job, completed: &Indexes) -> Option<usize> {
    let is_met = |rule: &SuccessPolicyRule| match rule.succeeded_indexes.as_deref() {
        None => rule.succeeded_count.is_some_and(|needed| completed.count() >= needed),
        Some(text) => {
            let listed = Indexes::stored(Some(text), job.spec().completions.unwrap_or(0));
            let needed = rule.succeeded_count.unwrap_or(listed.count());
            listed.count() > 0 && listed.intersection(completed).count() >= needed
        }
    };
    // Not even a rule that asks for none is met before the first success.
    completed.first()?;
    job.spec().success_policy.as_ref()?.rules.iter().position(is_met)
}
