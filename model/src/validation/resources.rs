//! Requests, limits and other lists of resources.

use std::collections::{BTreeMap, HashSet};

use coracle_api::quantity::Quantity;
use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;

use super::{Field, syntax};
use crate::zero::{Entries, Items, Text};

/// The amount in a decoded object, where every quantity is known to parse.
pub fn parsed(text: &QuantityText) -> Quantity {
    text.0.parse().unwrap_or_default()
}

/// Whether Kubernetes itself defines the resource, rather than a device plugin or an operator.
fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// Whether the name has no domain and yet is not one of the resources that a container can have.
fn is_unknown(name: &str) -> bool {
    !name.contains('/') && !is_huge_pages(name) && !matches!(name, "cpu" | "memory" | "ephemeral-storage")
}

/// Whether a container may request less of it than its limit.
pub fn may_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

/// The names without a domain under which a quota counts things.
const COUNTS: [&str; 9] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];

/// Whether Kubernetes defines the name, which has no domain, for quotas.
pub fn is_standard_in_quotas(name: &str) -> bool {
    let requested = name.strip_prefix("requests.");
    let bare = requested.or(name.strip_prefix("limits.")).unwrap_or(name);
    matches!(bare, "cpu" | "memory" | "ephemeral-storage")
        || requested == Some("storage")
        || is_huge_pages(requested.unwrap_or(name))
        || COUNTS.contains(&name)
}

pub fn amount(name: &str, text: &QuantityText, at: Field) {
    let amount = parsed(text);
    if amount.is_negative() {
        at.invalid(text, "must be greater than or equal to 0");
    }
    if (COUNTS.contains(&name) || (!is_native(name) && !name.starts_with("requests."))) && !amount.is_whole() {
        at.invalid(text, "must be an integer");
    }
}

/// Checks the name of a resource in a list.
pub type NameRule = fn(&str, Field);

pub fn any_resource(name: &str, at: Field) {
    let is_well_formed = at.passes(|| at.follows(name, syntax::qualified_name));
    if is_well_formed && !name.contains('/') && name != "storage" && !is_standard_in_quotas(name) {
        at.invalid(name, "must be a standard resource type or fully qualified");
    }
}

pub fn container_resource(name: &str, at: Field) {
    any_resource(name, at);
    if is_unknown(name) {
        at.invalid(name, "must be a standard resource for containers");
    } else if !is_native(name) && name.starts_with("requests.") {
        at.invalid(name, "doesn't follow extended resource name standard");
    }
}

pub fn pod_resource(name: &str, at: Field) {
    if is_unknown(name) {
        at.invalid(name, "must be a standard resource type or fully qualified");
    } else if !is_huge_pages(name) {
        at.one_of(name, &["cpu", "hugepages-", "memory"]);
    }
}

pub fn list(list: &BTreeMap<String, QuantityText>, name_rule: NameRule, at: Field) {
    for (name, text) in list {
        name_rule(name, at.key(name));
        amount(name, text, at.key(name));
        let page = name.strip_prefix("hugepages-").map(|size| size.parse().map_or(0, Quantity::value));
        if page.is_some_and(|page| page <= 0 || parsed(text).value() % page != 0) {
            at.key(name).invalid(text, format!("{} is not positive integer multiple of {name}", text.0));
        }
    }
}

/// `pod_claims` are the names in the pod's `resourceClaims`.
pub fn requirements(resources: &ResourceRequirements, name_rule: NameRule, pod_claims: &HashSet<&str>, at: Field) {
    let (limits, requests) = (resources.limits.entries(), resources.requests.entries());
    list(limits, name_rule, at.child("limits"));
    list(requests, name_rule, at.child("requests"));
    for (name, request) in requests {
        let may_overcommit = may_overcommit(name);
        match limits.get(name) {
            Some(limit) if !may_overcommit && parsed(request) != parsed(limit) => {
                at.child("requests").invalid(request, format!("must be equal to {name} limit of {}", limit.0));
            }
            Some(limit) if parsed(request) > parsed(limit) => {
                let detail = format!("must be less than or equal to {name} limit of {}", limit.0);
                at.child("requests").invalid(request, detail);
            }
            None if !may_overcommit => {
                at.child("limits").required("Limit must be set for non overcommitable resources")
            }
            _ => {}
        }
    }
    let names = || limits.keys().chain(requests.keys());
    if names().any(|name| is_huge_pages(name)) && !names().any(|name| name == "cpu" || name == "memory") {
        at.forbidden("HugePages require cpu or memory");
    }

    let mut seen = HashSet::new();
    for (at, claim) in at.each("claims", resources.claims.items()) {
        if !at.present(&claim.name) {
            continue;
        }
        at.child("request").follows_if_set(&claim.request, syntax::dns_label);
        if !seen.insert((&claim.name, claim.request.text())) {
            at.duplicate(&claim.name);
        }
        if !pod_claims.contains(claim.name.as_str()) {
            at.not_found(&claim.name);
        }
    }
}
