use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Pod, ReplicationController};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::kinds::Replicator;
use super::plan::{Observed, plan};
use crate::model::{self, Model, at, object, web, with};
use crate::plan::{Fact, Plan, Refusal, Request, Verb};

const NOW: i64 = 10_000;

fn set(replicas: i64) -> Value {
    object::<ReplicaSet>("web", web(replicas))
}

fn replication_controller(replicas: i64) -> Value {
    let spec = with(web(replicas), json!({"spec": {"selector": {"matchLabels": null, "app": "web"}}}));
    object::<ReplicationController>("web", spec)
}

fn ready_since(second: i64) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(second)}]}})
}

/// A running, ready pod of the set.
fn pod(name: &str, change: Value) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true});
    let pod = json!({
        "metadata": {"labels": {"app": "web"}, "ownerReferences": [owner]},
        "spec": {"nodeName": name, "containers": []},
        "status": {"phase": "Running"},
    });
    with(with(object::<Pod>(name, pod), ready_since(0)), change)
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": at(NOW), "finalizers": ["example.com/hold"]}})
}

fn orphan() -> Value {
    json!({"metadata": {"ownerReferences": null}})
}

fn relabelled() -> Value {
    json!({"metadata": {"labels": {"app": "debug"}}})
}

fn plan_after(model: &Model, refusal: Option<Refusal>) -> Plan {
    fn plan_as<K: Replicator>(model: &Model, refusal: Option<Refusal>) -> Option<Plan> {
        let (owner, pods) = (model.all::<K>().pop()?, model.all());
        let set = owner.as_replica_set();
        Some(plan(&Observed { owner: &*owner, set: &set, related_pods: pods.clone(), pods, refusal }, at(NOW)))
    }
    plan_as::<ReplicaSet>(model, refusal.clone()).or_else(|| plan_as::<ReplicationController>(model, refusal)).unwrap()
}

fn next(model: &Model) -> Plan {
    plan_after(model, None)
}

fn settled(objects: impl IntoIterator<Item = Value>) -> Model {
    let mut model = Model::of(objects);
    model.settle(next);
    model
}

#[test]
fn pods_are_created_in_doubling_batches_up_to_a_limit() {
    let batches = |replicas| next(&Model::of([set(replicas)])).stages.iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(batches(10), [1, 2, 4, 3]);
    assert_eq!(batches(i32::MAX.into()).iter().sum::<usize>(), 500);
}

#[test]
fn a_terminating_or_finished_pod_is_replaced_at_once() {
    let model = settled([set(2), pod("a", terminating()), pod("b", json!({"status": {"phase": "Failed"}}))]);
    assert_eq!(model.events, ["SuccessfulCreate: Created pod: web-4", "SuccessfulCreate: Created pod: web-5"]);
    let status = json!({"replicas": 2, "fullyLabeledReplicas": 2, "terminatingReplicas": 1, "observedGeneration": 1});
    assert_eq!(model.get("web").unwrap()["status"], status);
}

#[test]
fn a_set_that_is_being_deleted_neither_creates_nor_adopts() {
    let plan = next(&Model::of([with(set(3), terminating()), pod("stray", orphan())]));
    assert!(plan.stages.is_empty() && plan.status.is_some());
}

#[test]
fn an_orphan_is_adopted_once_the_server_confirms_the_set() {
    let objects = [set(1), pod("stray", orphan())];
    assert!(matches!(next(&Model::of(objects.clone())).stages[0][0].request, Request::Confirm(Fact::Alive(_))));
    let pods = settled(objects).all::<Pod>();
    assert_eq!(pods.iter().map(|pod| &pod.controller().unwrap().uid).collect::<Vec<_>>(), ["web"]);
}

#[test]
fn a_relabelled_pod_is_released_and_replaced() {
    let pods = settled([set(1), pod("a", relabelled())]).all::<Pod>();
    assert_eq!(pods.iter().map(|pod| pod.owners().len()).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn scaling_down_takes_the_pod_whose_loss_costs_least() {
    let restarted = json!({"name": "web", "image": "", "imageID": "", "ready": true, "restartCount": 2});
    let worst_first = [
        json!({"spec": {"nodeName": null}}),
        json!({"status": {"phase": "Pending"}}),
        json!({"status": {"phase": "Unknown"}}),
        json!({"status": {"conditions": null}}),
        json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}}),
        json!({"spec": {"nodeName": "crowded"}}),
        ready_since(NOW - 5),
        json!({"status": {"containerStatuses": [restarted]}}),
        json!({"metadata": {"creationTimestamp": at(NOW - 5)}}),
        json!({}),
    ];
    let neighbour = pod("other", with(with(orphan(), relabelled()), json!({"spec": {"nodeName": "crowded"}})));
    for [worse, better] in worst_first.array_windows() {
        // A tie would go by UID, and take `a`.
        let model = settled([set(1), pod("a", better.clone()), pod("b", worse.clone()), neighbour.clone()]);
        assert_eq!(model.events, ["SuccessfulDelete: Deleted pod: b"], "{worse} against {better}");
    }
}

#[test]
fn it_wakes_when_a_pod_will_have_been_ready_long_enough() {
    let patient = with(set(2), json!({"spec": {"minReadySeconds": 10}}));
    let model = settled([patient, pod("a", json!({})), pod("b", ready_since(NOW - 3))]);
    let status = &model.get("web").unwrap()["status"];
    assert_eq!([&status["readyReplicas"], &status["availableReplicas"]], [2, 1]);
    assert_eq!(next(&model).wake_at, Some(at(NOW + 7)));
}

#[test]
fn a_refusal_is_a_condition_for_as_long_as_it_lasts() {
    let refused = |message: &str| Some(Refusal { verb: Verb::Create, message: message.to_owned() });
    for owner in [set(1), replication_controller(1)] {
        let mut model = Model::of([owner]);
        model.apply(Plan { stages: Vec::new(), ..plan_after(&model, refused("over quota")) });
        let failure = &model.get("web").unwrap()["status"]["conditions"][0];
        assert_eq!(
            [&failure["type"], &failure["reason"], &failure["message"]],
            ["ReplicaFailure", "FailedCreate", "over quota"]
        );
        assert_eq!(plan_after(&model, refused("over quota again")).status, None);
        model.settle(next);
        assert_eq!(model.get("web").unwrap()["status"].get("conditions"), None);
    }
}

#[test]
fn a_replication_controller_owns_and_counts_its_pods_under_its_own_kind() {
    let model = settled([replication_controller(2), pod("stray", orphan()), pod("going", terminating())]);
    let mut pods = model.all::<Pod>();
    pods.retain(|pod| pod.is_active());
    assert_eq!(Vec::from_iter(pods.iter().map(|pod| &pod.controller().unwrap().kind)), ["ReplicationController"; 2]);
    let status = json!({"replicas": 2, "fullyLabeledReplicas": 2, "readyReplicas": 1, "availableReplicas": 1, "observedGeneration": 1});
    assert_eq!(model.get("web").unwrap()["status"], status);
}

#[test]
fn a_new_template_leaves_pods_alone_and_a_new_selector_lets_them_go() {
    let mut model = settled([replication_controller(1)]);
    model.patch("web", json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "v2"}]}}}}));
    assert!(next(&model).stages.is_empty());
    model.patch("web", json!({"spec": {"selector": {"app": "debug"}, "template": relabelled()}}));
    model.settle(next);
    assert_eq!(Vec::from_iter(model.all::<Pod>().iter().map(|pod| pod.owners().len())), [0, 1]);
}

proptest! {
    #![proptest_config(model::config())]

    #[test]
    fn any_pods_settle_at_the_wanted_number(replicas in 0..8_i64, is_set: bool, pods in prop::collection::vec(any::<[bool; 3]>(), 0..12)) {
        let pods = pods.iter().enumerate().map(|(index, flags)| {
            let changes = [terminating(), orphan(), relabelled()].into_iter().zip(flags).filter(|(_, on)| **on);
            changes.fold(pod(&format!("pod-{index}"), json!({})), |pod, (change, _)| with(pod, change))
        });
        let owner = if is_set { set(replicas) } else { replication_controller(replicas) };
        let mut pods = settled(pods.chain([owner])).all::<Pod>();
        pods.retain(|pod| pod.is_active());
        prop_assert!(pods.iter().all(|pod| pod.controller().is_some() == (pod.label("app") == Some("web"))));
        prop_assert_eq!(pods.iter().filter(|pod| pod.controller().is_some()).count() as i64, replicas);
    }
}
