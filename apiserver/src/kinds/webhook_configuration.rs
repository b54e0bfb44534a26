//! Mutating and validating webhook configurations. The two differ in one field, so both are checked as the first.

use std::collections::HashSet;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhookConfiguration,
    WebhookClientConfig,
};
use serde::Serialize;

use super::admission_policy::validation::match_conditions;
use super::table::Printer;
use super::typed::{Rules, advance_generation};
use super::zero::{Items, Text, fill};
use super::{Kind, Part};
use crate::validation::{Field, selector, syntax};

pub fn kinds() -> [Kind; 2] {
    [Kind::of::<MutatingWebhookConfiguration>(), Kind::of::<ValidatingWebhookConfiguration>()].map(|kind| Kind {
        categories: vec!["api-extensions".into()],
        unconditional_update: false,
        ..kind
    })
}

macro_rules! configuration {
    ($kind:ty, $more_defaults:expr) => {
        impl Rules for $kind {
            const NAMESPACED: bool = false;
            const FINALIZERS_NEED_DOMAIN: bool = false;
            const COLUMNS: &'static [Printer<Self>] = &[
                Printer::NAME,
                Printer::<Self>::integer("Webhooks", "How many it has.", |it, _| it.webhooks.items().len().into()),
                Printer::AGE,
            ];

            fn set_defaults(&mut self) {
                for hook in self.webhooks.items_mut() {
                    fill(&mut hook.failure_policy, "Fail");
                    fill(&mut hook.match_policy, "Equivalent");
                    fill(&mut hook.timeout_seconds, 10);
                    hook.namespace_selector.get_or_insert_default();
                    hook.object_selector.get_or_insert_default();
                    hook.client_config.service.iter_mut().for_each(|service| fill(&mut service.port, 443));
                    hook.rules.items_mut().iter_mut().for_each(|rule| fill(&mut rule.scope, "*"));
                    $more_defaults(hook);
                }
            }

            fn prepare_create(&mut self) {
                self.metadata.generation = Some(1);
            }

            fn prepare_update(&mut self, _part: Part, old: &Self) {
                if self.webhooks != old.webhooks {
                    advance_generation(&mut self.metadata);
                }
            }

            fn validate(&self, at: Field) {
                validate(self.webhooks.items(), at);
            }
        }
    };
}

configuration!(MutatingWebhookConfiguration, |hook: &mut MutatingWebhook| fill(&mut hook.reinvocation_policy, "Never"));
configuration!(ValidatingWebhookConfiguration, |_| ());

fn validate(hooks: &[impl Serialize], at: Field) {
    let hooks: Vec<MutatingWebhook> = serde_json::to_value(hooks).and_then(serde_json::from_value).unwrap_or_default();
    let mut names = HashSet::new();
    for (at, hook) in at.each("webhooks", &hooks) {
        if at.child("name").present(&hook.name) {
            at.child("name").follows(&hook.name, syntax::dns_subdomain);
            if hook.name.split('.').count() < 3 {
                at.child("name")
                    .invalid(&hook.name, "should be a domain with at least three segments separated by dots");
            }
            at.child("name").unique(hook.name.as_str(), &mut names);
        }
        at.each("rules", hook.rules.items()).for_each(|(at, rule)| validate_rule(rule, at));
        at.child("failurePolicy").one_of_if_set(&hook.failure_policy, &["Fail", "Ignore"]);
        at.child("matchPolicy").one_of_if_set(&hook.match_policy, &["Equivalent", "Exact"]);
        at.child("reinvocationPolicy").one_of_if_set(&hook.reinvocation_policy, &["IfNeeded", "Never"]);
        match hook.side_effects.as_str() {
            "" => at.child("sideEffects").required("must specify one of None, NoneOnDryRun"),
            effects => at.child("sideEffects").one_of(effects, &["None", "NoneOnDryRun"]),
        }
        if let Some(seconds @ (..1 | 31..)) = hook.timeout_seconds {
            at.child("timeoutSeconds").invalid(seconds, "the timeout value must be between 1 and 30 seconds");
        }
        for (field, labels) in
            [("namespaceSelector", &hook.namespace_selector), ("objectSelector", &hook.object_selector)]
        {
            labels.iter().for_each(|labels| selector::validate(labels, at.child(field)));
        }
        validate_client(&hook.client_config, at.child("clientConfig"));
        validate_review_versions("admissionReviewVersions", &hook.admission_review_versions, at);
        match_conditions(hook.match_conditions.items(), false, at);
    }
}

pub fn validate_rule(rule: &RuleWithOperations, at: Field) {
    let lists = [
        ("operations", "operations", &rule.operations),
        ("apiGroups", "API groups", &rule.api_groups),
        ("apiVersions", "API versions", &rule.api_versions),
    ];
    for (field, what, list) in lists {
        match list.items() {
            [] => at.child(field).required(""),
            several @ [_, _, ..] if several.iter().any(|item| item == "*") => {
                at.child(field).invalid(list, format!("if '*' is present, must not specify other {what}"));
            }
            _ => {}
        }
    }
    for (at, operation) in at.each("operations", rule.operations.items()) {
        at.one_of(operation, &["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]);
    }
    for (at, version) in at.each("apiVersions", rule.api_versions.items()) {
        at.present(version);
    }
    validate_resources(rule.resources.items(), at);
    at.child("scope").one_of_if_set(&rule.scope, &["*", "Cluster", "Namespaced"]);
}

/// No pattern may follow one that covers it.
fn validate_resources(patterns: &[String], at: Field) {
    if patterns.is_empty() {
        at.child("resources").required("");
    }
    let mut earlier = HashSet::new();
    for (at, pattern) in at.each("resources", patterns) {
        if let (true, Some((resource, subresource))) = (at.present(pattern), pattern.split_once('/')) {
            for wider in [format!("{resource}/*"), format!("*/{subresource}")].iter().filter(|it| earlier.contains(it))
            {
                at.invalid(pattern, format!("if '{wider}' is present, must not specify {pattern}"));
            }
        }
        earlier.insert(pattern);
    }
    let has = |wanted| patterns.iter().any(|pattern| pattern == wanted);
    if has("*/*") && patterns.len() > 1 {
        at.child("resources").invalid(patterns, "if '*/*' is present, must not specify other resources");
    }
    if has("*") && patterns.iter().rfind(|pattern| !pattern.contains('/')).is_some_and(|last| last != "*") {
        at.child("resources")
            .invalid(patterns, "if '*' is present, must not specify other resources without subresources");
    }
}

/// `at` holds the list `field`.
pub fn validate_review_versions(field: &str, versions: &[String], at: Field) {
    if versions.is_empty() {
        return at.child(field).required("must specify one of v1, v1beta1");
    }
    let mut seen = HashSet::new();
    for (at, version) in at.each(field, versions) {
        if seen.insert(version) {
            at.follows(version, syntax::dns_label)
        } else {
            at.invalid(version, "duplicate version")
        }
    }
    if !versions.iter().any(|version| version == "v1" || version == "v1beta1") {
        at.child(field).invalid(versions, "must include at least one of v1, v1beta1");
    }
}

pub fn validate_client(config: &WebhookClientConfig, at: Field) {
    match (&config.url, &config.service) {
        (Some(url), None) => validate_url(url, at.child("url")),
        (None, Some(service)) => {
            let at = at.child("service");
            for (field, name) in [("name", &service.name), ("namespace", &service.namespace)] {
                if name.is_empty() {
                    at.child(field).required("");
                }
            }
            if let Some(port @ (..1 | 65536..)) = service.port {
                at.child("port").invalid(port, "port is not valid: must be between 1 and 65535, inclusive");
            }
            validate_path(service.path.text(), at.child("path"));
        }
        _ => at.required("exactly one of url or service is required"),
    }
}

fn validate_url(url: &str, at: Field) {
    const FORM: &str = "; desired format: https://host[/path]";
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (scheme, rest) = rest.split_once("://").unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    if scheme != "https" {
        at.invalid(scheme, format!("'https' is the only allowed URL scheme{FORM}"));
    }
    if authority.is_empty() {
        at.invalid("", format!("host must be specified{FORM}"));
    } else if let Err(error) = reqwest::Url::parse(url) {
        at.required(format!("url must be a valid URL: {error}{FORM}"));
    }
    if authority.contains('@') {
        at.inconsistent("user information is not permitted in the URL");
    }
    for (part, what) in [(fragment, "fragments"), (query, "query parameters")] {
        if !part.is_empty() {
            at.invalid(part, format!("{what} are not permitted in the URL"));
        }
    }
}

fn validate_path(path: &str, at: Field) {
    if matches!(path, "" | "/") {
        return;
    }
    if !path.starts_with('/') {
        at.invalid(path, "must start with a '/'");
    }
    let steps = path.strip_prefix('/').unwrap_or(path);
    for (index, step) in steps.strip_suffix('/').unwrap_or(steps).split('/').enumerate() {
        if step.is_empty() {
            at.invalid(path, format!("segment[{index}] may not be empty"));
        } else {
            syntax::dns_subdomain(step).iter().for_each(|why| at.invalid(path, format!("segment[{index}]: {why}")));
        }
    }
}
