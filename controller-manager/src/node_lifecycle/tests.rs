//! Nodes falling silent and being tainted, on a clock of the tests' own.

use clap::Parser;
use coracle_api::taint::{self, NO_EXECUTE, NO_SCHEDULE, NOT_READY, UNREACHABLE, UNSCHEDULABLE};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::{Model, at, config, object, with};

fn settings(flags: &str) -> NodeSettings {
    NodeSettings::parse_from(["test"].into_iter().chain(flags.split_whitespace()))
}

fn node(name: &str, ready: &str) -> Value {
    let ready = json!({"type": "Ready", "status": ready, "lastHeartbeatTime": at(0)});
    object::<Node>(name, json!({"status": {"conditions": [ready]}}))
}

/// One node and its lease, watched by a controller that started at second 0.
struct Watch {
    model: Model,
    pulse: Pulse,
}

impl Watch {
    fn of(node: Value) -> Self {
        let model = Model::of([node, object::<Lease>("lease", json!({"metadata": {"name": "node"}}))]);
        let mut watch = Self { pulse: Pulse::new(&model.all()[0], None, at(0)), model };
        watch.model.patch("lease", json!({"metadata": {"namespace": LEASE_NAMESPACE}}));
        watch
    }

    fn renew(&mut self, by_its_clock: i64) {
        self.model.patch("lease", json!({"spec": {"renewTime": at(by_its_clock)}}));
    }

    fn plan(&mut self, second: i64) -> Plan {
        self.pulse.plan(&self.model.all()[0], Some(&self.model.all()[0]), &settings(""), at(second))
    }

    /// Plans and carries out, and says when the controller would next look.
    fn look(&mut self, second: i64) -> Option<i64> {
        let plan = self.plan(second);
        let wake_at = plan.wake_at.map(Timestamp::as_second);
        self.model.apply(plan);
        self.pulse.confirm(at(second));
        wake_at
    }

    /// The second at which a node that says no more is given up.
    fn given_up_at(&mut self, from: i64) -> i64 {
        let last_look = std::iter::successors(Some(from), |second| self.look(*second)).take(9).last().unwrap();
        assert!(self.is_given_up());
        last_look
    }

    fn is_given_up(&self) -> bool {
        is_unreachable(&self.model.all()[0])
    }

    fn reasons(&self) -> Vec<String> {
        let describe = |it: &NodeCondition| format!("{} {} {}", it.type_, it.status, it.reason.as_ref().unwrap());
        self.model.all::<Node>()[0].conditions().iter().map(describe).collect()
    }
}

#[test]
fn a_silent_node_turns_unknown_after_the_grace_period() {
    let mut watch = Watch::of(node("node", "True"));
    watch.renew(-9999);
    assert_eq!(watch.given_up_at(7), 57);
    assert_eq!(
        watch.reasons()[..2],
        ["Ready Unknown NodeStatusUnknown", "MemoryPressure Unknown NodeStatusNeverUpdated"]
    );
    assert_eq!(watch.reasons().len(), 4);
    assert_eq!(watch.model.events, ["NodeNotReady: Node node status is now: NodeNotReady"]);
    assert_eq!(watch.plan(58), Plan::default());
}

#[test]
fn a_node_that_never_reported_gets_the_startup_grace_period() {
    let mut watch = Watch::of(object::<Node>("node", json!({})));
    assert_eq!(watch.given_up_at(0), 60);
    assert_eq!((&*watch.reasons()[0], watch.model.events.len()), ("Ready Unknown NodeStatusNeverUpdated", 0));
}

#[test]
fn a_posted_status_is_a_heartbeat_too() {
    let mut watch = Watch::of(node("node", "True"));
    watch.look(25);
    watch.model.patch("node", json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    assert_eq!(watch.given_up_at(40), 90);
}

#[test]
fn time_in_which_the_node_could_not_have_been_heard_does_not_count() {
    let mut outage = Watch::of(node("node", "True"));
    (25..1000).for_each(|second| assert!(outage.plan(second).has_actions()));
    assert_eq!(outage.given_up_at(1000), 1025);

    for looks_before_the_pause in [&[0][..], &[0, 25]] {
        let mut paused = Watch::of(node("node", "True"));
        looks_before_the_pause.iter().for_each(|second| assert!(paused.look(*second).is_some()));
        assert_eq!(paused.given_up_at(1000), 1025);
    }
}

fn taints_of(node: &Node) -> Vec<String> {
    node.taints().iter().map(|taint| format!("{}:{}", taint.key, taint.effect)).collect()
}

#[test]
fn taints_follow_conditions_and_leave_others_alone() {
    let (gpu, disk) = (("gpu", NO_EXECUTE), "node.kubernetes.io/disk-pressure");
    for (type_, status, unschedulable, expected) in [
        ("Ready", "True", false, vec![gpu]),
        ("Ready", "False", false, vec![(NOT_READY, NO_SCHEDULE), (NOT_READY, NO_EXECUTE), gpu]),
        ("Ready", "Unknown", false, vec![(UNREACHABLE, NO_EXECUTE), gpu, (UNREACHABLE, NO_SCHEDULE)]),
        ("Ready", "True", true, vec![gpu, (UNSCHEDULABLE, NO_SCHEDULE)]),
        ("DiskPressure", "True", false, vec![gpu, (disk, NO_SCHEDULE)]),
    ] {
        let taints = [(NOT_READY, NO_SCHEDULE), (NOT_READY, NO_EXECUTE), gpu].map(|it| taint::new(it.0, it.1));
        let node = json!({
            "spec": {"taints": taints, "unschedulable": unschedulable},
            "status": {"conditions": [{"type": type_, "status": status}]},
        });
        let mut model = Model::of([object::<Node>("node", node)]);
        model.settle(|model| follow_conditions(&model.all()[0], &[], at(0)));
        let expected: Vec<_> = expected.iter().map(|(key, effect)| format!("{key}:{effect}")).collect();
        assert_eq!(taints_of(&model.all()[0]), expected);
    }
}

#[test]
fn stranded_pods_are_marked_unready_once() {
    let pod =
        |name, ready| object::<Pod>(name, json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}));
    let mut model = Model::of([node("node", "Unknown"), pod("a", "True"), pod("b", "False")]);
    model.settle(|model| follow_conditions(&model.all()[0], &model.all(), at(0)));
    assert!(model.all::<Pod>().iter().all(|pod| !pod.is_ready()));
    assert_eq!(model.events, ["NodeNotReady: Node is not ready"]);
}

/// Zones are parted by spaces. A node is `+` if Ready, `-` if not, `?` if unreachable, and `x` if Ready but excluded.
fn cluster(picture: &str) -> Model {
    let zones = picture.split(' ').enumerate();
    Model::of(zones.flat_map(|(zone, nodes)| {
        nodes.chars().enumerate().map(move |(index, mark)| {
            let ready = [('-', "False"), ('?', "Unknown")].iter().find(|it| it.0 == mark).map_or("True", |it| it.1);
            let labels = json!({
                "topology.kubernetes.io/zone": zone.to_string(),
                "node.kubernetes.io/exclude-disruption": (mark == 'x').then_some(""),
            });
            with(node(&format!("{zone}-{index}"), ready), json!({"metadata": {"labels": labels}}))
        })
    }))
}

/// Runs from second 100 until nothing more is due, and lists how much later each node was tainted.
fn taint_times(model: &mut Model, flags: &str) -> Vec<i64> {
    let mut wake_at = Some(at(100));
    while let Some(now) = wake_at {
        model.settle(|model| zones::plan(&model.all(), &settings(flags), now));
        wake_at = zones::plan(&model.all(), &settings(flags), now).wake_at;
    }
    let nodes = model.all::<Node>();
    nodes.iter().flat_map(|node| node.taints()).map(|it| it.time_added.as_ref().unwrap().0.as_second() - 100).collect()
}

#[test]
fn the_health_of_a_zone_sets_the_pace_of_its_taints() {
    for (picture, flags, expected) in [
        ("+?-", "", vec![0, 10]),
        ("+? ? -", "", vec![0, 0, 0]),
        ("+++???", "", vec![0, 10, 20]),
        ("++???", "", vec![]),
        ("++???", "--large-cluster-size-threshold 4", vec![0, 100, 200]),
        ("+ ???", "", vec![0, 10, 20]),
        ("? ? -", "", vec![]),
        ("x? ?", "", vec![]),
        ("+ ?????", "--node-eviction-rate 2", vec![0, 0, 1, 1, 2]),
        ("+?", "--node-eviction-rate 0", vec![]),
    ] {
        assert_eq!(taint_times(&mut cluster(picture), flags), expected, "{picture} {flags}");
    }
}

#[test]
fn taints_are_lifted_when_the_last_node_is_lost() {
    let mut model = cluster("+ ?");
    assert_eq!(taint_times(&mut model, ""), [0]);
    model.patch("0-0", json!({"status": node("", "Unknown")["status"]}));
    assert_eq!(taint_times(&mut model, ""), [0; 0]);
}

#[test]
fn a_new_node_has_a_moment_to_get_ready() {
    let mut model = cluster("+-");
    model.patch("0-1", json!({"metadata": {"creationTimestamp": at(100)}}));
    assert_eq!(taint_times(&mut model, ""), [5]);
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    for flag in ["--node-monitor-grace-period=0s", "--node-eviction-rate=-1", "--node-eviction-rate=NaN"] {
        assert!(NodeSettings::try_parse_from(["test", flag]).is_err(), "{flag}");
    }
}

proptest! {
    #![proptest_config(config())]

    /// Between outages the apiserver is up long enough for one renewal, but the controller always gets in first.
    #[test]
    fn a_node_that_renews_whenever_it_can_is_never_given_up(
        rounds in prop::collection::vec((0..200_i64, 0..20_i64, -999..999_i64), 1..12),
    ) {
        let (mut watch, mut now) = (Watch::of(node("node", "True")), 0);
        for (round, (outage, delay, skew)) in (1..).zip(rounds) {
            watch.plan(now + outage / 2);
            now += outage;
            watch.look(now);
            now += delay;
            watch.look(now);
            watch.renew(skew * 100 + round);
            watch.look(now);
            prop_assert!(!watch.is_given_up());
        }
    }

    #[test]
    fn no_zone_is_tainted_faster_than_the_rate(zone in "[-+?]{1,8}") {
        let mut model = cluster(&format!("+ {zone}"));
        let mut times = taint_times(&mut model, "");
        times.sort();
        prop_assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 10));
        prop_assert!(model.all::<Node>().iter().all(|node| !node.is_ready() || node.taints().is_empty()));
    }
}
