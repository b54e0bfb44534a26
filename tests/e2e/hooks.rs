//! Lifecycle hooks and termination messages.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, Kubectl, until_text};

const ENDED: &str = ".status.containerStatuses[0].state.terminated";

fn shell(script: &str) -> Value {
    json!({"exec": {"command": ["sh", "-c", script]}})
}

/// A pod whose status outlives its deletion.
fn hooked(name: &str, script: &str, lifecycle: Value) -> Value {
    let mut pod = shell_pod(name, "Never", script);
    pod["metadata"]["finalizers"] = json!(["example.com/keep-the-status"]);
    pod["spec"]["containers"][0]["lifecycle"] = lifecycle;
    pod
}

fn last_words(kubectl: &Kubectl, pod: &str) -> String {
    let pod = format!("pod {pod}");
    harness::until(|| kubectl.field(&pod, &format!("{ENDED}.reason")), |reason| !reason.is_empty());
    kubectl.field(&pod, &format!("{ENDED}.message"))
}

#[test]
#[ignore = "needs root"]
fn hooks_run_after_the_start_and_before_the_stop_signal() {
    let (_cluster, kubectl) = harness::with_containers(1);
    // The busybox test image asks for USR1. The HTTP hook is a CGI script that notes its turn like the others.
    let note = |word| format!("echo {word} >>/dev/termination-log");
    let script = format!(
        r"mkdir /tmp/cgi-bin; printf '#!/bin/sh\n{}; echo' >/tmp/cgi-bin/bye; chmod +x /tmp/cgi-bin/bye; httpd -h /tmp
          trap '{}; exit' USR1; touch /trapped; while true; do sleep 0.1; done",
        note("http"),
        note("signal")
    );
    let post_start = shell(&format!("until test -e /trapped; do sleep 0.1; done; {}", note("postStart")));
    for (name, pre_stop) in
        [("exec", shell(&note("exec"))), ("http", json!({"httpGet": {"path": "/cgi-bin/bye", "port": 80}}))]
    {
        kubectl.apply(&hooked(name, &script, json!({"postStart": post_start, "preStop": pre_stop})));
        kubectl.until_ready(&format!("pod {name}"), 1);
        kubectl.run(&format!("delete pod {name} --wait=false --grace-period 600"));
        assert_eq!(last_words(&kubectl, name), format!("postStart\n{name}\nsignal\n"));
    }
}

#[test]
#[ignore = "needs root"]
fn a_hook_that_fails_or_hangs_does_not_keep_its_container_alive() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let mut failing = hooked("failing", "sleep 600; :", json!({"postStart": shell("exit 3")}));
    failing["spec"]["terminationGracePeriodSeconds"] = 1.into();
    kubectl.apply(&failing);
    kubectl.apply(&hooked("hanging", "sleep 600; :", json!({"preStop": shell("sleep 600")})));
    kubectl.until_ready("pod hanging", 1);
    kubectl.run("delete pod hanging --wait=false --grace-period 600");
    kubectl.until_event("hanging", "Killing", "Stopping container main");
    kubectl.run("delete pod hanging --wait=false --grace-period 1");

    for (pod, hook) in [("failing", "PostStart"), ("hanging", "PreStop")] {
        kubectl.until_field(&format!("pod {pod}"), &format!("{ENDED}.exitCode"), "137");
        kubectl.until_event(pod, &format!("Failed{hook}Hook"), &format!("{hook}Hook failed"));
    }
    kubectl.until_event("failing", "Killing", "FailedPostStartHook");
}

#[test]
#[ignore = "needs root"]
fn a_termination_message_comes_from_its_file_or_else_the_log() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let last_80: String = (21..=100).map(|line| format!("{line}\n")).collect();
    let cases = [
        ("File", "echo logged; printf written >/last/words; exit 1", "written".to_owned()),
        ("File", "yes | head -c 9000 >/last/words; printf end. >>/last/words", "y\n".repeat(2046) + "end."),
        ("File", "echo logged; exit 1", String::new()),
        ("FallbackToLogsOnError", "echo logged", String::new()),
        ("FallbackToLogsOnError", "seq 100; exit 1", last_80),
        ("FallbackToLogsOnError", "printf %05000d 0; echo; exit 1", "0".repeat(2047) + "\n"),
    ];
    for (number, (policy, script, _)) in cases.iter().enumerate() {
        let mut pod = shell_pod(&format!("case-{number}"), "Never", script);
        let container = &mut pod["spec"]["containers"][0];
        container["securityContext"] = json!({"runAsUser": 1000, "readOnlyRootFilesystem": true});
        container["terminationMessagePath"] = "/last/words".into();
        container["terminationMessagePolicy"] = (*policy).into();
        kubectl.apply(&pod);
    }
    for (number, (_, script, expected)) in cases.iter().enumerate() {
        assert_eq!(&last_words(&kubectl, &format!("case-{number}")), expected, "{script}");
    }
}

#[test]
fn on_a_simulated_node_a_sleep_takes_its_time_and_other_hooks_follow_the_script() {
    let (_cluster, kubectl) = harness::simulated();
    let mut pod = manifests::pod("sleeper");
    pod["spec"]["containers"][0]["lifecycle"] =
        json!({"postStart": shell("false"), "preStop": {"sleep": {"seconds": 2}}});
    kubectl.apply(&pod);
    kubectl.until_ready("pod sleeper", 1);
    let asked = Instant::now();
    kubectl.run("delete pod sleeper");
    assert!(asked.elapsed() >= Duration::from_secs(2));

    pod["metadata"]["annotations"] = json!({"simulated.coracle.dev/failing-hooks": "postStart"});
    kubectl.apply(&pod);
    until_text(|| kubectl.run("get pod sleeper"), "PostStartHookError");
}
