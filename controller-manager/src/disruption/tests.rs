use std::sync::Arc;

use coracle_api::disruption::spend;
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::plan::{Size, plan};
use super::stale_marks;
use crate::model::{Model, at, config, object, with};
use crate::plan::Plan;

fn pod(number: usize) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    object::<Pod>(&format!("web-{number}"), json!({"metadata": {"ownerReferences": [owner]}, "status": status}))
}

fn cluster(spec: Value, pods: usize) -> Model {
    Model::of((0..pods).map(pod).chain([object::<PodDisruptionBudget>("budget", json!({"spec": spec}))]))
}

fn budget(model: &Model) -> Arc<PodDisruptionBudget> {
    model.all().remove(0)
}

/// For a workload of seven replicas.
fn plan_at(model: &Model, pods: &[Arc<Pod>], second: i64) -> Plan {
    plan(&budget(model), pods, &|owner| Size::Of { uid: owner.uid.clone(), replicas: 7 }, at(second)).unwrap()
}

/// Expected, desired, healthy, allowed.
fn settled(model: &mut Model, second: i64) -> [i32; 4] {
    model.settle(|model| plan_at(model, &model.all(), second));
    let status = budget(model).status.clone().unwrap();
    [status.expected_pods, status.desired_healthy, status.current_healthy, status.disruptions_allowed]
        .map(Option::unwrap)
}

#[test]
fn percentages_round_up_and_a_lost_pod_counts_against_the_budget() {
    for (spec, pods, figures) in [
        (json!({"minAvailable": 2}), 5, [5, 2, 5, 3]),
        (json!({"minAvailable": "50%"}), 7, [7, 4, 7, 3]),
        (json!({"maxUnavailable": "50%"}), 7, [7, 3, 7, 4]),
        (json!({"maxUnavailable": 1}), 6, [7, 6, 6, 0]),
        (json!({"maxUnavailable": 9}), 7, [7, 0, 7, 7]),
        (json!({"maxUnavailable": 1}), 0, [0, 0, 0, 0]),
        (json!({}), 3, [0, 0, 3, 0]),
    ] {
        assert_eq!(settled(&mut cluster(spec.clone(), pods), 0), figures, "{spec}");
    }
}

#[test]
fn a_workload_that_cannot_be_sized_stops_evictions_and_says_why() {
    let mut model = cluster(json!({"maxUnavailable": 1}), 7);
    model.put(with(pod(7), json!({"metadata": {"ownerReferences": null}})));
    assert_eq!(settled(&mut model, 0), [7, 6, 8, 2]);
    assert!(model.events[0].starts_with("UnmanagedPods"));
    assert!(plan(&budget(&model), &model.all(), &|_| Size::Awaited, at(0)).is_none());
    model.settle(|model| plan(&budget(model), &model.all(), &|_| Size::Missing, at(0)).unwrap());
    let denial = spend(&budget(&model), &model.all()[0], at(0)).unwrap_err();
    assert!(denial.to_string().ends_with("failed sync: found no controllers for pod \"web-0\""));
}

#[test]
fn an_eviction_that_deletes_nothing_is_given_back_after_two_minutes() {
    let mut model = cluster(json!({"maxUnavailable": 1}), 7);
    settled(&mut model, 0);
    model.put(json!(spend(&budget(&model), &model.all()[0], at(0)).unwrap()));
    assert_eq!(plan_at(&model, &model.all(), 1).wake_at, Some(at(120)));
    assert_eq!(settled(&mut model, 119), [7, 6, 6, 0]);
    assert_eq!(settled(&mut model, 120), [7, 6, 7, 1]);
    assert_eq!(model.events, ["NotDeleted: Pod was expected by PDB ns/budget to be deleted but it wasn't"]);
}

#[test]
fn a_mark_of_disruption_lapses_unless_a_kubelet_made_it() {
    for (reason, status) in [("PreemptionByScheduler", "False"), ("TerminationByKubelet", "True")] {
        let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": at(0)});
        let mut model = Model::of([with(pod(0), json!({"status": {"conditions": [mark]}}))]);
        let plan_at = |second| move |model: &Model| stale_marks::plan(&model.all()[0], at(second)).unwrap_or_default();
        assert!(!plan_at(119)(&model).has_actions());
        model.settle(plan_at(120));
        assert_eq!(model.all::<Pod>()[0].conditions()[0].status, status);
    }
}

proptest! {
    #![proptest_config(config())]

    /// Evictions, their deletions, replacements and the controller take steps in any order, and its cache lags.
    #[test]
    fn evictions_never_overspend(spare in 1..4_usize, steps in prop::collection::vec((0..5, 0..7_usize), 60)) {
        let mut model = cluster(json!({"maxUnavailable": spare}), 7);
        settled(&mut model, 0);
        let (mut cached, mut granted, mut next) = (model.all::<Pod>(), Vec::<String>::new(), 7..);
        for (step, choice) in steps {
            let pods = model.all::<Pod>();
            let chosen = &pods[choice % pods.len()];
            match step {
                0 => if let Ok(spent) = spend(&budget(&model), chosen, at(0)) {
                    model.put(json!(spent));
                    granted.push(chosen.uid().to_owned());
                },
                1 => if let Some(uid) = granted.pop() {
                    model.objects.retain(|object| object["metadata"]["uid"] != uid);
                },
                2 if pods.len() < 7 => drop(model.put(pod(next.next().unwrap()))),
                3 => cached = pods,
                _ => {
                    model.apply(plan_at(&model, &cached, 0));
                }
            }
            let staying = model.names::<Pod>().into_iter().filter(|name| !granted.contains(name)).count();
            prop_assert!(staying + spare >= 7, "{staying} pods are left");
        }
    }
}
