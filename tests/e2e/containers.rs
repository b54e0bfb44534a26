//! Real containers.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, Kubectl, until, until_text};

const CONTAINER: &str = ".status.containerStatuses[0]";

fn output_of(kubectl: &Kubectl, pod: &str) -> String {
    kubectl.until_field(&format!("pod {pod}"), ".status.phase", "Succeeded");
    kubectl.run(&format!("logs {pod}"))
}

#[test]
#[ignore = "needs root"]
fn each_pod_has_its_own_namespaces_and_root() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let kinds = ["pid", "mnt", "ipc", "uts", "net"];
    let script = format!(
        "test ! -e /mark && touch /mark && echo ${{$}} $(hostname); for kind in {}; do readlink /proc/self/ns/$kind; done; \
         echo done; sleep 600",
        kinds.join(" ")
    );
    let mut seen = kinds.map(|kind| std::fs::read_link(format!("/proc/self/ns/{kind}")).unwrap()).to_vec();
    for name in ["one", "two"] {
        kubectl.apply(&shell_pod(name, "Never", &script));
        kubectl.until_ready(&format!("pod {name}"), 1);
        let output = until_text(|| kubectl.run(&format!("logs {name}")), "done");
        assert_eq!(output.lines().next().unwrap(), format!("1 {name}"));
        seen.extend(output.lines().filter(|line| line.contains(":[")).map(Into::into));
    }
    assert_eq!(seen.iter().collect::<std::collections::HashSet<_>>().len(), 3 * kinds.len(), "{seen:?}");
}

#[test]
#[ignore = "needs root"]
fn a_pod_answers_at_the_address_in_its_status() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let mut server = manifests::pod("server");
    server["spec"]["containers"][0]["readinessProbe"] = json!({"httpGet": {"port": 80}, "periodSeconds": 1});
    kubectl.apply(&server);
    kubectl.until_ready("pod server", 1);
    let address = kubectl.field("pod server", ".status.podIP");
    assert!(address.starts_with(kubectl.field("node node-1", ".spec.podCIDR").trim_end_matches("0/24")), "{address}");

    kubectl.apply(&shell_pod("client", "Never", &format!("wget -q -O - http://{address}/")));
    assert_eq!(output_of(&kubectl, "client"), "Hello from nginx\n");
}

#[test]
#[ignore = "needs root"]
fn a_container_is_told_its_settings_its_address_and_its_hosts() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.run("create configmap settings --from-literal=MODE=fast");
    kubectl.run("create secret generic keys --from-literal=key=hush");
    for (name, on_host) in [("own", false), ("host", true)] {
        let script = "echo $(BOTH) $IP; ip -4 addr | grep -c \"inet $IP/\"; cat /etc/hosts";
        let mut pod = shell_pod(name, "Never", script);
        pod["spec"]["hostNetwork"] = on_host.into();
        pod["spec"]["hostAliases"] = json!([{"ip": "192.0.2.1", "hostnames": ["a.example", "b.example"]}]);
        pod["spec"]["containers"][0]["envFrom"] = json!([{"prefix": "MY_", "configMapRef": {"name": "settings"}}]);
        pod["spec"]["containers"][0]["env"] = json!([
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "BOTH", "value": "$(MY_MODE)-$(KEY)"},
        ]);
        kubectl.apply(&pod);
        let output = output_of(&kubectl, name);
        let [address, nodes] = [".status.podIP", ".status.hostIP"].map(|at| kubectl.field(&format!("pod {name}"), at));
        assert_eq!(address == nodes, on_host);
        assert!(output.starts_with(&format!("fast-hush {address}\n1\n# Kubernetes-managed hosts file")), "{output}");
        assert_eq!(output.contains(&format!("\n{address}\t{name}\n")), !on_host, "{output}");
        assert!(output.ends_with("\n192.0.2.1\ta.example\tb.example\n"), "{output}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_restart_policy_decides_what_follows_an_exit() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let cases = [
        ("Never", 3, Some("Failed")),
        ("OnFailure", 0, Some("Succeeded")),
        ("OnFailure", 3, None),
        ("Always", 0, None),
    ];
    for (number, (policy, code, final_phase)) in cases.into_iter().enumerate() {
        kubectl.apply(&shell_pod(&format!("case-{number}"), policy, &format!("exit {code}")));
        let pod = format!("pod case-{number}");
        let restarts = || kubectl.field(&pod, &format!("{CONTAINER}.restartCount"));
        let state = if let Some(phase) = final_phase {
            kubectl.until_field(&pod, ".status.phase", phase);
            assert_eq!(restarts(), "0");
            "state"
        } else {
            until(restarts, |count| count.parse().is_ok_and(|count: u32| count > 0));
            "lastState"
        };
        kubectl.until_field(&pod, &format!("{CONTAINER}.{state}.terminated.exitCode"), &code.to_string());
    }
}

#[test]
#[ignore = "needs root"]
fn the_images_stop_signal_comes_first_and_kill_after_the_grace_period() {
    let (_cluster, kubectl) = harness::with_containers(1);
    // The busybox test image asks for USR1.
    for (name, on_signal, grace, code) in [("polite", "exit 7", 600, "7"), ("stubborn", "true", 3, "137")] {
        let script = format!("trap '{on_signal}' USR1; echo trapped; while true; do sleep 0.1; done");
        let mut pod = shell_pod(name, "Always", &script);
        pod["metadata"]["finalizers"] = json!(["example.com/keep-the-status"]);
        kubectl.apply(&pod);
        kubectl.until_ready(&format!("pod {name}"), 1);
        until_text(|| kubectl.run(&format!("logs {name}")), "trapped");

        let asked = Instant::now();
        kubectl.run(&format!("delete pod {name} --wait=false --grace-period {grace}"));
        kubectl.until_field(&format!("pod {name}"), &format!("{CONTAINER}.state.terminated.exitCode"), code);
        // Deletion timestamps have whole seconds.
        assert!(name == "polite" || asked.elapsed() >= Duration::from_secs(grace - 1));
    }
}

#[test]
#[ignore = "needs root"]
fn a_pod_is_ready_only_while_its_http_probe_passes() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let cgi = r"#!/bin/sh\necho; if [ -e /tmp/ready ]; then rm /tmp/ready; else touch /tmp/ready; fi";
    let script =
        format!("mkdir /tmp/cgi-bin; printf '{cgi}' >/tmp/cgi-bin/flip; chmod +x /tmp/cgi-bin/flip; httpd -f -h /tmp");
    let mut server = shell_pod("server", "Always", &script);
    server["spec"]["containers"][0]["readinessProbe"] =
        json!({"httpGet": {"path": "/ready", "port": 80}, "periodSeconds": 1});
    kubectl.apply(&server);
    until_text(|| kubectl.run("get events --field-selector reason=Unhealthy"), "statuscode: 404");
    let ready = format!("{CONTAINER}.ready");
    assert_eq!(kubectl.field("pod server", &ready), "false");

    let address = kubectl.field("pod server", ".status.podIP");
    for expected in ["true", "false"] {
        kubectl.apply(&shell_pod(
            &format!("make-{expected}"),
            "Never",
            &format!("wget -O - http://{address}/cgi-bin/flip"),
        ));
        kubectl.until_field("pod server", &ready, expected);
    }
    assert_eq!(kubectl.field("pod server", &format!("{CONTAINER}.restartCount")), "0");
}

#[test]
#[ignore = "needs root"]
fn logs_hold_both_streams_and_can_be_followed_to_the_end() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.apply(&shell_pod("both", "Never", "echo out; echo err >&2"));
    let output = output_of(&kubectl, "both");
    assert!(["out\nerr\n", "err\nout\n"].contains(&output.as_str()), "{output}");

    kubectl.apply(&shell_pod("counter", "Never", "for n in 1 2 3; do echo $n; sleep 1; done"));
    until(|| kubectl.field("pod counter", ".status.phase"), |phase| phase != "Pending");
    assert_eq!(kubectl.run("logs -f counter"), "1\n2\n3\n");
    assert_eq!(kubectl.run("logs --tail 1 counter"), "3\n");
}

#[test]
#[ignore = "needs root"]
fn kubectl_debug_adds_a_container_that_can_see_its_targets_processes() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.apply(&shell_pod("patient", "Always", "exec sleep 777"));
    kubectl.until_ready("pod patient", 1);
    for (name, target, sees) in [("aimed", "--target main", true), ("apart", "", false)] {
        kubectl.run(&format!("debug patient --image busybox:1.36 --container {name} {target} -- ps"));
        let ended = format!(".status.ephemeralContainerStatuses[?(@.name==\"{name}\")].state.terminated.reason");
        kubectl.until_field("pod patient", &ended, "Completed");
        assert_eq!(kubectl.run(&format!("logs patient -c {name}")).contains("sleep 777"), sees);
    }
    kubectl.until_ready("pod patient", 1);
    kubectl.run("delete pod patient --now");
}
