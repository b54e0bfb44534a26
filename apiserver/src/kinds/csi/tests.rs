use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE, assert_mistakes};

#[test]
fn a_driver_attaches_persistent_volumes_unless_it_says_otherwise_from_the_start() {
    let driver = Draft::create("CSIDriver", "{}", "{}");
    assert_eq!(json!(driver.cells()), json!(["web", true, false, false, "<unset>", false, "Persistent", "90s"]));
    assert_eq!(driver.update(Part::Main, "spec: {podInfoOnMount: true}").1, NONE);
    assert_eq!(driver.update(Part::Main, "spec: {attachRequired: false}").1, ["spec.attachedRequired Invalid"]);
    let cases = [
        ("spec: {tokenRequests: [{audience: a}, {audience: a}]}", "spec.tokenRequests[1].audience Duplicate"),
        ("spec: {tokenRequests: [{expirationSeconds: 599}]}", "spec.tokenRequests[0].expirationSeconds Invalid"),
        ("spec: {serviceAccountTokenInSecrets: true}", "spec.serviceAccountTokenInSecrets Invalid"),
    ];
    assert_mistakes("CSIDriver", "{}", &cases);
}

#[test]
fn a_nodes_driver_keeps_its_identity_but_not_its_limit() {
    let drivers = |fields: &str| format!("spec: {{drivers: [{{name: a, {fields}}}]}}");
    assert_mistakes("CSINode", &drivers("nodeID: one"), &[(&drivers(""), "spec.drivers[0].nodeID Required")]);
    let node = Draft::create("CSINode", &drivers("nodeID: one"), "{}");
    assert_eq!(node.update(Part::Main, &drivers("nodeID: one, allocatable: {count: 3}")).1, NONE);
    assert_eq!(node.update(Part::Main, &drivers("nodeID: two")).1, ["spec.drivers Invalid"]);
    let twice = "status: {storageHealth: [{name: a}, {name: a}]}";
    assert_eq!(node.update(Part::Status, twice).1, ["status.storageHealth[1] Duplicate"]);
}

#[test]
fn an_attachment_has_one_source_and_only_its_status_changes() {
    let manifest = "spec: {attacher: a, nodeName: b, source: {persistentVolumeName: c}}";
    let inline = "spec: {source: {persistentVolumeName: null, inlineVolumeSpec: {csi: {driver: a, volumeHandle: b}}}}";
    let cases = [
        ("spec: {source: null}", "spec.source Required"),
        (inline, "spec.source.inlineVolumeSpec.accessModes Required"),
    ];
    assert_mistakes("VolumeAttachment", manifest, &cases);
    let attachment = Draft::create("VolumeAttachment", manifest, "status: {attached: true}");
    assert_eq!(json!(attachment.cells()), json!(["web", "a", "c", "b", false, "90s"]));
    assert_eq!(attachment.update(Part::Main, "spec: {nodeName: d}").1, ["spec Invalid"]);
    let (done, _) = attachment.update(Part::Status, "{metadata: {labels: {a: b}}, status: {attached: true}}");
    assert_eq!((done.at("/status/attached"), done.at("/metadata/labels")), (json!(true), json!(null)));
}

#[test]
fn a_capacity_changes_only_in_amount_and_an_attributes_class_not_at_all() {
    assert_mistakes("CSIStorageCapacity", "storageClassName: a", &[("capacity: '-1'", "capacity Invalid")]);
    let capacity = Draft::create("CSIStorageCapacity", "storageClassName: a", "{}");
    assert_eq!(capacity.update(Part::Main, "{capacity: 1Gi, storageClassName: b}").1, ["storageClassName Invalid"]);
    let manifest = "{driverName: a, parameters: {iops: '1'}}";
    assert_mistakes("VolumeAttributesClass", manifest, &[("parameters: null", "parameters Required")]);
    let class = Draft::create("VolumeAttributesClass", manifest, "{}");
    assert_eq!(class.update(Part::Main, "parameters: {iops: '2'}").1, ["parameters Forbidden"]);
}
