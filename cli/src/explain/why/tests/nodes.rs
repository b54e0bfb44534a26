//! Drains, budgets, nodes and components.

use super::*;
use crate::cluster::Runtime;
use crate::target::{Component, NodeState, Overview};

const CORDONED: &str = "node/n1: {spec: {unschedulable: true}}";
const STRICT: &str =
    "poddisruptionbudget/web: {spec: {minAvailable: 2}, status: {desiredHealthy: 2, disruptionsAllowed: 0}}";
const BUDGET: &str = "poddisruptionbudget/web";

#[test]
fn a_drain_is_blocked_by_a_budget_that_covers_a_pod_on_the_node() {
    fires("node/n1", &[CORDONED, STRICT], "DrainBlocked(BudgetTooStrict)", &["evicted: pod/web-a\n"]);
    fires("node/n1", &[CORDONED], "Cordoned", &["kubectl uncordon node/n1", "kubectl drain n1"]);
    fires("node/n1", &[CORDONED, STRICT, "pod/web-a: ~"], "Cordoned", &["no pod that a drain would evict"]);
    silent("node/n1", &[STRICT], "Ready");
}

#[test]
fn a_drain_is_blocked_by_bare_and_stuck_pods_and_by_two_budgets() {
    fires("node/n1", &[CORDONED, "pod/web-a: {owner: ~}"], "DrainBlocked(UnmanagedPod)", &["gone for good"]);
    let stuck = "pod/web-a: {metadata: {deletionTimestamp: T-9, finalizers: [a/b]}}";
    fires("node/n1", &[CORDONED, stuck], "DrainBlocked(HeldByFinalizer)", &[]);
    let second = "poddisruptionbudget/all: {spec: {selector: {}}}";
    fires("node/n1", &[CORDONED, second], "DrainBlocked(BudgetMisconfigured)", &["all and web"]);
}

#[test]
fn a_budget_says_why_it_allows_nothing() {
    let spent = "poddisruptionbudget/web: {status: {currentHealthy: 1, disruptionsAllowed: 0}}";
    fires(BUDGET, &[spent, NO_IMAGE], "BudgetExhausted(ImageUnavailable)", &["needs 1 healthy pod, and has 1"]);
    let below = "poddisruptionbudget/web: {status: {currentHealthy: 0}}";
    fires(BUDGET, &[spent, below], "BudgetExhausted", &["AlwaysAllow"]);
    fires(BUDGET, &[STRICT], "BudgetTooStrict", &[r#"{"maxUnavailable":1,"minAvailable":null}"#]);
    fires(BUDGET, &[spent, "{pod/web-a: ~, pod/web-b: ~}"], "BudgetMisconfigured", &["matches no pod"]);
    let surge = "poddisruptionbudget/web: {status: {expectedPods: 3}}";
    fires(BUDGET, &[STRICT, surge], "BudgetTooStrict", &["of the 2 that are meant to exist"]);
    let failed = "poddisruptionbudget/web: {status: {conditions: [{reason: SyncFailed, message: no scale, lastTransitionTime: T-1}]}}";
    fires(BUDGET, &[spent, failed], "BudgetMisconfigured", &["no scale"]);
}

#[test]
fn a_pod_to_spare_comes_from_the_autoscaler_if_there_is_one() {
    let raise = ["patch horizontalpodautoscaler/web", r#"{"maxReplicas":3,"minReplicas":3}"#];
    fires(BUDGET, &[STRICT], "BudgetTooStrict", &raise);
    let elsewhere = "horizontalpodautoscaler/web: {spec: {scaleTargetRef: {name: other}}}";
    fires(BUDGET, &[STRICT, elsewhere], "BudgetTooStrict", &["scale deployment/web -n default --replicas 3"]);
}

#[test]
fn a_node_is_judged_by_its_lease_and_its_conditions() {
    fires("node/n1", &[NO_KUBELET], "NodeNotReady(KubeletDown)", &["still shows as Ready", "41s ago"]);
    fires(
        "node/n1",
        &["node/n1: {status: {conditions: [{status: 'False', message: disk full}]}}"],
        "NodeNotReady",
        &["disk full"],
    );
    fires(
        "node/n1",
        &["node/n1: {status: {conditions: [{}, {type: MemoryPressure, status: 'True'}]}}"],
        "NodePressure",
        &[],
    );
    fires("deployment/web", &[NO_KUBELET], "ReplicasUnavailable(OnLostNode(KubeletDown))", &["pod/web-a: It is on n1"]);
    silent("statefulset/db", &[NO_KUBELET], "Its pod is Ready");
}

#[test]
fn a_component_is_down_once_its_lease_has_run_out() {
    fires("scheduler", &[NO_SCHEDULER], "SchedulerDown", &["component=kube-scheduler"]);
    fires("controller-manager", &[NO_CONTROLLERS], "ControllerManagerDown", &[]);
    silent("scheduler", &["lease/kube-scheduler: ~"], "keeps no Lease");
}

#[test]
fn the_supervisor_knows_before_the_lease_does() {
    let overview = || Overview {
        server: String::new(),
        runtime: Runtime::Simulated,
        supervisor_pid: None,
        nodes: vec![NodeState { node: "node-1".parse().unwrap(), stopped: true, partitioned: false }],
        components: vec![Component { name: "scheduler".into(), paused: true, ..Component::default() }],
    };
    let world = World { overview: Some(overview), ..World::healthy().with(&["pod/web-a: {spec: {nodeName: node-1}}"]) };
    expect(&world, "scheduler", "SchedulerDown", &["frozen", "coracle chaos lift"]);
    expect(&world, "controller-manager", "", &[]);
    let gone = || World::healthy().with(&["{pod/db-0: ~, event/e: {about: pod/db-0, message: Stopping}}"]);
    expect(
        &World { overview: Some(overview), ..gone() },
        "pod/db-0",
        "NotFound",
        &["coracle trace pod/db-0 -n default"],
    );
    assert!(!printed(&gone().why("pod/db-0").unwrap()).contains("coracle trace"));
    expect(&world, "deployment/web", "ReplicasUnavailable(OnLostNode(KubeletDown))", &["coracle node start node-1"]);
}
