//! DaemonSets.

use serde_json::json;

use crate::harness::{self, Coracle, Kubectl, manifests, until_equal};
use crate::kills::kill_during;

/// Waits until the pods are on just these nodes, one each.
#[track_caller]
fn until_on(kubectl: &Kubectl, nodes: &str) {
    until_equal(|| kubectl.field("pods --sort-by .spec.nodeName", ".items[*].spec.nodeName"), nodes);
}

#[test]
fn a_daemon_set_follows_labels_and_taints_and_ignores_a_cordon() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("cordon node-1");
    kubectl.run("apply -f examples/daemon-set.yaml");
    kubectl.until_ready("pods", 3);
    kubectl.until_event(&kubectl.field("pods", ".items[0].metadata.name"), "Scheduled", "assigned");

    kubectl.run("label nodes node-1 node-2 disk=ssd");
    kubectl.run(r#"patch ds agent -p {"spec":{"template":{"spec":{"nodeSelector":{"disk":"ssd"}}}}}"#);
    kubectl.run("rollout status ds/agent --timeout=120s");
    until_on(&kubectl, "node-1 node-2");
    kubectl.run("label node node-3 disk=ssd");
    kubectl.run("taint node node-2 broken:NoExecute");
    until_on(&kubectl, "node-1 node-3");
    kubectl.run("taint node node-3 full:NoSchedule");
    kubectl.until_field("ds agent", ".status.numberMisscheduled", "1");
    until_on(&kubectl, "node-1 node-3");
}

#[test]
fn a_daemon_set_surges_through_a_kill_and_rolls_back() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 3");
    let mut set = manifests::daemon_set("agent");
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    // No pod can ever go, so one too many would still be there to count.
    set["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    kubectl.apply(&set);
    kubectl.run("rollout status ds/agent --timeout=120s");

    kill_during(&coracle, &kubectl, "set image ds/agent main=nginx:1.16.1", "controller-manager", "nginx:1.16.1");
    kubectl.run("rollout status ds/agent --timeout=120s");
    assert_eq!(kubectl.names("pods").len(), 6);
    assert!(kubectl.run("rollout history ds/agent --revision 1").contains("nginx:1.14.2"));

    kubectl.run("rollout undo ds/agent");
    kubectl.run("rollout status ds/agent --timeout=120s");
    assert_eq!(kubectl.names("pods").len(), 9);
    assert_eq!(kubectl.field("ds agent", ".spec.template.spec.containers[0].image"), "nginx:1.14.2");
    assert_eq!(kubectl.field("controllerrevisions --sort-by .revision", ".items[*].revision"), "2 3");
}
