//! What an autoscaler's spec and status must be, in either version.

use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HPAScalingRules, HorizontalPodAutoscalerSpec, HorizontalPodAutoscalerStatus,
    MetricIdentifier, MetricSpec, MetricTarget,
};

use crate::kinds::zero::{Items, Text};
use crate::validation::{Field, resources, syntax};

const SOURCE_TYPES: [&str; 5] = ["ContainerResource", "External", "Object", "Pods", "Resource"];
const LONGEST_WINDOW_SECONDS: i32 = 3600;
const LONGEST_PERIOD_SECONDS: i32 = 1800;

pub fn spec(spec: &HorizontalPodAutoscalerSpec, at: Field) {
    at.child("minReplicas").non_negative(spec.min_replicas);
    match spec.max_replicas {
        0 => at.child("maxReplicas").required("must be set and greater than 0"),
        most @ ..0 => at.child("maxReplicas").invalid(most, "must be greater than or equal to 1"),
        _ => {}
    }
    if Some(spec.max_replicas) < spec.min_replicas {
        at.child("maxReplicas").invalid(spec.max_replicas, "must be greater than or equal to `minReplicas`");
    }
    // No other kind of the core group can be scaled.
    let needs_group = spec.scale_target_ref.kind != "ReplicationController";
    reference(&spec.scale_target_ref, needs_group, at.child("scaleTargetRef"));

    let metrics = spec.metrics.items();
    at.each("metrics", metrics).for_each(|(at, item)| metric(item, at));
    let outlives_pods = |metric: &MetricSpec| matches!(metric.type_.as_str(), "Object" | "External");
    if spec.min_replicas == Some(0) && !metrics.iter().any(outlives_pods) {
        at.child("metrics")
            .forbidden("must specify at least one Object or External metric to support scaling to zero replicas");
    }
    if let Some(behavior) = &spec.behavior {
        behavior.scale_up.iter().for_each(|up| rules(up, at.child("behavior.scaleUp")));
        behavior.scale_down.iter().for_each(|down| rules(down, at.child("behavior.scaleDown")));
    }
}

pub fn status(status: &HorizontalPodAutoscalerStatus, at: Field) {
    for (at, condition) in at.each("conditions", status.conditions.items()) {
        at.child("observedGeneration").non_negative(condition.observed_generation);
    }
    at.child("currentReplicas").non_negative(status.current_replicas);
    at.child("desiredReplicas").non_negative(Some(status.desired_replicas));
}

fn reference(reference: &CrossVersionObjectReference, needs_group: bool, at: Field) {
    at.child("kind").present_and_follows(&reference.kind, syntax::path_segment);
    at.child("name").present_and_follows(&reference.name, syntax::path_segment);
    let (api_version, at) = (reference.api_version.text(), at.child("apiVersion"));
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    if version.contains('/') {
        at.invalid(api_version, format!("unexpected GroupVersion string: {api_version}"));
    } else if needs_group && group.is_empty() {
        at.invalid(api_version, "apiVersion must specify API group");
    }
}

fn metric(metric: &MetricSpec, at: Field) {
    if metric.type_.is_empty() {
        at.child("type").required("must specify a metric source type");
    }
    at.child("type").one_of(&metric.type_, &SOURCE_TYPES);
    first_source(metric, at);
    let sources = [
        ("Object", "object", metric.object.is_some()),
        ("External", "external", metric.external.is_some()),
        ("Pods", "pods", metric.pods.is_some()),
        ("Resource", "resource", metric.resource.is_some()),
        ("ContainerResource", "containerResource", metric.container_resource.is_some()),
    ];
    let has_several = sources.iter().filter(|(.., is_set)| *is_set).count() > 1;
    for (type_, field, is_set) in sources {
        match (type_ == metric.type_, is_set) {
            (true, false) => at.child(field).required("must populate information for the given metric source"),
            (false, true) if has_several => at.child(field).forbidden("must populate the given metric source only"),
            _ => {}
        }
    }
}

fn first_source(metric: &MetricSpec, at: Field) {
    if let Some(source) = &metric.object {
        let at = at.child("object");
        reference(&source.described_object, false, at.child("describedObject"));
        named_metric(&source.metric, &source.target, at);
        if source.target.value.is_none() && source.target.average_value.is_none() {
            at.child("target.averageValue").required("must set either a target value or averageValue");
        }
    } else if let Some(source) = &metric.external {
        let at = at.child("external");
        named_metric(&source.metric, &source.target, at);
        match (&source.target.value, &source.target.average_value) {
            (None, None) => at
                .child("target.averageValue")
                .required("must set either a target value for metric or a per-pod target"),
            (Some(_), Some(_)) => {
                at.child("target.value").forbidden("may not set both a target value for metric and a per-pod target");
            }
            _ => {}
        }
    } else if let Some(source) = &metric.pods {
        named_metric(&source.metric, &source.target, at.child("pods"));
        if source.target.average_value.is_none() {
            at.child("pods.target.averageValue").required("must specify a positive target averageValue");
        }
    } else if let Some(source) = &metric.resource {
        usage(&source.name, &source.target, at.child("resource"));
    } else if let Some(source) = &metric.container_resource {
        let at = at.child("containerResource");
        if !source.name.is_empty() {
            resources::container_resource(&source.name, at.child("name"));
        }
        match source.container.as_str() {
            "" => at.child("container").required("must specify a container"),
            name => at.child("container").follows(name, syntax::dns_label),
        }
        usage(&source.name, &source.target, at);
    }
}

fn named_metric(metric: &MetricIdentifier, wanted: &MetricTarget, at: Field) {
    match metric.name.as_str() {
        "" => at.child("metric.name").required("must specify a metric name"),
        name => at.child("metric.name").follows(name, syntax::path_segment),
    }
    target(wanted, at.child("target"));
}

fn usage(resource: &str, wanted: &MetricTarget, at: Field) {
    if resource.is_empty() {
        at.child("name").required("must specify a resource name");
    }
    let at = at.child("target");
    target(wanted, at);
    match (wanted.average_utilization, &wanted.average_value) {
        (None, None) => {
            at.child("averageUtilization").required("must set either a target raw value or a target utilization");
        }
        (Some(_), Some(_)) => {
            at.child("averageValue").forbidden("may not set both a target raw value and a target utilization");
        }
        _ => {}
    }
}

fn target(target: &MetricTarget, at: Field) {
    if target.type_.is_empty() {
        at.child("type").required("must specify a metric target type");
    }
    if !matches!(target.type_.as_str(), "Utilization" | "Value" | "AverageValue") {
        at.child("type").invalid(&target.type_, "must be either Utilization, Value, or AverageValue");
    }
    for (field, amount) in [("value", &target.value), ("averageValue", &target.average_value)] {
        if let Some(amount) = amount.as_ref().filter(|amount| resources::parsed(amount).milli() <= 0) {
            at.child(field).invalid(amount, "must be positive");
        }
    }
    if let Some(percent @ ..1) = target.average_utilization {
        at.child("averageUtilization").invalid(percent, "must be greater than 0");
    }
}

fn rules(rules: &HPAScalingRules, at: Field) {
    let at_most = |seconds: i32, limit: i32, at: Field| {
        if seconds > limit {
            at.invalid(seconds, format!("must be less than or equal to {limit}"));
        }
    };
    if let Some(window) = rules.stabilization_window_seconds {
        let at = at.child("stabilizationWindowSeconds");
        if window < 0 {
            at.invalid(window, "must be greater than or equal to zero");
        }
        at_most(window, LONGEST_WINDOW_SECONDS, at);
    }
    at.child("selectPolicy").one_of_if_set(&rules.select_policy, &["Disabled", "Max", "Min"]);
    for (at, policy) in at.each("policies", rules.policies.items()) {
        at.child("type").one_of(&policy.type_, &["Percent", "Pods"]);
        for (field, number) in [("value", policy.value), ("periodSeconds", policy.period_seconds)] {
            if number <= 0 {
                at.child(field).invalid(number, "must be greater than zero");
            }
        }
        at_most(policy.period_seconds, LONGEST_PERIOD_SECONDS, at.child("periodSeconds"));
    }
    if let Some(tolerance) = rules.tolerance.as_ref().filter(|tolerance| resources::parsed(tolerance).is_negative()) {
        at.child("tolerance").invalid(tolerance, "must be greater than or equal to 0");
    }
}
