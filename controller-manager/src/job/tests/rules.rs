//! One test for each rule of a Job.

use super::*;
use crate::job::pod::TRACKING;
use crate::job::stray;
use crate::plan::Cascade;

fn indexed(completions: i32, rest: Value) -> World {
    World::new(with(json!({"completionMode": "Indexed", "completions": completions, "parallelism": completions}), rest))
}

fn on_exit(rules: &[(i32, &str)]) -> Value {
    let rule =
        |(code, action): &(i32, &str)| json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}});
    json!({"rules": Vec::from_iter(rules.iter().map(rule))})
}

/// Pods that stay in the model while they terminate.
fn lingering() -> Value {
    json!({"metadata": {"finalizers": ["example.com/hold"]}})
}

#[test]
fn no_more_pods_run_than_parallelism_allows_or_completions_remain() {
    let mut world = World::new(json!({"completions": 3, "parallelism": 2}));
    for expected in [[2, 0, 0], [2, 1, 0], [1, 2, 0]] {
        assert_eq!((world.counts(), world.conditions()), (expected, String::new()));
        world.exit(0);
    }
    world.assert_complete("CompletionsReached");
    assert_eq!((world.counts(), world.model.all::<Pod>().len()), ([0, 3, 0], 3));
}

#[test]
fn a_work_queue_starts_nothing_after_a_success_and_waits_for_the_rest() {
    let mut world = World::new(json!({"parallelism": 2}));
    world.exit(0);
    assert_eq!((world.counts(), world.conditions()), ([1, 1, 0], String::new()));
    world.exit(1);
    world.assert_complete("CompletionsReached");
}

#[test]
fn the_delay_doubles_to_its_cap_and_a_success_resets_it() {
    let mut world = World::new(json!({"completions": 2, "backoffLimit": 9}));
    for delay in [10, 20, 40, 80, 160, 320, 600, 600] {
        world.exit(1);
        world.streak = Streak::default();
        world.settle();
        assert_eq!((world.active().len(), world.sleep()), (0, delay));
    }
    world.exit(0);
    world.exit(1);
    assert_eq!(world.sleep(), 10);
    world.exit(1);
    world.assert_failed("BackoffLimitExceeded");
    assert_eq!(world.counts(), [0, 1, 10]);
}

#[test]
fn under_on_failure_restarts_count_against_the_limit() {
    for (limit, fatal) in [(0, 1), (1, 1), (3, 3)] {
        let mut world =
            World::new(json!({"backoffLimit": limit, "template": {"spec": {"restartPolicy": "OnFailure"}}}));
        for restarts in [fatal - 1, fatal] {
            let status = json!({"status": {"containerStatuses": [{"name": "web", "restartCount": restarts}]}});
            world.patch(world.active()[0].uid(), status);
        }
        world.assert_failed("BackoffLimitExceeded");
        assert_eq!(world.counts(), [0, 0, 1]);
    }
}

#[test]
fn a_job_past_its_deadline_has_failed_only_when_its_pods_have_stopped() {
    let mut world = World::new(json!({"activeDeadlineSeconds": 30, "template": lingering()}));
    let pod = world.active().remove(0);
    assert_eq!(world.sleep(), 30);
    assert_eq!(
        (world.conditions(), world.job().status().terminating),
        ("FailureTarget/DeadlineExceeded".into(), Some(1))
    );
    world.patch(pod.uid(), world.exit_status(0));
    world.assert_failed("DeadlineExceeded");
    assert_eq!(world.counts(), [0, 0, 1]);
}

#[test]
fn suspension_stops_the_pods_and_the_clock_and_is_no_failure() {
    let mut world = World::new(json!({"parallelism": 2, "activeDeadlineSeconds": 30, "backoffLimit": 0}));
    world.patch("job", json!({"spec": {"suspend": true}}));
    assert_eq!((world.counts(), world.conditions()), ([0, 0, 0], "Suspended/JobSuspended".into()));
    assert_eq!((world.wake_at, &world.job().status().start_time), (None, &None));
    world.now += 100;
    world.patch("job", json!({"spec": {"suspend": false}}));
    assert_eq!((world.counts(), world.conditions(), world.wake_at), ([2, 0, 0], String::new(), Some(world.now + 30)));
    assert_eq!(world.model.events.iter().filter(|event| event.contains(": Job ")).count(), 2);
}

#[test]
fn lowering_parallelism_spares_the_pod_that_has_got_furthest() {
    let mut world = World::new(json!({"parallelism": 3}));
    let furthest = world.active().remove(2);
    world.patch(furthest.uid(), json!({"spec": {"nodeName": "node"}, "status": {"phase": "Running"}}));
    world.patch("job", json!({"spec": {"parallelism": 1}}));
    assert_eq!((world.model.names::<Pod>(), world.counts()), (vec![furthest.name().to_owned()], [1, 0, 0]));
}

#[test]
fn the_replacement_policy_says_whether_a_terminating_pod_has_failed() {
    for (policy, meanwhile) in [("TerminatingOrFailed", [1, 0, 1]), ("Failed", [0, 0, 0])] {
        let mut world = World::new(json!({"podReplacementPolicy": policy, "template": lingering()}));
        let pod = world.active().remove(0);
        world.model.delete(pod.uid(), Cascade::Background);
        world.settle();
        assert_eq!(world.counts(), meanwhile, "{policy}");
        world.patch(pod.uid(), world.exit_status(137));
        world.now += 10;
        world.settle();
        assert_eq!(world.counts(), [1, 0, 1], "{policy}");
    }
}

#[test]
fn a_deleted_pod_still_delays_its_replacement() {
    let mut world = World::new(json!({}));
    world.patch(world.active()[0].uid(), json!({"metadata": {"deletionTimestamp": at(world.now)}}));
    assert_eq!((world.model.all::<Pod>().len(), world.sleep(), world.counts()), (0, 10, [1, 0, 1]));
}

#[test]
fn the_failure_policy_ignores_counts_or_ends_it_all() {
    let mut policy = on_exit(&[(3, "FailJob"), (2, "Ignore")]);
    let disrupted = [json!({"type": "DisruptionTarget", "status": "True"})];
    policy["rules"].as_array_mut().unwrap().push(json!({"action": "Ignore", "onPodConditions": disrupted}));
    let mut world = World::new(json!({"podFailurePolicy": policy}));
    world.patch(world.active()[0].uid(), json!({"status": {"conditions": disrupted}}));
    for (code, failed) in [(1, 0), (2, 0), (1, 1)] {
        world.exit(code);
        world.sleep();
        assert_eq!(world.counts(), [1, 0, failed]);
    }
    let pod = world.active()[0].key();
    world.exit(3);
    world.assert_failed("PodFailurePolicy");
    let message = format!("Container web for pod {pod} failed with exit code 3 matching FailJob rule at index 0");
    assert_eq!(world.job().conditions()[1].message, Some(message));
}

#[test]
fn an_indexed_pod_is_told_its_index_and_a_second_one_is_dismissed() {
    let mut world = indexed(5, json!({"parallelism": 2}));
    world.exit_index(1, 0);
    assert_eq!(world.active_indexes(), [0, 2]);
    let pod = json!(world.active()[1]);
    assert_eq!([&pod["metadata"]["generateName"], &pod["spec"]["hostname"]], ["job-2-", "job-2"]);
    assert_eq!(pod["spec"]["containers"][0]["env"][0]["name"], "JOB_COMPLETION_INDEX");

    world.model.put(with(pod, json!({"metadata": {"name": "twin", "uid": "twin"}})));
    world.patch("job", json!({"spec": {"parallelism": 5}}));
    assert_eq!((world.active_indexes(), world.counts()), (vec![0, 2, 3, 4], [4, 1, 0]));
}

#[test]
fn an_indexed_job_can_shrink() {
    let mut world = indexed(4, json!({}));
    world.exit_index(0, 0);
    world.exit_index(3, 0);
    world.patch("job", json!({"spec": {"completions": 2, "parallelism": 2}}));
    assert_eq!((world.active_indexes(), world.counts()), (vec![1], [1, 1, 0]));
}

#[test]
fn each_index_has_its_own_retries() {
    let policy = on_exit(&[(2, "Ignore"), (3, "FailIndex")]);
    let mut world = indexed(3, json!({"backoffLimitPerIndex": 1, "podFailurePolicy": policy}));
    for (code, delay) in [(1, 10), (2, 20)] {
        world.exit_index(0, code);
        assert_eq!((world.active_indexes(), world.sleep()), (vec![1, 2], delay));
    }
    world.exit_index(0, 1);
    world.exit_index(2, 3);
    assert_eq!(world.active_indexes(), [1]);
    world.exit_index(1, 0);
    world.assert_failed("FailedIndexes");
    assert_eq!((world.job().status().failed_indexes.as_deref(), world.counts()), (Some("0,2"), [0, 1, 3]));

    let mut world = indexed(3, json!({"backoffLimitPerIndex": 0, "maxFailedIndexes": 1}));
    world.exit_index(0, 1);
    world.exit_index(1, 1);
    world.assert_failed("MaxFailedIndexesExceeded");
}

#[test]
fn a_success_policy_ends_the_job_early_and_fails_no_pod() {
    for (rule, order) in [
        (json!({"succeededCount": 2}), [3, 1].as_slice()),
        (json!({"succeededIndexes": "0,2"}), &[2, 1, 0]),
        (json!({"succeededIndexes": "0-2", "succeededCount": 1}), &[3, 1]),
    ] {
        let mut world = indexed(4, json!({"successPolicy": {"rules": [rule]}}));
        order.iter().for_each(|index| world.exit_index(*index, 0));
        world.assert_complete("SuccessPolicy");
        assert_eq!(world.counts(), [0, order.len() as i32, 0]);
    }
}

#[test]
fn an_adopted_pod_is_tracked_and_a_deleted_job_lets_its_pods_go() {
    let mut world = World::unsettled(json!({}));
    world.model.put(object::<Pod>("found", json!({"metadata": {"labels": {"app": "web"}}})));
    world.settle();
    assert_eq!((world.model.names::<Pod>(), world.active()[0].is_tracked()), (vec!["found".to_owned()], true));
    world.model.delete("job", Cascade::Orphan);
    world.settle();
    assert!(!world.active()[0].is_tracked());
}

#[test]
fn a_pod_that_no_job_will_count_loses_the_finalizer() {
    let finished = json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}});
    let owner =
        |kind, uid| json!([{"apiVersion": "batch/v1", "kind": kind, "name": "job", "uid": uid, "controller": true}]);
    for (owners, job, stays_tracked) in [
        (owner("Job", "job"), json!({}), true),
        (owner("Job", "job"), finished.clone(), false),
        (owner("Job", "job"), with(finished, json!({"spec": {"managedBy": "example.com/queue"}})), true),
        (owner("Job", "namesake"), json!({}), false),
        (owner("Other", "other"), json!({}), true),
        (Value::Null, json!({}), false),
    ] {
        let pod = object::<Pod>("pod", json!({"metadata": {"finalizers": [TRACKING], "ownerReferences": owners}}));
        let mut model = Model::of([object::<Job>("job", job), pod]);
        model.settle(|model| stray::plan(&model.all()[0], Some(&model.all()[0])));
        assert_eq!(model.all::<Pod>()[0].is_tracked(), stays_tracked, "{owners}");
    }
}
