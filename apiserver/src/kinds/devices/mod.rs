//! The kinds of `resource.k8s.io`, with which drivers publish devices and pods ask for them.

mod allocation;
mod capacity;
mod claim;
mod class;
mod device;
mod names;
mod request;
mod slice;
mod taint;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::hash::Hash;

use k8s_openapi::api::core::v1::NodeSelector;
use k8s_openapi::api::resource::v1::{
    DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice,
};
use serde::Serialize;

pub use self::claim::admin_access;
use super::{Kind, Subresource};
use crate::validation::{Field, selector};

/// How long most lists may be.
const MAX_ITEMS: usize = 32;
const STORED_ONLY: Option<&str> = Some("No device is allocated");

pub fn kinds() -> [Kind; 5] {
    let with_status = |kind| Kind { subresources: vec![Subresource::Status], ..kind };
    [
        Kind::of::<DeviceClass>(),
        with_status(Kind::of::<DeviceTaintRule>()),
        with_status(Kind::of::<ResourceClaim>()),
        Kind::of::<ResourceClaimTemplate>(),
        Kind::of::<ResourceSlice>(),
    ]
    .map(|kind| Kind { delete_returns_object: true, ..kind })
}

/// Validates each item of the list in the field `name`, unless there are more than `limit`.
fn list<'a, T>(at: Field, name: &str, items: &'a [T], limit: usize, mut validate: impl FnMut(&'a T, Field)) {
    at.child(name).max_items(items.len(), limit);
    if items.len() <= limit {
        at.each(name, items).for_each(|(at, item)| validate(item, at));
    }
}

/// Like [`list`], where `validate` returns a key that no two items may share.
fn set<'a, T, K>(at: Field, name: &str, items: &'a [T], limit: usize, mut validate: impl FnMut(&'a T, Field) -> K)
where
    K: Copy + Eq + Hash + Serialize,
{
    let mut seen = HashSet::new();
    list(at, name, items, limit, |item, at| at.unique(validate(item, at), &mut seen));
}

fn validate_nodes(nodes: &NodeSelector, at: Field) {
    if nodes.node_selector_terms.is_empty() {
        at.child("nodeSelectorTerms").required("must have at least one node selector term");
    }
    at.each("nodeSelectorTerms", &nodes.node_selector_terms).for_each(|(at, term)| selector::node_term(term, true, at));
}
