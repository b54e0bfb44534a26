//! `coracle chaos kill`, `pause`, `partition` and `lift`. A fault that a test looks into lasts an hour,
//! and is ended by a shorter one or by `lift`.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use crate::harness::machine::processes_naming;
use crate::harness::{self, Coracle, manifests, test_image, until, until_text};

fn until_health(coracle: &Coracle, component: &str, health: &str) -> Value {
    until(|| coracle.component(component), |now| now["health"] == health)
}

#[test]
fn a_killed_component_returns_at_once_or_when_its_time_is_up() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    assert_eq!(coracle.run("chaos kill scheduler"), "Killed scheduler.\n");
    coracle.until_restarted("scheduler", 1);

    coracle.run("chaos kill scheduler --for 1h");
    kubectl.apply(&manifests::pod("waiting"));
    let scheduler = coracle.component("scheduler");
    assert!(scheduler["pid"].is_null() && scheduler["heldDown"] == true, "{scheduler}");
    assert_eq!(scheduler["lastExit"], "was killed by signal 9");
    assert_eq!(kubectl.field("pod waiting", ".spec.nodeName"), "");

    coracle.run("chaos kill scheduler --for 200ms");
    coracle.until_restarted("scheduler", 2);
    kubectl.until_ready("pod waiting", 1);
}

#[test]
fn a_paused_component_answers_nothing_and_then_carries_on() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0");
    let pid = coracle.pid_of("apiserver");
    coracle.run("chaos pause apiserver --for 1h");
    assert_eq!(until_health(&coracle, "apiserver", "UNKNOWN")["paused"], true);
    coracle.run("chaos pause apiserver --for 200ms");
    assert_eq!(until_health(&coracle, "apiserver", "SERVING")["pid"], pid);

    coracle.run("chaos pause apiserver --for 1h");
    coracle.run("chaos kill apiserver");
    coracle.until_restarted("apiserver", 1);
}

#[test]
fn a_partitioned_simulated_node_hears_nothing_even_after_a_restart() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    coracle.run("chaos partition node-1 --for 1h");
    kubectl.apply(&manifests::pod("unheard"));
    kubectl.until_field("pod unheard", ".spec.nodeName", "node-1");
    until_health(&coracle, "kubelet/node-1", "UNKNOWN");
    coracle.run("chaos kill kubelet/node-1");
    assert!(coracle.run("status").contains("node partitioned"));
    assert_eq!(kubectl.field("pod unheard", ".status.phase"), "Pending");
    coracle.run("chaos lift");
    kubectl.until_ready("pod unheard", 1);
}

#[test]
fn faults_outlast_neither_a_power_cut_nor_down() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 1");
    for fault in ["pause kubelet/node-1", "partition node-1", "pause scheduler"] {
        coracle.run(&format!("chaos {fault} --for 1h"));
    }
    coracle.run("node stop node-1");
    assert!(coracle.refusal("chaos kill kubelet/node-1").contains("node-1 is stopped"));
    assert!(coracle.refusal("chaos partition node-1 --for 1s").contains("node-1 is stopped"));
    coracle.run("node start node-1");

    coracle.run("chaos kill apiserver --for 1h");
    coracle.run("down");
    assert_eq!(processes_naming(&coracle.dir), [""; 0]);
    coracle.up("");
}

#[test]
fn a_fault_needs_a_victim_and_a_sensible_time() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0");
    assert!(coracle.refusal("chaos kill etcd").contains("has apiserver, controller-manager, scheduler"));
    assert!(coracle.refusal("chaos partition node-1 --for 1s").contains("the cluster has no node-1"));
    assert!(coracle.refusal("chaos pause scheduler").contains("--for"));
    assert!(coracle.refusal("chaos pause scheduler --for soon").contains("is not a duration"));
    assert!(coracle.refusal("chaos pause scheduler --for 25h").contains("at most 24h"));
}

#[test]
#[ignore = "needs root"]
fn a_partition_drops_packets_in_silence_while_the_node_runs_on() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 2");
    harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    let marker = format!("done # {}", coracle.dir.display());
    let mut pod = manifests::shell_pod("busy", "Never", &format!("echo up; while true; do sleep 1; {marker}"));
    pod["spec"]["nodeName"] = "node-1".into();
    kubectl.apply(&pod);
    kubectl.until_ready("pod busy", 1);
    let kubelet = until_health(&coracle, "kubelet/node-1", "SERVING");
    let address = kubelet["healthAddress"].as_str().unwrap().parse().unwrap();

    coracle.run("chaos partition node-1 --for 1h");
    assert_eq!(TcpStream::connect_timeout(&address, Duration::from_secs(1)).unwrap_err().kind(), ErrorKind::TimedOut);
    until_health(&coracle, "kubelet/node-2", "SERVING");
    assert_ne!(processes_naming(&marker), [""; 0]);

    coracle.run("chaos partition node-1 --for 200ms");
    assert_eq!(until_health(&coracle, "kubelet/node-1", "SERVING")["pid"], kubelet["pid"]);
    until_text(|| kubectl.run("logs busy"), "up");
}
