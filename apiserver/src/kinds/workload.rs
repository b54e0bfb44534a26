//! What the kinds that keep a number of pods running have in common: a selector and a pod template.

use std::sync::Arc;

use coracle_api::selector::Selector;
use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::typed::{Rules, Typed};
use super::zero::{Entries, Items, Text};
use super::{Kind, Subresource, pod};
use crate::validation::{self, Field, syntax};

pub fn kind<K: Rules + JsonSchema>(short_name: &str) -> Kind {
    Kind {
        short_names: vec![short_name.into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        strategy: Arc::new(Typed::<K> { translate: mark_empty_selector, ..Typed::default() }),
        ..Kind::of::<K>()
    }
}

/// A missing selector and an empty one are different mistakes, but would read as the same `LabelSelector`.
fn mark_empty_selector(workload: &mut Value) {
    if let Some(selector) = workload.pointer_mut("/spec/selector").filter(|selector| **selector == json!({})) {
        *selector = json!({"matchLabels": {}});
    }
}

pub fn default_template(template: &mut PodTemplateSpec) {
    template.metadata.get_or_insert_default();
    pod::defaults::spec(template.spec.get_or_insert_default());
}

/// Validates `spec.selector` and `spec.template`, given the position of `spec`.
pub fn validate_pods(selector: &LabelSelector, template: &PodTemplateSpec, at: Field) {
    let wording = Wording {
        names: ["deployment", "ReplicaSet"],
        if_missing: Some(""),
        if_malformed: Some("invalid label selector"),
    };
    validate_pods_in(wording, selector, template, at);
}

/// Where upstream's kinds word the same errors differently.
#[derive(Clone, Copy)]
pub struct Wording {
    /// What the kind is called in the errors about an empty selector and about a deadline.
    pub names: [&'static str; 2],
    /// The details of the errors about a selector as a whole, where the kind gives them.
    pub if_missing: Option<&'static str>,
    pub if_malformed: Option<&'static str>,
}

pub fn validate_pods_in(wording: Wording, selector: &LabelSelector, template: &PodTemplateSpec, at: Field) {
    let [lower, upper] = wording.names;
    let is_missing = *selector == LabelSelector::default();
    if is_missing {
        wording.if_missing.iter().for_each(|detail| at.child("selector").required(detail));
    } else if selector.match_labels.entries().is_empty() && selector.match_expressions.items().is_empty() {
        at.child("selector").invalid(json!({}), format!("empty selector is invalid for {lower}"));
    }
    let is_valid = at.passes(|| validation::selector::validate(selector, at.child("selector")));
    let Some(parsed) = Selector::try_from(selector).ok().filter(|_| is_valid) else {
        return wording.if_malformed.iter().for_each(|detail| at.child("selector").invalid(selector, detail));
    };

    let labels = template.metadata.as_ref().map_or(&None, |meta| &meta.labels);
    if is_missing || !parsed.matches(labels.entries()) {
        at.child("template.metadata.labels").invalid(labels, "`selector` does not match template `labels`");
    }
    validation::pod::template(template, at.child("template"));
    if let Some(spec) = &template.spec {
        at.child("template.spec.restartPolicy").one_of(spec.restart_policy.text(), &["Always"]);
        if spec.active_deadline_seconds.is_some() {
            at.child("template.spec.activeDeadlineSeconds")
                .forbidden(format!("activeDeadlineSeconds in {upper} is not Supported"));
        }
    }
}

/// Warns of a template when it is new or has changed.
pub fn warnings(template: Option<&PodTemplateSpec>, old: Option<&PodTemplateSpec>) -> Vec<String> {
    let spec = template.filter(|_| template != old).and_then(|template| template.spec.as_ref());
    spec.map(|spec| pod::warnings::of_spec(spec, "spec.template.spec")).unwrap_or_default()
}

/// Validates a number or a percentage, and returns its figure, or zero if it has none.
pub fn number_or_percent(value: &Option<IntOrString>, at: Field) -> i64 {
    match value {
        Some(IntOrString::Int(number)) => {
            at.non_negative(Some(*number));
            (*number).into()
        }
        Some(IntOrString::String(text)) if at.passes(|| at.follows(text, syntax::percent)) => {
            text.trim_end_matches('%').parse().unwrap_or(i64::MAX)
        }
        _ => 0,
    }
}

/// Refuses a percentage whose `figure` is above 100.
pub fn at_most_whole(value: &Option<IntOrString>, figure: i64, at: Field) {
    if matches!(value, Some(IntOrString::String(_))) && figure > 100 {
        at.invalid(value, "must not be greater than 100%");
    }
}

/// Validates `status.collisionCount`, given the position of `status`.
pub fn validate_collisions(count: Option<i32>, old: i32, at: Field) {
    at.child("collisionCount").non_negative(count);
    if old > 0 && count.unwrap_or(0) < old {
        at.child("collisionCount").invalid(count.unwrap_or(0), "cannot be decremented");
    }
}

/// A count in a workload's status, with its field's name.
pub type Count = (&'static str, Option<i32>);

/// Validates that no count is negative or exceeds `replicas`, and that available pods are ready.
pub fn validate_counts(replicas: i32, subset: Count, ready: Option<i32>, available: Option<i32>, at: Field) {
    at.child("replicas").non_negative(Some(replicas));
    for (name, count) in [subset, ("readyReplicas", ready), ("availableReplicas", available)] {
        at.child(name).non_negative(count);
        if count.unwrap_or(0) > replicas {
            at.child(name).invalid(count.unwrap_or(0), "cannot be greater than status.replicas");
        }
    }
    if available.unwrap_or(0) > ready.unwrap_or(0) {
        at.child("availableReplicas").invalid(available.unwrap_or(0), "cannot be greater than readyReplicas");
    }
}

pub fn selector_text(selector: &LabelSelector) -> String {
    Selector::try_from(selector).map_or_else(|_| "<invalid>".into(), |selector| selector.to_string())
}

pub fn container_names(template: Option<&PodTemplateSpec>) -> Value {
    join_containers(template, |container| &container.name)
}

pub fn images(template: Option<&PodTemplateSpec>) -> Value {
    join_containers(template, |container| container.image.text())
}

fn join_containers(template: Option<&PodTemplateSpec>, read: fn(&Container) -> &str) -> Value {
    let containers = template.iter().flat_map(|template| &template.spec).flat_map(|spec| &spec.containers);
    containers.map(read).collect::<Vec<_>>().join(",").into()
}

/// Warns of a new workload whose name would give its pods poor hostnames.
pub fn name_warning<K: Rules>(workload: &K, old: Option<&K>) -> Option<String> {
    let problems = validation::syntax::dns_label(workload.meta().name.text()).join(" ");
    let advice = "this is used in Pod names and hostnames, which can result in surprising behavior; \
                  a DNS label is recommended";
    (old.is_none() && !problems.is_empty()).then(|| format!("metadata.name: {advice}: [{problems}]"))
}
