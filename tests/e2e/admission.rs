//! Pods that name their node themselves, and so meet only the kubelet's checks.

use serde_json::{Value, json};

use crate::harness::{self, Kubectl, manifests};

fn bound(name: &str, cpu: &str) -> Value {
    let mut pod = manifests::pod(name);
    pod["spec"]["nodeName"] = "node-1".into();
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
    pod
}

fn until_rejected(kubectl: &Kubectl, pod: &str, reason: &str, why: &str) {
    kubectl.until_field(&format!("pod {pod}"), ".status.phase", "Failed");
    assert_eq!(kubectl.run(&format!("get pod {pod} --no-headers")).split_whitespace().nth(2), Some(reason));
    assert!(kubectl.field(&format!("pod {pod}"), ".status.message").starts_with(&format!("Pod was rejected: {why}")));
    kubectl.until_event(pod, reason, why);
}

#[test]
fn a_pod_is_rejected_unless_it_fits_beside_the_others_and_matches_the_node() {
    let (_cluster, kubectl) = harness::simulated();
    let all = kubectl.field("node node-1", ".status.allocatable.cpu");
    kubectl.apply(&bound("first", &all));
    kubectl.until_ready("pod first", 1);
    kubectl.apply(&bound("second", "1m"));
    until_rejected(&kubectl, "second", "OutOfcpu", "Node didn't have enough resource: cpu, requested: 1,");

    let mut picky = bound("picky", "0");
    picky["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    kubectl.apply(&picky);
    until_rejected(&kubectl, "picky", "NodeAffinity", "Predicate NodeAffinity failed");

    // The room is free as soon as the API no longer has the pod, though it takes a while yet to stop.
    kubectl.run("delete pod first second --force");
    kubectl.apply(&bound("third", &all));
    kubectl.until_ready("pod third", 1);
}
