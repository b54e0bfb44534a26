//! One pod on one tainted node, first seen at second 1000.

use coracle_api::taint::UNREACHABLE;
use coracle_api::{PodExt, condition};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::{Model, at, config, object};

fn taint(key: &str, added: Option<i64>) -> Value {
    json!({"key": key, "effect": "NoExecute", "timeAdded": added.map(at)})
}

fn tolerating(key: &str, seconds: Option<i64>) -> Value {
    json!({"key": key, "operator": "Exists", "tolerationSeconds": seconds})
}

fn cluster(taints: &[Value], tolerations: &[Value]) -> Model {
    let pod = json!({"metadata": {"finalizers": ["a/b"]}, "spec": {"containers": [], "tolerations": tolerations}});
    Model::of([object::<Node>("node", json!({"spec": {"taints": taints}})), object::<Pod>("pod", pod)])
}

fn plan(countdown: &mut Countdown, model: &Model, second: i64) -> Plan {
    countdown.plan(&model.all()[0], model.all().pop().as_deref(), at(second))
}

/// How long after it is first seen the pod is evicted.
fn evicted_after(model: &Model) -> Option<i64> {
    let mut countdown = Countdown::default();
    let first = plan(&mut countdown, model, 1000);
    let Some(due) = first.wake_at.map(Timestamp::as_second) else { return first.has_actions().then_some(0) };
    assert!(!first.has_actions() && !plan(&mut countdown, model, due - 1).has_actions());
    assert!(plan(&mut countdown, model, due).has_actions());
    Some(due - 1000)
}

#[test]
fn the_shortest_toleration_decides() {
    let (a, b) = (|| taint("a", None), || taint("b", None));
    for (taints, tolerations, expected) in [
        (vec![json!({"key": "a", "effect": "NoSchedule"})], vec![], None),
        (vec![a()], vec![], Some(0)),
        (vec![a()], vec![tolerating("a", None)], None),
        (vec![a()], vec![tolerating("a", Some(-5))], Some(0)),
        (vec![a()], vec![tolerating("a", Some(30)), tolerating("", Some(10))], Some(30)),
        (vec![a(), b()], vec![tolerating("a", None)], Some(0)),
        (vec![a(), b()], vec![tolerating("a", Some(30)), tolerating("b", Some(20))], Some(20)),
    ] {
        assert_eq!(evicted_after(&cluster(&taints, &tolerations)), expected, "{taints:?} {tolerations:?}");
    }
}

#[test]
fn a_dated_taint_is_not_counted_afresh_after_a_restart() {
    for (added, pod_created, expected) in [(900, 0, 201), (900, 950, 251), (0, 0, 5), (1000, 0, 300), (9999, 0, 300)] {
        let mut model = cluster(&[taint("a", Some(added))], &[tolerating("a", Some(300))]);
        model.patch("pod", json!({"metadata": {"creationTimestamp": at(pod_created)}}));
        assert_eq!(evicted_after(&model), Some(expected), "{added} {pod_created}");
    }
}

#[test]
fn an_evicted_pod_is_told_why() {
    let mut model = cluster(&[taint("a", None)], &[]);
    model.apply(plan(&mut Countdown::default(), &model, 1000));
    let pod = &model.all::<Pod>()[0];
    let disruption = condition::find(pod.conditions(), "DisruptionTarget").unwrap();
    assert_eq!((pod.is_terminating(), disruption.reason.as_deref()), (true, Some("DeletionByTaintManager")));
    assert_eq!(model.events, ["TaintManagerEviction: Marking for deletion Pod ns/pod"]);
}

#[test]
fn an_eviction_is_cancelled_when_the_taint_goes_or_the_node_recovers() {
    let recovered = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    for change in [json!({"spec": {"taints": null}}), recovered] {
        let mut model = cluster(&[taint(UNREACHABLE, None)], &[tolerating("", Some(10))]);
        let mut countdown = Countdown::default();
        assert_eq!(plan(&mut countdown, &model, 1000).wake_at, Some(at(1010)));
        model.patch("node", change);
        for second in [1010, 1011] {
            assert!(!model.apply(plan(&mut countdown, &model, second)));
        }
        assert_eq!(model.events, ["TaintManagerEviction: Cancelling deletion of Pod ns/pod"]);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_pod_gets_all_its_time_and_no_more(added in 0..=1000_i64, seconds in 0..2000_i64) {
        let wait = evicted_after(&cluster(&[taint("a", Some(added))], &[tolerating("a", Some(seconds))])).unwrap();
        prop_assert!(wait <= seconds && 1000 + wait >= added + seconds);
    }

    #[test]
    fn any_toleration_is_safe_to_count(seconds: i64) {
        let model = cluster(&[taint("a", Some(0))], &[tolerating("a", Some(seconds))]);
        prop_assert_eq!(plan(&mut Countdown::default(), &model, 1000).has_actions(), seconds <= 0);
    }
}
