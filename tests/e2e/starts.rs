//! What can go wrong as a container starts, and what the runtime must set right for it.

use std::fs;
use std::path::PathBuf;

use rustix::fs::StatVfsMountFlags;
use serde_json::json;

use crate::harness::manifests::shell_pod;
use crate::harness::{self, until_text};

const STATE: &str = ".status.containerStatuses[0].state";

#[test]
#[ignore = "needs root"]
fn a_container_that_cannot_start_says_why() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.run("create configmap scripts --from-literal=orphan=#!/no/interpreter");
    let programs = [
        ("absent", "executable file not found in $PATH"),
        ("/etc/passwd", "permission denied"),
        ("/scripts/orphan", "its interpreter is missing"),
    ];
    for (number, (program, why)) in programs.into_iter().enumerate() {
        let name = format!("program-{number}");
        let mut pod = shell_pod(&name, "Never", "");
        pod["spec"]["volumes"] = json!([{"name": "v", "configMap": {"name": "scripts", "defaultMode": 0o755}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "v", "mountPath": "/scripts"}]);
        pod["spec"]["containers"][0]["command"] = json!([program]);
        kubectl.apply(&pod);
        kubectl.until_event(&name, "Failed", &format!("exec: {program:?}: {why}"));
        until_text(|| kubectl.run(&format!("get pod {name}")), "StartError");
        assert_eq!(kubectl.field(&format!("pod {name}"), &format!("{STATE}.terminated.exitCode")), "128");
    }

    for (name, image, reason) in [("never", "absent:1", "ErrImageNeverPull"), ("shouted", "LOUD:1", "InvalidImageName")]
    {
        let mut pod = shell_pod(name, "Never", "");
        pod["spec"]["containers"][0]["image"] = image.into();
        pod["spec"]["containers"][0]["imagePullPolicy"] = "Never".into();
        kubectl.apply(&pod);
        kubectl.until_field(&format!("pod {name}"), &format!("{STATE}.waiting.reason"), reason);
    }
}

fn shim_of(pod_uid: &str) -> PathBuf {
    let mut processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let is_it = |line: String| line.starts_with("coracle-shim") && line.contains(pod_uid);
    processes.find(|process| fs::read_to_string(process.join("cmdline")).is_ok_and(is_it)).unwrap()
}

#[test]
#[ignore = "needs root"]
fn a_container_and_its_shim_take_on_nothing_of_each_others() {
    let (_cluster, kubectl) = harness::with_containers(1);
    // A pipe's writer ends with 141 only if PIPE is not ignored.
    let script = "(yes; echo $? >/tmp/code) | true; cat /tmp/code >/dev/stdout; exec sleep 600";
    let mut pod = shell_pod("p", "Never", script);
    pod["spec"]["securityContext"] = json!({"runAsUser": 1000, "runAsGroup": 5, "supplementalGroups": [7]});
    kubectl.apply(&pod);
    kubectl.until_ready("pod p", 1);
    assert_eq!(until_text(|| kubectl.run("logs p"), "\n"), "141\n");
    let user = &kubectl.get("pod p")["status"]["containerStatuses"][0]["user"];
    assert_eq!(user["linux"], json!({"uid": 1000, "gid": 5, "supplementalGroups": [5, 7]}));

    let shim = shim_of(&kubectl.field("pod p", ".metadata.uid"));
    assert_eq!(fs::read(shim.join("oom_score_adj")).unwrap(), fs::read("/proc/self/oom_score_adj").unwrap());
    let is_sealed = fs::read_link(shim.join("exe")).unwrap().to_string_lossy().starts_with("/memfd:");
    assert!(is_sealed || rustix::fs::statvfs(shim.join("exe")).unwrap().f_flag.contains(StatVfsMountFlags::RDONLY));
}
