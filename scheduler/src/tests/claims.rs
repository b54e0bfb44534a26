use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_api::storage::{BIND_COMPLETED, SELECTED_NODE};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use serde_json::{Value, json};

use super::{cluster, decisions, edited, node, outcome, pod};
use crate::state::{Decision, Scheduler};

/// Nodes `a` and `b` with one CPU each, and the classes `made` and `static`, which wait for a consumer.
fn two_nodes() -> Scheduler {
    let mut scheduler = cluster([node("a", 1, json!({})), node("b", 1, json!({}))]);
    for (name, provisioner) in [("made", "example.com/disk"), ("static", "kubernetes.io/no-provisioner")] {
        let class = json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        scheduler.set_class(name, Some(Arc::new(serde_json::from_value(class).unwrap())));
    }
    scheduler
}

fn user(name: &str, cpu: u32, claims: &[&str]) -> Arc<Pod> {
    let volumes = Vec::from_iter(claims.iter().map(|claim| json!({"persistentVolumeClaim": {"claimName": claim}})));
    pod(name, cpu, json!({"volumes": volumes}))
}

fn set_claim(scheduler: &mut Scheduler, name: &str, annotations: Value, spec: Value) {
    let claim = json!({"metadata": {"name": name, "uid": name, "annotations": annotations}, "spec": spec});
    let claim: PersistentVolumeClaim = serde_json::from_value(claim).unwrap();
    scheduler.set_claim(claim.key(), Some(claim.into()));
}

fn bind(scheduler: &mut Scheduler, name: &str, volume: &str, mode: &str) {
    set_claim(scheduler, name, json!({BIND_COMPLETED: "yes"}), json!({"volumeName": volume, "accessModes": [mode]}));
}

fn add_volume(scheduler: &mut Scheduler, name: &str, nodes: &[&str]) {
    let term = json!({"matchExpressions": [{"key": "id", "operator": "In", "values": nodes}]});
    let spec = json!({"storageClassName": "static", "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
    let volume = json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Available"}});
    scheduler.set_volume(name, Some(Arc::new(serde_json::from_value::<PersistentVolume>(volume).unwrap())));
}

fn next(scheduler: &mut Scheduler) -> String {
    Vec::from_iter(decisions(scheduler).into_iter().map(|(pod, outcome)| format!("{pod}: {outcome}"))).join("; ")
}

#[test]
fn a_pod_waits_for_its_claim_and_then_follows_the_volume() {
    let mut scheduler = two_nodes();
    assert_eq!(
        outcome(&mut scheduler, user("p", 1, &["c"])),
        "0/2 nodes are available: persistentvolumeclaim \"c\" not found. preemption: 0/2 nodes are available: \
         2 Preemption is not helpful for scheduling."
    );
    set_claim(&mut scheduler, "unrelated", json!({}), json!({}));
    assert_eq!(next(&mut scheduler), "");
    set_claim(&mut scheduler, "c", json!({}), json!({}));
    assert!(next(&mut scheduler).contains("pod has unbound immediate PersistentVolumeClaims"));
    add_volume(&mut scheduler, "v", &["b"]);
    bind(&mut scheduler, "c", "v", "ReadWriteOnce");
    assert_eq!(next(&mut scheduler), "p: b");
    let crowded = outcome(&mut scheduler, user("q", 1, &["c"]));
    assert!(
        crowded.contains("1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity."),
        "{crowded}"
    );
}

#[test]
fn pods_that_share_a_new_claim_hold_one_node_until_it_is_bound() {
    let mut scheduler = two_nodes();
    set_claim(&mut scheduler, "c", json!({}), json!({"storageClassName": "made"}));
    scheduler.set_pod(pod("filler", 1, json!({"nodeName": "a"})));
    assert_eq!(outcome(&mut scheduler, user("p", 1, &["c"])), "1 reserved");
    assert_eq!(outcome(&mut scheduler, user("q", 0, &["c"])), "0 reserved");
    assert!(outcome(&mut scheduler, pod("late", 1, json!({}))).contains("2 Insufficient cpu"));
    set_claim(&mut scheduler, "c", json!({SELECTED_NODE: "b"}), json!({"storageClassName": "made"}));
    assert_eq!(next(&mut scheduler), "");
    add_volume(&mut scheduler, "v", &["b"]);
    bind(&mut scheduler, "c", "v", "ReadWriteOnce");
    assert_eq!(next(&mut scheduler), "p: b; q: b");
}

#[test]
fn a_reservation_that_falls_through_is_made_again() {
    let mut scheduler = two_nodes();
    set_claim(&mut scheduler, "c", json!({}), json!({"storageClassName": "made"}));
    scheduler.set_pod(user("p", 1, &["c"]));
    let Some(Decision::Reserve { reservations, .. }) = scheduler.decide() else { panic!("nothing was reserved") };
    scheduler.reservation_refused(&reservations[0]);
    assert_eq!(next(&mut scheduler), "p: 1 reserved");
    set_claim(&mut scheduler, "c", json!({}), json!({"storageClassName": "made"}));
    assert_eq!(next(&mut scheduler), "p: 1 reserved");
}

#[test]
fn a_static_volume_goes_to_one_claim_and_a_pod_needs_all_of_its_own_on_one_node() {
    let mut scheduler = two_nodes();
    for claim in ["c", "d", "e"] {
        set_claim(&mut scheduler, claim, json!({}), json!({"storageClassName": "static"}));
    }
    add_volume(&mut scheduler, "on-a", &["a"]);
    add_volume(&mut scheduler, "on-b", &["b"]);
    let none = "2 node(s) didn't find available persistent volumes to bind";
    assert!(outcome(&mut scheduler, user("p", 0, &["c", "d"])).contains(none));
    add_volume(&mut scheduler, "also-on-b", &["b"]);
    assert_eq!(next(&mut scheduler), "p: 2 reserved");
    assert_eq!(outcome(&mut scheduler, user("q", 0, &["e"])), "1 reserved");
    set_claim(&mut scheduler, "f", json!({}), json!({"storageClassName": "static"}));
    assert!(outcome(&mut scheduler, user("r", 0, &["f"])).contains(none));
}

#[test]
fn a_claim_for_one_pod_passes_on_when_that_pod_goes() {
    let mut scheduler = two_nodes();
    add_volume(&mut scheduler, "v", &["a", "b"]);
    bind(&mut scheduler, "c", "v", "ReadWriteOncePod");
    let node = outcome(&mut scheduler, user("p", 0, &["c"]));
    let mut second = Pod::clone(&user("q", 0, &["c"]));
    let other = if node == "a" { "b" } else { "a" };
    second.spec.as_mut().unwrap().node_selector = Some([("id".into(), other.into())].into());
    assert!(outcome(&mut scheduler, second.into()).contains("ReadWriteOncePod"));
    scheduler.remove_pod(&user("p", 0, &["c"]));
    assert_eq!(next(&mut scheduler), format!("q: {other}"));
}

#[test]
fn a_higher_priority_preempts_for_a_claim_that_only_one_pod_may_use() {
    let mut scheduler = two_nodes();
    add_volume(&mut scheduler, "v", &["a", "b"]);
    bind(&mut scheduler, "c", "v", "ReadWriteOncePod");
    scheduler.set_pod(edited(&user("holder", 0, &["c"]), json!({"spec": {"nodeName": "b"}})));
    scheduler.set_pod(pod("bystander", 0, json!({"nodeName": "a"})));
    let urgent = edited(&user("p", 0, &["c"]), json!({"spec": {"priority": 1}}));
    assert_eq!(outcome(&mut scheduler, urgent), "b without holder");
}
