use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::identity;
use super::plan::{Observed, plan};
use crate::history;
use crate::model::{self, Model, at, object, web, with};
use crate::plan::{Cascade, Fact, Plan, Request};

const NOW: i64 = 10_000;

fn set(replicas: i64, spec: Value) -> Value {
    let defaults = json!({"spec": {"serviceName": "peers", "updateStrategy": {"rollingUpdate": {"partition": 0}}}});
    with(with(object::<StatefulSet>("web", web(replicas)), defaults), json!({"spec": spec}))
}

fn parallel() -> Value {
    json!({"podManagementPolicy": "Parallel"})
}

fn rolling(limits: Value) -> Value {
    json!({"updateStrategy": {"rollingUpdate": limits}})
}

fn claiming(when_scaled: &str, when_deleted: &str) -> Value {
    json!({
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled, "whenDeleted": when_deleted},
    })
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": at(NOW), "finalizers": ["example.com/hold"]}})
}

fn next(model: &Model) -> Plan {
    let set = model.all::<StatefulSet>().remove(0);
    let revisions = history::Observed::in_model(model, &*set);
    plan(&Observed { set, revisions, pods: model.all(), claims: model.all() }, at(NOW))
}

fn change(model: &mut Model, uid: &str, patch: Value) {
    model.patch(uid, patch);
    model.settle(next);
}

fn ready_since(second: i64) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": at(second)});
    json!({"status": {"phase": "Running", "conditions": [ready]}})
}

fn unready() -> Value {
    json!({"status": {"conditions": null}})
}

/// Starts pods as they appear, until there are no more.
fn run(model: &mut Model) {
    for _ in 0..20 {
        model.settle(next);
        let Some(pod) = model.all::<Pod>().into_iter().find(|pod| !pod.is_ready()) else { return };
        model.patch(pod.uid(), ready_since(0));
    }
    panic!("pods keep appearing: {:#?}", model.events);
}

fn running(replicas: i64, spec: Value) -> Model {
    let mut model = Model::of([set(replicas, spec)]);
    run(&mut model);
    model.events.clear();
    model
}

fn image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": image}]}}}})
}

fn replicas(count: i64) -> Value {
    json!({"spec": {"replicas": count}})
}

/// The pods' images, by ordinal.
fn images(model: &Model) -> Vec<String> {
    let mut pods = model.all::<Pod>();
    pods.sort_by_key(|pod| identity::split(pod.name()).unwrap().1);
    pods.iter().map(|pod| pod.containers()[0].image.clone().unwrap()).collect()
}

/// Each successful request since the last call, as `Create web-0`.
fn deeds(model: &mut Model) -> Vec<String> {
    let deed = |event: String| {
        let words: Vec<_> = event.strip_prefix("Successful")?.split(' ').collect();
        Some(format!("{} {}", words[1], words[3]))
    };
    model.events.drain(..).filter_map(deed).collect()
}

fn owners(model: &Model) -> Vec<String> {
    let names = |claim: &Arc<PersistentVolumeClaim>| claim.owners().iter().map(|owner| owner.name.clone()).collect();
    model.all().iter().map(names).collect()
}

#[test]
fn a_name_has_a_stem_and_an_ordinal_written_one_way() {
    assert_eq!(identity::split("my-db-10"), Some(("my-db", 10)));
    assert_eq!(["db", "db-", "db-01", "db-x", "db-99999999999"].map(identity::split), [None; 5]);
}

#[test]
fn a_pod_gets_its_identity_and_its_claims_from_its_ordinal() {
    let volumes = json!([{"name": "data", "emptyDir": {}}, {"name": "tmp", "emptyDir": {}}]);
    let spec = json!({"ordinals": {"start": 5}, "template": {"spec": {"volumes": volumes}}});
    let mut model = Model::of([set(1, with(claiming("Retain", "Retain"), spec))]);
    model.settle(next);
    assert_eq!(deeds(&mut model), ["Create data-web-5", "Create web-5"]);
    let pod = model.get("web-5").unwrap();
    assert_eq!([&pod["spec"]["hostname"], &pod["spec"]["subdomain"]], ["web-5", "peers"]);
    let claimed = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-web-5"}});
    assert_eq!(pod["spec"]["volumes"], json!([claimed, volumes[1]]));
    let labels = json!({
        "app": "web", "apps.kubernetes.io/pod-index": "5", "statefulset.kubernetes.io/pod-name": "web-5",
        "controller-revision-hash": model.get("web").unwrap()["status"]["updateRevision"],
    });
    assert_eq!(pod["metadata"]["labels"], labels);
    assert_eq!(model.get("data-web-5").unwrap()["metadata"]["labels"], json!({"app": "web"}));

    change(&mut model, "web-5", json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": null}}}));
    assert_eq!(model.get("web-5").unwrap()["metadata"]["labels"], labels);
}

#[test]
fn in_order_a_pod_waits_until_the_one_before_is_available() {
    let mut model = Model::of([set(2, json!({"minReadySeconds": 10}))]);
    model.settle(next);
    change(&mut model, "web-0", ready_since(NOW - 3));
    assert_eq!((model.names::<Pod>().len(), next(&model).wake_at), (1, Some(at(NOW + 7))));
    change(&mut model, "web-0", ready_since(NOW - 10));
    assert_eq!(deeds(&mut model), ["Create web-0", "Create web-1"]);
}

#[test]
fn in_order_pods_go_from_the_highest_and_only_while_the_rest_are_well() {
    for (trouble, deleted) in [
        (vec![], vec!["Delete web-2", "Delete web-1"]),
        (vec![("web-0", unready())], vec![]),
        (vec![("web-2", terminating())], vec![]),
        (vec![("web-2", unready())], vec!["Delete web-2", "Delete web-1"]),
        (vec![("web-1", unready()), ("web-2", unready())], vec![]),
    ] {
        let mut model = running(3, json!({}));
        trouble.iter().for_each(|(pod, patch)| drop(model.patch(pod, patch.clone())));
        change(&mut model, "web", replicas(1));
        assert_eq!(deeds(&mut model), deleted, "{trouble:?}");
    }
}

#[test]
fn in_parallel_nothing_waits_and_any_size_is_planned_in_bursts() {
    let mut model = Model::of([set(3, parallel())]);
    model.settle(next);
    change(&mut model, "web", replicas(1));
    assert_eq!(deeds(&mut model), ["Create web-0", "Create web-1", "Create web-2", "Delete web-2", "Delete web-1"]);
    let huge = json!({"replicas": i32::MAX, "ordinals": {"start": i32::MAX}});
    model.patch("web", json!({"spec": with(huge, rolling(json!({"partition": i32::MAX, "maxUnavailable": "100%"})))}));
    assert_eq!(next(&model).stages.iter().map(Vec::len).sum::<usize>(), 1 + 500);
}

#[test]
fn a_pod_that_has_ended_is_made_again() {
    for spec in [json!({}), parallel()] {
        let mut model = running(2, spec);
        change(&mut model, "web-0", json!({"status": {"phase": "Failed"}}));
        assert_eq!(deeds(&mut model), ["Delete web-0", "Create web-0"]);
    }
}

#[test]
fn a_strangers_pod_holds_up_only_its_own_ordinal() {
    let mut model = Model::of([set(2, parallel()), object::<Pod>("web-0", json!({}))]);
    model.settle(next);
    assert!(next(&model).events[0].message.ends_with(r#"pods "web-0" already exists"#));
    assert_eq!(deeds(&mut model), ["Create web-1"]);
}

#[test]
fn a_partition_keeps_lower_pods_at_the_current_revision_even_when_they_are_made_again() {
    let mut model = running(3, with(rolling(json!({"partition": 1})), json!({"ordinals": {"start": 4}})));
    model.patch("web", image("v2"));
    run(&mut model);
    assert_eq!(deeds(&mut model), ["Delete web-6", "Create web-6", "Delete web-5", "Create web-5"]);
    model.delete("web-4", Cascade::Background);
    run(&mut model);
    assert_eq!(images(&model), ["v1", "v2", "v2"]);
    let status = &model.get("web").unwrap()["status"];
    assert_eq!([&status["currentReplicas"], &status["updatedReplicas"]], [1, 2]);

    model.patch("web", json!({"spec": rolling(json!({"partition": 0}))}));
    run(&mut model);
    let status = &model.get("web").unwrap()["status"];
    assert_eq!((&status["currentRevision"], &status["currentReplicas"]), (&status["updateRevision"], &json!(3)));
}

#[test]
fn a_broken_template_stops_an_update_and_only_a_parallel_set_leaves_it_unaided() {
    let half = rolling(json!({"maxUnavailable": "50%"}));
    for (spec, broken, mended) in [
        (json!({}), "v1 v1 v1 v1 v2", "v1 v1 v1 v1 v2"),
        (parallel(), "v1 v1 v1 v1 v2", "v1 v1 v1 v1 v3"),
        (with(parallel(), half), "v1 v1 v1 v2 v2", "v1 v1 v1 v3 v3"),
    ] {
        let mut model = running(5, spec);
        for (version, expected) in [("v2", broken), ("v3", mended)] {
            change(&mut model, "web", image(version));
            assert_eq!(images(&model).join(" "), expected);
        }
    }
}

#[test]
fn on_delete_updates_only_what_is_deleted() {
    let mut model = running(2, json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}));
    change(&mut model, "web", image("v2"));
    model.delete("web-0", Cascade::Background);
    run(&mut model);
    assert_eq!(images(&model), ["v2", "v1"]);
}

#[test]
fn the_retention_policy_chooses_each_claims_owner() {
    for (scaled, deleted, expected) in [
        ("Retain", "Retain", ["", ""]),
        ("Retain", "Delete", ["web", "web"]),
        ("Delete", "Retain", ["", "web-1"]),
        ("Delete", "Delete", ["web", "web-1"]),
    ] {
        for before in [claiming("Retain", "Retain"), claiming("Delete", "Delete")] {
            let mut model = running(2, before);
            change(&mut model, "web", json!({"spec": with(claiming(scaled, deleted), json!({"replicas": 1}))}));
            assert_eq!(owners(&model), expected, "{scaled} and {deleted}");
        }
    }
}

#[test]
fn a_claim_changes_hands_before_its_pod_goes_and_is_not_reused_afterwards() {
    let mut model = running(1, claiming("Delete", "Retain"));
    model.patch("web", replicas(0));
    let requests: Vec<_> = next(&model).stages.into_iter().map(|mut stage| stage.remove(0).request).collect();
    let [Request::Confirm(Fact::AsCached { .. }), Request::Replace { .. }, Request::Delete { .. }] = &requests[..]
    else {
        panic!("{requests:#?}")
    };
    model.settle(next);
    change(&mut model, "web", replicas(1));
    change(&mut model, "data-web-0", with(terminating(), json!({"metadata": {"ownerReferences": null}})));
    assert!(next(&model).events[0].message.ends_with("pvc data-web-0 is being deleted"));
    change(&mut model, "data-web-0", json!({"metadata": {"finalizers": null}}));
    assert_eq!(deeds(&mut model), ["Delete web-0", "Create data-web-0", "Create web-0"]);
}

#[test]
fn a_claim_with_another_controller_is_left_to_it() {
    let mut model = running(1, claiming("Retain", "Retain"));
    let other = json!({"apiVersion": "v1", "kind": "Other", "name": "other", "uid": "other", "controller": true});
    model.patch("data-web-0", json!({"metadata": {"ownerReferences": [other]}}));
    change(&mut model, "web", json!({"spec": claiming("Delete", "Delete")}));
    assert_eq!((owners(&model), next(&model).events[0].reason), (vec!["other".to_owned()], "ConflictingController"));
}

#[test]
fn a_waiting_pod_gets_back_a_claim_that_was_deleted() {
    let mut model = running(1, claiming("Retain", "Retain"));
    model.delete("data-web-0", Cascade::Background);
    change(&mut model, "web-0", json!({"status": {"phase": "Pending"}}));
    assert_eq!(deeds(&mut model), ["Create data-web-0"]);
}

proptest! {
    #![proptest_config(model::config())]

    /// Each plan is cut short, as by a kill, and pods become ready in any order.
    #[test]
    fn an_interrupted_update_keeps_its_limit_and_replaces_each_pod_once(
        count in 1..6_usize,
        limits in prop::option::of((0..3_usize, 1..4_usize)),
        is_parallel: bool,
        steps in prop::collection::vec((0..3_usize, 0..6_usize), 0..20),
    ) {
        let (partition, unavailable) = limits.unwrap_or((0, 1));
        let spec = rolling(json!(limits.map(|_| json!({"partition": partition, "maxUnavailable": unavailable}))));
        let mut model = running(count as i64, if is_parallel { with(spec, parallel()) } else { spec });
        model.patch("web", image("v2"));
        for (actions, lucky) in steps {
            let done = next(&model).stages.into_iter().flatten().take(actions);
            model.apply(Plan::default().then(done));
            let pods = model.all::<Pod>();
            prop_assert!(pods.iter().filter(|pod| pod.is_ready()).count() + unavailable >= count);
            pods.get(lucky).into_iter().for_each(|pod| drop(model.patch(pod.uid(), ready_since(0))));
        }
        run(&mut model);
        let expected: Vec<_> = (0..count).map(|ordinal| if ordinal < partition { "v1" } else { "v2" }).collect();
        prop_assert_eq!(images(&model), expected);
        prop_assert_eq!(deeds(&mut model).len(), 2 * count.saturating_sub(partition));
    }
}
