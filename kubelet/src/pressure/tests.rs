use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;

use super::thresholds::{Shortage, Signal, Supply, Tracker};
use super::victims::{self, Consumption};
use super::{Policy, Pressure, objection};
use crate::node::Machine;

fn policy(flags: &str) -> anyhow::Result<Policy> {
    Policy::from_flags(flags.split_whitespace().map(|flag| flag.split_once('=').unwrap()))
}

fn pod(yaml: &str) -> Pod {
    serde_saphyr::from_str(&format!("{{{yaml}}}")).unwrap()
}

/// Feeds in what is left of 1,000 bytes of memory and of disk at each second, and checks what follows.
fn play(flags: &str, story: &[(u64, i64, i64, &str)]) {
    let (policy, start) = (policy(flags).unwrap(), Instant::now());
    let mut tracker = Tracker::new(policy.thresholds().unwrap(), policy.eviction_pressure_transition_period);
    for &(second, memory, disk, expected) in story {
        let supplies = [(Signal::Memory, memory), (Signal::NodeBytes, disk)];
        let supplies = supplies.map(|(signal, available)| (signal, Supply { available, capacity: 1000 }));
        let shortage = tracker.observe(&BTreeMap::from(supplies), start + Duration::from_secs(second));
        let eviction = shortage.map(|it| format!("{}:{:?}", if it.is_hard { "hard" } else { "soft" }, it.signal));
        let seen: Vec<_> = tracker.conditions().iter().map(|it| format!("{it:?}")).chain(eviction).collect();
        assert_eq!(seen.join(" "), expected, "at {second}");
    }
}

#[test]
fn a_hard_threshold_evicts_at_once_and_its_condition_lingers() {
    play(
        "eviction-hard=nodefs.available<10%,memory.available<100,imagefs.inodesFree<5%",
        &[
            (0, 100, 100, ""),
            (10, 100, 99, "Disk hard:NodeBytes"),
            (20, 99, 99, "Memory Disk hard:Memory"),
            (30, 500, 99, "Memory Disk hard:NodeBytes"),
            (319, 500, 500, "Memory Disk"),
            (320, 500, 500, "Disk"),
            (330, 500, 500, ""),
        ],
    );
}

#[test]
fn a_soft_threshold_evicts_only_after_an_unbroken_grace_period_and_then_up_to_the_minimum_reclaim() {
    play(
        "eviction-hard=memory.available<100 eviction-soft=memory.available<300 eviction-pressure-transition-period=0s \
         eviction-soft-grace-period=memory.available=1m eviction-minimum-reclaim=memory.available=50",
        &[
            (0, 299, 0, "Memory"),
            (50, 300, 0, ""),
            (60, 299, 0, "Memory"),
            (119, 299, 0, "Memory"),
            (120, 299, 0, "Memory soft:Memory"),
            (130, 99, 0, "Memory hard:Memory"),
            (140, 349, 0, "Memory soft:Memory"),
            (150, 350, 0, ""),
        ],
    );
}

#[test]
fn a_full_disk_is_no_pressure_unless_a_threshold_is_asked_for() {
    for flags in ["", "eviction-hard=", "eviction-hard=nodefs.available<100%"] {
        play(flags, &[(0, 1 << 30, 0, "")]);
    }
}

#[test]
fn pods_are_offered_what_is_neither_reserved_nor_below_a_hard_threshold() {
    let flags = "capacity=cpu=2,memory=1Gi,ephemeral-storage=10Gi max-pods=7 kube-reserved=cpu=3,memory=24Mi \
                 system-reserved=memory=100Mi eviction-hard=memory.available<200Mi,nodefs.available<10%";
    let machine = policy(flags).unwrap().shape(Machine::default());
    let texts =
        [machine.capacity(), machine.allocatable()].map(|list| Vec::from_iter(list.into_values().map(|it| it.0)));
    assert_eq!(texts, [["2", "10Gi", "1Gi", "7"], ["0", "9Gi", "700Mi", "7"]]);
}

#[test]
fn images_go_from_the_high_threshold_down_to_the_low() {
    let surplus = |flags, available| policy(flags).unwrap().surplus_of_images(available, 1000);
    assert_eq!([surplus("", 151), surplus("", 150), surplus("", 0)], [None, Some(50), Some(200)]);
    assert_eq!(surplus("image-gc-high-threshold=100", 0), None);
}

#[test]
fn a_bad_flag_is_refused_with_its_cause() {
    for (flags, cause) in [
        ("eviction-hard=pid.available<1", "not one of memory.available"),
        ("eviction-hard=memory.available>1", "has no '<'"),
        ("eviction-hard=memory.available<101%", "from 0% to 100%"),
        ("eviction-hard=memory.available<NaN%", "from 0% to 100%"),
        ("eviction-hard=memory.available<-1", "neither an amount"),
        ("eviction-soft=memory.available<1Gi", "needs a period in --eviction-soft-grace-period"),
        ("capacity=ram=1", "expected cpu, memory"),
        ("image-gc-low-threshold=90", "must be less than"),
    ] {
        let error = policy(flags).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

fn using(name: &str, priority: i32, request: i64, used: i64) -> Consumption {
    let container = format!("{{name: c, resources: {{requests: {{memory: '{request}'}}}}}}");
    let pod = pod(&format!("metadata: {{name: {name}}}, spec: {{priority: {priority}, containers: [{container}]}}"));
    Consumption { pod: Arc::new(pod), containers: vec![("c".into(), used)], volumes: Vec::new() }
}

#[test]
fn pods_above_their_requests_go_first_by_priority_and_then_by_excess() {
    let mut pods = vec![
        using("critical", 2_000_000_000, 0, 900),
        using("within-high", 5, 100, 100),
        using("within-by-far", -1, 900, 500),
        using("within-just", -1, 10, 10),
        using("above-high", 5, 0, 800),
        using("above-a-little", 0, 500, 510),
        using("above-a-lot", 0, 0, 20),
    ];
    let mut order = Vec::new();
    while let Some(name) = victims::first_to_go(&pods, "memory").map(|victim| victim.pod.name().to_owned()) {
        pods.retain(|it| it.pod.name() != name);
        order.push(name);
    }
    assert_eq!(order, ["above-a-lot", "above-a-little", "above-high", "within-just", "within-by-far", "within-high"]);
}

#[test]
fn the_message_names_only_containers_above_their_requests() {
    let [threshold, available] = ["100Mi", "1Ki"].map(|text| text.parse().unwrap());
    let shortage = Shortage { signal: Signal::Memory, is_hard: true, threshold, available };
    let low = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 1Ki. ";
    assert_eq!(victims::explain(&using("a", 0, 5, 5), shortage), low);
    assert_eq!(
        victims::explain(&using("a", 0, 5, 2048), shortage),
        format!("{low}Container c was using 2Ki, request is 5, has larger consumption of memory. ")
    );
}

#[test]
fn a_volume_the_pod_and_each_container_are_held_to_their_limits() {
    let limited = |name, limit| format!("{{name: {name}, resources: {{limits: {{ephemeral-storage: '{limit}'}}}}}}");
    let (init, a, b) = (limited("i", 25), limited("a", 10), limited("b", 20));
    let volumes = "volumes: [{name: v, emptyDir: {sizeLimit: '5'}}]";
    let limited = Arc::new(pod(&format!("spec: {{initContainers: [{init}], containers: [{a}, {b}], {volumes}}}")));
    assert!(victims::limits_its_storage(&limited));
    for (a, b, volume, expected) in [
        (10, 15, 5, None),
        (11, 20, 6, Some(r#"Usage of EmptyDir volume "v" exceeds the limit "5". "#)),
        (10, 20, 1, Some("Pod ephemeral local storage usage exceeds the total limit of containers 30. ")),
        (11, 0, 0, Some(r#"Container a exceeded its local ephemeral storage limit "10". "#)),
    ] {
        let (containers, volumes) = (vec![("a".into(), a), ("b".into(), b)], vec![("v".into(), volume)]);
        let disk = Consumption { pod: limited.clone(), containers, volumes };
        assert_eq!(victims::broken_limit(&disk).as_deref(), expected);
    }
    let in_memory = "spec: {containers: [{name: c}], volumes: [{name: v, emptyDir: {medium: Memory, sizeLimit: '5'}}]}";
    assert!(!victims::limits_its_storage(&pod(in_memory)));
}

#[test]
fn memory_pressure_keeps_out_best_effort_pods_and_disk_pressure_all_but_critical_ones() {
    for (class, spec, expected) in [
        ("BestEffort", "", [true, true]),
        ("Burstable", "", [false, true]),
        ("BestEffort", "tolerations: [{operator: Exists}]", [false, true]),
        ("BestEffort", "priority: 2000000000", [false, false]),
    ] {
        let pod = pod(&format!("status: {{qosClass: {class}}}, spec: {{containers: [], {spec}}}"));
        assert_eq!(Pressure::ALL.map(|pressure| objection(&[pressure].into(), &pod).is_some()), expected, "{spec}");
        assert_eq!(objection(&[].into(), &pod), None);
    }
}
