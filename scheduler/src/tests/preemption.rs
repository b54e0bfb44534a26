use std::sync::Arc;

use coracle_api::Key;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{cluster, decisions, edited, node, outcome, pod};
use crate::state::Scheduler;

/// A pod labelled `app=NAME`.
fn ranked(name: &str, cpu: u32, priority: i32, node: &str) -> Arc<Pod> {
    let pod = pod(name, cpu, json!({"priority": priority, "nodeName": node}));
    edited(&pod, json!({"metadata": {"labels": {"app": name}}}))
}

fn pending(name: &str, cpu: u32, priority: i32) -> Arc<Pod> {
    ranked(name, cpu, priority, "")
}

/// Nodes `a` and `b`, with 4 CPUs each.
fn holding(pods: &[Arc<Pod>]) -> Scheduler {
    let mut scheduler = cluster([node("a", 4, json!({})), node("b", 4, json!({}))]);
    pods.iter().for_each(|pod| scheduler.set_pod(pod.clone()));
    scheduler
}

fn protect(scheduler: &mut Scheduler, apps: &[&str], status: Value) {
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
    let budget = serde_json::from_value(json!({"spec": {"selector": selector}, "status": status})).unwrap();
    scheduler.budgets.set(Key::new("", "budget"), Some(&budget));
}

#[test]
fn the_least_important_and_then_the_fewest_pods_are_chosen() {
    let started =
        |pod: Arc<Pod>, year: u32| edited(&pod, json!({"status": {"startTime": format!("{year}-01-01T00:00:00Z")}}));
    for (pods, cpu, expected) in [
        (vec![ranked("x", 4, 2, "a"), ranked("y", 2, 1, "b"), ranked("z", 2, 0, "b")], 4, "b without y z"),
        (vec![ranked("x", 2, -5, "a"), ranked("y", 2, -5, "a"), ranked("z", 4, -5, "b")], 4, "b without z"),
        (vec![ranked("x", 4, 9, "a"), ranked("y", 2, 1, "b"), ranked("z", 2, 2, "b")], 2, "b without y"),
        (vec![started(ranked("x", 4, 0, "a"), 2020), started(ranked("y", 4, 0, "b"), 2021)], 1, "b without y"),
        (vec![ranked("x", 4, 9, "a"), ranked("y", 2, 0, "b"), started(ranked("z", 2, 0, "b"), 2020)], 2, "b without y"),
    ] {
        assert_eq!(outcome(&mut holding(&pods), pending("p", cpu, 9)), expected);
    }
}

#[test]
fn a_budget_is_respected_where_there_is_a_choice() {
    let pods = [ranked("x", 2, 0, "a"), ranked("y", 2, 1, "a"), ranked("z", 4, 5, "b")];
    let none = json!({"disruptionsAllowed": 0});
    for (apps, status, cpu, expected) in [
        (&["x"][..], none.clone(), 2, "a without y"),
        (&["x"], none.clone(), 4, "b without z"),
        (&["x"], json!({"disruptedPods": {"x": "2020-01-01T00:00:00Z"}}), 4, "a without y x"),
        (&["x", "y"], json!({"disruptionsAllowed": 1}), 4, "b without z"),
        (&["x", "y"], json!({"disruptionsAllowed": 2}), 4, "a without y x"),
        (&["x", "y", "z"], none.clone(), 2, "a without x"),
    ] {
        let mut scheduler = holding(&pods);
        protect(&mut scheduler, apps, status);
        assert_eq!(outcome(&mut scheduler, pending("p", cpu, 9)), expected);
    }
}

#[test]
fn the_explanation_says_what_preemption_can_do() {
    let pods = [ranked("x", 3, 9, "a"), ranked("y", 1, 0, "a"), ranked("z", 4, 5, "b")];
    let explained = |pod: Arc<Pod>| {
        let mut scheduler = holding(&pods);
        outcome(&mut scheduler, pod.clone());
        scheduler.explanation(&pod).unwrap().replace("0/2 nodes are available: 2 Insufficient cpu. preemption: ", "")
    };
    assert_eq!(
        explained(pending("p", 2, 5)),
        "0/2 nodes are available: 1 Insufficient cpu, 1 No preemption victims found for incoming pod."
    );
    assert_eq!(explained(pending("p", 2, 6)), "found a potential placement for pod on node b, preempting 1 victims");
    let polite = edited(&pending("p", 2, 6), json!({"spec": {"preemptionPolicy": "Never"}}));
    assert_eq!(explained(polite), "not eligible due to preemptionPolicy=Never.");
}

#[test]
fn a_nominee_keeps_its_room_and_chooses_no_more_victims_while_they_leave() {
    let [x, y, z] = [ranked("x", 2, 0, "a"), ranked("y", 2, 0, "a"), ranked("z", 4, 1, "b")];
    let mut scheduler = holding(&[x.clone(), y.clone(), z]);
    assert_eq!(outcome(&mut scheduler, pending("p", 4, 9)), "a without x y");
    scheduler.remove_pod(&x);
    let [(_, waiting)] = decisions(&mut scheduler).try_into().unwrap();
    assert!(waiting.ends_with("not eligible due to a terminating pod on the nominated node."), "{waiting}");
    assert!(outcome(&mut scheduler, pending("x-again", 2, 0)).contains("2 Insufficient cpu"));
    scheduler.remove_pod(&y);
    assert_eq!(decisions(&mut scheduler), [("p".into(), "a".into())]);
    assert_eq!(scheduler.nominated_node(&*pending("p", 4, 9)), None);
}

#[test]
fn a_nomination_yields_to_a_higher_priority_and_ends_with_its_pod() {
    let pods = [ranked("x", 3, 0, "a"), ranked("z", 4, 99, "b")];
    let (mut scheduler, p, q) = (holding(&pods), pending("p", 4, 5), pending("q", 4, 9));
    assert_eq!(outcome(&mut scheduler, p.clone()), "a without x");
    scheduler.set_pod(q.clone());
    assert_eq!(decisions(&mut scheduler)[0], ("q".into(), "a without ".into()));
    assert_eq!([&p, &q].map(|pod| scheduler.nominated_node(&**pod)), [None, Some("a")]);

    scheduler.remove_pod(&p);
    assert!(outcome(&mut scheduler, pending("small", 1, 0)).starts_with("0/2"));
    scheduler.remove_pod(&q);
    assert_eq!(decisions(&mut scheduler), [("small".into(), "a".into())]);
}

#[test]
fn a_restarted_scheduler_takes_up_a_preemption_from_the_pods_statuses() {
    let conditions = json!([{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]);
    let leaving =
        json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}, "status": {"conditions": conditions}});
    let victim = edited(&ranked("x", 4, 1, "b"), leaving);
    let mut scheduler = holding(&[ranked("y", 4, 0, "a"), victim.clone()]);
    let nominee = edited(&pending("p", 4, 9), json!({"status": {"nominatedNodeName": "b"}}));
    assert!(outcome(&mut scheduler, nominee).contains("terminating pod on the nominated node"));
    scheduler.remove_pod(&victim);
    assert_eq!(decisions(&mut scheduler), [("p".into(), "b".into())]);
}

#[test]
fn a_preemption_is_planned_again_if_it_is_refused_or_its_node_goes() {
    let x = ranked("x", 4, 0, "a");
    let mut scheduler = holding(&[x.clone(), ranked("y", 4, 1, "b")]);
    assert_eq!(outcome(&mut scheduler, pending("p", 4, 9)), "a without x");
    scheduler.preemption_refused(&crate::tenant::Tenant::new(&x), "a");
    assert_eq!(decisions(&mut scheduler), [("p".into(), "a without x".into())]);
    scheduler.remove_node(&node("a", 4, json!({})));
    assert_eq!(decisions(&mut scheduler), [("p".into(), "b without y".into())]);
}

#[test]
fn a_parked_pod_preempts_as_soon_as_that_would_make_enough_room() {
    let peer = ranked("peer", 2, 9, "a");
    let mut scheduler = holding(&[peer.clone(), ranked("x", 2, 0, "a"), ranked("z", 4, 9, "b")]);
    assert!(outcome(&mut scheduler, pending("p", 4, 9)).starts_with("0/2"));
    scheduler.remove_pod(&peer);
    assert_eq!(decisions(&mut scheduler), [("p".into(), "a without x".into())]);
}
