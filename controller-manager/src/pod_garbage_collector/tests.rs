//! Which pods are collected, and what is left of one that a finalizer keeps.

use coracle_api::condition;
use serde_json::json;

use super::*;
use crate::model::{Model, at, object};

fn cluster(node_name: &str, phase: &str, is_terminating: bool) -> Model {
    let node = |name, ready, key| {
        let (taints, conditions) =
            ([json!({"key": key, "effect": "NoExecute"})], [json!({"type": "Ready", "status": ready})]);
        object::<Node>(name, json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}))
    };
    let pod = json!({
        "metadata": {"finalizers": ["a/b"], "deletionTimestamp": is_terminating.then_some(at(0))},
        "spec": {"containers": [], "nodeName": node_name},
        "status": {"phase": phase},
    });
    let (lost, written_off) = (node("lost", "Unknown", "other"), node("written-off", "Unknown", OUT_OF_SERVICE));
    Model::of([lost, written_off, node("alive", "True", OUT_OF_SERVICE), object::<Pod>("pod", pod)])
}

fn plan_at(model: &Model, second: i64) -> Plan {
    let (pod, nodes) = (&model.all::<Pod>()[0], model.all::<Node>());
    let node = nodes.iter().find(|node| Some(node.name()) == pod.node_name());
    fault(pod, node.map(|node| &**node)).map(|fault| plan(pod, fault, at(40), at(second))).unwrap_or_default()
}

#[test]
fn pods_that_no_kubelet_will_end_are_failed_and_deleted_by_force() {
    for (node, phase, is_terminating, expected) in [
        ("gone", "Running", false, Some("Failed")),
        ("gone", "Succeeded", false, Some("Succeeded")),
        ("written-off", "Running", true, Some("Failed")),
        ("written-off", "Running", false, None),
        ("alive", "Running", true, None),
        ("lost", "Running", true, None),
        ("", "Pending", true, Some("Failed")),
        ("", "Pending", false, None),
    ] {
        let mut model = cluster(node, phase, is_terminating);
        model.settle(|model| plan_at(model, 40));
        let pod = &model.all::<Pod>()[0];
        let is_forced = pod.metadata.deletion_grace_period_seconds == Some(0);
        assert_eq!((is_forced, pod.phase()), (expected.is_some(), expected.unwrap_or(phase)), "{node} {phase}");
        assert_eq!(condition::is_true(pod.conditions(), "DisruptionTarget"), (node, phase) == ("gone", "Running"));
    }
}

#[test]
fn a_missing_node_is_waited_for_and_then_asked_for() {
    let model = cluster("gone", "Running", false);
    assert_eq!(plan_at(&model, 39), Plan { wake_at: Some(at(40)), ..Plan::default() });
    assert_eq!(plan_at(&model, 40).stages[0], [Action::confirm(Fact::as_cached::<Node>(Key::cluster("gone"), None))]);
}
