//! When probes run and what follows from them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, until, until_equal};

fn probed(name: &str, script: &str, kind: &str, check: &str, timeout: u32) -> Value {
    let mut pod = shell_pod(name, "Always", script);
    let container = &mut pod["spec"]["containers"][0];
    container["env"] = json!([{"name": "WORD", "value": "expanded"}]);
    container[kind] = json!({"exec": {"command": ["sh", "-c", check]}, "periodSeconds": 1, "timeoutSeconds": timeout});
    pod
}

#[test]
#[ignore = "needs root"]
fn an_exec_probe_goes_by_the_exit_code_and_reports_the_output() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let second_time = "test -e /seen || { touch /seen; echo err >&2; echo '$(WORD)'; exit 1; }";
    let mut late = probed("late", "sleep 600", "readinessProbe", second_time, 60);
    late["spec"]["containers"][0]["readinessProbe"]["initialDelaySeconds"] = 2.into();
    kubectl.apply(&late);
    kubectl.apply(&probed("chatty", "sleep 600", "readinessProbe", "yes | head -c 1000000; exit 1", 60));
    let mut dying = probed("dying", "sleep 600; :", "livenessProbe", "false", 60);
    dying["spec"]["terminationGracePeriodSeconds"] = 600.into();
    dying["spec"]["containers"][0]["livenessProbe"]["terminationGracePeriodSeconds"] = 1.into();
    kubectl.apply(&dying);

    kubectl.until_event("late", "Unhealthy", "Readiness probe failed: expanded\nerr");
    kubectl.until_ready("pod late", 1);
    let said = kubectl.until_event("chatty", "Unhealthy", "y\ny\n");
    assert_eq!(said.matches("y\n").count(), 5 << 10);
    kubectl.until_event("dying", "Killing", "Container main failed liveness probe, will be restarted");
    kubectl.until_field("pod dying", ".status.containerStatuses[0].lastState.terminated.exitCode", "137");
}

#[test]
#[ignore = "needs root"]
fn an_exec_probe_that_times_out_leaves_no_process() {
    let (_cluster, kubectl) = harness::with_containers(1);
    // Only the first probe that gets to run hangs. The container prints how many of its sleeps there are.
    let count = "while sleep 0.2; do test -e /hung && ps | grep -c 'sleep 77[7]'; done";
    let hang = "test -e /hung || { sleep 777 & touch /hung; sleep 777; }";
    kubectl.apply(&probed("slow", count, "readinessProbe", hang, 1));
    kubectl.until_event("slow", "Unhealthy", &format!("command timed out: \"sh -c {hang}\" timed out after 1s"));
    kubectl.until_ready("pod slow", 1);
    until(|| kubectl.run("logs --tail 1 slow"), |sleeps| sleeps == "0\n");
}

#[test]
#[ignore = "needs root"]
fn a_startup_probe_holds_back_the_others_which_then_go_their_own_ways() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let script = "trap 'echo stopped; exit 0' TERM USR1; while true; do sleep 0.1; done";
    let mut pod = probed("p", script, "startupProbe", "test -e /started", 60);
    let probe = |check| json!({"exec": {"command": ["sh", "-c", check]}, "periodSeconds": 1, "timeoutSeconds": 600});
    let container = &mut pod["spec"]["containers"][0];
    container["startupProbe"]["failureThreshold"] = 600.into();
    container["readinessProbe"] = probe("touch /tmp/readiness; sleep 600");
    container["livenessProbe"] = probe("touch /tmp/liveness; test ! -e /ill");
    kubectl.apply(&pod);
    let count = || kubectl.field("events --field-selector reason=Unhealthy", ".items[*].count");
    until(count, |count| count.parse().is_ok_and(|count: u32| count >= 3));
    assert_eq!(kubectl.run("exec p -- ls /tmp"), "");

    kubectl.run("exec p -- touch /started");
    until_equal(|| kubectl.run("exec p -- ls /tmp"), "liveness\nreadiness\n");
    kubectl.run("exec p -- touch /ill");
    until(|| kubectl.run("get pod p"), |row| row.contains(" 1 (") && row.contains("s ago)"));
    assert_eq!(kubectl.field("pod p", ".status.containerStatuses[0].lastState.terminated.reason"), "Completed");
    assert_eq!(kubectl.run("logs p --previous"), "stopped\n");
}

#[test]
fn a_readiness_probe_waits_out_its_delay_and_has_no_grace_period() {
    let (_cluster, kubectl) = harness::simulated();
    let mut pod = manifests::pod("p");
    pod["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 80}, "initialDelaySeconds": 2});
    let asked = Instant::now();
    kubectl.apply(&pod);
    kubectl.until_ready("pod p", 1);
    assert!(asked.elapsed() >= Duration::from_secs(2));
    let probe = &kubectl.get("pod p")["spec"]["containers"][0]["readinessProbe"];
    assert_eq!([&probe["periodSeconds"], &probe["timeoutSeconds"], &probe["failureThreshold"]], [10, 1, 3]);

    pod["spec"]["containers"][0]["readinessProbe"]["terminationGracePeriodSeconds"] = 1.into();
    let refusal = kubectl.refusal(&format!("run q --image nginx:1.14.2 --overrides {}", json!({"spec": pod["spec"]})));
    assert!(refusal.contains("readinessProbe.terminationGracePeriodSeconds: Invalid value"), "{refusal}");
}

#[test]
fn a_replaced_container_is_seen_to_run_again_even_where_its_exit_would_be_final() {
    let (_cluster, kubectl) = harness::simulated();
    let mut pod = manifests::pod("p");
    pod["metadata"]["annotations"] = json!({"simulated.coracle.dev/start-delay": "1s"});
    pod["spec"]["restartPolicy"] = "Never".into();
    kubectl.apply(&pod);
    kubectl.until_ready("pod p", 1);
    kubectl.run("set image pod/p main=nginx:1.16.1");
    kubectl.until_field("pod p", ".status.containerStatuses[0].restartCount", "1");
    kubectl.until_ready("pod p", 1);
}
