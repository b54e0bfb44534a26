use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use coracle_component::informer::Change;
use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet};
use k8s_openapi::api::core::v1::{Node, Pod};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::failures::Failures;
use super::placement::{Fit, Placement, node_of};
use super::plan::{Observed, plan};
use crate::history;
use crate::model::{self, Model, at, object, web, with};
use crate::plan::{Cascade, Plan};

const NOW: i64 = 10_000;

fn set(spec: Value) -> Value {
    with(object::<DaemonSet>("web", web(0)), json!({"spec": with(json!({"replicas": null}), spec)}))
}

fn rolling(unavailable: Value, surge: Value) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": surge}}})
}

fn node(name: &str, change: Value) -> Value {
    object::<Node>(name, change)
}

fn tainted(key: &str, effect: &str) -> Value {
    json!({"spec": {"taints": [{"key": key, "effect": effect}]}})
}

fn typed<T: serde::de::DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

fn plan_at(model: &Model, failures: &mut Failures, second: i64) -> Plan {
    let set = model.all::<DaemonSet>().remove(0);
    failures.forget_past(&set, at(second));
    let revisions = history::Observed::in_model(model, &*set);
    plan(&Observed { set, revisions, pods: model.all(), nodes: model.all() }, failures, at(second))
}

fn next(model: &Model) -> Plan {
    plan_at(model, &mut Failures::default(), NOW)
}

fn start(model: &mut Model, pod: &Pod, second: i64) {
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": at(second)});
    let status = json!({"phase": "Running", "conditions": [ready]});
    model.patch(pod.uid(), json!({"spec": {"nodeName": node_of(pod)}, "status": status}));
}

fn start_all(model: &mut Model) {
    model.all::<Pod>().iter().filter(|pod| !pod.is_ready()).for_each(|pod| start(model, pod, 0));
    model.settle(next);
}

/// A set with a ready pod on each of the nodes `n0`, `n1` and so on.
fn running(spec: Value, nodes: usize) -> Model {
    let mut model = Model::of((0..nodes).map(|index| node(&format!("n{index}"), json!({}))).chain([set(spec)]));
    model.settle(next);
    start_all(&mut model);
    model
}

fn set_image(model: &mut Model, image: &str) {
    model.patch("web", json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": image}]}}}}));
}

/// Each pod's node and image.
fn layout(model: &Model) -> Vec<String> {
    let describe = |pod: &Arc<Pod>| format!("{} {}", node_of(pod).unwrap(), pod.containers()[0].image.clone().unwrap());
    let mut pods: Vec<_> = model.all().iter().map(describe).collect();
    pods.sort();
    pods
}

fn status(model: &Model) -> &Value {
    &model.get("web").unwrap()["status"]
}

#[test]
fn a_node_fits_by_name_labels_affinity_and_taints() {
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "Exists"}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let (ssd, plain) = (json!({"metadata": {"labels": {"disk": "ssd"}}}), json!({}));
    let no_network = tainted("node.kubernetes.io/network-unavailable", "NoSchedule");
    for (spec, change, fit) in [
        (json!({"nodeName": "other"}), &plain, Fit::Barred),
        (json!({"nodeSelector": {"disk": "ssd"}}), &plain, Fit::Barred),
        (json!({"nodeSelector": {"disk": "ssd"}}), &ssd, Fit::Wanted),
        (json!({"affinity": {"nodeAffinity": required}}), &plain, Fit::Barred),
        (json!({"affinity": {"nodeAffinity": required}}), &ssd, Fit::Wanted),
        (json!({}), &tainted("k", "PreferNoSchedule"), Fit::Wanted),
        (json!({}), &tainted("k", "NoSchedule"), Fit::Closed),
        (json!({}), &tainted("k", "NoExecute"), Fit::Barred),
        (json!({"tolerations": [{"key": "k", "operator": "Exists"}]}), &tainted("k", "NoExecute"), Fit::Wanted),
        (json!({}), &tainted("node.kubernetes.io/unschedulable", "NoSchedule"), Fit::Wanted),
        (json!({}), &tainted("node.kubernetes.io/unreachable", "NoExecute"), Fit::Wanted),
        (json!({}), &no_network, Fit::Closed),
        (json!({"hostNetwork": true}), &no_network, Fit::Wanted),
    ] {
        let placement = Placement::of(&typed(set(json!({"template": {"spec": spec}}))));
        assert_eq!(placement.fit(&typed(node("n", change.clone()))), fit, "{spec} on {change}");
    }
}

#[test]
fn only_a_change_of_fit_wakes_a_set() {
    let set = typed(set(json!({"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}})));
    let labelled = |labels| Arc::new(typed::<Node>(node("n", json!({"metadata": {"labels": labels}}))));
    let change = |labels| Change::Updated { old: labelled(json!({"a": "b"})), new: labelled(labels) };
    assert!(super::is_heartbeat(&change(json!({"a": "b"}))) && !super::is_heartbeat(&change(json!({"a": "c"}))));
    assert!(super::concerns(&set, &change(json!({"disk": "ssd"}))));
    assert!(!super::concerns(&set, &change(json!({"disk": "hdd"}))));
}

#[test]
fn a_new_pod_is_left_to_the_scheduler_and_outlasts_a_lost_node() {
    let brief = json!({
        "key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5,
    });
    let mut model = Model::of([set(json!({"template": {"spec": {"tolerations": [brief]}}})), node("n", json!({}))]);
    model.settle(next);
    let pod = model.all::<Pod>().remove(0);
    assert_eq!((pod.node_name(), node_of(&pod), pod.tolerations().len()), (None, Some("n"), 6));
    assert!(pod.tolerations().iter().all(|toleration| toleration.toleration_seconds.is_none()));

    model.delete("n", Cascade::Background);
    model.settle(next);
    assert_eq!(layout(&model), [""; 0]);
}

#[test]
fn a_no_schedule_taint_spares_a_pod_and_a_no_execute_one_does_not() {
    let mut model = running(json!({}), 3);
    model.patch("n0", tainted("k", "NoSchedule"));
    model.patch("n1", tainted("k", "NoExecute"));
    model.settle(next);
    assert_eq!(layout(&model), ["n0 v1", "n2 v1"]);
    let expected = json!({
        "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "numberMisscheduled": 1, "numberReady": 1,
        "numberAvailable": 1, "updatedNumberScheduled": 1, "observedGeneration": 1,
    });
    assert_eq!(*status(&model), expected);
}

#[test]
fn of_two_pods_on_a_node_the_older_stays() {
    let mut model = running(json!({}), 1);
    let first = model.names::<Pod>();
    let twin = json!({"metadata": {"name": "a-twin", "uid": "a-twin", "creationTimestamp": at(5)}});
    model.put(with(model.get(&first[0]).unwrap().clone(), twin));
    model.settle(next);
    assert_eq!(model.names::<Pod>(), first);
}

#[test]
fn a_terminating_pod_holds_its_place_unless_the_set_may_surge() {
    for (spec, pods) in [(json!({}), 1), (rolling(json!(0), json!(1)), 2)] {
        let mut model = running(spec, 1);
        let pod = model.names::<Pod>().remove(0);
        model.patch(&pod, json!({"metadata": {"deletionTimestamp": at(NOW), "finalizers": ["example.com/hold"]}}));
        model.settle(next);
        assert_eq!(layout(&model).len(), pods);
    }
}

#[test]
fn failed_pods_are_replaced_ever_more_slowly() {
    for spec in [json!({}), rolling(json!(0), json!(1))] {
        let (mut model, mut failures, mut now) = (running(spec, 1), Failures::default(), NOW);
        for wait in [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900] {
            let failed = model.names::<Pod>().remove(0);
            model.patch(&failed, json!({"status": {"phase": "Failed"}}));
            if wait > 0 {
                let held = plan_at(&model, &mut failures, now);
                assert_eq!((held.stages.len(), held.wake_at), (0, Some(at(now + wait))));
            }
            now += wait;
            while model.apply(plan_at(&model, &mut failures, now)) {}
            let found = format!("FailedDaemonPod: Found failed daemon pod ns/{failed} on node n0, will try to kill it");
            assert!(model.events.contains(&found) && layout(&model).len() == 1);
        }
    }
}

#[test]
fn an_update_takes_a_share_of_the_nodes_rounded_up_and_can_leave_a_broken_template() {
    let mut model = running(rolling(json!("30%"), json!(0)), 4);
    for image in ["v2", "v3"] {
        set_image(&mut model, image);
        model.settle(next);
        assert_eq!(layout(&model), [&format!("n0 {image}"), &format!("n1 {image}"), "n2 v1", "n3 v1"]);
    }
}

#[test]
fn a_surge_keeps_the_old_pod_until_the_new_one_is_available() {
    let mut model = running(with(rolling(json!(0), json!(1)), json!({"minReadySeconds": 10})), 2);
    set_image(&mut model, "v2");
    model.settle(next);
    let new = model.all::<Pod>().pop().unwrap();
    start(&mut model, &new, NOW - 3);
    model.settle(next);
    assert_eq!(layout(&model), ["n0 v1", "n0 v2", "n1 v1"]);
    assert_eq!(next(&model).wake_at, Some(at(NOW + 7)));
    start(&mut model, &new, NOW - 10);
    model.settle(next);
    assert_eq!(layout(&model), ["n0 v2", "n1 v1", "n1 v2"]);
}

#[test]
fn on_delete_updates_only_what_is_deleted_and_keeps_the_revision_in_use() {
    let mut model = running(json!({"updateStrategy": {"type": "OnDelete"}, "revisionHistoryLimit": 0}), 2);
    set_image(&mut model, "v2");
    for (expected, revisions) in [(["n0 v2", "n1 v1"], 2), (["n0 v2", "n1 v2"], 1)] {
        model.delete(&model.names::<Pod>().remove(0), Cascade::Background);
        model.settle(next);
        assert_eq!(layout(&model), expected);
        assert_eq!(model.all::<ControllerRevision>().len(), revisions);
    }
}

proptest! {
    #![proptest_config(model::config())]

    /// Each plan is cut short, as by a kill, and pods become ready in any order.
    #[test]
    fn an_interrupted_update_keeps_its_limits_and_replaces_each_pod_once(
        nodes in 1..6_usize,
        limit in 1..4_usize,
        surges: bool,
        steps in prop::collection::vec((0..3_usize, 0..8_usize), 0..20),
    ) {
        let (unavailable, surge) = if surges { (0, limit) } else { (limit, 0) };
        let mut model = running(rolling(json!(unavailable), json!(surge)), nodes);
        set_image(&mut model, "v2");
        for (actions, lucky) in steps {
            let done = next(&model).stages.into_iter().flatten().take(actions);
            model.apply(Plan::default().then(done));
            let pods = model.all::<Pod>();
            let ready: std::collections::HashSet<_> = pods.iter().filter_map(|pod| pod.node_name()).collect();
            prop_assert!(ready.len() + unavailable >= nodes && pods.len() <= nodes + surge);
            pods.get(lucky).into_iter().for_each(|pod| start(&mut model, pod, 0));
        }
        (0..=nodes + 1).for_each(|_| start_all(&mut model));
        prop_assert_eq!(layout(&model), Vec::from_iter((0..nodes).map(|index| format!("n{index} v2"))));
        prop_assert_eq!(model.events.iter().filter(|event| event.starts_with("SuccessfulCreate")).count(), 2 * nodes);
        prop_assert_eq!(&status(&model)["updatedNumberScheduled"], &json!(nodes));
    }
}
