//! What a pod's containers share with each other and with their node: processes, kernel settings and mounts.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::manifests::shell_pod;
use crate::harness::{self, Coracle, succeeds, test_image, until, until_equal};

#[test]
#[ignore = "needs root"]
fn a_shared_process_namespace_outlives_containers_and_kubelets_but_not_its_pod() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 1 --timing fast");
    succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    let mut pod = shell_pod("p", "Always", "exec sleep 777");
    pod["spec"]["shareProcessNamespace"] = true.into();
    pod["spec"]["containers"].as_array_mut().unwrap().push(json!({
        "name": "peer", "image": "busybox:1.36", "command": ["sleep", "888"],
        "securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}},
    }));
    kubectl.apply(&pod);
    kubectl.run("wait pod p --for condition=Ready --timeout 120s");
    coracle.run("chaos kill kubelet/node-1");
    coracle.until_restarted("kubelet/node-1", 1);
    until(|| kubectl.command("exec p -- true").output().unwrap(), |output| output.status.success());

    let shell = |script: &str| succeeds(kubectl.command("exec p -c peer -- sh -c").arg(script));
    let first = "echo $(cat /proc/1/comm; ls -A /proc/1/root/..; ls /proc/1/fd; grep CapPrm /proc/1/status)";
    assert_eq!(shell(first), "pause CapPrm: 0000000000000000\n");
    // Being no first process, it has no protection from TERM.
    shell("(true &); kill $(ps -o pid,args | awk '$3 == 777 { print $1 }')");
    kubectl.until_field("pod p", ".status.containerStatuses[0].lastState.terminated.exitCode", "143");
    until_equal(|| shell("echo $(ps -o stat,args | grep -E '^Z|sleep 77[7]')"), "S sleep 777\n");

    let holdings = || serde_json::from_str::<Value>(&coracle.run("node inspect node-1")).unwrap();
    let (uid, held) = (kubectl.field("pod p", ".metadata.uid"), holdings());
    assert!(held["cgroups"].as_array().unwrap().iter().any(|it| it["item"] == uid && it["podUid"] == uid), "{held}");
    kubectl.run("delete pod p --now");
    until(holdings, |held| held["cgroups"] == json!([]));
}

#[test]
#[ignore = "needs root"]
fn safe_sysctls_apply_to_their_pod_alone() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let script = "cd /proc/sys; echo $(cat kernel/shm_rmid_forced net/ipv4/ip_unprivileged_port_start)";
    let port_start = |value| json!({"name": "net/ipv4/ip_unprivileged_port_start", "value": value});
    for (name, sysctls) in [
        ("set", json!([{"name": "kernel.shm_rmid_forced", "value": "1"}, port_start("500")])),
        ("unset", json!([])),
        ("wrong", json!([port_start("many")])),
        ("unsafe", json!([{"name": "net.core.somaxconn", "value": "1024"}])),
    ] {
        let mut pod = shell_pod(name, "Never", script);
        pod["spec"]["securityContext"] = json!({"sysctls": sysctls});
        kubectl.apply(&pod);
    }
    for (name, expected) in [("set", "1 500\n"), ("unset", "0 0\n")] {
        kubectl.until_field(&format!("pod {name}"), ".status.phase", "Succeeded");
        assert_eq!(kubectl.run(&format!("logs {name}")), expected);
    }
    kubectl.until_event("wrong", "FailedCreatePodSandBox", r#"net/ipv4/ip_unprivileged_port_start to "many""#);
    kubectl.until_field("pod unsafe", ".status.reason", "SysctlForbidden");
}

#[test]
#[ignore = "needs root"]
fn mounts_beneath_a_host_path_arrive_and_are_writable_as_asked() {
    let ((_cluster, kubectl), host) = (harness::with_containers(1), tempfile::tempdir().unwrap());
    let mount = |name: &str| {
        fs::create_dir(host.path().join(name)).unwrap();
        succeeds(Command::new("mount").args(["-t", "tmpfs", "tmpfs"]).arg(host.path().join(name)));
        fs::write(host.path().join(name).join("file"), "").unwrap();
    };
    mount("early");
    let mut pod = shell_pod("p", "Never", "sleep 600");
    pod["spec"]["volumes"] = json!([{"name": "host", "hostPath": {"path": host.path()}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([
        {"name": "host", "mountPath": "/v/following", "mountPropagation": "HostToContainer"},
        {"name": "host", "mountPath": "/v/shallow", "readOnly": true},
        {"name": "host", "mountPath": "/v/deep", "readOnly": true, "recursiveReadOnly": "IfPossible"},
    ]);
    kubectl.apply(&pod);
    kubectl.until_ready("pod p", 1);
    mount("late");
    let script = "cd /v; for file in */*/file; do touch $file && echo $file; done; ls deep/*/*";
    let seen = succeeds(kubectl.command("exec p -- sh -c").arg(script));
    succeeds(Command::new("umount").args(["early", "late"]).current_dir(&host));
    assert_eq!(seen, "following/early/file\nfollowing/late/file\nshallow/early/file\ndeep/early/file\n");
    assert_eq!(
        kubectl.field("pod p", ".status.containerStatuses[0].volumeMounts[*].recursiveReadOnly"),
        "Disabled Enabled Disabled"
    );
}
