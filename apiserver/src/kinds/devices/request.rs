//! What a claim asks for.

use k8s_openapi::api::resource::v1::{
    DeviceConstraint, DeviceRequest, DeviceSubRequest, DeviceToleration, ExactDeviceRequest, ResourceClaimSpec,
};

use super::class::{validate_config, validate_selectors};
use super::{MAX_ITEMS, list, names, set, taint};
use crate::kinds::zero::{Entries, Items, Text, fill};
use crate::validation::{Field, syntax};

const MAX_ALTERNATIVES: usize = 8;

pub fn set_defaults(spec: &mut ResourceClaimSpec) {
    for request in spec.devices.iter_mut().flat_map(|devices| devices.requests.items_mut()) {
        let exact = request.exactly.iter_mut().map(|it| (&mut it.allocation_mode, &mut it.count, &mut it.tolerations));
        let alternatives = request.first_available.items_mut().iter_mut();
        let alternatives = alternatives.map(|it| (&mut it.allocation_mode, &mut it.count, &mut it.tolerations));
        for (mode, count, tolerations) in exact.chain(alternatives) {
            fill(mode, "ExactCount");
            if mode.text() == "ExactCount" {
                fill(count, 1);
            }
            default_tolerations(tolerations);
        }
    }
}

pub fn default_tolerations(tolerations: &mut Option<Vec<DeviceToleration>>) {
    tolerations.items_mut().iter_mut().for_each(|toleration| fill(&mut toleration.operator, "Equal"));
}

/// `at` is the spec's `devices`.
pub fn validate(spec: &Option<ResourceClaimSpec>, at: Field) {
    let Some(devices) = spec.as_ref().and_then(|spec| spec.devices.as_ref()) else { return };
    let requests = devices.requests.items();
    set(at, "requests", requests, MAX_ITEMS, |request, at| {
        validate_request(request, at);
        &request.name
    });
    list(at, "constraints", devices.constraints.items(), MAX_ITEMS, |constraint, at| {
        validate_references(constraint.requests.items(), requests, at);
        validate_constraint(constraint, at);
    });
    list(at, "config", devices.config.items(), MAX_ITEMS, |config, at| {
        validate_references(config.requests.items(), requests, at);
        validate_config(&config.opaque, at);
    });
}

fn validate_request(request: &DeviceRequest, at: Field) {
    const CHOICE: &str = "exactly one of `exactly` or `firstAvailable` is required";
    at.child("name").follows(&request.name, syntax::dns_label);
    match (&request.exactly, &request.first_available) {
        (None, None) => at.required(CHOICE),
        (Some(_), Some(_)) => at.invalid((), format!("{CHOICE}, but multiple fields are set")),
        (Some(exact), None) => validate_exact(exact, at.child("exactly")),
        (None, Some(alternatives)) => set(at, "firstAvailable", alternatives, MAX_ALTERNATIVES, |it, at| {
            at.child("name").follows(&it.name, syntax::dns_label);
            validate_exact(&as_exact(it.clone()), at);
            &it.name
        }),
    }
}

fn as_exact(alternative: DeviceSubRequest) -> ExactDeviceRequest {
    let DeviceSubRequest { allocation_mode, capacity, count, device_class_name, selectors, tolerations, .. } =
        alternative;
    ExactDeviceRequest {
        allocation_mode,
        capacity,
        count,
        device_class_name,
        selectors,
        tolerations,
        ..Default::default()
    }
}

fn validate_exact(request: &ExactDeviceRequest, at: Field) {
    at.child("deviceClassName").present_and_follows(&request.device_class_name, syntax::dns_subdomain);
    validate_selectors(request.selectors.items(), at);
    match (request.allocation_mode.text(), request.count.unwrap_or(0)) {
        ("All", 0) | ("ExactCount", 1..) => {}
        ("All", count) => at.child("count").invalid(count, "must not be specified when allocationMode is 'All'"),
        ("ExactCount", count) => at.child("count").invalid(count, "must be greater than zero"),
        (other, _) => at.child("allocationMode").not_supported(other, &["All", "ExactCount"]),
    }
    taint::validate_tolerations(request.tolerations.items(), at);
    for name in request.capacity.iter().flat_map(|capacity| capacity.requests.entries().keys()) {
        names::attribute(name, at.child("capacity.requests"));
    }
}

fn validate_constraint(constraint: &DeviceConstraint, at: Field) {
    match (&constraint.match_attribute, &constraint.distinct_attribute) {
        (Some(name), _) => names::attribute_with_domain(name, at.child("matchAttribute")),
        (None, Some(name)) => names::attribute_with_domain(name, at.child("distinctAttribute")),
        (None, None) => at.required(r#"exactly one of "matchAttribute" or "distinctAttribute" is required"#),
    }
}

/// `at` is what holds them.
pub fn validate_references(references: &[String], requests: &[DeviceRequest], at: Field) {
    set(at, "requests", references, MAX_ITEMS, |name, at| {
        validate_reference(name, requests, at);
        name
    });
}

/// A request is named as `request`, and one of its alternatives as `request/alternative`.
pub fn validate_reference(name: &str, requests: &[DeviceRequest], at: Field) {
    let (first, second) = name.split_once('/').map_or((name, None), |(first, second)| (first, Some(second)));
    // A claim with longer lists is refused anyway.
    let is_known = requests.iter().take(MAX_ITEMS).filter(|request| request.name == first).any(|request| {
        second.is_none_or(|name| request.first_available.items().iter().take(MAX_ITEMS).any(|it| it.name == name))
    });
    if !is_known {
        let rule =
            "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'";
        at.invalid(name, rule);
    }
}
