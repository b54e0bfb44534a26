//! What a container's cgroup does to it, where v1 and v2 go about it differently. `scripts/test-cgroup-v2` has v2.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::manifests::shell_pod;
use crate::harness::{self, until};

/// `/dev` allows device files. No driver has the last two numbers, which only a process that may open them finds out.
const DEVICES: &str = r#"
may() { if (eval "$2") >/dev/null 2>&1; then echo -n "$1 "; fi; }
may make 'mknod /dev/zero-again c 1 5 && mknod /dev/character c 1 200 && mknod /dev/block b 10 200'
may open-harmless 'head -c 1 /dev/zero-again && : </dev/ptmx'
for kind in character block; do may open-$kind "cat /dev/$kind 2>&1 | grep 'No such device'"; done
may change-cgroup 'cd /sys/fs/cgroup/memory || cd /sys/fs/cgroup; : >>cgroup.procs'
echo done
"#;

fn cgroup_mounts() -> Vec<String> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    mounts.lines().filter(|mount| mount.contains(" /sys/fs/cgroup")).map(str::to_owned).collect()
}

#[test]
#[ignore = "needs root"]
fn a_cgroup_keeps_a_container_from_devices_and_from_swap() {
    let mounts = cgroup_mounts();
    let (_cluster, kubectl) = harness::with_containers(1);
    let plain = shell_pod("plain", "Never", DEVICES);
    let mut privileged = shell_pod("privileged", "Never", DEVICES);
    privileged["spec"]["containers"][0]["securityContext"] = json!({"privileged": true});
    let mut parent =
        shell_pod("parent", "Never", "dd if=/dev/zero of=/dev/null bs=128M count=1 || { sleep 1; exit 3; }");
    parent["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "32Mi"}});
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [plain, privileged, parent]}));

    let allowed = |pod: &str| {
        kubectl.until_field(&format!("pod {pod}"), ".status.phase", "Succeeded");
        kubectl.run(&format!("logs {pod}"))
    };
    assert_eq!(allowed("plain"), "make open-harmless done\n");
    assert_eq!(allowed("privileged"), "make open-harmless open-character open-block change-cgroup done\n");
    assert_eq!(cgroup_mounts(), mounts);

    // v2 kills the whole container, and v1 only the greedy child.
    let expected = if Path::new("/sys/fs/cgroup/cgroup.controllers").exists() { 137 } else { 3 };
    let ended = until(
        || kubectl.get("pod parent")["status"]["containerStatuses"][0]["state"]["terminated"].take(),
        |ended| !ended.is_null(),
    );
    assert_eq!(ended["exitCode"], expected, "{ended}");
    assert!(expected == 3 || ended["reason"] == "OOMKilled", "{ended}");
}
