//! How much a device has of something, how that may be shared out, and what it takes from its node.

use coracle_api::quantity::Quantity;
use k8s_openapi::api::resource::v1::{
    CapacityRequestPolicy, CapacityRequestPolicyRange, Device, NodeAllocatableMapping, NodeAllocatableResource,
};

use super::{list, names};
use crate::kinds::zero::Entries;
use crate::validation::Field;
use crate::validation::resources::{self, parsed};

const MAX_CHOICES: usize = 10;

pub fn validate(device: &Device, at: Field) {
    let capacities = at.child("capacity");
    for (name, capacity) in device.capacity.entries() {
        names::attribute(name, capacities);
        let (Some(policy), at) = (&capacity.request_policy, capacities.key(name)) else { continue };
        match device.allow_multiple_allocations {
            Some(true) => validate_policy(policy, parsed(&capacity.value), at.child("requestPolicy")),
            _ => at.child("requestPolicy").forbidden("allowMultipleAllocations must be true"),
        }
    }
    for (name, taken) in device.node_allocatable_resources.entries() {
        validate_taken(name, taken, device, at.child("nodeAllocatableResources").key(name));
    }
}

fn validate_policy(policy: &CapacityRequestPolicy, whole: Quantity, at: Field) {
    match (&policy.valid_values, &policy.valid_range, policy.default.as_ref().map(parsed)) {
        (None, None, _) => {}
        (Some(_), Some(_), _) => at.forbidden(
            r#"exactly one policy can be specified, cannot specify "validValues" and "validRange" at the same time"#,
        ),
        (Some(_), None, None) => at.child("default").required("required when validValues is defined"),
        (None, Some(_), None) => at.child("default").required("required when validRange is defined"),
        (None, Some(range), Some(default)) => validate_range(range, default, whole, at.child("validRange")),
        (Some(choices), None, Some(default)) => {
            let mut previous = None;
            list(at, "validValues", choices, MAX_CHOICES, |text, at| {
                let choice = parsed(text);
                match previous.replace(choice) {
                    Some(previous) if previous == choice => at.duplicate(text),
                    Some(previous) if previous > choice => at.invalid(text, "values must be sorted in ascending order"),
                    _ => {}
                }
                if choice > whole {
                    at.invalid(text, format!("option is larger than capacity value: {whole}"));
                }
            });
            if !choices.iter().any(|choice| parsed(choice) == default) {
                at.child("validValues")
                    .invalid(&policy.default, "default value is not valid according to the requestPolicy");
            }
        }
    }
}

fn validate_range(range: &CapacityRequestPolicyRange, default: Quantity, whole: Quantity, at: Field) {
    if range.min.0.is_empty() {
        return at.child("min").required("required when validRange is defined");
    }
    let (min, max) = (parsed(&range.min), range.max.as_ref().map(parsed));
    let at_most = |field: &str, amount: Quantity, bound: Quantity, complaint: &str| {
        if amount > bound {
            at.child(field).invalid(amount.to_string(), format!("{complaint}: {bound}"));
        }
    };
    at_most("min", min, whole, "min is larger than capacity value");
    if default < min {
        at.child("default").invalid(default.to_string(), format!("default is less than min: {min}"));
    }
    if let Some(max) = max {
        at_most("max", min, max, "min is larger than max");
        at_most("max", max, whole, "max is larger than capacity value");
        at_most("default", default, max, "default is more than max");
    }
    let Some(step) = range.step.as_ref().map(parsed) else { return };
    if step <= Quantity::default() {
        return at.child("step").invalid(step.to_string(), "must be greater than zero");
    }
    at_most("step", min + step, whole, "one step is larger than capacity value");
    for amount in [default].into_iter().chain(max) {
        let count = if (amount - min).is_whole() && step.is_whole() { Quantity::value } else { Quantity::milli };
        if count(amount - min).checked_rem(count(step)) != Some(0) {
            at.child("step")
                .invalid(amount.to_string(), format!("value is not a multiple of a given step ({step}) from ({min})"));
        }
    }
}

fn validate_taken(name: &str, taken: &NodeAllocatableResource, device: &Device, at: Field) {
    if !matches!(name, "cpu" | "memory" | "ephemeral-storage") && !name.starts_with("hugepages-") {
        at.invalid(name, "must be a node allocatable resource name");
    }
    if taken.mapping.is_none() && taken.overhead.is_none() {
        at.required("at least one of mapping or overhead must be set");
    }
    taken.mapping.iter().for_each(|mapping| validate_mapping(mapping, device, at.child("mapping")));
    let (Some(overhead), at) = (&taken.overhead, at.child("overhead")) else { return };
    if overhead.per_pod.is_none() && overhead.per_container.is_none() {
        at.invalid("", "at least one of perPod or perContainer must be set");
    }
    for (field, amount) in [("perPod", &overhead.per_pod), ("perContainer", &overhead.per_container)] {
        amount.iter().for_each(|amount| resources::amount(name, amount, at.child(field)));
    }
}

fn validate_mapping(mapping: &NodeAllocatableMapping, device: &Device, at: Field) {
    match (&mapping.capacity_key, &mapping.capacity_multiplier) {
        (Some(_), None) => {
            at.child("capacityMultiplier").required("capacityMultiplier is required when capacityKey is set")
        }
        (None, Some(_)) => at.child("capacityKey").required("capacityKey is required when capacityMultiplier is set"),
        (Some(key), Some(_)) if !device.capacity.entries().contains_key(key) => at.child("capacityKey").not_found(key),
        _ => {}
    }
    for (field, factor) in
        [("capacityMultiplier", &mapping.capacity_multiplier), ("deviceMultiplier", &mapping.device_multiplier)]
    {
        if factor.as_ref().is_some_and(|factor| parsed(factor) <= Quantity::default()) {
            at.child(field).invalid(factor, "must be positive");
        }
    }
}
