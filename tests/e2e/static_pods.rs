//! Pods from a node's folder, and their mirrors in the API.

use std::fs;

use serde_json::{Value, json};

use crate::harness::machine::processes_naming;
use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, Coracle, test_image, until, until_equal, until_text};

const MIRROR: &str = "pod web-node-1";
const CONTAINER_ID: &str = ".status.containerStatuses[0].containerID";

fn write(coracle: &Coracle, file: &str, pod: &Value) {
    fs::write(coracle.dir.join("nodes/node-1/manifests").join(file), pod.to_string()).unwrap();
}

fn remove(coracle: &Coracle, file: &str) {
    fs::remove_file(coracle.dir.join("nodes/node-1/manifests").join(file)).unwrap();
}

#[test]
fn a_mirror_follows_the_file_and_returns_when_deleted() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    write(&coracle, "bad.json", &manifests::deployment("bad", 1));
    write(&coracle, "web.json", &manifests::pod("web"));
    until_text(|| coracle.run("logs kubelet"), r#"bad.json: expected apiVersion "v1" and kind "Pod""#);
    kubectl.until_ready("pods", 1);
    let first = kubectl.get(MIRROR);
    let (annotations, owner) = (&first["metadata"]["annotations"], &first["metadata"]["ownerReferences"][0]);
    assert_eq!(annotations["kubernetes.io/config.source"], "file");
    assert_eq!(annotations["kubernetes.io/config.mirror"].as_str().unwrap(), annotations["kubernetes.io/config.hash"]);
    assert_eq!((&owner["uid"], &owner["controller"]), (&kubectl.get("node node-1")["metadata"]["uid"], &json!(true)));
    until_text(|| kubectl.run("describe pod web-node-1"), "Started");

    for flags in ["", "--force --grace-period 0"] {
        let before = kubectl.field(MIRROR, ".metadata.uid");
        kubectl.run(&format!("delete {MIRROR} --wait=false {flags}"));
        until(|| kubectl.field("pods", ".items[*].metadata.uid"), |now| !now.is_empty() && *now != before);
        kubectl.until_ready("pods", 1);
        assert_eq!(kubectl.get(MIRROR)["status"]["containerStatuses"], first["status"]["containerStatuses"]);
    }

    let mut edited = manifests::pod("web");
    edited["spec"]["containers"][0]["image"] = "nginx:1.16.1".into();
    write(&coracle, "web.json", &edited);
    kubectl.until_field("pods", ".items[*].status.containerStatuses[0].image", "nginx:1.16.1");

    coracle.run("chaos kill kubelet/node-1 --for 1h");
    remove(&coracle, "web.json");
    write(&coracle, "other.json", &manifests::pod("other"));
    coracle.run("chaos lift");
    until_equal(|| kubectl.names("pods"), ["pod/other-node-1"]);
    remove(&coracle, "other.json");
    kubectl.until_gone("pods");
}

#[test]
#[ignore = "needs root"]
fn static_pods_need_no_apiserver_and_outlive_their_kubelet() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 1");
    harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    let notes = tempfile::tempdir().unwrap();
    let noted = || fs::read_to_string(notes.path().join("notes")).unwrap_or_default();
    let web = |version: u32| {
        // The busybox test image asks for USR1. Stopping takes longer than a forced deletion would allow.
        let stop = format!("sleep 3; echo stop {version} >>/notes/notes; exit");
        let script = format!("trap '{stop}' USR1; echo start {version} | tee -a /notes/notes; sleep 600 & wait");
        let mut pod = shell_pod("web", "Always", &format!("{script} # {}", notes.path().display()));
        pod["spec"]["hostNetwork"] = true.into();
        pod["spec"]["volumes"] = json!([{"name": "notes", "hostPath": {"path": notes.path()}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "notes", "mountPath": "/notes"}]);
        pod
    };

    coracle.run("chaos kill apiserver --for 1h");
    coracle.run("chaos kill kubelet/node-1");
    write(&coracle, "web.json", &web(1));
    until_equal(noted, "start 1\n");
    write(&coracle, "web.json", &web(2));
    until_equal(noted, "start 1\nstop 1\nstart 2\n");

    coracle.run("chaos lift");
    coracle.until_restarted("apiserver", 1);
    kubectl.until_ready("pods", 1);
    let id = kubectl.field(MIRROR, CONTAINER_ID);
    assert_eq!(kubectl.run("logs web-node-1"), "start 2\n");
    coracle.run("chaos kill kubelet/node-1");
    coracle.until_restarted("kubelet/node-1", 2);
    kubectl.replace_by_deleting(MIRROR);
    kubectl.until_ready("pods", 1);
    assert_eq!(kubectl.field(MIRROR, CONTAINER_ID), id);
    assert_eq!(kubectl.run("exec web-node-1 -- cat /notes/notes"), "start 1\nstop 1\nstart 2\n");

    coracle.run("chaos kill apiserver --for 1h");
    coracle.run("chaos kill kubelet/node-1 --for 1h");
    remove(&coracle, "web.json");
    coracle.run("chaos kill kubelet/node-1");
    until(|| processes_naming(notes.path()), Vec::is_empty);
    until_text(|| coracle.run("node inspect node-1"), r#""pods": []"#);
}
