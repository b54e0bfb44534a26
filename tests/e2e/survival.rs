//! What carries on while a component is away, and what happens when it is back.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::machine::{pids_naming, signal};
use crate::harness::{self, Coracle, Kubectl, block_on, manifests, test_image, until, until_equal};

const CONTAINER: &str = ".status.containerStatuses[0]";
const READY: &str = r#".status.conditions[?(@.type=="Ready")]"#;

fn until_health(coracle: &Coracle, component: &str, health: &str) {
    until_equal(|| coracle.component(component)["health"].clone(), health);
}

#[test]
fn components_start_in_any_order() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let clients = ["kubelet/node-1", "scheduler", "controller-manager"];
    for name in clients {
        coracle.run(&format!("chaos kill {name} --for 10m"));
    }
    kubectl.apply(&manifests::deployment("web", 2));
    coracle.run("chaos kill apiserver --for 10m");
    for name in clients {
        coracle.run(&format!("chaos kill {name}"));
        until(|| coracle.component(name), |now| now["healthAddress"].is_string() && now["health"] == "NOT_SERVING");
    }
    coracle.run("chaos lift");
    coracle.until_restarted("apiserver", 1);
    kubectl.until_ready("pods", 2);
    clients.into_iter().for_each(|name| coracle.until_restarted(name, 1));
}

#[test]
fn components_know_when_the_apiserver_is_away_and_resume_without_a_restart() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1 --timing fast");
    kubectl.apply(&manifests::deployment("web", 0));
    for (fault, replicas) in [("kill", 1), ("pause", 2)] {
        coracle.run(&format!("chaos {fault} apiserver --for 10m"));
        until_health(&coracle, "kubelet/node-1", "NOT_SERVING");
        coracle.run("chaos lift");
        coracle.until_restarted("apiserver", 1);
        kubectl.run(&format!("scale deployment web --replicas {replicas}"));
        kubectl.until_ready("pods", replicas);
        coracle.until_restarted("kubelet/node-1", 0);
    }
    ["scheduler", "controller-manager"].into_iter().for_each(|name| coracle.until_restarted(name, 0));
}

/// One node with real containers.
struct Machine {
    coracle: Coracle,
    kubectl: Kubectl,
}

impl Machine {
    fn start() -> Self {
        let coracle = Coracle::new();
        let kubectl = coracle.up("--runtime oci --nodes 1 --timing fast");
        harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
        Self { coracle, kubectl }
    }

    /// Its container waits for USR1, and then exits with 7.
    fn run_pod(&self, name: &str, restart_policy: &str) -> u32 {
        let script = format!("trap 'exit 7' USR1; sleep 600 & echo waiting; wait {}", self.mark(name));
        self.kubectl.apply(&manifests::shell_pod(name, restart_policy, &script));
        self.kubectl.until_ready(&format!("pod {name}"), 1);
        harness::until_text(|| self.kubectl.run(&format!("logs {name}")), "waiting");
        until(|| self.processes(name), |found| found.len() == 1)[0]
    }

    fn mark(&self, pod: &str) -> String {
        format!("# {pod} {}", self.coracle.dir.display())
    }

    fn processes(&self, pod: &str) -> Vec<u32> {
        pids_naming(&self.mark(pod))
    }

    fn crash_and_await_restart(&self, pod: &str, pid: u32) {
        signal(pid, Signal::USR1);
        until(|| self.processes(pod), |found| found.len() == 1 && found[0] != pid);
    }

    fn container(&self, pod: &str) -> Value {
        self.kubectl.get(&format!("pod {pod}"))["status"]["containerStatuses"][0].clone()
    }
}

#[test]
#[ignore = "needs root"]
fn with_the_apiserver_down_pods_run_on_and_crashed_containers_restart() {
    let machine = Machine::start();
    let Machine { coracle, kubectl } = &machine;
    let [steady, crashing] = ["steady", "crashing"].map(|name| machine.run_pod(name, "Always"));
    coracle.run("chaos kill apiserver --for 10m");
    until_health(coracle, "kubelet/node-1", "NOT_SERVING");
    machine.crash_and_await_restart("crashing", crashing);

    coracle.run("chaos lift");
    coracle.until_restarted("apiserver", 1);
    kubectl.until_field("pod crashing", &format!("{CONTAINER}.restartCount"), "1");
    assert_eq!(machine.container("crashing")["lastState"]["terminated"]["exitCode"], 7);
    assert_eq!(machine.processes("steady"), [steady]);
}

#[test]
#[ignore = "needs root"]
fn a_killed_kubelet_takes_up_its_containers_and_what_happened_meanwhile() {
    let machine = Machine::start();
    let Machine { coracle, kubectl } = &machine;
    let [kept, _] = ["kept", "deleted"].map(|name| machine.run_pod(name, "Always"));
    let exiting = machine.run_pod("exiting", "Never");
    machine.crash_and_await_restart("kept", kept);
    let before = until(|| machine.container("kept"), |status| status["restartCount"] == 1 && status["ready"] == true);
    let kept = until(|| machine.processes("kept"), |found| found.len() == 1);

    coracle.run("chaos kill kubelet/node-1 --for 10m");
    signal(exiting, Signal::USR1);
    until(|| machine.processes("exiting"), Vec::is_empty);
    kubectl.run("delete pod deleted --force --grace-period 0");
    // Only the new kubelet can undo this, so the status that follows is its own.
    kubectl.until_field("pod kept", &format!("{READY}.status"), "False");
    assert_eq!(machine.processes("deleted").len(), 1);

    coracle.run("chaos lift");
    kubectl.until_field("pod kept", &format!("{READY}.status"), "True");
    assert_eq!((machine.container("kept"), machine.processes("kept")), (before, kept));
    kubectl.until_field("pod exiting", ".status.phase", "Failed");
    assert_eq!(machine.container("exiting")["state"]["terminated"]["exitCode"], 7);
    until(|| machine.processes("deleted"), Vec::is_empty);
}

#[test]
#[ignore = "needs root"]
fn a_node_whose_runtime_is_unusable_is_neither_ready_nor_serving() {
    let Machine { coracle, kubectl } = &Machine::start();
    let [usual, aside] = ["oci", "aside"].map(|name| coracle.dir.join("nodes/node-1").join(name));
    fs::rename(&usual, &aside).unwrap();
    until_health(coracle, "kubelet/node-1", "NOT_SERVING");
    harness::until_text(|| kubectl.field("node node-1", &format!("{READY}.message")), "container runtime is down");
    fs::rename(&aside, &usual).unwrap();
    until_health(coracle, "kubelet/node-1", "SERVING");
    kubectl.until_field("node node-1", &format!("{READY}.status"), "True");
}

#[test]
fn a_kubelet_counts_its_pods() {
    let (cluster, kubectl) = harness::start(coracle_testkit::Cluster::builder().nodes(1));
    let address = block_on(cluster.status()).unwrap().component("kubelet/node-1").unwrap().health_address.unwrap();
    let url = format!("http://{address}/metrics");
    let page = async || reqwest::Client::builder().no_proxy().build()?.get(&url).send().await?.text().await;
    let until_metric = |line| harness::until_text(|| block_on(page()).unwrap(), &format!("\nkubelet_{line}\n"));
    kubectl.apply(&manifests::deployment("web", 2));
    for line in ["running_pods 2", "running_containers 2", "pod_start_duration_seconds_count 2"] {
        until_metric(line);
    }
    kubectl.run("delete deployment web");
    until_metric("running_pods 0");
    until_metric("running_containers 0");
}
