//! `coracle chaos api`

use serde_json::Value;

use crate::harness::{Background, Coracle, manifests, until, until_equal};

fn hits(coracle: &Coracle, id: &str) -> u64 {
    let faults: Value = serde_json::from_str(&coracle.run("chaos api list -o json")).unwrap();
    let fault = faults["items"].as_array().unwrap().iter().find(|fault| fault["id"] == id.trim()).unwrap();
    fault["hits"].as_u64().unwrap()
}

#[test]
fn a_fault_hits_one_component_until_it_is_cleared() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let fault = coracle.run("chaos api error --code 503 --client scheduler --kind po/binding --for 1h");
    kubectl.apply(&manifests::pod("web"));
    until(|| hits(&coracle, &fault), |hits| *hits > 0);
    assert_eq!(kubectl.field("pod web", ".spec.nodeName"), "");
    let table = coracle.run("chaos api list");
    assert!(["error 503", "scheduler", "pods/binding"].iter().all(|cell| table.contains(cell)), "{table}");

    coracle.run(&format!("chaos api clear {fault}"));
    kubectl.until_ready("pods", 1);
    assert!(coracle.refusal(&format!("chaos api clear {fault}")).contains("not found"));
    assert!(coracle.refusal("chaos api conflict --kind pots").contains("no such kind"));
    assert!(coracle.refusal("chaos api conflict --client schedular").contains("is not a client"));
}

#[test]
fn kubectl_sees_lost_replies_cut_watches_and_expiry() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 0");
    coracle.run("chaos api lost-reply --client agent:kubectl --count 1 --for 1h");
    kubectl.refusal("create configmap committed");
    kubectl.run("get configmap committed");

    let mut watching = Background::start(&mut kubectl.command("get --raw /api/v1/configmaps?watch=1"));
    watching.read_until("committed");
    coracle.run("chaos api cut-watch --client user:coracle-admin --for 1h");
    assert!(!watching.wait().success());

    coracle.run("chaos api clear");
    coracle.run("chaos api error --for 100ms");
    until_equal(|| coracle.run("chaos api list").lines().count(), 1);
    let metrics = kubectl.run("get --raw /metrics");
    assert!(metrics.contains("apiserver_storage_objects{resource=\"namespaces\"} 4\n"), "{metrics}");
    assert!(metrics.contains("coracle_store_commit_duration_seconds_count "), "{metrics}");
}

#[test]
fn a_replica_set_gets_exactly_its_pods_through_every_kind_of_fault() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let faults = [
        "lost-reply --client controller-manager --verb create --kind pods --count 2",
        "lost-reply --client scheduler --kind pods/binding --count 1",
        "conflict --client kubelet/node-1 --kind pods --count 2",
        "latency 50ms --client kubelet --kind pods --count 2",
        "gone --client controller-manager --kind pods --count 1",
        "cut-watch --client scheduler --kind pods --count 1",
    ];
    let faults = faults.map(|fault| coracle.run(&format!("chaos api {fault} --for 1h")));
    kubectl.apply(&manifests::replica_set("web", 5));
    kubectl.until_ready("pods", 5);
    assert_eq!(faults.map(|fault| hits(&coracle, &fault)), [2, 1, 2, 2, 1, 1]);
    assert_eq!(kubectl.names("events --field-selector reason=SuccessfulDelete"), [""; 0]);
}

#[test]
fn a_nodes_heartbeat_does_not_wait_behind_its_pods_writes() {
    const MOST_IN_FLIGHT: u64 = 64;
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1 --timing fast");
    let fault = coracle.run("chaos api latency 5m --client kubelet --kind pods/status --for 1h");
    kubectl.apply(&manifests::replica_set("web", 70));
    until_equal(|| hits(&coracle, &fault), MOST_IN_FLIGHT);
    let renewed = || kubectl.field("lease node-1 -n kube-node-lease", ".spec.renewTime");
    for _ in 0..2 {
        let before = renewed();
        until(renewed, |now| *now != before);
    }
    assert_eq!(hits(&coracle, &fault), MOST_IN_FLIGHT);
}
