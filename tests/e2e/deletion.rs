//! The three cascades, and deleting a namespace.

use coracle_testkit::Cluster;
use serde_json::json;

use crate::harness::{self, Coracle, Kubectl, manifests};

const RELEASE: &str = r#"--type merge -p {"metadata":{"finalizers":null}}"#;

fn running_deployment() -> (Cluster, Kubectl, Vec<String>) {
    let (cluster, kubectl) = harness::simulated();
    kubectl.apply(&manifests::deployment("web", 2));
    let pods = kubectl.until_ready("pods", 2);
    (cluster, kubectl, pods)
}

fn hold(kubectl: &Kubectl, what: &str) {
    kubectl.run(&format!(r#"patch {what} --type merge -p {{"metadata":{{"finalizers":["example.com/hold"]}}}}"#));
}

#[test]
fn in_the_background_the_owner_goes_first() {
    let (_cluster, kubectl, pods) = running_deployment();
    let held = format!("pod {}", pods[0]);
    hold(&kubectl, &held);
    kubectl.run("delete deployment web");
    harness::until_equal(|| kubectl.names("deployments,rs,pods"), [format!("pod/{}", pods[0])]);
    kubectl.run(&format!("patch {held} {RELEASE}"));
    kubectl.until_gone("pods");
}

#[test]
fn in_the_foreground_each_owner_outlasts_its_dependents() {
    let (_cluster, kubectl, pods) = running_deployment();
    let held = format!("pod {}", pods[0]);
    hold(&kubectl, &held);
    kubectl.run("delete deployment web --cascade=foreground --wait=false");
    kubectl.until_gone(&format!("pod {}", pods[1]));
    assert_eq!(
        kubectl.field("deployments,rs", ".items[*].metadata.finalizers[*]"),
        "foregroundDeletion foregroundDeletion"
    );
    kubectl.run(&format!("patch {held} {RELEASE}"));
    kubectl.until_gone("deployments,rs,pods");
}

#[test]
fn orphans_keep_running_without_an_owner() {
    let (_cluster, kubectl, pods) = running_deployment();
    kubectl.run("delete deployment web --cascade=orphan");
    assert_eq!(kubectl.field("rs", ".items[*].metadata.ownerReferences"), "");
    kubectl.run("delete rs --all --cascade=orphan");
    assert_eq!(kubectl.field("pods", ".items[*].metadata.ownerReferences"), "");
    assert_eq!(kubectl.until_ready("pods", 2), pods);
}

#[test]
fn a_namespace_goes_once_it_is_empty_and_takes_nothing_new_meanwhile() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("create namespace team");
    let mut deployment = manifests::deployment("web", 2);
    deployment["metadata"]["namespace"] = json!("team");
    kubectl.apply(&deployment);
    kubectl.until_ready("pods -n team", 2);
    kubectl.run("create configmap held -n team");
    hold(&kubectl, "configmap held -n team");

    kubectl.run("delete namespace team --wait=false");
    kubectl.until_gone("deployments,rs,pods -n team");
    assert_eq!(kubectl.field("namespace team", ".status.phase"), "Terminating");
    assert!(kubectl.refusal("create configmap late -n team").contains("being terminated"));
    kubectl.run(&format!("patch configmap held -n team {RELEASE}"));
    kubectl.until_gone("namespace team");
}

#[test]
fn what_was_left_with_the_collector_off_is_collected_once_it_is_on() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1 --controllers *,-garbagecollector");
    kubectl.apply(&manifests::replica_set("web", 2));
    kubectl.until_ready("pods", 2);
    kubectl.run("delete rs web");
    coracle.run("down");
    assert_eq!(coracle.up("").names("pods").len(), 2);

    coracle.run("down");
    coracle.up("--controllers *").until_gone("pods");
}

#[test]
fn a_cascade_waits_for_dependents_that_the_collector_has_yet_to_hear_of() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 0");
    coracle.run("chaos api cut-watch --client controller-manager --kind secrets --for 1h");
    for (cascade, kind) in [("foreground", "Secret"), ("orphan", "Secret"), ("background", "ConfigMap")] {
        let uid = kubectl.run(&format!("create configmap {cascade} -o jsonpath={{.metadata.uid}}"));
        let owner =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": cascade, "uid": uid, "blockOwnerDeletion": true});
        let metadata = json!({"name": format!("of-{cascade}"), "ownerReferences": [owner]});
        kubectl.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
        kubectl.run(&format!("delete configmap {cascade} --cascade={cascade} --wait=false"));
    }
    // The collector has heard of all three deletions once it has acted on the last.
    kubectl.until_gone("configmap of-background");
    assert_eq!(kubectl.names("configmaps foreground orphan").len(), 2);

    coracle.run("chaos api clear");
    kubectl.until_gone("configmaps foreground orphan");
    assert_eq!(kubectl.names("secrets"), ["secret/of-orphan"]);
}
