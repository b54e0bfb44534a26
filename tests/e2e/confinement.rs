//! What a container may do and use, and that a command run in it may do no more.

use serde_json::{Value, json};

use crate::harness::manifests::shell_pod;
use crate::harness::{self, Kubectl, succeeds, until_equal, until_text};

const CONTAINER: &str = ".status.containerStatuses[0]";

/// Prints `key=value` for each thing that confines a process.
const SURVEY: &str = r#"
grep -E '^(Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp|SigBlk|THP_enabled|Umask):' /proc/self/status | sed 's/:\s*/=/; s/\s\+/ /g; s/ $//'
may() { if (eval "$2") >/dev/null 2>&1; then echo "$1=yes"; else echo "$1=no"; fi; }
may write-root 'touch /tmp/file'
may write-sysctl ': >>/proc/sys/kernel/hostname'
may see-masked 'test -f /proc/interrupts'
may unshare 'unshare --user true'
echo "oom=$(cat /proc/self/oom_score_adj)"
echo "place=$PWD $HOME $GREETING"
echo descriptors=$(ls /proc/self/fd)
echo cgroups=$(cut -d : -f 2- /proc/self/cgroup | grep -E 'cpu|memory|pids|devices|^:')
echo namespaces=$(for kind in cgroup ipc mnt net pid uts; do readlink /proc/self/ns/$kind; done)
"#;

fn pod_with(name: &str, script: &str, container: Value) -> Value {
    let mut pod = shell_pod(name, "Never", script);
    pod["spec"]["containers"][0].as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    pod
}

#[track_caller]
fn shell(kubectl: &Kubectl, pod: &str, script: &str) -> String {
    succeeds(kubectl.command(&format!("exec {pod} -- sh -c")).arg(script))
}

/// The survey of the first process, once it is seen to be that of an exec too.
#[track_caller]
fn survey(kubectl: &Kubectl, name: &str, of_pod: Value, container: Value) -> String {
    let mut pod = pod_with(name, &format!("{SURVEY} sleep 600; true"), container);
    pod["spec"]["securityContext"] = of_pod;
    kubectl.apply(&pod);
    kubectl.until_ready(&format!("pod {name}"), 1);
    let first = until_text(|| kubectl.run(&format!("logs {name}")), "namespaces=");
    assert_eq!(shell(kubectl, name, SURVEY), first);
    first
}

#[track_caller]
fn assert_has(survey: &str, expected: &[&str]) {
    for line in expected {
        assert!(survey.lines().any(|seen| seen == *line), "no {line} in:\n{survey}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_security_context_confines_a_container_and_its_execs_alike() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let plain = survey(&kubectl, "plain", json!({}), json!({}));
    assert_has(&plain, &["Uid=0 0 0 0", "NoNewPrivs=0", "oom=1000", "descriptors=0 1 2 3"]);
    if std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists() {
        assert_has(&plain, &["THP_enabled=1"]);
    }
    assert_has(&plain, &["write-root=yes", "write-sysctl=no", "see-masked=no"]);

    let user = json!({"runAsUser": 1000, "runAsGroup": 2000, "fsGroup": 3000, "supplementalGroups": [4000]});
    let context = json!({
        "runAsUser": 65534, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": ["NET_RAW"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container =
        json!({"securityContext": context, "workingDir": "/srv", "env": [{"name": "GREETING", "value": "hi"}]});
    let strict = survey(&kubectl, "strict", user, container);
    assert_has(&strict, &["Uid=65534 65534 65534 65534", "Gid=2000 2000 2000 2000", "Groups=2000 3000 4000"]);
    assert_has(&strict, &["CapBnd=0000000000002000", "CapEff=0000000000000000", "NoNewPrivs=1", "Seccomp=2"]);
    assert_has(&strict, &["write-root=no", "unshare=no", "place=/srv / hi"]);

    let filter = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    let chown_only = json!({"securityContext": {"capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}}});
    let filtered = survey(&kubectl, "filtered", filter.clone(), chown_only);
    assert_has(&filtered, &["Seccomp=2", "NoNewPrivs=0", "unshare=no", "CapPrm=0000000000000001"]);

    let privileged = survey(&kubectl, "privileged", filter, json!({"securityContext": {"privileged": true}}));
    assert_has(&privileged, &["write-sysctl=yes", "see-masked=yes", "unshare=yes"]);
}

#[test]
#[ignore = "needs root"]
fn run_as_non_root_keeps_a_root_image_from_starting() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.apply(&pod_with("root", "true", json!({"securityContext": {"runAsNonRoot": true}})));
    kubectl.until_field("pod root", &format!("{CONTAINER}.state.waiting.reason"), "CreateContainerConfigError");
    let message = kubectl.field("pod root", &format!("{CONTAINER}.state.waiting.message"));
    assert!(message.starts_with("container has runAsNonRoot and image will run as root"), "{message}");
}

#[test]
#[ignore = "needs root"]
fn an_oom_kill_of_a_child_ends_its_container_only_on_cgroup_v2() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let script = "exec dd if=/dev/zero of=/dev/null bs=128M count=1";
    let survivor = format!("({script}); echo $?");
    kubectl.apply(&pod_with("parent", &survivor, json!({"resources": {"limits": {"memory": "32Mi"}}})));
    // On cgroup v2 the kernel kills the whole container at once.
    let is_v2 = std::path::Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
    let reason = if is_v2 { "OOMKilled" } else { "Completed" };
    kubectl.until_field("pod parent", &format!("{CONTAINER}.state.terminated.reason"), reason);
}

#[test]
#[ignore = "needs root"]
fn an_abandoned_exec_is_killed_with_all_it_started_but_a_finished_ones_daemon_stays() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.apply(&shell_pod("host", "Never", "sleep 600; true"));
    kubectl.until_ready("pod host", 1);
    let sleepers = || shell(&kubectl, "host", "ps -o args | grep '^sleep 70' | sort");
    // The daemon holds the command's output, which must end regardless.
    assert_eq!(shell(&kubectl, "host", "sleep 700 & echo left"), "left\n");

    // Only a command with a terminal ends with its client. Ignoring the hang-up must not save it.
    let exec = r#"exec kubectl exec -it host -- sh -c "trap '' HUP; (sleep 701 &); setsid sleep 702 & sleep 703; :""#;
    let client = harness::Dialogue::start(&mut kubectl.in_terminal(exec));
    until_equal(sleepers, "sleep 700\nsleep 701\nsleep 702\nsleep 703\n");
    drop(client);
    until_equal(sleepers, "sleep 700\n");

    let refusal = kubectl.refusal("exec host -- absent");
    assert!(refusal.contains(r#"exec: "absent": executable file not found in $PATH"#), "{refusal}");
}
