//! Selectors of labels and of nodes.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Field, metadata, syntax};
use crate::zero::{Entries, Items};

pub fn validate(selector: &LabelSelector, at: Field) {
    metadata::labels(selector.match_labels.entries(), at.child("matchLabels"));
    for (at, expression) in at.each("matchExpressions", selector.match_expressions.items()) {
        operands(&expression.operator, expression.values.items(), at);
        at.child("key").follows(&expression.key, syntax::qualified_name);
        label_values(expression.values.items(), at);
    }
}

/// Values that no label can have are refused only in a term that is `required`.
pub fn node_term(term: &NodeSelectorTerm, required: bool, at: Field) {
    for (at, expression) in at.each("matchExpressions", term.match_expressions.items()) {
        let values = expression.values.items();
        match expression.operator.as_str() {
            "Gt" | "Lt" if values.len() == 1 => {}
            "Gt" | "Lt" => {
                at.child("values").required("must be specified single value when `operator` is 'Lt' or 'Gt'")
            }
            operator => operands(operator, values, at),
        }
        at.child("key").follows(&expression.key, syntax::qualified_name);
        if required {
            label_values(values, at);
        }
    }
    for (at, expression) in at.each("matchFields", term.match_fields.items()) {
        node_field(expression, at);
    }
}

fn node_field(expression: &NodeSelectorRequirement, at: Field) {
    let values = expression.values.items();
    if !matches!(expression.operator.as_str(), "In" | "NotIn") {
        at.child("operator").invalid(&expression.operator, "not a valid selector operator");
    } else if values.len() != 1 {
        at.child("values")
            .required("must be only one value when `operator` is 'In' or 'NotIn' for node field selector");
    }
    if expression.key == "metadata.name" {
        at.each("values", values).for_each(|(at, name)| at.follows(name, syntax::dns_subdomain));
    } else {
        at.child("key").invalid(&expression.key, "not a valid field selector key");
    }
}

fn operands(operator: &str, values: &[String], at: Field) {
    match operator {
        "In" | "NotIn" if values.is_empty() => {
            at.child("values").required("must be specified when `operator` is 'In' or 'NotIn'");
        }
        "Exists" | "DoesNotExist" if !values.is_empty() => {
            at.child("values").forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
        }
        "In" | "NotIn" | "Exists" | "DoesNotExist" => {}
        _ => at.child("operator").invalid(operator, "not a valid selector operator"),
    }
}

fn label_values(values: &[String], at: Field) {
    at.each("values", values).for_each(|(at, value)| at.follows(value, syntax::label_value));
}
