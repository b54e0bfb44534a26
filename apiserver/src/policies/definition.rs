//! A stored policy or binding, ready for use. Expressions are compiled for the first write that concerns them.

use std::sync::OnceLock;

use k8s_openapi::api::admissionregistration::v1::{MatchResources, NamedRuleWithOperations, ParamRef};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::spec::{self, BindingSpec, PolicySpec};
use super::{Conditions, Declarations};
use crate::admission::review::{Matcher, selector};
use crate::cel::{Program, Variables};
use crate::kinds::zero::{Items, Text};

#[derive(Deserialize)]
struct Named<S> {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: S,
}

pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    pub matcher: Matcher,
    programs: OnceLock<Programs>,
}

/// Each list runs beside the one in the spec.
pub struct Programs {
    pub conditions: Conditions,
    pub variables: Variables,
    pub validations: Vec<(Expression, Option<Expression>)>,
    pub annotations: Vec<Expression>,
    pub mutations: Vec<Expression>,
}

pub struct Expression {
    pub source: String,
    pub program: Result<Program, String>,
}

pub struct Binding {
    pub name: String,
    pub policy: String,
    pub params: Option<ParamRef>,
    pub matcher: Matcher,
    pub actions: Vec<String>,
}

fn matcher(resources: &MatchResources) -> Matcher {
    Matcher {
        rules: resources.resource_rules.items().to_vec(),
        exclusions: resources.exclude_resource_rules.items().to_vec(),
        takes_equivalents: resources.match_policy.text() != "Exact",
        namespaces: selector(&resources.namespace_selector),
        objects: selector(&resources.object_selector),
    }
}

impl Policy {
    pub fn read(json: &[u8]) -> serde_json::Result<Self> {
        let Named::<PolicySpec> { metadata, spec } = serde_json::from_slice(json)?;
        let matcher = spec.match_constraints.as_ref().map(matcher).unwrap_or_default();
        Ok(Self { name: metadata.name.unwrap_or_default(), spec, matcher, programs: OnceLock::new() })
    }

    /// A first look, which spares the writes of other resources the making of a review.
    pub fn may_concern(&self, plural: &str) -> bool {
        let mut patterns = self.matcher.rules.iter().flat_map(|rule| rule.resources.items());
        patterns.any(|pattern| pattern.split('/').next().is_some_and(|name| name == "*" || name == plural))
    }

    pub fn ignores_errors(&self) -> bool {
        self.spec.failure_policy.text() == "Ignore"
    }

    pub fn programs(&self) -> &Programs {
        self.programs.get_or_init(|| {
            let spec = &self.spec;
            let mut declared = Declarations::new(spec.param_kind.is_some());
            let conditions = Conditions::new(spec.match_conditions.items(), &declared);
            declared.open_variables(spec.mutations.is_some());
            let variables = spec.variables.items().iter().map(|it| (it.name.clone(), declared.add_variable(it)));
            let variables = variables.collect();
            let validations = spec.validations.items().iter().map(|it| {
                let message =
                    it.message_expression.as_ref().map(|it| declared.for_messages().expression(it, spec::MESSAGE));
                (declared.expression(&it.expression, spec::TEST), message)
            });
            let annotations = spec.audit_annotations.items().iter();
            let mutations = spec.mutations.items().iter().map(spec::patch);
            Programs {
                conditions,
                variables,
                validations: validations.collect(),
                annotations: annotations
                    .map(|it| declared.expression(&it.value_expression, spec::ANNOTATION))
                    .collect(),
                mutations: mutations.map(|(source, wanted)| declared.expression(source, wanted)).collect(),
            }
        })
    }
}

impl Binding {
    pub fn read(json: &[u8]) -> serde_json::Result<Self> {
        let Named::<BindingSpec> { metadata, spec } = serde_json::from_slice(json)?;
        let mut matcher = matcher(&spec.match_resources.unwrap_or_default());
        if matcher.rules.is_empty() {
            let any = |pattern: &str| Some(vec![pattern.to_owned()]);
            matcher.rules.push(NamedRuleWithOperations {
                api_groups: any("*"),
                api_versions: any("*"),
                operations: any("*"),
                resources: any("*/*"),
                ..NamedRuleWithOperations::default()
            });
        }
        Ok(Self {
            name: metadata.name.unwrap_or_default(),
            policy: spec.policy_name.unwrap_or_default(),
            params: spec.param_ref,
            actions: spec.validation_actions.unwrap_or_default(),
            matcher,
        })
    }
}
