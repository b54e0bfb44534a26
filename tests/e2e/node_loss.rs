//! Nodes that fall silent, return or are deleted, and what becomes of their pods.

use serde_json::{Value, json};

use crate::harness::{Coracle, Kubectl, manifests, until, until_equal, until_text};

const READY: &str = r#".status.conditions[?(@.type=="Ready")].status"#;
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

fn cluster(nodes: usize) -> (Coracle, Kubectl) {
    let coracle = Coracle::new();
    let kubectl = coracle.up(&format!("--runtime simulated --timing fast --nodes {nodes}"));
    (coracle, kubectl)
}

/// A bare pod on `node`, which tolerates any taint for `seconds`, or for ever.
fn run_pod(kubectl: &Kubectl, name: &str, node: &str, seconds: Option<u32>) {
    let mut pod = manifests::pod(name);
    pod["spec"]["nodeName"] = node.into();
    pod["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
    kubectl.apply(&pod);
    kubectl.until_ready(&format!("pod {name}"), 1);
}

fn until_taints(kubectl: &Kubectl, node: &str, key: &str, effects: &str) {
    kubectl.until_field(&format!("node {node}"), &format!(r#".spec.taints[?(@.key=="{key}")].effect"#), effects);
}

fn messages(kubectl: &Kubectl, reason: &str) -> String {
    kubectl.field(&format!("events --field-selector reason={reason}"), ".items[*].message")
}

fn is_terminating(kubectl: &Kubectl, pod: &str) -> bool {
    !kubectl.field(&format!("pod {pod}"), ".metadata.deletionTimestamp").is_empty()
}

/// The nodes of the Ready pods of `web`.
fn hosts(kubectl: &Kubectl) -> Vec<Value> {
    let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    let pods = kubectl.get("pods -l app=web")["items"].as_array().unwrap().clone();
    let ready =
        pods.iter().filter(|pod| pod["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_ready)));
    ready.map(|pod| pod["spec"]["nodeName"].clone()).collect()
}

#[test]
fn a_lost_nodes_pods_are_evicted_and_only_those_with_an_owner_replaced() {
    let (coracle, kubectl) = cluster(1);
    kubectl.apply(&manifests::deployment("web", 2));
    kubectl.until_ready("pods", 2);
    run_pod(&kubectl, "bare", "node-1", Some(1));
    run_pod(&kubectl, "patient", "node-1", None);
    coracle.run("node add");

    coracle.run("node stop node-1");
    kubectl.until_field("node node-1", ".status.conditions[*].status", "Unknown Unknown Unknown Unknown");
    until(|| kubectl.field("node node-1", ".spec.taints[*].key"), |keys| *keys == [UNREACHABLE; 2].join(" "));
    kubectl.until_field("pod patient", READY, "False");
    until_equal(|| hosts(&kubectl), ["node-2", "node-2"]);
    until_equal(|| is_terminating(&kubectl, "bare"), true);
    let disruption = r#".status.conditions[?(@.type=="DisruptionTarget")].reason"#;
    assert_eq!(kubectl.field("pod bare", disruption), "DeletionByTaintManager");
    until_text(|| messages(&kubectl, "TaintManagerEviction"), "Marking for deletion Pod default/bare");
    until_text(|| messages(&kubectl, "NodeNotReady"), "Node node-1 status is now: NodeNotReady");

    coracle.run("node start node-1");
    until_taints(&kubectl, "node-1", UNREACHABLE, "");
    kubectl.until_field("pod patient", READY, "True");
    kubectl.until_gone("pod bare");
    kubectl.until_ready("pods", 3);
}

#[test]
fn a_partitioned_node_that_returns_in_time_keeps_its_pods() {
    let (coracle, kubectl) = cluster(2);
    run_pod(&kubectl, "kept", "node-1", Some(600));
    coracle.run("chaos partition node-1 --for 10m");
    kubectl.until_field("pod kept", READY, "False");
    until_text(|| kubectl.field("node node-1", ".spec.taints[*].effect"), "NoExecute");

    coracle.run("chaos lift");
    kubectl.until_field("pod kept", READY, "True");
    until_taints(&kubectl, "node-1", UNREACHABLE, "");
    until_text(|| messages(&kubectl, "TaintManagerEviction"), "Cancelling deletion of Pod default/kept");
    assert_eq!(kubectl.field("pod kept", ".status.containerStatuses[0].restartCount"), "0");
}

#[test]
fn evictions_stop_while_every_node_is_unreachable() {
    let (coracle, kubectl) = cluster(2);
    run_pod(&kubectl, "spared", "node-1", Some(600));
    coracle.run("node stop node-1");
    until_text(|| kubectl.field("node node-1", ".spec.taints[*].effect"), "NoExecute");

    coracle.run("node stop node-2");
    until_text(|| messages(&kubectl, "TaintManagerEviction"), "Cancelling deletion of Pod default/spared");
    ["node-1", "node-2"].into_iter().for_each(|node| until_taints(&kubectl, node, UNREACHABLE, "NoSchedule"));

    coracle.run("node start node-2");
    until_taints(&kubectl, "node-1", UNREACHABLE, "NoSchedule NoExecute");
}

#[test]
fn trouble_in_the_control_plane_makes_no_node_look_dead() {
    let outlast_the_grace_period = |fault: &str| {
        let (coracle, kubectl) = cluster(2);
        coracle.run(&format!("chaos {fault} --for 8s"));
        // Once this node is given up, the other has been judged too.
        coracle.run("node stop node-2");
        let given_up = || kubectl.command("get events --field-selector reason=NodeNotReady").output().unwrap().stdout;
        let events = until_text(|| String::from_utf8(given_up()).unwrap(), "node-2");
        assert!(!events.contains("node-1"), "{fault}: {events}");
    };
    std::thread::scope(|scope| {
        for fault in ["kill apiserver", "pause apiserver", "pause controller-manager"] {
            scope.spawn(move || outlast_the_grace_period(fault));
        }
    });
}

#[test]
fn any_no_execute_taint_evicts_the_pods_that_do_not_tolerate_it() {
    let (_coracle, kubectl) = cluster(1);
    kubectl.apply(&manifests::pod("intolerant"));
    kubectl.until_ready("pod intolerant", 1);
    run_pod(&kubectl, "brief", "node-1", Some(2));
    run_pod(&kubectl, "patient", "node-1", None);
    kubectl.run("taint node node-1 repairs:NoExecute");
    until_equal(|| kubectl.names("pods"), ["pod/patient"]);
}

#[test]
fn a_deleted_nodes_pods_and_lease_are_collected() {
    let (coracle, kubectl) = cluster(2);
    run_pod(&kubectl, "orphan", "node-2", None);
    run_pod(&kubectl, "bystander", "node-1", None);
    coracle.run("node remove node-2");
    until_equal(|| kubectl.names("pods"), ["pod/bystander"]);
    until_equal(|| kubectl.names("leases -n kube-node-lease"), ["lease.coordination.k8s.io/node-1"]);
    until_text(|| messages(&kubectl, "RemovingNode"), "Removing Node node-2 from Controller");
}

#[test]
fn declaring_a_lost_node_out_of_service_frees_its_pods() {
    let (coracle, kubectl) = cluster(1);
    kubectl.apply(&manifests::pod("stuck"));
    kubectl.until_ready("pod stuck", 1);
    coracle.run("node stop node-1");
    kubectl.run("taint node node-1 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
    kubectl.until_gone("pod stuck");
}
