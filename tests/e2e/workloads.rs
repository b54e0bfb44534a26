//! ReplicaSets and Deployments.

use serde_json::json;

use crate::harness::{self, manifests, until};

const OWNER: &str = ".metadata.ownerReferences[*].name";

#[test]
fn a_replica_set_scales_both_ways_and_reports_it() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.apply(&manifests::replica_set("web", 2));
    for (generation, replicas) in [(2, 12), (3, 1)] {
        kubectl.run(&format!("scale rs web --replicas {replicas}"));
        kubectl.until_ready("pods", replicas);
        let counts = ["replicas", "readyReplicas", "availableReplicas"];
        until(
            || kubectl.get("rs web")["status"].clone(),
            |status| status["observedGeneration"] == generation && counts.iter().all(|count| status[count] == replicas),
        );
    }
}

#[test]
fn a_replica_set_adopts_a_matching_pod_and_releases_a_relabelled_one() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.apply(&manifests::pod("web"));
    kubectl.until_ready("pods", 1);
    kubectl.apply(&manifests::replica_set("web", 2));
    kubectl.until_field("pod web", OWNER, "web");
    kubectl.until_ready("pods", 2);

    kubectl.run("label pod web app=debugging --overwrite");
    kubectl.until_field("pod web", OWNER, "");
    kubectl.until_ready("pods", 3);
}

#[test]
fn a_replacement_does_not_wait_for_the_terminating_pod() {
    let (_cluster, kubectl) = harness::simulated();
    let mut set = manifests::replica_set("web", 1);
    set["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    kubectl.apply(&set);
    let held = kubectl.until_ready("pods", 1).remove(0);
    kubectl.run(&format!("delete pod {held} --wait=false"));
    kubectl.until_ready(&format!("pods --field-selector metadata.name!={held}"), 1);
    assert_eq!(kubectl.names("pods").len(), 2);
}

#[test]
fn a_deployment_rolls_forward_and_back_between_hashed_replica_sets() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.apply(&manifests::deployment("web", 4));
    kubectl.run("rollout status deployment/web --timeout=120s");
    let hash = kubectl.field("rs", ".items[0].metadata.labels.pod-template-hash");
    assert_eq!(kubectl.names("rs"), [format!("replicaset.apps/web-{hash}")]);

    kubectl.run("set image deployment/web main=nginx:1.16.1");
    kubectl.run("rollout status deployment/web --timeout=120s");
    kubectl.until_ready(&format!("pods -l pod-template-hash!={hash}"), 4);
    kubectl.until_field(&format!("rs web-{hash}"), ".status.replicas", "0");

    kubectl.run("rollout undo deployment/web");
    kubectl.until_ready(&format!("pods -l pod-template-hash={hash}"), 4);
    kubectl.run("wait deployment/web --for condition=Available --timeout=120s");
    assert_eq!(kubectl.names("rs").len(), 2);
}
