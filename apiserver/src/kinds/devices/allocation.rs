//! A claim's status: the devices that it was given, who uses them, and what their drivers report.

use std::collections::HashSet;

use coracle_api::ObjectExt;
use k8s_openapi::api::resource::v1::{
    AllocatedDeviceStatus, AllocationResult, DeviceRequest, ResourceClaim, ResourceClaimStatus,
};

use super::request::{validate_reference, validate_references};
use super::{MAX_ITEMS, claim, class, device, list, names, set, slice, taint, validate_nodes};
use crate::kinds::zero::{Entries, Items, Text};
use crate::validation::{Field, conditions, syntax};

const MAX_USERS: usize = 256;

pub fn validate(claim: &ResourceClaim, old: &ResourceClaim, at: Field) {
    let Some(status) = &claim.status else { return };
    let before = old.status.clone().unwrap_or_default();
    validate_users(status, claim.is_terminating().then_some(&before), at);

    let results = status.allocation.iter().flat_map(|it| &it.devices).flat_map(|devices| devices.results.items());
    let allocated: HashSet<_> = results.map(|it| ([&it.driver, &it.pool, &it.device], &it.share_id)).collect();
    set(at, "devices", status.devices.items(), usize::MAX, |it, at| {
        let id = ([&it.driver, &it.pool, &it.device], &it.share_id);
        names::device(id.0, id.1, at);
        if !allocated.contains(&id) {
            at.invalid(id.0, "must be an allocated device in the claim");
        }
        validate_report(it, at);
        id
    });
    match (&status.allocation, &before.allocation) {
        (Some(now), Some(before)) => at.child("allocation").immutable(now, before),
        (Some(new), None) => validate_allocation(new, claim::requests(&claim.spec), at.child("allocation")),
        (None, _) => {}
    }
}

/// `closed` is the earlier status of a claim that is being deleted, and so takes no new users.
fn validate_users(status: &ResourceClaimStatus, closed: Option<&ResourceClaimStatus>, at: Field) {
    let Some(users) = &status.reserved_for else { return };
    set(at, "reservedFor", users, MAX_USERS, |user, at| {
        for (field, value) in [("resource", &user.resource), ("name", &user.name), ("uid", &user.uid)] {
            at.child(field).present(value);
        }
        &user.uid
    });
    if status.allocation.is_none() {
        at.child("reservedFor").forbidden("may not be specified when `allocated` is not set");
    } else if closed.is_some_and(|old| users.iter().any(|user| !old.reserved_for.items().contains(user))) {
        at.child("reservedFor")
            .forbidden("new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set");
    }
}

fn validate_allocation(allocation: &AllocationResult, requests: &[DeviceRequest], at: Field) {
    allocation.node_selector.iter().for_each(|nodes| validate_nodes(nodes, at.child("nodeSelector")));
    let Some(devices) = &allocation.devices else { return };
    list(at, "devices.results", devices.results.items(), MAX_ITEMS, |it, at| {
        validate_reference(&it.request, requests, at.child("request"));
        names::device([&it.driver, &it.pool, &it.device], &it.share_id, at);
        device::validate_binding(it.binding_conditions.items(), it.binding_failure_conditions.items(), at);
        taint::validate_tolerations(it.tolerations.items(), at);
        slice::validate_skipped(it.skip_node_operations.items(), at);
        it.consumed_capacity.entries().keys().for_each(|name| names::attribute(name, at.child("consumedCapacity")));
    });
    // The class's and the claim's.
    list(at, "devices.config", devices.config.items(), 2 * MAX_ITEMS, |config, at| {
        at.child("source").present_and_one_of(&config.source, &["FromClaim", "FromClass"]);
        validate_references(config.requests.items(), requests, at);
        class::validate_config(&config.opaque, at);
    });
}

fn validate_report(report: &AllocatedDeviceStatus, at: Field) {
    at.child("conditions").max_items(report.conditions.items().len(), 8);
    conditions::validate(report.conditions.items(), at);
    report.data.iter().for_each(|data| class::validate_data(data, at.child("data")));
    let (Some(network), at) = (&report.network_data, at.child("networkData")) else { return };
    at.child("interfaceName").max_bytes(network.interface_name.text().len(), 256);
    at.child("hardwareAddress").max_bytes(network.hardware_address.text().len(), 128);
    set(at, "ips", network.ips.items(), 16, |address, at| {
        at.follows(address, syntax::cidr);
        address
    });
}
