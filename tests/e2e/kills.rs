//! Each component is killed in the middle of its work, and nothing is lost or done twice.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::machine::signal;
use crate::harness::{Background, Coracle, Kubectl, manifests, until_equal};

const RELEASE: &str = r#"--type merge -p {"metadata":{"finalizers":null}}"#;

/// Runs `command`, and kills `component` as soon as a change to a pod shows `sign`.
pub fn kill_during(coracle: &Coracle, kubectl: &Kubectl, command: &str, component: &str, sign: &str) {
    let pid = coracle.pid_of(component);
    let mut pods = Background::start(&mut kubectl.command("get --raw /api/v1/pods?watch=1"));
    kubectl.run(command);
    pods.read_until(sign);
    signal(pid, Signal::KILL);
    coracle.until_restarted(component, 1);
}

fn scale_up_survives_a_kill_of(component: &str, sign: &str) {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let mut deployment = manifests::deployment("web", 0);
    // No pod can ever go, so one too many would still be there to count.
    deployment["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    kubectl.apply(&deployment);
    kill_during(&coracle, &kubectl, "scale deployment web --replicas 100", component, sign);
    kubectl.until_field("deployment web", ".status.readyReplicas", "100");
    assert_eq!((kubectl.names("rs").len(), kubectl.names("pods").len()), (1, 100));
}

#[test]
fn a_scale_up_makes_exactly_its_pods_when_the_apiserver_is_killed() {
    scale_up_survives_a_kill_of("apiserver", "ADDED");
}

#[test]
fn a_scale_up_makes_exactly_its_pods_when_the_controller_manager_is_killed() {
    scale_up_survives_a_kill_of("controller-manager", "ADDED");
}

#[test]
fn a_scale_up_makes_exactly_its_pods_when_the_scheduler_is_killed() {
    scale_up_survives_a_kill_of("scheduler", "nodeName");
}

#[test]
fn a_scale_up_makes_exactly_its_pods_when_the_kubelet_is_killed() {
    scale_up_survives_a_kill_of("kubelet/node-1", "podIP");
}

fn foreground_cascade_survives_a_kill_of(component: &str) {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    kubectl.apply(&manifests::deployment("web", 30));
    let held = format!("pod/{}", kubectl.until_ready("pods", 30)[0]);
    kubectl.run(&format!(r#"patch {held} --type merge -p {{"metadata":{{"finalizers":["example.com/hold"]}}}}"#));
    let delete = "delete deployment web --cascade=foreground --wait=false";
    kill_during(&coracle, &kubectl, delete, component, "deletionTimestamp");

    until_equal(|| kubectl.names("pods"), [held.as_str()]);
    let waiting = kubectl.field("deployments,rs", ".items[*].metadata.finalizers[*]");
    assert_eq!(waiting, "foregroundDeletion foregroundDeletion");
    kubectl.run(&format!("patch {held} {RELEASE}"));
    kubectl.until_gone("deployments,rs,pods");
}

#[test]
fn a_foreground_cascade_keeps_its_order_when_the_apiserver_is_killed() {
    foreground_cascade_survives_a_kill_of("apiserver");
}

#[test]
fn a_foreground_cascade_keeps_its_order_when_the_controller_manager_is_killed() {
    foreground_cascade_survives_a_kill_of("controller-manager");
}

#[test]
fn a_foreground_cascade_keeps_its_order_when_the_kubelet_is_killed() {
    foreground_cascade_survives_a_kill_of("kubelet/node-1");
}
