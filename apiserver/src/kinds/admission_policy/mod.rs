//! Validating and mutating admission policies, and the bindings that put them in force.

pub mod validation;

use k8s_openapi::api::admissionregistration::v1::{
    MatchResources, MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::table::Printer;
use super::typed::{Rules, advance_generation};
use super::zero::{Items, Text, fill};
use super::{Kind, Part, Subresource};
use crate::admission::review::selector;
use crate::policies::spec::{BindingSpec, PolicySpec};
use crate::validation::{Field, conditions};

const UNSET: &str = "<unset>";

/// The mutating policy and its binding, then the validating ones.
pub fn kinds() -> [Kind; 4] {
    let validating = Kind { subresources: vec![Subresource::Status], ..Kind::of::<ValidatingAdmissionPolicy>() };
    let kinds = [
        Kind::of::<MutatingAdmissionPolicy>(),
        Kind::of::<MutatingAdmissionPolicyBinding>(),
        validating,
        Kind::of::<ValidatingAdmissionPolicyBinding>(),
    ];
    kinds.map(|kind| Kind { categories: vec!["api-extensions".into()], unconditional_update: false, ..kind })
}

/// A spec in the form that both families share.
fn shared<S: DeserializeOwned + Default>(spec: &impl Serialize) -> S {
    serde_json::to_value(spec).and_then(serde_json::from_value).unwrap_or_default()
}

fn set_match_defaults(resources: &mut Option<MatchResources>) {
    let Some(resources) = resources else { return };
    fill(&mut resources.match_policy, "Equivalent");
    resources.namespace_selector.get_or_insert_default();
    resources.object_selector.get_or_insert_default();
    let rules = resources.resource_rules.items_mut().iter_mut().chain(resources.exclude_resource_rules.items_mut());
    rules.for_each(|rule| fill(&mut rule.scope, "*"));
}

fn param_kind(spec: PolicySpec) -> Value {
    spec.param_kind.map_or(UNSET.into(), |it| format!("{}/{}", it.api_version.text(), it.kind.text()).into())
}

fn param_ref(spec: BindingSpec) -> Value {
    let Some(reference) = spec.param_ref else { return UNSET.into() };
    match (&reference.name, reference.namespace.as_deref()) {
        (Some(name), namespace) => format!("{}/{name}", namespace.unwrap_or("*")).into(),
        (None, _) => selector(&reference.selector).to_string().into(),
    }
}

impl Rules for ValidatingAdmissionPolicy {
    const NAMESPACED: bool = false;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::integer("Validations", "How many it has.", |it, _| {
            it.spec.as_ref().map_or(0, |spec| spec.validations.items().len()).into()
        }),
        Printer::<Self>::text("ParamKind", "The kind of its parameters.", |it, _| param_kind(shared(&it.spec))),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        let spec = self.spec.get_or_insert_default();
        fill(&mut spec.failure_policy, "Fail");
        set_match_defaults(&mut spec.match_constraints);
        self.status.get_or_insert_default();
    }

    fn prepare_create(&mut self) {
        (self.status, self.metadata.generation) = (Some(Default::default()), Some(1));
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part == Part::Status {
            return self.spec.clone_from(&old.spec);
        }
        self.status.clone_from(&old.status);
        if self.spec != old.spec {
            advance_generation(&mut self.metadata);
        }
    }

    fn validate(&self, at: Field) {
        validation::validating_policy(self.metadata.name.text(), &shared(&self.spec), at.child("spec"));
    }

    fn validate_update(&self, part: Part, _old: &Self, at: Field) {
        let Some(status) = self.status.as_ref().filter(|_| part == Part::Status) else { return self.validate(at) };
        let at = at.child("status");
        conditions::validate(status.conditions.items(), at);
        let warnings = status.type_checking.as_ref().map(|it| it.expression_warnings.items()).unwrap_or_default();
        for (at, warning) in at.each("typeChecking.expressionWarnings", warnings) {
            at.child("warning").present(&warning.warning);
            at.child("fieldRef").present(warning.field_ref.trim());
        }
    }
}

/// What the three kinds without a status have in common.
macro_rules! generations {
    () => {
        const NAMESPACED: bool = false;
        const FINALIZERS_NEED_DOMAIN: bool = false;

        fn prepare_create(&mut self) {
            self.metadata.generation = Some(1);
        }

        fn prepare_update(&mut self, _part: Part, old: &Self) {
            if self.spec != old.spec {
                advance_generation(&mut self.metadata);
            }
        }
    };
}

macro_rules! binding_columns {
    () => {
        const COLUMNS: &'static [Printer<Self>] = &[
            Printer::NAME,
            Printer::<Self>::text("PolicyName", "The policy that it puts in force.", |it, _| {
                shared::<BindingSpec>(&it.spec).policy_name.text().into()
            }),
            Printer::<Self>::text("ParamRef", "The policy's parameters.", |it, _| param_ref(shared(&it.spec))),
            Printer::AGE,
        ];
    };
}

impl Rules for MutatingAdmissionPolicy {
    generations!();
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::integer("Mutations", "How many it has.", |it, _| {
            it.spec.as_ref().map_or(0, |spec| spec.mutations.items().len()).into()
        }),
        Printer::<Self>::text("ParamKind", "The kind of its parameters.", |it, _| param_kind(shared(&it.spec))),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        let spec = self.spec.get_or_insert_default();
        fill(&mut spec.failure_policy, "Fail");
        set_match_defaults(&mut spec.match_constraints);
    }

    fn validate(&self, at: Field) {
        validation::mutating_policy(&shared(&self.spec), at.child("spec"));
    }
}

impl Rules for ValidatingAdmissionPolicyBinding {
    generations!();
    binding_columns!();

    fn set_defaults(&mut self) {
        set_match_defaults(&mut self.spec.match_resources);
    }

    fn validate(&self, at: Field) {
        validation::binding(&shared(&self.spec), false, at.child("spec"));
    }
}

impl Rules for MutatingAdmissionPolicyBinding {
    generations!();
    binding_columns!();

    fn set_defaults(&mut self) {
        set_match_defaults(&mut self.spec.get_or_insert_default().match_resources);
    }

    fn validate(&self, at: Field) {
        validation::binding(&shared(&self.spec), true, at.child("spec"));
    }
}
