//! `coracle node stop --grace`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, Coracle, test_image};

const MESSAGE: &str = "Pod was terminated in response to imminent node shutdown.";
const READY: &str = r#".status.conditions[?(@.type=="Ready")]"#;

/// The pod, with a grace period that no test would wait for.
fn patient(mut pod: Value) -> Value {
    (pod["spec"]["nodeName"], pod["spec"]["terminationGracePeriodSeconds"]) = ("node-1".into(), 3600.into());
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    pod
}

#[test]
fn a_node_that_is_shutting_down_refuses_pods_and_stops_the_critical_ones_last() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    assert!(coracle.refusal("node stop --grace 0s").contains("from 1s to 24h"));
    let (mut slow, mut critical) = (patient(manifests::pod("slow")), patient(manifests::pod("critical")));
    slow["metadata"]["annotations"] = json!({"simulated.coracle.dev/stop-delay": "1h"});
    critical["spec"]["priorityClassName"] = "system-node-critical".into();
    kubectl.apply(&slow);
    kubectl.apply(&critical);
    std::fs::write(coracle.dir.join("nodes/node-1/manifests/own"), manifests::pod("own").to_string()).unwrap();
    kubectl.until_ready("pods", 3);

    let mut stopping = coracle.command("node stop --grace 10m").stdout(Stdio::null()).spawn().unwrap();
    kubectl.until_field("node node-1", &format!("{READY}.message"), "node is shutting down");
    assert_eq!(kubectl.field("node node-1", &format!("{READY}.status")), "False");
    kubectl.apply(&patient(manifests::pod("late")));
    kubectl.until_field("pod late", ".status.reason", "NodeShutdown");
    kubectl.until_field("pod own-node-1", ".status.phase", "Succeeded");
    assert_eq!(kubectl.field("pod critical", ".status.phase"), "Running");
    kubectl.run("delete pod slow --wait=false --grace-period 1");
    assert!(stopping.wait().unwrap().success());
    assert_eq!(kubectl.field("pod critical", r#".status.conditions[?(@.type=="DisruptionTarget")].message"#), MESSAGE);
    assert_eq!(kubectl.names("pod slow"), [""; 0]);
    assert_eq!(coracle.status()["nodes"][0]["stopped"], true);
    coracle.run("node stop node-1 --grace 1s");

    coracle.run("node start");
    kubectl.until_ready("pods -l app=own", 1);
    assert_eq!(kubectl.field("pod critical", ".status.phase"), "Succeeded");

    coracle.run("chaos kill kubelet/node-1 --for 1h");
    assert!(coracle.refusal("node stop --grace 1s").contains("node-1 is stopped, but not gracefully: its kubelet"));
    assert_eq!(coracle.status()["nodes"][0]["stopped"], true);
}

#[test]
#[ignore = "needs root"]
fn a_shutdown_runs_pre_stop_and_caps_the_grace_period() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 1");
    harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    let mut deaf = patient(shell_pod("deaf", "Always", "sleep 600; :"));
    let hook = json!({"exec": {"command": ["sh", "-c", "echo preStop >/dev/termination-log"]}});
    deaf["spec"]["containers"][0]["lifecycle"] = json!({"preStop": hook});
    kubectl.apply(&deaf);
    kubectl.until_ready("pod deaf", 1);

    coracle.run("node stop --grace 3s");
    let status = &kubectl.get("pod deaf")["status"];
    assert_eq!([&status["phase"], &status["reason"], &status["message"]], ["Failed", "Terminated", MESSAGE]);
    let ended = &status["containerStatuses"][0]["state"]["terminated"];
    assert_eq!((&ended["exitCode"], &ended["message"]), (&json!(137), &json!("preStop\n")));
    let target = r#".status.conditions[?(@.type=="DisruptionTarget")].reason"#;
    assert_eq!(kubectl.field("pod deaf", target), "TerminationByKubelet");

    coracle.run("node start");
    assert_eq!(&kubectl.get("pod deaf")["status"], status);
}
