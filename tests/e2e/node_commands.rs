//! `coracle node`, and `up --timing`.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::machine::{cgroups_of, mounts_under, processes_naming};
use crate::harness::{self, Coracle, Kubectl, manifests, test_image, until};

const READY: &str = r#".status.conditions[?(@.type=="Ready")].status"#;

fn stopped_nodes(coracle: &Coracle) -> Vec<Value> {
    let status = coracle.status();
    let stopped = status["nodes"].as_array().unwrap().iter().filter(|node| node["stopped"] == true);
    stopped.map(|node| node["name"].clone()).collect()
}

fn files_naming(folder: &Path, node: &str) -> Vec<String> {
    let entries = ["credentials", "logs", "nodes"].into_iter().flat_map(|name| folder.join(name).read_dir().unwrap());
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).filter(|name| name.contains(node)).collect()
}

fn holdings(coracle: &Coracle, node: &str) -> Value {
    serde_json::from_str(&coracle.run(&format!("node inspect {node}"))).unwrap()
}

#[test]
fn nodes_come_and_go_and_the_changes_outlast_down() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    assert_eq!(coracle.run("node add node-3"), "Added node-3.\n");
    assert_eq!(coracle.run("node add"), "Added node-2.\n");
    assert_eq!(kubectl.field("node node-2", READY), "True");
    assert_eq!(kubectl.get("node node-2")["metadata"]["labels"]["topology.kubernetes.io/zone"], "b");

    assert_ne!(files_naming(&coracle.dir, "node-1"), [""; 0]);
    coracle.run("node remove node-1");
    assert_eq!(kubectl.names("nodes"), ["node/node-2", "node/node-3"]);
    assert_eq!(files_naming(&coracle.dir, "node-1"), [""; 0]);
    assert_eq!(coracle.run("node stop"), "Stopped node-3.\n");

    coracle.run("down");
    coracle.up("");
    assert_eq!(coracle.status()["nodes"].as_array().unwrap().len(), 2);
    assert_eq!(stopped_nodes(&coracle), ["node-3"]);
    let kubelet = coracle.component("kubelet/node-3");
    assert_eq!((&kubelet["pid"], &kubelet["health"]), (&Value::Null, &json!("NOT_SERVING")));
    assert!(coracle.run("status").contains("node stopped"));

    assert_eq!(coracle.run("node start"), "Started node-3.\n");
    assert_eq!(stopped_nodes(&coracle), [""; 0]);
    assert_eq!(coracle.component("kubelet/node-3")["health"], "SERVING");
}

#[test]
fn a_change_that_makes_no_sense_is_refused() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 1");
    assert!(coracle.refusal("node add node-1").contains("already has node-1"));
    assert!(coracle.refusal("node add ../spare").contains("nodes are named node-1 to node-250"));
    assert!(coracle.refusal("node start").contains("no node is stopped"));
    for verb in ["stop", "start", "remove", "inspect"] {
        assert!(coracle.refusal(&format!("node {verb} node-2")).contains("the cluster has no node-2"));
    }
    coracle.run("down");
    assert!(coracle.refusal("node add").contains("the cluster is not running"));
}

#[test]
fn a_removal_that_misses_the_apiserver_can_be_run_again() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    coracle.run("chaos kill apiserver --for 1h");
    assert!(coracle.refusal("node remove node-1").contains("its Node could not be deleted"));
    assert_eq!(stopped_nodes(&coracle), ["node-1"]);
    coracle.run("chaos lift");
    coracle.until_restarted("apiserver", 1);
    coracle.run("node remove node-1");
    assert_eq!(kubectl.names("nodes"), [""; 0]);
}

#[test]
fn fast_timing_reaches_the_components_and_is_kept_until_it_is_changed() {
    let coracle = Coracle::new();
    let toleration = |kubectl: &Kubectl, pod: &str| {
        kubectl.apply(&manifests::pod(pod));
        kubectl.field(&format!("pod {pod}"), ".spec.tolerations[0].tolerationSeconds")
    };
    coracle.up("--runtime simulated --nodes 1 --timing fast");
    coracle.run("down");
    let kubectl = coracle.up("");
    assert_eq!(toleration(&kubectl, "fast"), "5");
    until(|| kubectl.names("-n kube-node-lease leases"), |leases| !leases.is_empty());
    kubectl.until_field("-n kube-node-lease lease node-1", ".spec.leaseDurationSeconds", "4");
    coracle.run("down");
    assert_eq!(toleration(&coracle.up("--timing upstream"), "slow"), "300");
}

#[test]
#[ignore = "needs root"]
fn a_real_node_loses_power_returns_and_is_removed_without_a_trace() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 0");
    harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    coracle.run("node add");
    let marker = format!("done # {}", coracle.dir.display());
    kubectl.apply(&manifests::shell_pod("busy", "Always", &format!("echo up; while true; do sleep 1; {marker}")));
    kubectl.until_ready("pod busy", 1);

    let (pod, held) = (kubectl.get("pod busy"), holdings(&coracle, "node-1"));
    let uid = &pod["metadata"]["uid"];
    assert_eq!(held["addresses"], json!([{"item": pod["status"]["podIP"], "podUid": uid}]));
    for kind in ["containers", "mounts", "cgroups"] {
        let items = held[kind].as_array().unwrap();
        assert!(!items.is_empty() && items.iter().all(|item| item["podUid"] == *uid), "{held:#}");
    }

    coracle.run("node stop node-1");
    assert_eq!(processes_naming(&marker), [""; 0]);
    let only_its_folder = json!({"pods": [uid], "containers": [], "mounts": [], "cgroups": [], "addresses": []});
    assert_eq!(holdings(&coracle, "node-1"), only_its_folder);

    coracle.run("node start node-1");
    kubectl.until_field("pod busy", ".status.containerStatuses[0].restartCount", "1");
    kubectl.until_ready("pod busy", 1);
    harness::until_equal(|| kubectl.run("logs busy"), "up\n");

    coracle.run("node remove node-1");
    assert_eq!(kubectl.names("nodes"), [""; 0]);
    assert_eq!(processes_naming(&marker), [""; 0]);
    assert_eq!(processes_naming(coracle.dir.join("nodes")), [""; 0]);
    assert_eq!(mounts_under(&coracle.dir), [""; 0]);
    assert!(cgroups_of(&coracle.dir).is_empty());
    assert_eq!(files_naming(&coracle.dir, "node-1"), [""; 0]);
}
