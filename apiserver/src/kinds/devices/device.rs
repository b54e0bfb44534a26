//! One device in a slice.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{Counter, Device, DeviceAttribute};

use super::{MAX_ITEMS, capacity, list, names, set, taint};
use crate::kinds::zero::{Entries, Items};
use crate::validation::{Field, syntax};

const MAX_VALUES: usize = 48;
const MAX_VALUE_BYTES: usize = 64;
const MAX_COUNTER_SETS: usize = 2;
const MAX_BINDING_CONDITIONS: usize = 4;

pub fn validate(device: &Device, at: Field) {
    at.child("name").follows(&device.name, syntax::dns_label);
    let attributes = device.attributes.entries();
    let entries = attributes.len() + device.capacity.entries().len();
    if entries > MAX_ITEMS {
        at.invalid(entries, format!("the total number of attributes and capacities must not exceed {MAX_ITEMS}"));
    }
    let values: usize = attributes.values().map(|it| list_lengths(it).iter().sum::<usize>().max(1)).sum();
    if values > MAX_VALUES {
        at.invalid(values, format!("the total number of attribute values must not exceed {MAX_VALUES}"));
    }
    for (name, attribute) in attributes {
        names::attribute(name, at.child("attributes"));
        validate_attribute(attribute, at.child("attributes").key(name));
    }
    capacity::validate(device, at);
    list(at, "taints", device.taints.items(), taint::MAX_TAINTS, taint::validate);
    set(at, "consumesCounters", device.consumes_counters.items(), MAX_COUNTER_SETS, |it, at| {
        at.child("counterSet").present_and_follows(&it.counter_set, syntax::dns_label);
        validate_counters(&it.counters, at.child("counters"));
        &it.counter_set
    });
    validate_binding(device.binding_conditions.items(), device.binding_failure_conditions.items(), at);
}

fn list_lengths(it: &DeviceAttribute) -> [usize; 4] {
    [it.bools.items().len(), it.ints.items().len(), it.strings.items().len(), it.versions.items().len()]
}

pub fn is_list(attribute: &DeviceAttribute) -> bool {
    list_lengths(attribute) != [0; 4]
}

fn validate_attribute(it: &DeviceAttribute, at: Field) {
    let text = |text: &String, at: Field| at.max_bytes(text.len(), MAX_VALUE_BYTES);
    let version = |version: &String, at: Field| {
        if semver::Version::parse(version).is_err() {
            at.invalid(version, "must be a string compatible with semver.org spec 2.0.0");
        }
        text(version, at);
    };
    it.string.iter().for_each(|value| text(value, at.child("string")));
    it.version.iter().for_each(|value| version(value, at.child("version")));
    at.each("strings", it.strings.items()).for_each(|(at, value)| text(value, at));
    at.each("versions", it.versions.items()).for_each(|(at, value)| version(value, at));
    let scalars = [it.bool.is_some(), it.int.is_some(), it.string.is_some(), it.version.is_some()];
    if scalars.into_iter().chain(list_lengths(it).map(|length| length > 0)).filter(|is_set| *is_set).count() != 1 {
        at.invalid(it, "exactly one value must be specified");
    }
}

pub fn validate_counters(counters: &BTreeMap<String, Counter>, at: Field) {
    if counters.is_empty() {
        at.required("");
    }
    at.max_items(counters.len(), MAX_ITEMS);
    counters.keys().for_each(|name| at.follows(name, syntax::dns_label));
}

/// The conditions that let a pod be bound, and those that mean it never will be. `at` is what holds them.
pub fn validate_binding(ready: &[String], failed: &[String], at: Field) {
    let lists = [("bindingConditions", ready), ("bindingFailureConditions", failed)];
    for ((name, own), (other_name, other)) in [(lists[0], lists[1]), (lists[1], lists[0])] {
        set(at, name, own, MAX_BINDING_CONDITIONS, |condition, at| {
            at.follows(condition, syntax::qualified_name);
            if name == lists[1].0 && other.contains(condition) {
                at.invalid(condition, format!("{name} must not overlap with {other_name}"));
            }
            condition
        });
        if own.is_empty() && !other.is_empty() {
            at.child(name).invalid((), format!("{name} are required to use {other_name}"));
        }
    }
}
