//! Custom resources as kubectl and the controllers see them.

use serde_json::json;

use crate::harness;

#[test]
fn a_custom_resource_is_used_collected_and_removed_like_any_other() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("apply -f examples/custom-resource-definition.yaml");
    kubectl.run("apply -f examples/custom-resource.yaml");
    assert!(kubectl.run("explain boats.spec.rig").contains("What drives the boat."));
    assert!(kubectl.run("explain crd.spec.versions.schema.openAPIV3Schema").contains("multipleOf"));
    kubectl.run("scale bt heron --replicas 3");
    assert!(kubectl.refusal("scale bt heron --replicas 9").contains("less than or equal to 8"));
    let table = kubectl.run("get fleet --field-selector spec.rig=oars");
    assert_eq!(Vec::from_iter(table.split_whitespace()), ["NAME", "RIG", "CREW", "heron", "oars", "3"]);

    kubectl.run("create namespace harbour");
    kubectl.run("apply -n harbour -f examples/custom-resource.yaml");
    kubectl.run("delete namespace harbour");
    assert_eq!(kubectl.names("boats -A"), ["boat.example.com/heron"]);

    let uid = kubectl.field("boat heron", ".metadata.uid");
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Boat", "name": "heron", "uid": uid});
    let metadata = json!({"name": "logbook", "ownerReferences": [owner]});
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    kubectl.run("delete crd boats.example.com");
    kubectl.until_gone("configmap logbook");
    kubectl.run("apply -f examples/custom-resource-definition.yaml");
    assert_eq!(kubectl.names("boats -A"), [""; 0]);
}
