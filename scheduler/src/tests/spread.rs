use coracle_api::Key;
use k8s_openapi::api::apps::v1::ReplicaSet;
use serde_json::{Value, json};

use super::{ZONE, decisions, edited, labelled, merged, node, outcome, tainted, zoned, zones};
use crate::state::Scheduler;

fn spread(fields: Value) -> Value {
    let selector = json!({"matchLabels": {"app": "web"}});
    let usual =
        json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    json!({"topologySpreadConstraints": [merged(usual, fields)]})
}

/// The nodes that `count` replicas get, in order of name, with `-` for each that gets none.
fn replicas(scheduler: &mut Scheduler, count: usize, spec: &Value) -> String {
    let place = |n| outcome(scheduler, labelled(&format!("web-{n}"), "web", spec.clone()));
    let mut nodes = Vec::from_iter((0..count).map(place).map(|it| if it.starts_with("0/") { "-".into() } else { it }));
    nodes.sort();
    nodes.join(" ")
}

#[test]
fn zones_stay_within_the_skew_however_many_nodes_each_has() {
    let nodes = ["a1", "a2", "a3", "b1"];
    assert_eq!(replicas(&mut zones(&nodes), 6, &spread(json!({}))), "a1 a2 a3 b1 b1 b1");
    assert_eq!(replicas(&mut zones(&nodes), 4, &spread(json!({"maxSkew": 2}))), "a1 a2 a3 b1");
}

#[test]
fn a_zone_that_the_pod_cannot_use_counts_or_not_by_policy() {
    let with_tainted_zone = |fields| {
        let mut scheduler = zones(&["a1"]);
        scheduler.set_node(zoned("b1", tainted("NoSchedule")));
        replicas(&mut scheduler, 2, &spread(fields))
    };
    assert_eq!(with_tainted_zone(json!({})), "- a1");
    assert_eq!(with_tainted_zone(json!({"nodeTaintsPolicy": "Honor"})), "a1 a1");
    assert_eq!(with_tainted_zone(json!({"whenUnsatisfiable": "ScheduleAnyway"})), "a1 a1");

    let only_a = |fields| merged(spread(fields), json!({"nodeSelector": {ZONE: "a"}}));
    assert_eq!(replicas(&mut zones(&["a1", "b1"]), 2, &only_a(json!({}))), "a1 a1");
    assert_eq!(replicas(&mut zones(&["a1", "b1"]), 2, &only_a(json!({"nodeAffinityPolicy": "Ignore"}))), "- a1");
}

#[test]
fn too_few_domains_hold_pods_back_until_another_appears() {
    let mut scheduler = zones(&["a1", "b1"]);
    assert_eq!(replicas(&mut scheduler, 4, &spread(json!({"minDomains": 3}))), "- - a1 b1");
    scheduler.set_node(zoned("c1", json!({})));
    assert_eq!(decisions(&mut scheduler), [("web-2".into(), "c1".into()), ("web-3".into(), "a1".into())]);
}

#[test]
fn the_explanation_tells_a_missing_label_from_a_skew() {
    let mut scheduler = zones(&["a1"]);
    scheduler.set_node(node("bare", 4, json!({})));
    let spec = spread(json!({"minDomains": 2}));
    assert_eq!(replicas(&mut scheduler, 1, &spec), "a1");
    assert_eq!(
        outcome(&mut scheduler, labelled("p", "web", spec)),
        "0/2 nodes are available: 1 node(s) didn't match pod topology spread constraints, 1 node(s) didn't match pod \
         topology spread constraints (missing required label). preemption: 0/2 nodes are available: 1 No preemption \
         victims found for incoming pod, 1 Preemption is not helpful for scheduling."
    );
}

#[test]
fn terminating_pods_and_those_of_other_namespaces_do_not_count() {
    for metadata in [json!({"deletionTimestamp": "2020-01-01T00:00:00Z"}), json!({"namespace": "other"})] {
        let (mut scheduler, old) = (zones(&["a1"]), labelled("old", "web", json!({"nodeName": "a1"})));
        scheduler.set_pod(old.clone());
        assert_eq!(replicas(&mut scheduler, 1, &spread(json!({"minDomains": 2}))), "-");
        assert_eq!(outcome(&mut scheduler, edited(&old, json!({"metadata": metadata}))), "a1");
    }
}

#[test]
fn a_soft_constraint_evens_out_zones_and_avoids_nodes_that_have_none() {
    let mut scheduler = zones(&["a1", "a2", "a3", "b1"]);
    scheduler.set_node(node("bare", 64, json!({})));
    let soft = spread(json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    assert_eq!(replicas(&mut scheduler, 6, &soft), "a1 a2 a3 b1 b1 b1");
}

#[test]
fn the_defaults_spread_the_pods_of_a_controller_or_a_service_unless_they_have_constraints() {
    // By room alone, every pod would go to the large node.
    let placed = |tell: &dyn Fn(&mut Scheduler), spec: Value| {
        let mut scheduler = zones(&["a1", "b1"]);
        scheduler.set_node(edited(
            &zoned("a1", json!({})),
            json!({"status": {"allocatable": {"cpu": "64", "memory": "1Ti"}}}),
        ));
        tell(&mut scheduler);
        replicas(&mut scheduler, 4, &spec)
    };
    let set = |scheduler: &mut Scheduler| {
        let set: ReplicaSet =
            serde_json::from_value(json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}})).unwrap();
        scheduler.defaults.set_controller(Key::new("", "set"), Some(&set));
    };
    let service = |selector: Value| {
        let service = serde_json::from_value(json!({"spec": {"selector": selector}})).unwrap();
        move |scheduler: &mut Scheduler| scheduler.defaults.set_service(Key::new("", "web"), Some(&service))
    };
    let (even, piled) = ("a1 a1 b1 b1", "a1 a1 a1 a1");
    assert_eq!(placed(&|_| {}, json!({})), piled);
    assert_eq!(placed(&set, json!({})), even);
    assert_eq!(placed(&set, spread(json!({"maxSkew": 9}))), piled);
    assert_eq!(placed(&service(json!({"app": "web"})), json!({})), even);
    assert_eq!(placed(&service(json!({"aim": "other", "app": "web"})), json!({})), piled);
}
