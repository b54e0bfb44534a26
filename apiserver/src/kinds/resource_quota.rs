//! ResourceQuotas: the most that a namespace's objects may use together.

use std::collections::BTreeMap;

use coracle_api::quota;
use coracle_api::resources::Resources;
use k8s_openapi::api::core::v1::{ResourceQuota, ResourceQuotaSpec, ResourceQuotaStatus, ScopeSelector};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::Value;

use super::parts::{Status, status};
use super::pod::defaults::round_to_milli;
use super::table::Printer;
use super::typed::Rules;
use super::zero::{Entries, Items};
use super::{Kind, Part, Subresource};
use crate::validation::{Field, resources};

const OF_PODS: &[&str] = &["pods", "cpu", "memory", "limits.cpu", "limits.memory", "requests.cpu", "requests.memory"];
/// Each scope, with the standard resources that a quota may limit within it.
const SCOPES: [(&str, &[&str]); 7] = [
    ("Terminating", OF_PODS),
    ("NotTerminating", OF_PODS),
    ("BestEffort", &["pods"]),
    ("NotBestEffort", OF_PODS),
    ("CrossNamespacePodAffinity", OF_PODS),
    ("PriorityClass", OF_PODS),
    ("VolumeAttributesClass", &["persistentvolumeclaims", "requests.storage"]),
];
const MISAPPLIED: &str = "unsupported scope applied to resource";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["quota".into()],
        subresources: vec![Subresource::Status],
        delete_returns_object: true,
        ..Kind::of::<ResourceQuota>()
    }
}

/// As `pods: 1/2, services: 0/5`.
fn fullness(quota: &ResourceQuota, of_limits: bool) -> Value {
    let Some(status) = &quota.status else { return "".into() };
    let [hard, used] = [&status.hard, &status.used].map(|list| Resources::from_list(list.as_ref()));
    let shown = hard.iter().filter(|(name, _)| name.starts_with("limits.") == of_limits);
    Vec::from_iter(shown.map(|(name, hard)| format!("{name}: {}/{hard}", used.get(name)))).join(", ").into()
}

impl Rules for ResourceQuota {
    const STATUS: Option<Status<Self>> = status!(Some(Default::default()));
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::text("Request", "The requests and objects in use, and allowed.", |quota, _| fullness(quota, false)),
        Printer::text("Limit", "The limits in use, and allowed.", |quota, _| fullness(quota, true)),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        let ResourceQuotaStatus { hard, used } = self.status.get_or_insert_default();
        [&mut self.spec.get_or_insert_default().hard, hard, used].into_iter().for_each(round_to_milli);
    }

    fn validate(&self, at: Field) {
        let (Some(spec), at) = (&self.spec, at.child("spec")) else { return };
        validate_amounts(spec.hard.entries(), at.child("hard"));
        let scopes = spec.scopes.items();
        for scope in scopes {
            match suits(scope, spec) {
                None => at.child("scopes").invalid(scopes, "unsupported scope"),
                Some(false) => at.child("scopes").invalid(scopes, MISAPPLIED),
                Some(true) => {}
            }
        }
        validate_agreement(&Vec::from_iter(scopes.iter().map(String::as_str)), at.child("scopes"));
        if let Some(selector) = &spec.scope_selector {
            validate_selector(selector, spec, at.child("scopeSelector.matchExpressions"));
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if let Some(status) = self.status.as_ref().filter(|_| part == Part::Status) {
            validate_amounts(status.hard.entries(), at.child("status.hard"));
            return validate_amounts(status.used.entries(), at.child("status.used"));
        }
        self.validate(at);
        let [new, old] = [self, old].map(|quota| quota.spec.as_ref().map_or(&[][..], |spec| spec.scopes.items()));
        if new.iter().any(|scope| !old.contains(scope)) || old.iter().any(|scope| !new.contains(scope)) {
            at.child("spec.scopes").immutable(new, old);
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let hard = quota::hard(self);
        let inverted = |resource: &str| {
            let requests = [format!("requests.{resource}"), resource.to_owned()];
            let (name, request) = requests.into_iter().find_map(|name| hard.find(&name).map(|it| (name, it)))?;
            let limit = hard.find(&format!("limits.{resource}")).filter(|limit| request > *limit && old.is_none())?;
            Some(format!("ResourceQuota {name} ({request}) should be less than limits.{resource} ({limit})"))
        };
        ["cpu", "memory", "ephemeral-storage"].into_iter().filter_map(inverted).collect()
    }
}

fn validate_amounts(amounts: &BTreeMap<String, Quantity>, at: Field) {
    for (name, amount) in amounts {
        resources::any_resource(name, at.key(name));
        if !name.contains('/') && !resources::is_standard_in_quotas(name) {
            at.key(name).invalid(name, "must be a standard resource for quota");
        }
        resources::amount(name, amount, at.key(name));
    }
}

/// Whether everything that the quota limits can be within `scope`, if there is such a scope.
fn suits(scope: &str, spec: &ResourceQuotaSpec) -> Option<bool> {
    let (_, allowed) = SCOPES.iter().find(|(name, _)| *name == scope)?;
    Some(spec.hard.entries().keys().all(|name| !resources::is_standard_in_quotas(name) || allowed.contains(&&**name)))
}

fn validate_agreement(scopes: &[&str], at: Field) {
    for opposites in [["BestEffort", "NotBestEffort"], ["Terminating", "NotTerminating"]] {
        if opposites.iter().all(|scope| scopes.contains(scope)) {
            at.invalid(scopes, "conflicting scopes");
        }
    }
}

fn validate_selector(selector: &ScopeSelector, spec: &ResourceQuotaSpec, at: Field) {
    let expressions = selector.match_expressions.items();
    for expression in expressions {
        let (scope, operator, values) = (&expression.scope_name, &expression.operator, expression.values.items());
        match suits(scope, spec) {
            None => at.child("scopeName").invalid(scope, "unsupported scope"),
            Some(false) => at.invalid(selector, MISAPPLIED),
            Some(true) => {}
        }
        if suits(scope, spec).is_some() && !scope.ends_with("Class") && operator != "Exists" {
            let why = "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, \
                ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or \
                ResourceQuotaScopeCrossNamespacePodAffinity";
            at.child("operator").invalid(operator, why);
        }
        match operator.as_str() {
            "In" | "NotIn" if values.is_empty() => {
                at.child("values")
                    .required("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector");
            }
            "Exists" | "DoesNotExist" if !values.is_empty() => {
                let why = "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector";
                at.child("values").invalid(values, why);
            }
            "In" | "NotIn" | "Exists" | "DoesNotExist" => {}
            _ => at.child("operator").invalid(operator, "not a valid selector operator"),
        }
    }
    validate_agreement(&Vec::from_iter(expressions.iter().map(|it| it.scope_name.as_str())), at);
}
