//! Claims, and the volumes that outlive their pods.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::manifests::shell_pod;
use crate::harness::{Coracle, Kubectl, succeeds, test_image, until, until_equal};

const PHASE: &str = ".status.phase";

fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A volume of the default class at `path` on `node`.
fn local_volume(name: &str, node: &str, path: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": "standard",
        "persistentVolumeReclaimPolicy": "Delete",
        "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }})
}

/// A pod that runs `script` with `claim` at `/data`.
fn user(name: &str, claim: &str, script: &str) -> Value {
    let mut pod = shell_pod(name, "Never", script);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    pod
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

fn volume_of(kubectl: &Kubectl, claim: &str) -> String {
    format!("pv {}", kubectl.field(&format!("pvc {claim}"), ".spec.volumeName"))
}

/// Runs `pod` to its end, deletes it, and returns its log.
fn output_of(kubectl: &Kubectl, pod: &Value) -> String {
    kubectl.apply(pod);
    let name = pod["metadata"]["name"].as_str().unwrap();
    until(|| kubectl.field(&format!("pod {name}"), PHASE), |phase| phase == "Succeeded" || phase == "Failed");
    let log = kubectl.run(&format!("logs {name}"));
    kubectl.run(&format!("delete pod {name}"));
    log
}

#[test]
fn claims_are_bound_protected_and_collected_whatever_is_killed() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated");
    assert!(kubectl.run("get sc").contains("standard (default)"));

    // A pod waits for its claim, and a static volume comes before a new one.
    kubectl.apply(&user("first", "static", "sleep 1d"));
    kubectl.until_event("first", "FailedScheduling", r#"persistentvolumeclaim "static" not found"#);
    for node in ["node-1", "node-2", "node-3"] {
        kubectl.apply(&local_volume(node, node, "/data"));
    }
    kubectl.until_field("pv", ".items[*].status.phase", "Available Available Available");
    kubectl.apply(&claim("static"));
    kubectl.until_ready("pod first", 1);
    let node = kubectl.field("pod first", ".spec.nodeName");
    assert_eq!(volume_of(&kubectl, "static"), format!("pv {node}"));

    // Later pods follow the volume.
    kubectl.run(&format!("cordon {node}"));
    kubectl.apply(&user("second", "static", "sleep 1d"));
    kubectl.until_event("second", "FailedScheduling", "2 node(s) didn't match PersistentVolume's node affinity");
    kubectl.run(&format!("uncordon {node}"));
    kubectl.until_field("pod second", ".spec.nodeName", &node);
    kubectl.until_ready("pods", 2);

    kubectl.run("delete pv,pvc --all --wait=false");
    until_equal(|| kubectl.names("pv"), [format!("persistentvolume/{node}")]);
    assert!(kubectl.run("describe pvc static").contains("Terminating"));
    kubectl.run("delete pods --all");
    kubectl.until_gone("pv,pvc");

    let ephemeral = |index| {
        let mut pod = user(&format!("p{index}"), "", "sleep 1d");
        pod["spec"]["volumes"] =
            json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}]);
        pod
    };
    kubectl.apply(&list((0..20).map(ephemeral)));
    coracle.run("chaos kill controller-manager");
    coracle.run("chaos kill scheduler");
    kubectl.until_ready("pods", 20);
    assert_eq!(kubectl.field("pv", ".items[*].status.phase"), ["Bound"; 20].join(" "));
    kubectl.run("delete pods --all --wait=false");
    coracle.run("chaos kill controller-manager");
    kubectl.until_gone("pv,pvc");
}

#[test]
#[ignore = "needs root"]
fn data_outlives_its_pod_and_the_cluster_and_goes_only_as_its_policy_says() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 2");
    succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    kubectl.apply(&list(["data", "kept"].map(claim)));
    output_of(&kubectl, &user("writer", "data", "umask 77; mkdir /data/sub; echo hello > /data/sub/file"));
    output_of(&kubectl, &user("writer", "kept", "touch /data/file"));
    coracle.run("down");
    let kubectl = coracle.up("");

    let mut reader = user("reader", "data", "cat /data/file; touch /data/new 2>&1");
    reader["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "sub".into();
    reader["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = true.into();
    assert_eq!(output_of(&kubectl, &reader), "hello\ntouch: /data/new: Read-only file system\n");
    let mut member = user("member", "data", "stat -c '%g %a' /data/sub /data/sub/file; cat /data/sub/file");
    member["spec"]["securityContext"] = json!({"runAsUser": 1000, "fsGroup": 2000});
    assert_eq!(output_of(&kubectl, &member), "2000 2770\n2000 660\nhello\n");

    // A pod that was given its node by hand waits for its claim, here one of a folder that is not Coracle's.
    let own = tempfile::tempdir().unwrap();
    let mut early = user("early", "own", "touch /data/file");
    early["spec"]["nodeName"] = "node-1".into();
    kubectl.apply(&early);
    kubectl.until_event("early", "FailedMount", r#"persistentvolumeclaims "own" not found"#);
    let mut named = claim("own");
    named["spec"]["volumeName"] = "own".into();
    kubectl.apply(&list([local_volume("own", "node-1", own.path().to_str().unwrap()), named]));
    output_of(&kubectl, &early);

    let [data, kept] = ["data", "kept"].map(|claim| volume_of(&kubectl, claim));
    let [data_folder, kept_folder] = [&data, &kept].map(|it| PathBuf::from(kubectl.field(it, ".spec.local.path")));
    assert_eq!(fs::read_to_string(data_folder.join("sub/file")).unwrap(), "hello\n");
    kubectl.run(&format!(r#"patch {kept} -p {{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}"#));
    kubectl.run("delete pvc --all");
    kubectl.until_gone(&data);
    kubectl.until_field(&kept, PHASE, "Released");
    kubectl.until_field("pv own", PHASE, "Failed");
    kubectl.run("delete pv --all");
    assert!(!data_folder.exists() && kept_folder.join("file").exists() && own.path().join("file").exists());
}
