//! Disruption budgets, quotas and limit ranges, with their controllers.

use serde_json::{Value, json};

use crate::harness::{self, manifests, until_text};

fn budget(app: &str, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app]}]});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

#[test]
fn a_drain_waits_for_the_budget_and_a_delete_does_not() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("apply -f examples/disruption-budget.yaml");
    let pods = kubectl.until_ready("pods", 3);
    kubectl.until_field("pdb web", ".status.disruptionsAllowed", "1");

    // With nowhere for a replacement to go, the one pod that the budget spares stays missing.
    kubectl.run("cordon node-1 node-2 node-3");
    kubectl.run(&format!("delete pod {}", pods[0]));
    kubectl.until_field("pdb web", ".status.currentHealthy}/{.status.expectedPods", "2/3");
    let node = kubectl.field(&format!("pod {}", pods[1]), ".spec.nodeName");
    let refusal = kubectl.refusal(&format!("drain {node} --timeout 2s"));
    assert!(refusal.contains("Cannot evict pod as it would violate the pod's disruption budget"), "{refusal}");

    kubectl.run("uncordon node-1 node-2 node-3");
    kubectl.run(&format!("drain {node} --timeout 120s"));
    kubectl.until_ready("pods", 3);
    assert!(!kubectl.field("pods", ".items[*].spec.nodeName").contains(&node));

    kubectl.apply(&manifests::daemon_set("agent"));
    kubectl.apply(&budget("agent", json!({"maxUnavailable": 1})));
    let why = "daemonsets.apps does not implement the scale subresource";
    kubectl.until_field("pdb agent", ".status.conditions[0].message", why);
    kubectl.apply(&manifests::stateful_set("db", 2));
    kubectl.apply(&budget("db", json!({"minAvailable": "50%"})));
    kubectl.until_field("pdb db", ".status.expectedPods}/{.status.disruptionsAllowed", "2/1");
}

#[test]
fn a_quota_holds_a_deployment_back_until_it_is_raised() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("apply -f examples/quota.yaml");
    kubectl.apply(&manifests::deployment("web", 6));
    let failure = || kubectl.field("deployment web", r#".status.conditions[?(@.type=="ReplicaFailure")].message"#);
    until_text(failure, "exceeded quota: team, requested: requests.memory=64Mi, used: requests.memory=256Mi");
    kubectl.until_ready("pods", 4);
    until_text(|| kubectl.run("get quota"), "count/deployments.apps: 1/2, requests.memory: 256Mi/256Mi");

    kubectl.run(r#"patch quota team -p {"spec":{"hard":{"requests.memory":"1Gi"}}}"#);
    kubectl.until_ready("pods", 6);
    harness::until_equal(failure, "");
    kubectl.run("delete deployment web");
    until_text(|| kubectl.run("get quota"), "count/deployments.apps: 0/2, requests.memory: 0/1Gi");
}
