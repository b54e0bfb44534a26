mod claims;
mod oracle;
mod pod_affinity;
mod preemption;
mod properties;
mod spread;

use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_component::client::Object;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use crate::state::{Decision, Scheduler};

const ZONE: &str = "topology.kubernetes.io/zone";

fn merged(mut base: Value, edits: Value) -> Value {
    let (Some(fields), Some(changes)) = (base.as_object_mut(), edits.as_object()) else { return edits };
    for (key, change) in changes {
        let field = fields.entry(key).or_insert(Value::Null);
        *field = merged(field.take(), change.clone());
    }
    base
}

fn edited<K: Object>(object: &Arc<K>, edits: Value) -> Arc<K> {
    Arc::new(serde_json::from_value(merged(json!(**object), edits)).unwrap())
}

impl Scheduler {
    fn set_pod(&mut self, pod: Arc<Pod>) {
        self.see(&Arc::unwrap_or_clone(pod).into());
    }

    fn remove_pod(&mut self, pod: &Pod) {
        self.forget(&crate::tenant::Tenant::new(pod));
    }
}

fn node(name: &str, cpu: u32, spec: Value) -> Arc<Node> {
    let status = json!({"allocatable": {"cpu": cpu.to_string(), "memory": "8Gi", "pods": "10"}});
    let node = json!({"metadata": {"name": name, "labels": {"id": name}}, "spec": spec, "status": status});
    Arc::new(serde_json::from_value(node).unwrap())
}

/// A node in the zone that the first letter of its name gives.
fn zoned(name: &str, spec: Value) -> Arc<Node> {
    edited(&node(name, 4, spec), json!({"metadata": {"labels": {ZONE: name[..1], "kubernetes.io/hostname": name}}}))
}

/// A pod of the ReplicaSet `set`. It asks for `cpu`, unless `spec` has containers of its own.
fn pod(name: &str, cpu: u32, mut spec: Value) -> Arc<Pod> {
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"resources": {"requests": {"cpu": cpu.to_string()}}}]);
    }
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set", "controller": true});
    let metadata = json!({"name": name, "uid": name, "ownerReferences": [owner]});
    Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
}

fn labelled(name: &str, app: &str, spec: Value) -> Arc<Pod> {
    edited(&pod(name, 0, spec), json!({"metadata": {"labels": {"app": app}}}))
}

fn zones(names: &[&str]) -> Scheduler {
    cluster(names.iter().map(|name| zoned(name, json!({}))))
}

fn cluster(nodes: impl IntoIterator<Item = Arc<Node>>) -> Scheduler {
    let mut scheduler = Scheduler::default();
    nodes.into_iter().for_each(|node| scheduler.set_node(node));
    scheduler
}

/// Each decision that is due: the pod, and its node or its explanation.
fn decisions(scheduler: &mut Scheduler) -> Vec<(String, String)> {
    let next = || match scheduler.decide()? {
        Decision::Bind { pod, node } => Some((pod.name().to_owned(), node)),
        Decision::Reserve { pod, reservations } => {
            Some((pod.name().to_owned(), format!("{} reserved", reservations.len())))
        }
        Decision::Preempt { pod, node, victims } => {
            let victims = Vec::from_iter(victims.iter().map(|victim| victim.name())).join(" ");
            Some((pod.name().to_owned(), format!("{node} without {victims}")))
        }
        Decision::Unschedulable { pod } => Some((pod.name().to_owned(), scheduler.explanation(&pod).unwrap())),
    };
    std::iter::from_fn(next).collect()
}

fn outcome(scheduler: &mut Scheduler, pod: Arc<Pod>) -> String {
    scheduler.set_pod(pod);
    let [(_, outcome)] = decisions(scheduler).try_into().unwrap();
    outcome
}

fn tainted(effect: &str) -> Value {
    json!({"taints": [{"key": "k", "effect": effect}]})
}

#[test]
fn a_pod_takes_the_most_that_it_requests_at_any_moment() {
    let asking = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}, "limits": {"cpu": "64"}}});
    let sidecar = merged(asking("1"), json!({"restartPolicy": "Always"}));
    for (spec, needed) in [
        (json!({"containers": [asking("1"), asking("1")], "initContainers": [asking("1")]}), 2),
        (json!({"containers": [asking("1")], "initContainers": [asking("3"), asking("2")]}), 3),
        (json!({"containers": [asking("1")], "initContainers": [sidecar, asking("3")]}), 4),
        (json!({"containers": [asking("1")], "overhead": {"cpu": "1"}}), 2),
        (json!({"containers": [asking("1")], "resources": {"requests": {"cpu": "5"}}}), 5),
    ] {
        let mut scheduler = cluster([node("a", needed - 1, json!({}))]);
        assert!(outcome(&mut scheduler, pod("p", 0, spec.clone())).contains("Insufficient cpu"), "{spec}");
        scheduler.set_node(node("a", needed, json!({})));
        assert_eq!(decisions(&mut scheduler), [("p".into(), "a".into())], "{spec}");
    }
}

#[test]
fn an_extended_resource_is_given_out_until_it_is_used_up() {
    let has_one = edited(&node("b", 1, json!({})), json!({"status": {"allocatable": {"example.com/gpu": "1"}}}));
    let mut scheduler = cluster([node("a", 1, json!({})), has_one]);
    let spec = json!({"containers": [{"resources": {"requests": {"example.com/gpu": "1"}}}]});
    assert_eq!(outcome(&mut scheduler, pod("p", 0, spec.clone())), "b");
    assert!(outcome(&mut scheduler, pod("q", 0, spec)).contains("2 Insufficient example.com/gpu."));
}

#[test]
fn a_resized_pod_takes_the_larger_of_its_sizes_unless_the_new_one_is_infeasible() {
    let resized = |desired: u32, actual: &str, pending: &str| {
        let mut pod = (*pod("resized", desired, json!({"nodeName": "a"}))).clone();
        let conditions = json!([{"type": "PodResizePending", "status": "True", "reason": pending}]);
        let statuses = json!([{"resources": {"requests": {"cpu": actual}}}]);
        pod.status = serde_json::from_value(json!({"conditions": conditions, "containerStatuses": statuses})).unwrap();
        Arc::new(pod)
    };
    for before in [resized(4, "1", "Deferred"), resized(1, "4", "")] {
        let mut scheduler = cluster([node("a", 4, json!({}))]);
        scheduler.set_pod(before);
        assert!(outcome(&mut scheduler, pod("p", 3, json!({}))).contains("Insufficient cpu"));
        assert_eq!(outcome(&mut scheduler, resized(9, "1", "Infeasible")), "a");
    }
}

#[test]
fn an_explanation_counts_nodes_by_their_first_objection() {
    assert_eq!(outcome(&mut cluster([]), pod("p", 0, json!({}))), "no nodes available to schedule pods");
    let mut scheduler = cluster([
        node("small", 1, json!({})),
        node("tainted", 1, tainted("NoSchedule")),
        node("cordoned", 4, json!({"unschedulable": true})),
        node("busy", 4, json!({})),
    ]);
    scheduler.set_pod(pod("filler", 3, json!({"nodeName": "busy"})));
    assert_eq!(
        outcome(&mut scheduler, pod("p", 2, json!({}))),
        "0/4 nodes are available: 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable, 2 Insufficient cpu. \
         preemption: 0/4 nodes are available: 1 No preemption victims found for incoming pod, 3 Preemption is not \
         helpful for scheduling."
    );
}

#[test]
fn tolerations_open_tainted_and_cordoned_nodes() {
    for spec in [tainted("NoExecute"), json!({"unschedulable": true})] {
        let mut scheduler = cluster([node("a", 1, spec)]);
        assert_eq!(outcome(&mut scheduler, pod("p", 0, json!({"tolerations": [{"operator": "Exists"}]}))), "a");
    }
}

#[test]
fn selectors_and_affinity_pick_the_node() {
    let term = |kind: &str, key: &str| json!({kind: [{"key": key, "operator": "In", "values": ["b"]}]});
    let affinity = |when: &str, rule| json!({"affinity": {"nodeAffinity": {format!("{when}DuringSchedulingIgnoredDuringExecution"): rule}}});
    for spec in [
        json!({"nodeSelector": {"id": "b"}}),
        affinity("required", json!({"nodeSelectorTerms": [{}, term("matchExpressions", "id")]})),
        affinity("required", json!({"nodeSelectorTerms": [term("matchFields", "metadata.name")]})),
        affinity("preferred", json!([{"weight": 1, "preference": term("matchExpressions", "id")}])),
    ] {
        let mut scheduler = cluster(["a", "b", "c"].map(|name| node(name, 1, json!({}))));
        assert_eq!(outcome(&mut scheduler, pod("p", 0, spec.clone())), "b", "{spec}");
    }
}

#[test]
fn a_pod_that_names_its_node_is_compared_with_no_other() {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let mut scheduler =
        cluster([node("a", 4, tainted("NoSchedule")), node("b", 1, json!({})), node("c", 4, json!({}))]);
    assert_eq!(
        outcome(&mut scheduler, pod("p", 2, json!({"affinity": {"nodeAffinity": required}}))),
        "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]. preemption: \
         0/3 nodes are available: 3 Preemption is not helpful for scheduling."
    );
    let names = ["a", "b"].map(|name| json!({"key": "metadata.name", "operator": "In", "values": [name]}));
    let both =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": names}]}});
    let conflict = outcome(&mut scheduler, pod("q", 0, json!({"affinity": {"nodeAffinity": both}})));
    assert!(conflict.starts_with("0/3 nodes are available: pod affinity terms conflict."), "{conflict}");
}

#[test]
fn a_soft_taint_is_avoided_while_there_is_a_choice() {
    let mut scheduler = cluster([node("a", 1, tainted("PreferNoSchedule")), node("b", 1, json!({}))]);
    assert_eq!(["p", "q"].map(|name| outcome(&mut scheduler, pod(name, 1, json!({})))), ["b", "a"]);
}

#[test]
fn a_host_port_is_given_out_once() {
    let mut scheduler = cluster([node("a", 1, json!({}))]);
    let port = |protocol| json!({"containers": [{"ports": [{"hostPort": 80, "protocol": protocol}]}]});
    assert_eq!(outcome(&mut scheduler, pod("tcp", 0, port("TCP"))), "a");
    assert_eq!(outcome(&mut scheduler, pod("udp", 0, port("UDP"))), "a");
    assert!(outcome(&mut scheduler, pod("again", 0, port("TCP"))).contains("didn't have free ports"));
}

#[test]
fn gated_pods_and_other_schedulers_pods_are_left_alone() {
    let mut scheduler = cluster([node("a", 1, json!({}))]);
    scheduler.set_pod(pod("other", 0, json!({"schedulerName": "mine"})));
    scheduler.set_pod(pod("gated", 0, json!({"schedulingGates": [{"name": "wait"}]})));
    assert_eq!(decisions(&mut scheduler), []);
    assert_eq!(outcome(&mut scheduler, pod("gated", 0, json!({}))), "a");
}

#[test]
fn a_parked_pod_is_tried_again_only_when_a_change_could_help() {
    let mut scheduler = cluster([node("a", 3, json!({}))]);
    let bound = json!({"nodeName": "a", "priority": 9});
    let [small, large] = [("small", 1), ("large", 2)].map(|(name, cpu)| pod(name, cpu, bound.clone()));
    let [low, high] = [("low", 0), ("high", 9)].map(|(name, priority)| pod(name, 2, json!({"priority": priority})));
    [&small, &large, &low, &high].into_iter().for_each(|pod| scheduler.set_pod(pod.clone()));
    assert_eq!(decisions(&mut scheduler).len(), 2);

    scheduler.set_node(node("a", 3, json!({})));
    scheduler.set_pod(low);
    scheduler.remove_pod(&small);
    assert_eq!(decisions(&mut scheduler), []);
    scheduler.remove_pod(&large);
    assert_eq!(decisions(&mut scheduler), [("high".into(), "a".into())]);
    scheduler.set_node(node("b", 2, json!({})));
    assert_eq!(decisions(&mut scheduler), [("low".into(), "b".into())]);
}

#[test]
fn openings_go_to_the_highest_priority_that_can_use_them() {
    let fillers = ["a", "b"].map(|node| pod(node, 1, json!({"nodeName": node, "priority": 9})));
    let mut scheduler = cluster([node("a", 1, tainted("PreferNoSchedule")), node("b", 1, json!({}))]);
    let (low, high) = (pod("low", 1, json!({})), pod("high", 1, json!({"priority": 5, "nodeSelector": {"id": "b"}})));
    fillers.iter().chain([&low, &high]).for_each(|pod| scheduler.set_pod(pod.clone()));
    assert_eq!(decisions(&mut scheduler).len(), 2);
    fillers.iter().for_each(|pod| scheduler.remove_pod(pod));
    assert_eq!(decisions(&mut scheduler), [("high".into(), "b".into()), ("low".into(), "a".into())]);
}

#[test]
fn a_node_that_does_not_help_only_has_the_explanation_refreshed() {
    let mut scheduler = cluster([node("a", 1, json!({}))]);
    assert!(outcome(&mut scheduler, pod("p", 2, json!({}))).starts_with("0/1"));
    scheduler.set_node(node("a", 1, json!({})));
    assert_eq!(scheduler.refresh_delay(), None);
    scheduler.set_node(node("b", 1, json!({})));
    assert_eq!(decisions(&mut scheduler), []);
    assert!(scheduler.refresh_delay().is_some());
    scheduler.refresh();
    assert!(decisions(&mut scheduler)[0].1.starts_with("0/2"));
    assert_eq!(scheduler.refresh_delay(), None);
}

#[test]
fn a_refused_binding_gives_its_room_back() {
    let mut scheduler = cluster([node("a", 1, json!({}))]);
    let only = pod("p", 1, json!({}));
    assert_eq!(outcome(&mut scheduler, only.clone()), "a");
    scheduler.set_pod(only.clone());
    assert_eq!(decisions(&mut scheduler), []);
    scheduler.binding_refused(&only);
    assert_eq!(decisions(&mut scheduler), [("p".into(), "a".into())]);
}

#[test]
fn pods_bound_before_their_node_registers_still_count() {
    let mut scheduler = cluster([]);
    scheduler.set_pod(pod("early", 1, json!({"nodeName": "a"})));
    scheduler.set_node(node("a", 1, json!({})));
    assert!(outcome(&mut scheduler, pod("p", 1, json!({}))).contains("Insufficient cpu"));
}
