use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE, assert_mistakes};

const CLAIM: &str = "spec: {devices: {requests: [{name: gpu, firstAvailable: [{name: big, deviceClassName: a}]}]}}";
const SLICE: &str = "spec: {driver: a.b, nodeName: one, pool: {name: c/d, resourceSliceCount: 1}}";

#[test]
fn a_class_selects_by_expression_and_configures_by_object() {
    let cases = [
        ("spec: {selectors: [{}]}", "spec.selectors[0].cel Required"),
        ("spec: {selectors: [{cel: {}}]}", "spec.selectors[0].cel.expression Invalid"),
        ("spec: {selectors: [{cel: {expression: device.name == 1}}]}", "spec.selectors[0].cel.expression Invalid"),
        ("spec: {selectors: [{cel: {expression: device.driver}}]}", "spec.selectors[0].cel.expression Invalid"),
        ("spec: {config: [{opaque: {driver: a, parameters: 7}}]}", "spec.config[0].opaque.parameters Invalid"),
        ("spec: {extendedResourceName: gpu}", "spec.extendedResourceName Invalid"),
    ];
    let expression = "device.driver == 'a' && device.capacity['a'].memory.compareTo(quantity('1Gi')) >= 0 \
        && device.attributes['a'].release.isGreaterThan(semver('1.0.0'))";
    let manifest = json!({"spec": {"selectors": [{"cel": {"expression": expression}}]}});
    assert_mistakes("DeviceClass", &manifest.to_string(), &cases);
}

#[test]
fn a_claim_asks_for_one_device_by_default_and_refers_only_to_its_own_requests() {
    let claim = Draft::create("ResourceClaim", CLAIM, "{}");
    assert_eq!(claim.at("/spec/devices/requests/0/firstAvailable/0/count"), 1);
    assert_eq!(claim.update(Part::Main, "spec: {devices: null}").1, ["spec Invalid"]);
    let cases = [
        ("spec: {devices: {requests: [{name: a}]}}", "spec.devices.requests[0] Required"),
        (
            "spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, allocationMode: All, count: 2}}]}}",
            "spec.devices.requests[0].exactly.count Invalid",
        ),
        (
            "spec: {devices: {constraints: [{requests: [gpu, gpu/big, gpu/small], matchAttribute: a/b}]}}",
            "spec.devices.constraints[0].requests[2] Invalid",
        ),
        ("spec: {devices: {constraints: [{matchAttribute: b}]}}", "spec.devices.constraints[0].matchAttribute Invalid"),
    ];
    assert_mistakes("ResourceClaim", CLAIM, &cases);
    let cases = [("spec: {metadata: {name: a}}", "spec.metadata.name Forbidden")];
    assert_mistakes("ResourceClaimTemplate", &format!("spec: {{{CLAIM}}}"), &cases);
}

#[test]
fn a_claim_is_allocated_before_it_is_reserved_and_never_reallocated() {
    let claim = Draft::create("ResourceClaim", CLAIM, "{}");
    let user = "status: {reservedFor: [{resource: pods, name: a, uid: b}]}";
    assert_eq!(claim.update(Part::Status, user).1, ["status.reservedFor Forbidden"]);
    let given = |device: &str| {
        format!(
            "status: {{allocation: {{devices: {{results: [{{request: gpu/big, driver: a, pool: b, device: {device}}}]}}}}}}"
        )
    };
    let (allocated, errors) = claim.update(Part::Status, &given("first"));
    assert_eq!(errors, NONE);
    assert_eq!(allocated.update(Part::Status, user).0.cells(), ["web", "allocated,reserved", "90s"]);
    assert_eq!(allocated.update(Part::Status, &given("second")).1, ["status.allocation Invalid"]);
    let report = "status: {devices: [{driver: a, pool: b, device: second}]}";
    assert_eq!(allocated.update(Part::Status, report).1, ["status.devices[0] Invalid"]);
}

#[test]
fn a_slice_is_reached_in_one_way_and_describes_its_devices_well() {
    let device = |fields: &str| format!("spec: {{devices: [{{name: a, {fields}}}]}}");
    let shared = |policy: &str| {
        device(&format!("allowMultipleAllocations: true, capacity: {{m: {{value: '9', requestPolicy: {{{policy}}}}}}}"))
    };
    let cases: [(&str, &str); 10] = [
        ("spec: {allNodes: true}", "spec Invalid"),
        ("spec: {nodeName: null}", "spec Required"),
        ("spec: {devices: [{name: a}, {name: a}]}", "spec.devices[1] Duplicate"),
        ("spec: {skipNodeOperations: [NodePrepareResources]}", "spec.skipNodeOperations Invalid"),
        (&device("nodeName: two"), "spec.devices[0] Invalid"),
        (&device("attributes: {v: {version: '1.0'}}"), "spec.devices[0].attributes[v].version Invalid"),
        (&device("attributes: {v: {int: 1, bool: true}}"), "spec.devices[0].attributes[v] Invalid"),
        (&device("bindingConditions: [a]"), "spec.devices[0].bindingFailureConditions Invalid"),
        (
            &shared("default: '2', validValues: ['2', '1']"),
            "spec.devices[0].capacity[m].requestPolicy.validValues[1] Invalid",
        ),
        (
            &shared("default: '2', validRange: {min: '1', step: '2'}"),
            "spec.devices[0].capacity[m].requestPolicy.validRange.step Invalid",
        ),
    ];
    assert_mistakes("ResourceSlice", SLICE, &cases);
    let slice = Draft::create("ResourceSlice", SLICE, "{}");
    assert_eq!(slice.kind.strategy.field_values(&*slice.object), ["one", "a.b", "c/d"]);
    assert_eq!(slice.update(Part::Main, "spec: {nodeName: two}").1, ["spec.nodeName Invalid"]);
}

#[test]
fn a_rules_taint_dates_from_its_last_change_of_effect() {
    let manifest = "spec: {taint: {key: a, effect: None, timeAdded: '2020-01-01T00:00:00Z'}}";
    assert_mistakes(
        "DeviceTaintRule",
        manifest,
        &[("spec: {taint: {effect: Some}}", "spec.taint.effect NotSupported")],
    );
    let rule = Draft::create("DeviceTaintRule", manifest, "{}");
    let added = |patch| rule.update(Part::Main, patch).0.at("/spec/taint/timeAdded");
    assert_eq!(added("spec: {taint: {value: b}}"), json!("2020-01-01T00:00:00Z"));
    assert_ne!(added("spec: {taint: {effect: NoExecute}}"), json!("2020-01-01T00:00:00Z"));
}
