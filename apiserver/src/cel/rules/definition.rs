//! What is asked of rules when their definition is written: that they compile, that they cannot cost too much, and
//! that the defaults keep them.

use std::cmp::Reverse;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::ValidationRule;
use serde::Serialize;
use serde_json::Value as Json;

use super::schema::{Node, REQUEST_BYTES};
use super::{Rule, Rules, defaults};
use crate::kinds::zero::Text;
use crate::validation::Field;

/// For one rule, over all the places in an object where it applies.
const RULE_LIMIT: u64 = 10_000_000;
const SCHEMA_LIMIT: u64 = 100_000_000;
const REASONS: [&str; 4] = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];

/// `at` is the `openAPIV3Schema`, which should be structural: upstream compiles no rule of a schema that is not.
pub fn check(schema: &Json, at: Field) {
    let Rules(Some(root)) = Rules::new(schema) else { return };
    if !at.passes(|| defaults::check(&root, schema, at)) {
        return;
    }
    let mut costs = Vec::new();
    visit(&root, Place { repeats: Some(1), uncorrelatable: None }, &mut costs, at);
    let total = costs.iter().fold(0, |total: u64, (cost, _)| total.saturating_add(*cost));
    if total > SCHEMA_LIMIT {
        costs.sort_by_key(|(cost, _)| Reverse(*cost));
        let own = format!("{at}.");
        for (_, path) in costs.iter().take(4).filter(|(cost, _)| *cost >= SCHEMA_LIMIT / 100) {
            at.child(path.strip_prefix(&own).unwrap_or(path))
                .forbidden("contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema");
        }
        let what = "x-kubernetes-validations estimated rule cost total for entire OpenAPIv3 schema";
        at.forbidden(excess(what, total, SCHEMA_LIMIT));
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    /// How often it can occur in one object, if the schema bounds that.
    repeats: Option<u64>,
    /// The list around it whose items cannot be matched with their former selves.
    uncorrelatable: Option<&'a str>,
}

fn visit(node: &Node, place: Place, costs: &mut Vec<(u64, String)>, at: Field) {
    if !node.leads_to_rules {
        return;
    }
    let rules = || at.each("x-kubernetes-validations", &node.rules);
    if at.passes(|| rules().for_each(|(at, rule)| check_form(rule, at))) {
        let repeats = place.repeats.unwrap_or(REQUEST_BYTES / (node.min_bytes + 1));
        rules().for_each(|(at, rule)| check_meaning(rule, repeats, place.uncorrelatable, costs, at));
    }
    for (name, child) in &node.properties {
        visit(child, place, costs, at.child("properties").key(name));
    }
    let Some(child) = &node.elements else { return };
    let repeats = place.repeats.zip(node.max_elements).map(|(outer, own)| outer.saturating_mul(own));
    if node.type_name == "array" {
        let path = node.keys.is_empty().then(|| at.to_string());
        let uncorrelatable = place.uncorrelatable.or(path.as_deref());
        visit(child, Place { repeats, uncorrelatable }, costs, at.child("items"));
    } else {
        visit(child, Place { repeats, ..place }, costs, at.child("additionalProperties"));
    }
}

fn check_form(rule: &Rule, at: Field) {
    let (source, message) = (&rule.source, rule.source.message.text());
    let is_blank = |text: &str| !text.is_empty() && text.trim().is_empty();
    let has_lines = |text: &str| text.trim().contains(['\n', '\r']);
    if source.rule.trim().is_empty() {
        at.child("rule").required("rule is not specified");
    } else if is_blank(message) {
        at.child("message").invalid(message, "must be non-empty if specified");
    } else if has_lines(message) {
        at.child("message").invalid(message, "must not contain line breaks");
    } else if has_lines(&source.rule) && message.is_empty() {
        at.child("message").required("message must be specified if rule contains line breaks");
    }
    if is_blank(source.message_expression.text()) {
        at.child("messageExpression").required("messageExpression must be non-empty if specified");
    }
    at.child("reason").one_of_if_set(&source.reason, &REASONS);
    if rule.field_path.is_none() {
        at.child("fieldPath").invalid(&source.field_path, "must be a valid path");
    }
}

fn check_meaning(rule: &Rule, repeats: u64, uncorrelatable: Option<&str>, costs: &mut Vec<(u64, String)>, at: Field) {
    let programs = [("rule", Some(&rule.program), repeats), ("messageExpression", rule.message.as_ref(), 1)];
    for (field, program, repeats) in programs {
        let at = at.child(field);
        match program {
            Some(Ok(program)) => {
                let cost = program.estimate.saturating_mul(repeats);
                if cost > RULE_LIMIT {
                    at.forbidden(excess(&format!("estimated {field} cost"), cost, RULE_LIMIT));
                }
                costs.push((cost, at.to_string()));
            }
            Some(Err(why)) => at.invalid(Shown::of(&rule.source), why),
            None => {}
        }
    }
    let is_transition = rule.program.as_ref().is_ok_and(|program| program.reads("oldSelf"));
    if let (true, Some(list)) = (is_transition, uncorrelatable) {
        let why = format!("oldSelf cannot be used on the uncorrelatable portion of the schema within {list}");
        at.child("rule").invalid(&rule.source.rule, why);
    } else if let (false, Some(optional)) = (is_transition, rule.source.optional_old_self) {
        at.child("optionalOldSelf").invalid(optional, "may not be set if oldSelf is not used in rule");
    }
}

/// A rule as upstream's errors show it.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    rule: &'a str,
    message: &'a str,
    message_expression: &'a str,
    reason: Option<&'a str>,
    field_path: &'a str,
    optional_old_self: Option<bool>,
}

impl<'a> Shown<'a> {
    fn of(it: &'a ValidationRule) -> Self {
        Self {
            rule: &it.rule,
            message: it.message.text(),
            message_expression: it.message_expression.text(),
            reason: it.reason.as_deref(),
            field_path: it.field_path.text(),
            optional_old_self: it.optional_old_self,
        }
    }
}

fn excess(what: &str, cost: u64, limit: u64) -> String {
    let factor = match cost as f64 / limit as f64 {
        factor if factor > 100.0 => "more than 100".to_owned(),
        factor if factor < 1.5 => format!("{factor:.6}"),
        factor => format!("{factor:.1}"),
    };
    format!(
        "{what} exceeds budget by factor of {factor}x (try simplifying the rule, or adding maxItems, maxProperties, \
         and maxLength where arrays, maps, and strings are declared)"
    )
}
