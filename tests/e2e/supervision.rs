//! Components die, and so does their supervisor.

use rustix::process::Signal;

use crate::harness::machine::{processes_naming, signal};
use crate::harness::{Background, Coracle, manifests, until};

#[test]
fn each_killed_component_is_restarted_and_does_its_job_again() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    kubectl.apply(&manifests::deployment("web", 0));
    for (name, replicas) in ["apiserver", "controller-manager", "scheduler", "kubelet/node-1"].into_iter().zip(1..) {
        signal(coracle.pid_of(name), Signal::KILL);
        coracle.until_restarted(name, 1);
        kubectl.run(&format!("scale deployment web --replicas {replicas}"));
        kubectl.until_ready("pods", replicas);
    }
    assert_eq!(coracle.run("status").matches("1 (last was killed by signal 9)").count(), 4);
}

#[test]
fn a_paused_component_holds_up_neither_status_nor_down() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0");
    signal(coracle.pid_of("scheduler"), Signal::STOP);
    until(|| coracle.component("scheduler"), |scheduler| scheduler["health"] == "UNKNOWN");
    coracle.run("down");
    assert_eq!(processes_naming(&coracle.dir), [""; 0]);
}

#[test]
fn up_takes_over_from_a_killed_supervisor() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    kubectl.run("create configmap kept");
    let processes = processes_naming(&coracle.dir).len();
    signal(coracle.supervisor_pid(), Signal::KILL);
    coracle.up("").run("get configmap kept");
    assert_eq!(processes_naming(&coracle.dir).len(), processes);
}

#[test]
fn logs_can_be_chosen_merged_and_followed() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 2");
    assert!(coracle.run("logs apiserver").contains("serving api on"));
    let kubelets = coracle.run("logs kubelet");
    assert!(kubelets.contains("kubelet/node-1 | ") && kubelets.contains("kubelet/node-2 | "), "{kubelets}");
    assert!(coracle.refusal("logs ../kubeconfig").contains("choose from apiserver"));

    let mut following = Background::start(&mut coracle.command("logs -f"));
    following.read_until("started scheduler");
    signal(coracle.pid_of("scheduler"), Signal::KILL);
    following.read_until("scheduler was killed by signal 9");
}
