use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::plan::{Observed, plan};
use super::rollback::ROLLBACK_TO;
use super::{revision, template};
use crate::model::{self, Model, at, object, web, with};
use crate::plan::{Plan, Refusal, Verb};
use crate::replica_set::ReplicaSetExt;

/// Pods of this image never become ready.
const BROKEN: &str = "broken";

fn rolling(surge: Value, unavailable: Value) -> Value {
    json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
}

fn image(image: &str) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "web", "image": image}]}}})
}

fn deployment(name: &str, replicas: i64, spec: Value) -> Value {
    let defaults = json!({"progressDeadlineSeconds": 600, "revisionHistoryLimit": 10});
    let spec = with(with(defaults, rolling(json!("25%"), json!("25%"))), spec);
    object::<Deployment>(name, with(web(replicas), json!({"spec": spec})))
}

fn observe(model: &Model) -> Observed {
    let deployment = model.all::<Deployment>().remove(0);
    let name_is_taken = model.get(&template::set_name(&deployment)).is_some();
    Observed { deployment, sets: model.all(), sets_with_pods: Vec::new(), name_is_taken, refusal: None }
}

fn next(model: &Model) -> Plan {
    plan(&observe(model), at(0))
}

/// Stands in for the ReplicaSet controller and the kubelets. Says whether `set` was behind.
fn catch_up(model: &mut Model, set: &ReplicaSet) -> bool {
    let is_broken = json!(set.spec.template).to_string().contains(BROKEN);
    let ready = if is_broken { 0 } else { set.size() };
    let status = json!({"replicas": set.size(), "readyReplicas": ready, "availableReplicas": ready, "observedGeneration": set.generation()});
    let is_behind = json!(set.status) != status;
    model.patch(set.uid(), json!({"status": status}));
    is_behind
}

fn run(model: &mut Model) {
    loop {
        model.settle(next);
        if model.all().iter().filter(|set| catch_up(model, set)).count() == 0 {
            return;
        }
    }
}

fn running(replicas: i64, spec: Value) -> Model {
    let mut model = Model::of([deployment("web", replicas, spec)]);
    run(&mut model);
    model
}

fn change(model: &mut Model, spec: Value) {
    model.events.clear();
    model.patch("web", json!({"spec": spec}));
    run(model);
}

fn sizes(model: &Model) -> Vec<i64> {
    model.all::<ReplicaSet>().iter().map(|set| set.size()).collect()
}

fn revisions(model: &Model) -> Vec<i64> {
    model.all().iter().map(|set| revision::of(set)).collect()
}

fn reasons(model: &Model) -> Vec<&str> {
    let conditions = model.get("web").unwrap()["status"]["conditions"].as_array().unwrap();
    let mut reasons: Vec<_> = conditions.iter().map(|condition| condition["reason"].as_str().unwrap()).collect();
    reasons.sort();
    reasons
}

/// The events, each cut down to `from 1 to 2`.
fn steps(model: &Model) -> Vec<&str> {
    model.events.iter().map(|event| &event[event.find("from").unwrap()..]).collect()
}

#[test]
fn the_first_set_is_named_and_labelled_by_its_hash() {
    let model = running(3, json!({}));
    let set = model.all::<ReplicaSet>().remove(0);
    let hash = set.label("pod-template-hash").unwrap();
    assert_eq!(set.name(), format!("web-{hash}"));
    assert_eq!(json!(set.spec.selector), json!({"matchLabels": {"app": "web", "pod-template-hash": hash}}));
    assert_eq!(model.events, [format!("ScalingReplicaSet: Scaled up replica set web-{hash} from 0 to 3")]);
    assert_eq!(reasons(&model), ["MinimumReplicasAvailable", "NewReplicaSetAvailable"]);
    assert_eq!(model.all::<Deployment>()[0].annotation(revision::REVISION), Some("1"));
}

#[test]
fn a_long_name_is_cut_to_fit() {
    let mut model = Model::of([deployment(&"a".repeat(253), 1, json!({}))]);
    run(&mut model);
    assert_eq!(model.names::<ReplicaSet>()[0].len(), 253);
}

#[test]
fn a_name_that_is_taken_counts_as_a_collision() {
    let mut model = Model::of([deployment("web", 1, json!({}))]);
    model.put(object::<ReplicaSet>(&template::set_name(&model.all()[0]), web(0)));
    run(&mut model);
    assert_eq!(model.get("web").unwrap()["status"]["collisionCount"], 1);
    assert_eq!(sizes(&model), [0, 1]);
}

#[test]
fn surge_rounds_up_and_unavailability_down() {
    let mut model = running(2, json!({}));
    change(&mut model, image("v2"));
    assert_eq!(steps(&model), ["from 0 to 1", "from 2 to 1", "from 1 to 2", "from 1 to 0"]);
}

#[test]
fn recreate_waits_for_the_last_old_pod() {
    let mut model = running(2, json!({"strategy": {"type": "Recreate"}}));
    model.patch("web", json!({"spec": image("v2")}));
    model.settle(next);
    let old = model.all().remove(0);
    catch_up(&mut model, &old);
    model.settle(|model| plan(&Observed { sets_with_pods: vec![old.uid().to_owned()], ..observe(model) }, at(0)));
    assert_eq!(sizes(&model), [0]);
    run(&mut model);
    assert_eq!(sizes(&model), [0, 2]);
}

#[test]
fn scaling_a_stuck_rollout_keeps_its_proportions() {
    let mut model = running(10, rolling(json!(3), json!(2)));
    change(&mut model, image(BROKEN));
    assert_eq!(sizes(&model), [8, 5]);
    change(&mut model, json!({"replicas": 15, "paused": true}));
    assert_eq!(sizes(&model), [11, 7]);
    change(&mut model, json!({"replicas": 0}));
    assert_eq!(sizes(&model), [0, 0]);
}

#[test]
fn a_stuck_rollout_reports_its_deadline_and_a_fix_replaces_the_broken_pods() {
    let mut model = running(4, json!({}));
    change(&mut model, image(BROKEN));
    assert_eq!(next(&model).wake_at, Some(at(601)));
    model.settle(|model| plan(&observe(model), at(601)));
    assert_eq!(reasons(&model), ["MinimumReplicasAvailable", "ProgressDeadlineExceeded"]);
    assert_eq!(next(&model).wake_at, None);
    change(&mut model, image("v3"));
    assert_eq!(sizes(&model), [0, 0, 4]);
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll() {
    let mut model = running(2, json!({}));
    change(&mut model, with(image("v2"), json!({"paused": true, "replicas": 3})));
    assert_eq!((sizes(&model), reasons(&model)[0]), (vec![3], "DeploymentPaused"));
    change(&mut model, json!({"paused": null}));
    assert_eq!((sizes(&model), reasons(&model)[1]), (vec![0, 3], "NewReplicaSetAvailable"));
}

#[test]
fn a_rollback_reuses_its_set_under_a_new_number() {
    let mut model = running(1, json!({}));
    ["v2", "v1", "v2", "v1"].into_iter().for_each(|version| change(&mut model, image(version)));
    assert_eq!((sizes(&model), revisions(&model)), (vec![1, 0], vec![5, 4]));
    assert_eq!(model.all::<ReplicaSet>()[0].annotation("deployment.kubernetes.io/revision-history"), Some("1,3"));
}

#[test]
fn an_annotation_asks_for_a_rollback() {
    let cases = [
        ("0", "DeploymentRollback: Rolled back deployment \"web\" to revision 2", [1, 4, 3], Some("v2")),
        ("1", "DeploymentRollback: Rolled back deployment \"web\" to revision 1", [4, 2, 3], None),
        ("3", "DeploymentRollbackTemplateUnchanged", [1, 2, 3], Some("v3")),
        ("9", "DeploymentRollbackRevisionNotFound", [1, 2, 3], Some("v3")),
    ];
    let mut before = running(1, json!({}));
    for version in ["v2", "v3"] {
        before.patch("web", json!({"metadata": {"annotations": {"cause": version}}, "spec": image(version)}));
        run(&mut before);
    }
    for (asked, event, expected, cause) in cases {
        let mut model = before.clone();
        model.patch("web", json!({"metadata": {"annotations": {ROLLBACK_TO: asked}}}));
        change(&mut model, json!({}));
        assert!(model.events[0].starts_with(event), "{:?}", model.events);
        assert_eq!(revisions(&model), expected);
        let deployment = model.all::<Deployment>().remove(0);
        assert_eq!([deployment.annotation(ROLLBACK_TO), deployment.annotation("cause")], [None, cause]);
    }
}

#[test]
fn a_pod_that_is_ready_but_not_yet_available_frees_no_old_one() {
    let mut model = running(2, json!({"minReadySeconds": 30}));
    model.patch("web", json!({"spec": image("v2")}));
    model.settle(next);
    let new = model.all::<ReplicaSet>().remove(1);
    assert_eq!(new.min_ready_seconds(), 30);
    model.patch(new.uid(), json!({"status": {"replicas": 1, "readyReplicas": 1}}));
    model.settle(next);
    assert_eq!(sizes(&model), [2, 1]);
}

#[test]
fn limits_that_both_round_to_zero_let_one_pod_go() {
    let mut model = running(2, rolling(json!(0), json!("10%")));
    change(&mut model, image("v2"));
    assert_eq!(steps(&model), ["from 2 to 1", "from 0 to 1", "from 1 to 0", "from 1 to 2"]);
}

#[test]
fn a_pause_stops_the_deadline_and_resuming_starts_it_afresh() {
    let mut model = running(4, json!({}));
    change(&mut model, image(BROKEN));
    change(&mut model, json!({"paused": true}));
    assert_eq!(plan(&observe(&model), at(5000)), Plan::default());
    model.patch("web", json!({"spec": {"paused": null}}));
    model.settle(|model| plan(&observe(model), at(5000)));
    assert_eq!((reasons(&model)[0], next(&model).wake_at), ("DeploymentResumed", Some(at(5601))));
}

#[test]
fn history_is_trimmed_from_the_earliest_revision() {
    let mut model = running(1, json!({"revisionHistoryLimit": 1}));
    ["v2", "v1", "v3"].into_iter().for_each(|version| change(&mut model, image(version)));
    assert_eq!(revisions(&model), [3, 4]);
}

#[test]
fn a_matching_set_is_adopted_rather_than_duplicated() {
    let bare = object::<ReplicaSet>("bare", with(web(1), json!({"metadata": {"labels": {"app": "web"}}})));
    let mut model = Model::of([deployment("web", 2, json!({})), bare]);
    run(&mut model);
    assert_eq!((sizes(&model), revisions(&model)), (vec![2], vec![1]));
}

#[test]
fn failures_to_create_show_in_the_conditions() {
    let mut model = Model::of([deployment("web", 1, json!({}))]);
    let refusal = Some(Refusal { verb: Verb::Create, message: "over quota".to_owned() });
    model.apply(Plan { stages: Vec::new(), ..plan(&Observed { refusal, ..observe(&model) }, at(0)) });
    assert!(reasons(&model).contains(&"ReplicaSetCreateError"));

    run(&mut model);
    let failure = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"});
    model.patch(&model.names::<ReplicaSet>()[0], json!({"status": {"conditions": [failure]}}));
    model.settle(next);
    assert_eq!(reasons(&model), ["FailedCreate", "MinimumReplicasAvailable", "NewReplicaSetAvailable"]);
}

#[test]
fn the_largest_numbers_do_not_overflow() {
    let mut model = running(i32::MAX.into(), rolling(json!("4000000000%"), json!(i32::MAX)));
    change(&mut model, image(BROKEN));
    change(&mut model, json!({"replicas": 1}));
    assert_eq!(sizes(&model), [0, 1]);
}

proptest! {
    #![proptest_config(model::config())]

    #[test]
    fn a_rollout_keeps_its_bounds_however_far_the_sets_lag(
        replicas in 1..10_i64, surge in 0..4_i64, unavailable in 0..4_i64, lags in prop::collection::vec(0..3_usize, 0..20),
    ) {
        let mut model = running(replicas, rolling(json!(surge), json!(unavailable)));
        model.patch("web", json!({"spec": image("v2")}));
        let unavailable = if surge == 0 { unavailable.max(1) } else { unavailable };
        for turn in lags {
            model.apply(next(&model));
            let sets = model.all::<ReplicaSet>();
            prop_assert!(sets.iter().map(|set| set.size().max(set.replicas())).sum::<i64>() <= replicas + surge);
            prop_assert!(sets.iter().map(|set| set.available().min(set.size())).sum::<i64>() >= replicas - unavailable);
            sets.get(turn).map(|set| catch_up(&mut model, set));
        }
        run(&mut model);
        prop_assert_eq!(sizes(&model), [0, replicas]);
    }

    #[test]
    fn a_kill_between_any_two_writes_changes_nothing_in_the_outcome(
        replicas in 1..8_i64, is_recreate: bool, cuts in prop::collection::vec(0..3_usize, 0..16),
    ) {
        let mut model = running(3, json!({"strategy": {"type": is_recreate.then_some("Recreate")}}));
        model.patch("web", json!({"spec": with(image("v2"), json!({"replicas": replicas}))}));
        for cut in cuts {
            let plan = next(&model);
            model.apply(Plan::default().then(plan.stages.into_iter().flatten().chain(plan.status).take(cut)));
            model.all().get(cut).map(|set| catch_up(&mut model, set));
        }
        run(&mut model);
        prop_assert_eq!((sizes(&model), revisions(&model)), (vec![0, replicas], vec![1, 2]));
    }

    #[test]
    fn any_changes_settle_on_the_last_template(changes in prop::collection::vec((0..12_i64, 0..3_usize), 1..5)) {
        let mut model = running(3, json!({}));
        for (replicas, version) in changes {
            change(&mut model, with(image(["v1", "v2", BROKEN][version]), json!({"replicas": replicas})));
        }
        change(&mut model, with(image("last"), json!({"replicas": 5})));
        prop_assert_eq!((sizes(&model).last().copied(), sizes(&model).iter().sum()), (Some(5), 5));
    }
}
