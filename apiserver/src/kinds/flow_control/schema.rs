//! FlowSchemas: which requests belong to a priority level.

use coracle_api::ObjectExt;
use k8s_openapi::api::flowcontrol::v1::{
    FlowSchema, FlowSchemaCondition, PolicyRulesWithSubjects, ResourcePolicyRule, Subject,
};
use serde_json::{Value, json};

use super::{CATCH_ALL, EXEMPT, validate_conditions};
use crate::kinds::parts::{Differs, Status, generation, status};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text, fill};
use crate::kinds::{Kind, Subresource};
use crate::validation::{Field, syntax};

const LAST_PRECEDENCE: i32 = 10_000;
const VERBS: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];

pub fn kind() -> Kind {
    Kind {
        subresources: vec![Subresource::Status],
        system_objects: || {
            [EXEMPT, CATCH_ALL].map(|name| json!({"metadata": {"name": name}, "spec": fixed_spec(name)})).into()
        },
        ..Kind::of::<FlowSchema>()
    }
}

fn fixed_spec(name: &str) -> Option<Value> {
    let (precedence, groups): (i32, &[&str]) = match name {
        EXEMPT => (1, &["system:masters"]),
        CATCH_ALL => (LAST_PRECEDENCE, &["system:unauthenticated", "system:authenticated"]),
        _ => return None,
    };
    let rule = json!({
        "subjects": Vec::from_iter(groups.iter().map(|name| json!({"kind": "Group", "group": {"name": name}}))),
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
    });
    let mut spec =
        json!({"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": precedence, "rules": [rule]});
    if name == CATCH_ALL {
        spec["distinguisherMethod"] = json!({"type": "ByUser"});
    }
    Some(spec)
}

fn conditions(schema: &FlowSchema) -> &[FlowSchemaCondition] {
    schema.status.as_ref().map_or(&[], |status| status.conditions.items())
}

impl Rules for FlowSchema {
    const STATUS: Option<Status<Self>> = status!(None);
    const STATUS_WRITES_METADATA: bool = false;
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = super::STORED_ONLY;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("PriorityLevel", "The level of its requests.", |schema, _| {
            schema.spec.priority_level_configuration.name.as_str().into()
        }),
        Printer::<Self>::text("MatchingPrecedence", "The lowest that matches is chosen.", |schema, _| {
            schema.spec.matching_precedence.into()
        }),
        Printer::<Self>::text("DistinguisherMethod", "What divides its requests into flows.", |schema, _| {
            schema.spec.distinguisher_method.as_ref().map_or("<none>", |method| &method.type_).into()
        }),
        Printer::AGE,
        Printer::<Self>::text("MissingPL", "Whether its level is missing.", |schema, _| {
            conditions(schema).iter().find(|it| it.type_ == "Dangling").map_or("?", |it| it.status.text()).into()
        }),
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.spec.matching_precedence, 1000);
    }

    fn validate(&self, root: Field) {
        let (spec, at) = (&self.spec, root.child("spec"));
        let (precedence, precedence_at) = (spec.matching_precedence.unwrap_or(0), at.child("matchingPrecedence"));
        if precedence <= 0 {
            precedence_at.invalid(precedence, "must be a positive value");
        } else if precedence > LAST_PRECEDENCE {
            precedence_at.invalid(precedence, format!("must not be greater than {LAST_PRECEDENCE}"));
        } else if precedence == 1 && self.name() != EXEMPT {
            precedence_at.invalid(precedence, "only the schema named 'exempt' may have matchingPrecedence 1");
        }
        if let Some(method) = &spec.distinguisher_method {
            at.child("distinguisherMethod.type").one_of(&method.type_, &["ByNamespace", "ByUser"]);
        }
        match spec.priority_level_configuration.name.as_str() {
            "" => at.child("priorityLevelConfiguration.name").required("must reference a priority level"),
            level => at.child("priorityLevelConfiguration.name").follows(level, syntax::dns_subdomain),
        }
        at.each("rules", spec.rules.items()).for_each(|(at, rule)| validate_rule(rule, at));
        if fixed_spec(self.name()).is_some_and(|fixed| fixed != json!(spec)) {
            at.invalid(spec, format!("spec of '{}' must equal the fixed value", self.name()));
        }
        validate_conditions(&Vec::from_iter(conditions(self).iter().map(|it| &it.type_)), root);
    }
}

fn validate_rule(rule: &PolicyRulesWithSubjects, at: Field) {
    if rule.subjects.is_empty() {
        at.child("subjects").required("subjects must contain at least one value");
    }
    at.each("subjects", &rule.subjects).for_each(|(at, subject)| validate_subject(subject, at));
    if rule.resource_rules.is_none() && rule.non_resource_rules.is_none() {
        at.required("at least one of resourceRules and nonResourceRules has to be non-empty");
    }
    at.each("resourceRules", rule.resource_rules.items()).for_each(|(at, rule)| validate_resources(rule, at));
    for (at, rule) in at.each("nonResourceRules", rule.non_resource_rules.items()) {
        validate_verbs(&rule.verbs, at.child("verbs"));
        let if_empty = "nonResourceURLs must contain at least one value";
        let urls = named(&rule.non_resource_urls, "non-resource URLs", if_empty, at.child("nonResourceURLs"));
        at.each("nonResourceURLs", urls).for_each(|(at, url)| at.follows(url, url_pattern));
    }
}

fn validate_subject(subject: &Subject, at: Field) {
    let members = [
        ("Group", "group", subject.group.as_ref().map(|it| &it.name)),
        ("ServiceAccount", "serviceAccount", subject.service_account.as_ref().map(|it| &it.name)),
        ("User", "user", subject.user.as_ref().map(|it| &it.name)),
    ];
    if !at.passes(|| at.child("kind").one_of(&subject.kind, &members.map(|(kind, ..)| kind))) {
        return;
    }
    for (kind, field, name) in members {
        match (kind == subject.kind, name, at.child(field)) {
            (true, None, at) => at.required(format!("{field} is required when subject kind is '{kind}'")),
            (true, Some(name), at) if name.is_empty() => at.child("name").required(""),
            (false, Some(_), at) => at.forbidden(format!("{field} is forbidden when subject kind is not '{kind}'")),
            _ => {}
        }
    }
    let Some(account) = subject.service_account.as_ref().filter(|_| subject.kind == "ServiceAccount") else { return };
    if !matches!(account.name.as_str(), "" | "*") {
        at.child("serviceAccount.name").follows(&account.name, syntax::dns_subdomain);
    }
    at.child("serviceAccount.namespace").present_and_follows(&account.namespace, syntax::dns_label);
}

/// Validates a list that holds either `*` alone or some names, and returns the names.
fn named<'a>(list: &'a [String], what: &str, if_empty: &str, at: Field) -> &'a [String] {
    if list.is_empty() {
        at.required(if_empty);
    }
    if !list.iter().any(|item| item == "*") {
        return list;
    }
    if list.len() > 1 {
        at.invalid(list, format!("if '*' is present, must not specify other {what}"));
    }
    &[]
}

fn validate_verbs(verbs: &[String], at: Field) {
    if named(verbs, "verbs", "verbs must contain at least one value", at).iter().any(|it| !VERBS.contains(&it.as_str()))
    {
        at.not_supported(verbs, VERBS);
    }
}

fn validate_resources(rule: &ResourcePolicyRule, at: Field) {
    validate_verbs(&rule.verbs, at.child("verbs"));
    named(&rule.api_groups, "api groups", "resource rules must supply at least one api group", at.child("apiGroups"));
    named(&rule.resources, "resources", "resource rules must supply at least one resource", at.child("resources"));
    if rule.namespaces.is_some() || rule.cluster_scope != Some(true) {
        let if_empty = "resource rules that are not cluster scoped must supply at least one namespace";
        let namespaces = named(rule.namespaces.items(), "namespaces", if_empty, at.child("namespaces"));
        at.each("namespaces", namespaces).for_each(|(at, name)| at.follows(name, syntax::dns_label));
    }
}

fn url_pattern(url: &str) -> Vec<String> {
    let problem = match url {
        "" => "must not be empty",
        _ if !url.starts_with('/') => "must start with slash",
        _ if url.contains(' ') => "must not contain white-space",
        _ if url.contains("//") => "must not contain double slash",
        _ if url.strip_suffix("/*").unwrap_or(url).contains('*') => "wildcard can only do suffix matching",
        _ => return Vec::new(),
    };
    vec![problem.into()]
}
