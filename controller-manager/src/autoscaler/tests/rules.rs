//! Each rule of the planner, by example.

use super::*;
use crate::autoscaler::selection::Claims;

fn plain(replicas: i32) -> World {
    World::eager(replicas, json!({}))
}

#[test]
fn the_count_follows_the_ratio_to_the_target_unless_it_is_within_a_tenth() {
    for (millis, expected) in [(0, 1), (20, 4), (44, 9), (45, 10), (55, 10), (56, 12), (100, 20)] {
        assert_eq!(plain(10).using(millis).look(), expected, "{millis}m");
    }
    let mut world = plain(3);
    world.using(75).look();
    let reason = "cpu resource utilization (percentage of request) above target";
    assert_eq!(world.events, [format!("SuccessfulRescale: New size: 5; reason: {reason}")]);
    let status = world.status();
    assert_eq!([&status["currentReplicas"], &status["desiredReplicas"], &status["observedGeneration"]], [3, 5, 1]);
    assert_eq!(
        status["currentMetrics"][0]["resource"]["current"],
        json!({"averageUtilization": 75, "averageValue": "75m"})
    );
    assert_eq!(status["lastScaleTime"], at(START).to_string());
}

#[test]
fn each_direction_can_have_its_own_tolerance() {
    let spec = behavior(json!({"scaleUp": {"tolerance": "10m"}, "scaleDown": {"tolerance": "500m"}}));
    let sizes = [51, 25, 24].map(|millis| World::eager(10, spec.clone()).using(millis).look());
    assert_eq!(sizes, [11, 10, 5]);
}

#[test]
fn requests_are_summed_over_containers_and_sidecars_or_taken_from_the_pod() {
    let sidecar = with(container("side", Some("100m")), json!({"restartPolicy": "Always"}));
    let with_sidecar = json!({"spec": {"initContainers": [container("init", None), sidecar]}});
    assert_eq!(plain(2).add(2, Some(150), with_sidecar.clone()).look(), 3);
    let whole = json!({"spec": {"resources": {"requests": {"cpu": "200m"}}, "containers": [container("main", None)]}});
    assert_eq!(plain(2).add(2, Some(150), whole).look(), 3);

    let source = with(cpu(50)["resource"].clone(), json!({"container": "side"}));
    let spec = json!({"metrics": [{"type": "ContainerResource", "containerResource": source}]});
    assert_eq!(World::eager(2, spec.clone()).add(2, Some(100), with_sidecar).look(), 4);
    let mut world = World::eager(2, spec);
    assert_eq!(world.using(100).look(), 2);
    assert!(world.events[0].ends_with("container side not found in Pod web-0"), "{:?}", world.events);
}

#[test]
fn a_missing_request_stops_a_utilization_metric_but_not_an_average_value() {
    let lacking = json!({"spec": {"containers": [container("main", Some("100m")), container("log", None)]}});
    let mut world = plain(2);
    assert_eq!(world.add(2, Some(100), lacking.clone()).look(), 2);
    assert_eq!(world.condition("ScalingActive"), "False FailedGetResourceMetric");
    let why = "failed to get cpu utilization: missing request for cpu in container log of Pod web-0";
    let summary = "invalid metrics (1 invalid out of 1), first error is: failed to get cpu resource metric value";
    assert_eq!(
        world.events,
        [format!("FailedGetResourceMetric: {why}"), format!("FailedComputeMetricsReplicas: {summary}: {why}")]
    );

    let memory = json!({"type": "Resource", "resource": {"name": "memory", "target": {"averageValue": "1Mi"}}});
    let mut world = World::eager(2, json!({"metrics": [memory]}));
    assert_eq!(world.add(2, Some(2000 << 20), lacking).look(), 4);
    assert_eq!(world.status()["currentMetrics"][0]["resource"]["current"]["averageValue"], "2Mi");
}

#[test]
fn the_cpu_of_a_starting_pod_is_not_believed() {
    let cases = [
        (json!({"status": {"phase": "Pending"}}), 2),
        (json!({"metadata": {"deletionTimestamp": at(START).to_string()}}), 2),
        (json!({"status": {"phase": "Failed"}}), 2),
        (started(START - 60, false, START - 60), 2),
        // Ready, but for less than the time that it was measured over.
        (started(START - 60, true, START - WINDOW + 1), 2),
        (started(START - 60, true, START - WINDOW), 4),
        // Past the initialization period, only a pod that has never been Ready is left out.
        (started(0, false, 29), 2),
        (started(0, false, 30), 4),
    ];
    for (state, expected) in cases {
        assert_eq!(plain(2).add(1, Some(50), json!({})).add(1, Some(900), state.clone()).look(), expected, "{state}");
    }
    let mut world = plain(1);
    assert_eq!(world.add(1, Some(900), started(START, false, START)).look(), 1);
    assert!(world.events[0].ends_with("did not receive metrics for targeted pods (pods might be unready)"));
}

#[test]
fn pods_without_a_figure_damp_a_change_and_never_reverse_it() {
    let pending = json!({"status": {"phase": "Pending"}});
    let size = |millis, rest: &Value| plain(4).add(2, Some(millis), json!({})).add(2, None, rest.clone()).look();
    assert_eq!([80, 100, 150].map(|millis| size(millis, &json!({}))), [4, 4, 6]);
    assert_eq!([80, 100, 150].map(|millis| size(millis, &pending)), [4, 4, 6]);
    // Going down, a running pod counts as using all that it requests, and a pending one not at all.
    assert_eq!((size(10, &json!({})), size(10, &pending)), (4, 1));
    assert_eq!(plain(10).add(9, Some(10), json!({})).add(1, None, json!({})).look(), 4);
}

#[test]
fn the_highest_metric_wins_and_a_broken_one_only_prevents_scaling_down() {
    let spec = json!({"metrics": [queue("averageValue", "10"), cpu(50)]});
    let mut world = World::eager(4, spec.clone());
    world.queue = Ok(70_000);
    assert_eq!(world.using(60).look(), 7);
    assert!(world.events[0].ends_with("external metric queue(nil) above target"));

    let mut world = World::eager(4, spec);
    assert_eq!(world.using(10).look(), 4);
    assert_eq!(world.condition("ScalingActive"), "False FailedGetExternalMetric");
    assert_eq!(world.using(75).look(), 6);
    assert_eq!(world.condition("ScalingActive"), "True ValidMetricFound");
    assert_eq!(world.status()["currentMetrics"][0], json!({"type": ""}));
}

#[test]
fn a_total_is_multiplied_by_the_ready_pods() {
    let mut world = World::eager(4, json!({"metrics": [queue("value", "10")]}));
    world.queue = Ok(20_000);
    assert_eq!(world.add(3, None, json!({})).add(1, None, started(0, false, 99)).look(), 6);
}

#[test]
fn without_a_behavior_it_at_most_doubles_and_comes_down_after_five_minutes() {
    let mut world = World::new(1, json!({"maxReplicas": 20}));
    assert_eq!(world.using(1500).look(), 4);
    assert_eq!(world.condition("ScalingLimited"), "True ScaleUpLimit");
    assert_eq!([(); 3].map(|()| world.after(15).using(0).look()), [8, 16, 20]);
    assert_eq!(world.condition("ScalingLimited"), "True TooManyReplicas");
    assert_eq!(world.after(254).using(0).look(), 20);
    assert_eq!(world.condition("AbleToScale"), "True ScaleDownStabilized");
    assert_eq!(world.after(1).look(), 1);
    assert_eq!(world.condition("ScalingLimited"), "True TooFewReplicas");
    assert_eq!(world.events, ["SuccessfulRescale: New size: 1; reason: All metrics below target"]);
}

#[test]
fn a_new_controller_waits_a_whole_window_before_scaling_down() {
    let mut world = World::new(5, json!({}));
    assert_eq!([0, 299, 1].map(|seconds| world.after(seconds).using(10).look()), [5, 5, 1]);
}

#[test]
fn policies_limit_the_change_in_each_period() {
    let mut world = World::new(1, behavior(json!({})));
    assert_eq!([0, 14, 1, 15].map(|seconds| world.after(seconds).using(5000).look()), [5, 5, 10, 20]);

    let descent = |select: &str| {
        let policies = [policy("Pods", 4, 60), policy("Percent", 10, 60)];
        let mut world =
            World::eager(80, behavior(json!({"scaleDown": {"selectPolicy": select, "policies": policies}})));
        let sizes = [0, 59, 1].map(|seconds| world.after(seconds).using(0).look());
        assert_eq!(world.condition("ScalingLimited"), "True ScaleDownLimit");
        sizes
    };
    assert_eq!(["Max", "Min", "Disabled"].map(descent), [[72, 72, 64], [76, 76, 72], [80, 80, 80]]);
}

#[test]
fn a_window_for_scaling_up_waits_for_the_load_to_last() {
    let mut world = World::new(2, behavior(json!({"scaleUp": {"stabilizationWindowSeconds": 60}})));
    assert_eq!([0, 59].map(|seconds| world.after(seconds).using(100).look()), [2, 2]);
    assert_eq!(world.condition("AbleToScale"), "True ScaleUpStabilized");
    assert_eq!(world.after(1).look(), 4);
}

#[test]
fn the_bounds_hold_without_any_metric_but_zero_switches_it_off() {
    let spec = json!({"minReplicas": 3, "maxReplicas": 6});
    assert_eq!([1, 9].map(|replicas| World::new(replicas, spec.clone()).look()), [3, 6]);
    let mut world = World::new(0, spec);
    assert_eq!(world.look(), 0);
    assert_eq!(world.condition("ScalingActive"), "False ScalingDisabled");
}

#[test]
fn it_wakes_only_a_workload_that_it_scaled_to_zero_itself() {
    let mut world = World::eager(2, json!({"minReplicas": 0, "metrics": [queue("averageValue", "10")]}));
    let look = |world: &mut World, length: i64| {
        world.queue = Ok(length * 1000);
        world.using(0).look()
    };
    assert_eq!([0, 0].map(|length| look(&mut world, length)), [0, 0]);
    assert_eq!(world.condition("ScaledToZero"), "True ScaledToZero");
    assert_eq!(look(&mut world, 25), 3);
    assert_eq!(world.condition("ScaledToZero"), "False NotScaledToZero");
    world.replicas = 0;
    assert_eq!(look(&mut world, 25), 0);

    world.replicas = 1;
    assert_eq!(look(&mut world, 0), 0);
    world.autoscaler.spec.min_replicas = Some(2);
    assert_eq!(look(&mut world, 0), 2);
}

#[test]
fn a_refused_rescale_is_reported_and_spends_no_policy() {
    let mut world = World::new(1, behavior(json!({})));
    world.refusal = Some("forbidden");
    assert_eq!(world.using(5000).look(), 1);
    assert_eq!(world.condition("AbleToScale"), "False FailedUpdateScale");
    assert!(
        world.events[0].starts_with("FailedRescale: New size: 5;") && world.events[0].ends_with("error: forbidden")
    );
    let reported = world.status();
    world.after(1).look();
    assert_eq!(world.status(), reported);
    world.refusal = None;
    assert_eq!(world.look(), 5);
}

#[test]
fn the_selector_must_exist_parse_and_be_its_own() {
    for (selector, rival, event, condition) in [
        ("", None, "SelectorRequired", "False InvalidSelector"),
        ("a in", None, "InvalidSelector", "False InvalidSelector"),
        ("app=web", Some("other"), "AmbiguousSelector", "False AmbiguousSelector"),
    ] {
        let mut world = plain(2);
        let mut observed = Observed { rival: rival.map(String::from), ..world.using(100).observe() };
        observed.scale.status.as_mut().unwrap().selector = Some(selector.into());
        assert_eq!(world.look_at(&observed), 2);
        assert!(world.events[0].starts_with(event) && world.condition("ScalingActive") == condition, "{selector}");
    }
}

#[test]
fn a_rival_is_found_whatever_its_selector_looks_like() {
    let key = |name| coracle_api::Key::new("ns", name);
    let (mut claims, pods) = (Claims::default(), plain(1).using(0).pods.clone());
    claims.set(&key("own"), "app=web".parse().ok());
    claims.set(&coracle_api::Key::new("elsewhere", "other"), "app=web".parse().ok());
    for (selector, is_rival) in [("app=web", true), ("app=web,tier=a", false), ("app in (web)", true), ("!app", false)]
    {
        claims.set(&key("other"), selector.parse().ok());
        assert_eq!(claims.rival(&key("own"), &pods).is_some(), is_rival, "{selector}");
        claims.set(&key("other"), None);
        assert_eq!(claims.rival(&key("own"), &pods), None);
    }
}
