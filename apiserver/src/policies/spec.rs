//! The fields of policies and bindings. The mutating and the validating kinds share most, and are read as one.

use k8s_openapi::api::admissionregistration::v1::{
    AuditAnnotation, MatchCondition, MatchResources, Mutation, ParamKind, ParamRef, Validation, Variable,
};
use serde::Deserialize;

use crate::kinds::zero::Text;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySpec {
    pub param_kind: Option<ParamKind>,
    pub match_constraints: Option<MatchResources>,
    pub match_conditions: Option<Vec<MatchCondition>>,
    pub failure_policy: Option<String>,
    pub variables: Option<Vec<Variable>>,
    pub validations: Option<Vec<Validation>>,
    pub audit_annotations: Option<Vec<AuditAnnotation>>,
    pub mutations: Option<Vec<Mutation>>,
    pub reinvocation_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingSpec {
    pub policy_name: Option<String>,
    pub param_ref: Option<ParamRef>,
    pub match_resources: Option<MatchResources>,
    pub validation_actions: Option<Vec<String>>,
}

/// The types that each sort of expression may have.
pub const TEST: &[&str] = &["bool"];
pub const MESSAGE: &[&str] = &["string"];
pub const ANNOTATION: &[&str] = &["string", "null"];

/// A mutation's expression, and the type that it must have.
pub fn patch(mutation: &Mutation) -> (&str, &'static [&'static str]) {
    match (mutation.patch_type.as_str(), &mutation.json_patch, &mutation.apply_configuration) {
        ("JSONPatch", patch, _) => (patch.as_ref().map_or("", |it| it.expression.text()), &["list(JSONPatch)"]),
        (_, _, configuration) => (configuration.as_ref().map_or("", |it| it.expression.text()), &["Object"]),
    }
}
