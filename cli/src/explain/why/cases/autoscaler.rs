//! An autoscaler that does nothing, whether it cannot or need not.

use coracle_api::ObjectExt;
use k8s_openapi::api::autoscaling::v2::{
    HorizontalPodAutoscaler, HorizontalPodAutoscalerStatus, MetricTarget, MetricValueStatus,
};
use serde_json::json;

use super::{component, follow, pod};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::words::{self, between};
use crate::output::shell_word;

pub fn examine(facts: &Facts, autoscaler: &HorizontalPodAutoscaler) -> Option<Finding> {
    let (subject, spec, status) =
        (subject_of(autoscaler), &autoscaler.spec, autoscaler.status.clone().unwrap_or_default());
    let down = component::controller_manager(facts);
    if down.is_some() || status.conditions.is_none() {
        return Some(
            Cause::new(Code::NotObserved, &subject, "Its controller is not looking at it.").because(down).into(),
        );
    }
    let reference = &spec.scale_target_ref;
    let kind = facts.kinds.find(reference.api_version.as_deref().unwrap_or_default(), &reference.kind);
    let target = kind.map(|kind| Subject::new(kind, autoscaler.namespace(), &reference.name));
    let of_target = || target.iter().flat_map(|target| follow(facts, target));
    let edit = |description: &str| facts.act(description, "edit", &subject, "");
    let find = |type_: &str, holds: &str| {
        let found = status.conditions.iter().flatten().find(|it| it.type_ == type_ && it.status == holds)?;
        Some((found.reason.as_deref().unwrap_or_default(), found.message.as_deref().unwrap_or_default()))
    };
    let quoted = |said: &str| words::quote("Its controller says", Some(said));
    let readings = readings(autoscaler, &status);

    let cause = match (find("AbleToScale", "False"), find("ScalingActive", "False"), find("ScalingLimited", "True")) {
        (Some((_, said)), ..) => {
            Cause::new(Code::CannotScale, &subject, "It cannot read or set the size of its target.")
                .detail(quoted(said))
                .because(of_target())
                .fix(edit("Correct its scaleTargetRef."))
        }
        (_, Some(("ScalingDisabled", _)), _) => {
            Cause::new(Code::ScalingDisabled, &subject, "It is switched off while its target has 0 replicas.")
                .because(target.iter().map(|target| pod::scaled_to_zero(facts, target)))
        }
        (_, Some(("AmbiguousSelector" | "InvalidSelector", said)), _) => {
            let list = format!("get hpa -n {}", shell_word(autoscaler.namespace()));
            Cause::new(Code::CannotScale, &subject, "It cannot tell which pods are its own.")
                .detail(quoted(said))
                .fix(facts.kubectl("Keep one autoscaler for each set of pods.", list).reading())
        }
        (_, Some((_, said)), _) => missing_request(facts, &subject, target.as_ref(), said).unwrap_or_else(|| {
            let cause = Cause::new(Code::MetricsUnavailable, &subject, "It gets no figures to scale by.");
            no_metrics(facts, cause.detail(quoted(said)), said).because(of_target())
        }),
        (.., Some(("TooManyReplicas", _))) => {
            let (most, more) = (spec.max_replicas, spec.max_replicas.saturating_mul(2));
            let raise = json!({"spec": {"maxReplicas": more}});
            Cause::new(Code::AtMaximum, &subject, format!("It wants more pods than its maxReplicas of {most}."))
                .detail(readings.trim())
                .fix(facts.merge(format!("If there is room for them, allow {more}."), &subject, raise))
        }
        (.., Some((limit @ ("ScaleUpLimit" | "ScaleDownLimit"), _))) if is_disabled(autoscaler, limit) => {
            let (way, field) = if limit == "ScaleUpLimit" { ("up", "scaleUp") } else { ("down", "scaleDown") };
            let allow = json!({"spec": {"behavior": {field: {"selectPolicy": "Max"}}}});
            Cause::new(
                Code::ScalingDisabled,
                &subject,
                format!("It wants to scale {way}, but its behavior forbids that."),
            )
            .detail(readings.trim())
            .fix(facts.merge("Allow it.", &subject, allow))
        }
        (.., limited) => {
            let (current, desired) = (status.current_replicas.unwrap_or(0), status.desired_replicas);
            let state = match (limited.map(|it| it.0), find("AbleToScale", "True").map(|it| it.0)) {
                _ if current != desired => format!("It is scaling from {current} to {desired}."),
                (_, Some("ScaleDownStabilized")) => {
                    format!("It stays at {current} until load has been low for its whole stabilization window.")
                }
                (_, Some("ScaleUpStabilized")) => {
                    format!("It stays at {current} until load has been high for its whole stabilization window.")
                }
                (Some("TooFewReplicas"), _) => format!("It stays at {current}, its minReplicas."),
                (Some(_), _) => format!("It stays at {current} until its behavior allows another step."),
                (None, _) => format!("It stays at {current}, since no other count would be much nearer its target."),
            };
            let troubles: Vec<_> = of_target().collect();
            if troubles.is_empty() {
                return Some(Finding::Fine(state + &readings));
            }
            Cause::new(Code::DependentsUnhealthy, &subject, "It works, but its target is in trouble.")
                .detail(state + &readings)
                .because(troubles)
        }
    };
    Some(cause.into())
}

fn is_disabled(autoscaler: &HorizontalPodAutoscaler, limit: &str) -> bool {
    let behavior = autoscaler.spec.behavior.as_ref();
    let rules =
        behavior.and_then(|it| if limit == "ScaleUpLimit" { it.scale_up.as_ref() } else { it.scale_down.as_ref() });
    rules.is_some_and(|rules| rules.select_policy.as_deref() == Some("Disabled"))
}

fn missing_request(facts: &Facts, subject: &Subject, target: Option<&Subject>, said: &str) -> Option<Cause> {
    let (resource, container) = (between(said, "missing request for ", " ")?, between(said, " in container ", " "));
    let whose = container.map_or("a container".to_owned(), |name| format!("container {name}"));
    let message = format!("It scales by a percentage of the {resource} request, and {whose} has none.");
    let amount = if resource == "cpu" { "100m" } else { "128Mi" };
    let flags = format!("-c {} --requests {}={amount}", shell_word(container.unwrap_or("*")), shell_word(resource));
    let description = format!("Give it a request. {amount} is a guess, which `coracle recommend` can improve on.");
    let fix = target.map(|target| match target.kind.group() {
        "apps" => facts.act(description, "set resources", target, &flags),
        _ => facts.act("Give it a request.", "edit", target, ""),
    });
    Some(Cause::new(Code::RequestMissing, subject, message).fixes(fix))
}

fn no_metrics(facts: &Facts, cause: Cause, said: &str) -> Cause {
    if said.contains("did not receive metrics") || said.contains("no metrics returned") {
        let top = format!("top pods -n {}", shell_word(&cause.namespace));
        return cause
            .detail("A new pod counts only once it is Ready and has been measured, which can take a minute.")
            .fix(facts.kubectl("See which pods have figures, and then ask again.", top).reading());
    }
    let (group, server) = match () {
        () if said.contains("external metric") => ("external.metrics.k8s.io", "an adapter such as KEDA"),
        () if said.contains("custom metrics") => ("custom.metrics.k8s.io", "an adapter such as prometheus-adapter"),
        () => ("metrics.k8s.io", "metrics-server"),
    };
    let Some(kind) = facts.kinds.find("apiregistration.k8s.io/v1", "APIService") else { return cause };
    let Some(all) = facts.list_metadata(kind, "", "") else { return cause };
    match all.iter().find(|it| it.name().split_once('.').is_some_and(|(_, of)| of == group)) {
        Some(found) => cause.because(follow(facts, &Subject::new(kind, "", found.name()))),
        None if group == "metrics.k8s.io" && facts.kinds.find("metrics.k8s.io/v1beta1", "PodMetrics").is_some() => {
            cause
        }
        None => cause
            .detail(format!("The cluster does not serve {group}. That takes {server}."))
            .fix(facts.kubectl("Install one, and see that it is Available.", "get apiservices").reading()),
    }
}

/// As ` Its cpu is at 12%, for a target of 80%.`, for each resource metric.
fn readings(autoscaler: &HorizontalPodAutoscaler, status: &HorizontalPodAutoscalerStatus) -> String {
    let pairs = autoscaler.spec.metrics.iter().flatten().zip(status.current_metrics.iter().flatten());
    let readings = pairs.filter_map(|(wanted, seen)| {
        let of_pod = wanted
            .resource
            .as_ref()
            .zip(seen.resource.as_ref())
            .map(|(it, seen)| (&it.name, &it.target, &seen.current));
        let of_container = wanted.container_resource.as_ref().zip(seen.container_resource.as_ref());
        let (name, target, current) = of_pod.or(of_container.map(|(it, seen)| (&it.name, &it.target, &seen.current)))?;
        let (now, target) = figures(target, current)?;
        Some(format!(" Its {name} is at {now}, for a target of {target}."))
    });
    readings.collect()
}

fn figures(target: &MetricTarget, current: &MetricValueStatus) -> Option<(String, String)> {
    match target.average_utilization {
        Some(percent) => Some((format!("{}%", current.average_utilization?), format!("{percent}%"))),
        None => Some((current.average_value.clone()?.0, target.average_value.clone()?.0)),
    }
}
