//! What is asked of a policy or a binding. Every expression must compile.

use std::collections::HashSet;

use k8s_openapi::api::admissionregistration::v1::{
    AuditAnnotation, MatchCondition, MatchResources, Mutation, NamedRuleWithOperations, ParamKind, ParamRef,
    RuleWithOperations, Validation,
};

use crate::cel;
use crate::kinds::webhook_configuration::validate_rule;
use crate::kinds::zero::{Items, Text};
use crate::policies::Declarations;
use crate::policies::spec::{self, BindingSpec, PolicySpec};
use crate::validation::{Field, selector, syntax};

const MAX_CONDITIONS: usize = 64;
const MAX_ANNOTATIONS: usize = 20;
const MAX_ANNOTATION_BYTES: usize = 5 << 10;
const NO_EXPRESSION: &str = "expression is not specified";

fn expression(source: &str, declared: &Declarations, wanted: &[&str], if_missing: &str, at: Field) {
    match source.trim() {
        "" => at.required(if_missing),
        source => declared.compile(source, wanted).err().into_iter().for_each(|why| at.invalid(source, why)),
    }
}

/// `at` holds them.
pub fn match_conditions(conditions: &[MatchCondition], has_params: bool, at: Field) {
    at.child("matchConditions").max_items(conditions.len(), MAX_CONDITIONS);
    let mut names = HashSet::new();
    for (at, condition) in at.each("matchConditions", conditions) {
        expression(&condition.expression, &Declarations::new(has_params), spec::TEST, "", at.child("expression"));
        if at.child("name").present(&condition.name) {
            at.child("name").follows(&condition.name, syntax::qualified_name);
            at.child("name").unique(condition.name.as_str(), &mut names);
        }
    }
}

/// Gives what the policy's other expressions may use.
fn policy(spec: &PolicySpec, is_mutating: bool, at: Field) -> Declarations {
    at.child("failurePolicy").one_of_if_set(&spec.failure_policy, &["Fail", "Ignore"]);
    spec.param_kind.iter().for_each(|kind| param_kind(kind, at.child("paramKind")));
    match &spec.match_constraints {
        None => at.child("matchConstraints").required(""),
        Some(resources) => {
            match_resources(resources, is_mutating, at.child("matchConstraints"));
            if resources.resource_rules.items().is_empty() {
                at.child("matchConstraints.resourceRules").required("");
            }
        }
    }
    match_conditions(spec.match_conditions.items(), spec.param_kind.is_some(), at);
    let mut declared = Declarations::new(spec.param_kind.is_some());
    declared.open_variables(is_mutating);
    for (at, variable) in at.each("variables", spec.variables.items()) {
        if variable.name.trim().is_empty() {
            at.child("name").required("name is not specified");
        } else if !cel::is_identifier(&variable.name) {
            at.child("name").invalid(&variable.name, "must be a valid CEL identifier");
        }
        match declared.add_variable(variable) {
            _ if variable.expression.trim().is_empty() => at.child("expression").required(NO_EXPRESSION),
            Err(why) => at.child("expression").invalid(&variable.expression, why),
            Ok(_) => {}
        }
    }
    declared
}

pub fn validating_policy(name: &str, spec: &PolicySpec, at: Field) {
    let declared = policy(spec, false, at);
    let (validations, annotations) = (spec.validations.items(), spec.audit_annotations.items());
    if validations.is_empty() && annotations.is_empty() {
        for field in ["validations", "auditAnnotations"] {
            at.child(field).required("validations or auditAnnotations must contain at least one item");
        }
    }
    at.each("validations", validations).for_each(|(at, it)| validation(it, &declared, at));
    if annotations.len() > MAX_ANNOTATIONS {
        let why = format!("must not have more than {MAX_ANNOTATIONS} auditAnnotations");
        at.child("auditAnnotations").invalid(annotations, why);
    }
    let mut keys = HashSet::new();
    for (at, AuditAnnotation { key, value_expression }) in at.each("auditAnnotations", annotations) {
        at.child("key").follows(&format!("{name}/{key}"), syntax::qualified_name);
        let value = at.child("valueExpression");
        if value_expression.trim().len() > MAX_ANNOTATION_BYTES {
            value.required(format!("must not exceed {MAX_ANNOTATION_BYTES} bytes in length"));
        } else {
            expression(value_expression, &declared, spec::ANNOTATION, "valueExpression is not specified", value);
        }
        at.child("key").unique(key.as_str(), &mut keys);
    }
}

fn validation(validation: &Validation, declared: &Declarations, at: Field) {
    expression(&validation.expression, declared, spec::TEST, NO_EXPRESSION, at.child("expression"));
    if let Some(source) = &validation.message_expression {
        let at = at.child("messageExpression");
        match declared.for_messages().compile(source, spec::MESSAGE) {
            _ if source.trim().is_empty() => at.invalid(source, "must be non-empty if specified"),
            Ok(_) => {}
            Err(why) => at.invalid(source, why),
        }
    }
    match validation.message.as_deref().map(str::trim) {
        Some("") => at.child("message").invalid(&validation.message, "must be non-empty if specified"),
        Some(message) if message.contains(['\n', '\r']) => {
            at.child("message").invalid(&validation.message, "must not contain line breaks");
        }
        _ => {}
    }
    at.child("reason").one_of_if_set(&validation.reason, &["Forbidden", "Invalid", "RequestEntityTooLarge"]);
}

pub fn mutating_policy(spec: &PolicySpec, at: Field) {
    let declared = policy(spec, true, at);
    if spec.mutations.items().is_empty() {
        at.child("mutations").required("mutations must contain at least one item");
    }
    at.each("mutations", spec.mutations.items()).for_each(|(at, it)| mutation(it, &declared, at));
    at.child("reinvocationPolicy").present_and_one_of(spec.reinvocation_policy.text(), &["IfNeeded", "Never"]);
}

fn mutation(mutation: &Mutation, declared: &Declarations, at: Field) {
    let chosen = mutation.patch_type.as_str();
    if !at.passes(|| at.child("patchType").present_and_one_of(chosen, &["ApplyConfiguration", "JSONPatch"])) {
        return;
    }
    let forms = [
        ("JSONPatch", "jsonPatch", mutation.json_patch.is_some()),
        ("ApplyConfiguration", "applyConfiguration", mutation.apply_configuration.is_some()),
    ];
    for (form, field, is_given) in forms {
        let (at, (source, wanted)) = (at.child(field), spec::patch(mutation));
        match (form == chosen, is_given) {
            (true, true) => expression(source, declared, wanted, "", at.child("expression")),
            (true, false) => at.required(format!("must be specified when patchType is {chosen}")),
            (false, true) => {
                at.invalid(format!("{{{field}}}"), format!("must not be specified when patchType is {chosen}"))
            }
            (false, false) => {}
        }
    }
}

fn param_kind(kind: &ParamKind, at: Field) {
    let (api_version, at_version) = (kind.api_version.text(), at.child("apiVersion"));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if version.contains('/') {
        at_version.invalid(api_version, format!("unexpected GroupVersion string: {api_version}"));
    } else if at_version.present(api_version) {
        if !group.is_empty() {
            at_version.follows(group, syntax::dns_subdomain);
        }
        match version {
            "" => at_version.invalid(api_version, "version must be specified"),
            _ => at_version.follows(version, syntax::dns_label),
        }
    }
    if at.child("kind").present(kind.kind.text()) {
        for why in syntax::dns_label(&kind.kind.text().to_lowercase()) {
            at.child("kind").invalid(&kind.kind, format!("may have mixed case, but should otherwise match: {why}"));
        }
    }
}

fn match_resources(resources: &MatchResources, is_mutating: bool, at: Field) {
    at.child("matchPolicy").one_of_if_set(&resources.match_policy, &["Equivalent", "Exact"]);
    for (field, labels) in
        [("namespaceSelector", &resources.namespace_selector), ("objectSelector", &resources.object_selector)]
    {
        labels.iter().for_each(|labels| selector::validate(labels, at.child(field)));
    }
    for (at, rule) in at.each("resourceRules", resources.resource_rules.items()) {
        named_rule(rule, at);
        for (at, operation) in at.each("operations", rule.operations.items()) {
            if is_mutating && operation == "DELETE" {
                at.not_supported(operation, &["*", "CONNECT", "CREATE", "UPDATE"]);
            }
        }
    }
    at.each("excludeResourceRules", resources.exclude_resource_rules.items()).for_each(|(at, it)| named_rule(it, at));
}

fn named_rule(rule: &NamedRuleWithOperations, at: Field) {
    let mut names = HashSet::new();
    for (at, name) in at.each("resourceNames", rule.resource_names.items()) {
        at.follows(name, syntax::path_segment);
        at.unique(name.as_str(), &mut names);
    }
    let NamedRuleWithOperations { api_groups, api_versions, operations, resources, scope, .. } = rule.clone();
    validate_rule(&RuleWithOperations { api_groups, api_versions, operations, resources, scope }, at);
}

pub fn binding(spec: &BindingSpec, is_mutating: bool, at: Field) {
    at.child("policyName").present_and_follows(spec.policy_name.text(), syntax::dns_subdomain);
    spec.param_ref.iter().for_each(|reference| param_ref(reference, at.child("paramRef")));
    spec.match_resources.iter().for_each(|it| match_resources(it, is_mutating, at.child("matchResources")));
    if is_mutating {
        return;
    }
    let (actions, mut seen) = (spec.validation_actions.items(), HashSet::new());
    for (at, action) in at.each("validationActions", actions) {
        at.one_of(action, &["Audit", "Deny", "Warn"]);
        at.unique(action.as_str(), &mut seen);
    }
    if actions.is_empty() {
        at.child("validationActions").required("at least one validation action is required");
    } else if seen.contains("Deny") && seen.contains("Warn") {
        let why = "must not contain both Deny and Warn (repeating the same validation failure information in the \
                   API response and headers serves no purpose)";
        at.child("validationActions").invalid(actions, why);
    }
}

fn param_ref(reference: &ParamRef, at: Field) {
    at.child("name").follows_if_set(&reference.name, syntax::path_segment);
    reference.selector.iter().for_each(|labels| selector::validate(labels, at.child("selector")));
    match (&reference.name, &reference.selector) {
        (Some(_), Some(_)) => {
            for field in ["name", "selector"] {
                at.child(field).forbidden("name and selector are mutually exclusive");
            }
        }
        (None, None) => at.required("one of name or selector must be specified"),
        _ => {}
    }
    at.child("parameterNotFoundAction")
        .present_and_one_of(reference.parameter_not_found_action.text(), &["Deny", "Allow"]);
}
