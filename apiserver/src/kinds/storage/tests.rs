use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE};

const CLAIM: &str = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
const VOLUME: &str =
    "spec: {accessModes: [ReadWriteMany, ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /d}}";
const CLASS: &str = "provisioner: example.com/disk";

fn claim(patch: &str) -> Draft {
    Draft::create("PersistentVolumeClaim", CLAIM, patch)
}

fn volume(patch: &str) -> Draft {
    Draft::create("PersistentVolume", VOLUME, patch)
}

fn class(patch: &str) -> Draft {
    Draft::create("StorageClass", CLASS, patch)
}

#[test]
fn each_kind_has_its_defaults_and_columns() {
    let status = "status: {phase: Bound}";
    assert_eq!(json!(claim(status).cells()[1..7]), json!(["Pending", "", "", "", "", "<unset>"]));
    assert_eq!(json!(volume(status).cells()[1..5]), json!(["1Gi", "RWO,RWX", "Retain", "Pending"]));
    let default = class("metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}");
    assert_eq!(json!(default.cells()[..5]), json!(["web (default)", "example.com/disk", "Delete", "Immediate", false]));
    let copy = claim("spec: {dataSource: {kind: PersistentVolumeClaim, name: old}}");
    assert_eq!(copy.at("/spec/dataSourceRef/name"), "old");
    for valid in [copy, volume("{}"), default] {
        assert_eq!(valid.errors(), NONE);
    }
}

#[test]
fn a_mistake_is_reported_at_its_field() {
    for (draft, expected) in [
        (claim("spec: {accessModes: null}"), "spec.accessModes Required"),
        (claim("spec: {accessModes: [ReadWriteOncePod, ReadWriteOnce]}"), "spec.accessModes Forbidden"),
        (claim("spec: {resources: {requests: {storage: '0'}}}"), "spec.resources[storage] Invalid"),
        (claim("spec: {dataSourceRef: {kind: Pod, name: p, namespace: other}}"), "spec.dataSourceRef Invalid"),
        (volume("spec: {hostPath: null}"), "spec Required"),
        (volume("spec: {hostPath: {path: /a/../b}}"), "spec.hostPath.path Invalid"),
        (volume("spec: {hostPath: null, local: {path: /d}}"), "spec.nodeAffinity Required"),
        (volume("spec: {hostPath: null, nfs: {path: /d}}"), "spec.nfs.server Required"),
        (volume("spec: {hostPath: null, csi: {driver: d}}"), "spec.csi.volumeHandle Required"),
        (volume("spec: {nfs: {server: s, path: /d}}"), "spec.nfs Forbidden"),
        (volume("spec: {capacity: {cpu: '1'}}"), "spec.capacity NotSupported"),
        (class("provisioner: null"), "provisioner Required"),
        (class("reclaimPolicy: Recycle"), "reclaimPolicy NotSupported"),
        (
            class("allowedTopologies: [{matchLabelExpressions: [{key: zone}]}]"),
            "allowedTopologies[0].matchLabelExpressions[0].values Required",
        ),
    ] {
        assert_eq!(draft.errors(), [expected]);
    }
}

#[test]
fn a_claim_gains_a_volume_and_a_class_once_and_grows_only_when_bound() {
    let (named, errors) = claim("{}").update(Part::Main, "spec: {volumeName: a, storageClassName: a}");
    assert_eq!(errors, NONE);
    let (grow, shrink) =
        ("spec: {resources: {requests: {storage: 2Gi}}}", "spec: {resources: {requests: {storage: 1Mi}}}");
    for change in ["spec: {volumeName: b}", "spec: {storageClassName: b}", grow] {
        assert_eq!(named.update(Part::Main, change).1, ["spec Forbidden"]);
    }
    let (bound, _) = named.update(Part::Status, "status: {phase: Bound, capacity: {storage: 1Gi}}");
    assert_eq!(bound.update(Part::Main, grow).1, NONE);
    assert_eq!(bound.update(Part::Main, shrink).1, ["spec.resources.requests.storage Forbidden"]);
}

#[test]
fn a_volume_keeps_its_source_and_a_class_its_provisioner() {
    assert_eq!(volume("{}").update(Part::Main, "spec: {persistentVolumeReclaimPolicy: Delete}").1, NONE);
    assert_eq!(
        volume("{}").update(Part::Main, "spec: {hostPath: {path: /e}}").1,
        ["spec.persistentvolumesource Forbidden"]
    );
    assert_eq!(class("{}").update(Part::Main, "provisioner: other").1, ["provisioner Forbidden"]);
}

#[test]
fn a_volume_dates_each_change_of_phase() {
    const SINCE: &str = "/status/lastPhaseTransitionTime";
    let (old, _) = volume("{}").update(Part::Status, "status: {lastPhaseTransitionTime: '2000-01-01T00:00:00Z'}");
    assert_eq!(old.update(Part::Status, "status: {lastPhaseTransitionTime: null}").0.at(SINCE), old.at(SINCE));
    assert_ne!(old.update(Part::Status, "status: {phase: Available}").0.at(SINCE), old.at(SINCE));
}

#[test]
fn a_volume_that_no_node_can_mount_earns_a_warning() {
    let warnings = |draft: Draft| draft.kind.strategy.warnings(&*draft.object, None);
    assert_eq!(warnings(volume("{}")), NONE);
    let remote = volume("spec: {hostPath: null, nfs: {server: s, path: /d}}");
    assert_eq!(warnings(remote), ["spec.nfs: Coracle stores this field but does not act on it"]);
}
