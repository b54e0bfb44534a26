//! LimitRanges: default sizes for a namespace's containers, and bounds on its containers, pods and claims.

use std::collections::{BTreeSet, HashSet};

use coracle_api::quantity::Quantity;
use coracle_api::resources::Resources;
use coracle_api::{ObjectExt, time};
use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem};

use super::Kind;
use super::pod::defaults::round_to_milli;
use super::table::Printer;
use super::typed::Rules;
use super::zero::Entries;
use crate::validation::{Field, resources, syntax};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["limits".into()],
        create_on_update: true,
        name_is_optional: true,
        ..Kind::of::<LimitRange>()
    }
}

impl Rules for LimitRange {
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::date("Created At", "When the object was created.", |range, _| {
            time::stamp(range.created()).0.to_string().into()
        }),
    ];

    fn set_defaults(&mut self) {
        for item in &mut self.spec.get_or_insert_default().limits {
            let LimitRangeItem { max, min, default, default_request, max_limit_request_ratio, type_ } = item;
            if type_ == "Container" {
                for (name, amount) in max.entries() {
                    default.get_or_insert_default().entry(name.clone()).or_insert_with(|| amount.clone());
                }
                for (name, amount) in default.entries().iter().chain(min.entries()) {
                    default_request.get_or_insert_default().entry(name.clone()).or_insert_with(|| amount.clone());
                }
            }
            [max, min, default, default_request, max_limit_request_ratio].into_iter().for_each(round_to_milli);
        }
    }

    fn validate(&self, at: Field) {
        let mut types = HashSet::new();
        for (at, item) in at.each("spec.limits", self.spec.as_ref().map_or(&[], |spec| spec.limits.as_slice())) {
            validate_type(&item.type_, at.child("type"));
            at.child("type").unique(item.type_.as_str(), &mut types);
            validate_item(item, at);
        }
    }
}

fn validate_type(type_: &str, at: Field) {
    let is_known = type_.contains('/') || matches!(type_, "Pod" | "Container" | "PersistentVolumeClaim");
    if at.passes(|| at.follows(type_, syntax::qualified_name)) && !is_known {
        at.invalid(type_, "must be a standard limit type or fully qualified");
    }
}

fn validate_item(item: &LimitRangeItem, at: Field) {
    let is_of_pods = matches!(item.type_.as_str(), "Pod" | "Container");
    let name_rule = if is_of_pods { resources::container_resource } else { resources::any_resource };
    let lists = [
        ("max", &item.max),
        ("min", &item.min),
        ("default", &item.default),
        ("defaultRequest", &item.default_request),
        ("maxLimitRequestRatio", &item.max_limit_request_ratio),
    ];
    let lists = lists.map(|(field, list)| {
        if item.type_ == "Pod" && field.starts_with("default") && !list.entries().is_empty() {
            at.child(field).forbidden("may not be specified when `type` is 'Pod'");
            return Resources::default();
        }
        list.entries().keys().for_each(|name| name_rule(name, at.child(field).key(name)));
        Resources::from_list(list.as_ref())
    });
    let bounds_storage = [&item.min, &item.max].iter().any(|list| list.entries().contains_key("storage"));
    if item.type_ == "PersistentVolumeClaim" && !bounds_storage {
        at.child("limits").required("either minimum or maximum storage value is required, but neither was provided");
    }
    for name in BTreeSet::from_iter(lists.iter().flat_map(Resources::iter).map(|(name, _)| name)) {
        validate_order(name, lists.each_ref().map(|list| list.find(name)), at);
    }
}

/// From the least to the most: the minimum, the default request, the default limit, the maximum.
fn validate_order(name: &str, [max, min, limit, request, ratio]: [Option<Quantity>; 5], at: Field) {
    let refuse = |field, shown: Option<Quantity>, why: String| {
        at.child(field).key(name).invalid(shown.unwrap_or_default().to_string(), why);
    };
    for (field, shown, (lesser, low), (greater, high)) in [
        ("min", min, ("min", min), ("max", max)),
        ("defaultRequest", request, ("min", min), ("default request", request)),
        ("defaultRequest", request, ("default request", request), ("max", max)),
        ("defaultRequest", request, ("default request", request), ("default limit", limit)),
        ("default", min, ("min", min), ("default", limit)),
        ("default", max, ("default", limit), ("max", max)),
    ] {
        if let Some((low, high)) = low.zip(high).filter(|(low, high)| low > high) {
            refuse(field, shown, format!("{lesser} value {low} is greater than {greater} value {high}"));
        }
    }
    if let Some(given) = ratio {
        if given < Quantity::from_value(1) {
            refuse("maxLimitRequestRatio", ratio, format!("ratio {given} is less than 1"));
        }
        let widest = min.zip(max).map(|(min, max)| max.milli() as f64 / min.milli() as f64);
        if let Some(widest) = widest.filter(|widest| given.milli() as f64 > widest * 1000.0) {
            refuse("maxLimitRequestRatio", ratio, format!("ratio {given} is greater than max/min = {widest:.6}"));
        }
    }
    if let Some((limit, other)) = limit.zip(request).filter(|(a, b)| a != b && !resources::may_overcommit(name)) {
        let why = format!("default value {limit} must equal to defaultRequest value {other} in {name}");
        refuse("defaultRequest", request, why);
    }
}
