//! Requests and limits: what the kernel makes of them, and changing them while a pod runs.

use serde_json::{Value, json};

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{Coracle, Kubectl, simulated, succeeds, test_image, until, with_containers};

const CONTAINER: &str = ".status.containerStatuses[0]";
const PENDING: &str = r#".status.conditions[?(@.type=="PodResizePending")]"#;
const IN_PROGRESS: &str = r#".status.conditions[?(@.type=="PodResizeInProgress")]"#;
/// The CPU weight, the CPU quota and the memory limit. Of each pair of files, the first is cgroup v1's.
const SETTINGS: &str = "for files in 'cpu/cpu.shares cpu.weight' 'cpu/cpu.cfs_quota_us cpu.max' \
    'memory/memory.limit_in_bytes memory.max'; do cat $files 2>/dev/null | cut -d ' ' -f 1; done | xargs";

fn sized(mut pod: Value, resources: Value) -> Value {
    pod["spec"]["containers"][0]["resources"] = resources;
    pod
}

fn resizing(pod: &str, resources: Value) -> String {
    let patch = json!({"spec": {"containers": [{"name": "main", "resources": resources}]}});
    format!("patch pod {pod} --subresource resize -p {patch}")
}

fn resize(kubectl: &Kubectl, pod: &str, resources: Value) {
    kubectl.run(&resizing(pod, resources));
}

fn in_cgroup(kubectl: &Kubectl, pod: &str, script: &str) -> String {
    let script = format!("cd /sys/fs/cgroup; {script}");
    succeeds(kubectl.command(&format!("exec {pod} -- sh -c")).arg(script)).trim().to_owned()
}

/// What [`SETTINGS`] prints, given the weight on v1 and on v2.
fn settings([shares, weight]: [u32; 2], quota: u32, mebibytes: u64) -> String {
    let is_v2 = std::path::Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
    format!("{} {quota} {}", if is_v2 { weight } else { shares }, mebibytes << 20)
}

#[test]
#[ignore = "needs root"]
fn requests_set_the_weight_and_the_oom_score_and_limits_throttle_and_kill() {
    let (_cluster, kubectl) = with_containers(1);
    let resources =
        json!({"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"cpu": "100m", "memory": "300Mi"}});
    kubectl.apply(&sized(shell_pod("busy", "Never", "while :; do :; done"), resources));
    let greedy = |name| shell_pod(name, "Never", "exec dd if=/dev/zero of=/dev/null bs=128M count=1");
    kubectl.apply(&sized(greedy("greedy"), json!({"limits": {"memory": "32Mi", "cpu": "500m"}})));
    let mut whole = greedy("whole");
    whole["spec"]["resources"] = json!({"limits": {"memory": "32Mi"}});
    kubectl.apply(&whole);
    kubectl.apply(&shell_pod("modest", "Never", "cat /proc/self/oom_score_adj >/dev/termination-log"));
    let mut huge = sized(greedy("huge"), json!({"requests": {"memory": "1Pi"}}));
    huge["spec"]["nodeName"] = "node-1".into();
    kubectl.apply(&huge);

    kubectl.until_ready("pod busy", 1);
    let node_kib: u64 = kubectl.field("node node-1", ".status.capacity.memory").trim_end_matches("Ki").parse().unwrap();
    let score = 1000 - (1000 * (256 << 10) / node_kib).max(1);
    assert_eq!(
        in_cgroup(&kubectl, "busy", &format!("{SETTINGS}; cat /proc/1/oom_score_adj")),
        format!("{}\n{score}", settings([51, 11], 10_000, 300))
    );
    let throttling = || in_cgroup(&kubectl, "busy", "cat cpu/cpu.stat cpu.stat 2>/dev/null | grep nr_throttled");
    until(throttling, |count| count != "nr_throttled 0");
    for (pod, class) in [("pod greedy", "Guaranteed"), ("pod whole", "Burstable")] {
        let fate = format!("{CONTAINER}.state.terminated['reason','exitCode']}}/{{.status.qosClass");
        kubectl.until_field(pod, &fate, &format!("OOMKilled 137/{class}"));
    }
    let last_words = format!(".status.qosClass}}/{{{CONTAINER}.state.terminated.message");
    kubectl.until_field("pod modest", &last_words, "BestEffort/1000\n");
    kubectl.until_field("pod huge", ".status['phase','reason']", "Failed OutOfmemory");
}

#[test]
#[ignore = "needs root"]
fn a_resize_changes_the_live_cgroup_but_waits_rather_than_take_memory_that_is_in_use() {
    let coracle = Coracle::new();
    let kubectl = coracle.up(&format!("--runtime oci --nodes 1 --image {}", test_image("busybox.tar").display()));
    let resources = json!({"requests": {"cpu": "100m", "memory": "8Mi"}, "limits": {"cpu": "500m", "memory": "32Mi"}});
    kubectl.apply(&sized(shell_pod("web", "Always", "sleep 3600; true"), resources));
    kubectl.until_ready("pod web", 1);

    resize(&kubectl, "web", json!({"requests": {"cpu": "250m"}, "limits": {"cpu": "1", "memory": "96Mi"}}));
    kubectl.until_event("web", "ResizeCompleted", r#""generation":2"#);
    let filled = in_cgroup(&kubectl, "web", &format!("dd if=/dev/zero of=/dev/shm/ballast bs=1M count=48; {SETTINGS}"));
    assert_eq!(filled, settings([256, 35], 100_000, 96));

    resize(&kubectl, "web", json!({"limits": {"memory": "40Mi"}}));
    kubectl.until_event("web", "ResizeError", "memory limit (41943040) below current usage");
    kubectl.until_field(
        "pod web",
        &format!("{IN_PROGRESS}.reason}}/{{{CONTAINER}.resources.limits.memory"),
        "Error/96Mi",
    );

    coracle.run("chaos kill kubelet/node-1");
    coracle.until_restarted("kubelet/node-1", 1);
    in_cgroup(&kubectl, "web", "rm /dev/shm/ballast");
    kubectl.until_field("pod web", &format!("{IN_PROGRESS}}}{{{CONTAINER}.resources.limits.memory"), "40Mi");
    assert_eq!(in_cgroup(&kubectl, "web", SETTINGS), settings([256, 35], 100_000, 40));
    assert_eq!(kubectl.field("pod web", &format!("{CONTAINER}.restartCount")), "0");
}

#[test]
fn a_resize_waits_for_room_even_across_a_restart_and_follows_the_resize_policy() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let all = kubectl.field("node node-1", ".status.allocatable.cpu");
    let asking = |cpu: &str| json!({"requests": {"cpu": cpu}});
    let mut web = sized(manifests::pod("web"), asking("100m"));
    web["spec"]["containers"][0]["resizePolicy"] =
        json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    kubectl.apply(&web);
    kubectl.until_ready("pod web", 1);
    let standing = format!(
        "{PENDING}['reason','observedGeneration']}}/{{{CONTAINER}.allocatedResources.cpu}}/\
         {{{CONTAINER}.resources.requests.cpu}}/{{{CONTAINER}.restartCount"
    );

    let refusal = kubectl.refusal(&resizing("web", asking("10k")));
    assert!(refusal.contains("enough allocatable resources: cpu, requested: 10000000,"), "{refusal}");
    let refusal = kubectl.refusal(&resizing("web", json!({"limits": {"cpu": "100m", "memory": "8Mi"}})));
    assert!(refusal.contains("Pod QOS Class may not change as a result of resizing"), "{refusal}");
    kubectl.apply(&sized(manifests::pod("other"), asking("100m")));
    kubectl.until_ready("pod other", 1);

    resize(&kubectl, "web", asking(&all));
    kubectl.until_event("web", "ResizeDeferred", "Pod resize OutOfcpu: ");
    kubectl.until_field("pod web", &standing, "Deferred 2/100m/100m/0");
    coracle.run("chaos kill kubelet/node-1");
    coracle.until_restarted("kubelet/node-1", 1);
    resize(&kubectl, "other", asking("200m"));
    kubectl.until_field("pod other", &format!("{CONTAINER}.resources.requests.cpu"), "200m");
    assert_eq!(kubectl.field("pod web", &standing), "Deferred 2/100m/100m/0");
    kubectl.run("delete pod other");
    kubectl.until_field("pod web", &standing, &format!("/{all}/{all}/0"));

    resize(&kubectl, "web", json!({"requests": {"memory": "64Mi"}}));
    kubectl.until_event("web", "Killing", "Container main resize requires restart");
    kubectl.until_event("web", "ResizeCompleted", r#""memory":"64Mi"}}}],"generation":3}"#);
    kubectl.until_field("pod web", &standing, &format!("/{all}/{all}/1"));
}

#[test]
fn a_pod_takes_the_default_priority_and_is_resized_while_it_initializes() {
    let (_cluster, kubectl) = simulated();
    kubectl.run("create priorityclass usual --value=7 --global-default");
    let table = kubectl.run("get pc usual");
    let mut cells: Vec<_> = table.split_whitespace().collect();
    let _age = cells.remove(8);
    assert_eq!(cells.join(" "), "NAME VALUE GLOBAL-DEFAULT AGE PREEMPTIONPOLICY usual 7 true PreemptLowerPriority");

    let inits = |cpu| json!([{"name": "setup", "image": "busybox:1.36", "resources": {"requests": {"cpu": cpu}}}]);
    let mut web = manifests::pod("web");
    web["spec"]["initContainers"] = inits("100m");
    web["metadata"]["annotations"] = json!({"simulated.coracle.dev/run-for.setup": "1h"});
    kubectl.apply(&web);
    let init = ".status.initContainerStatuses[0]";
    let standing = format!(".spec.priority}}/{{{init}.resources.requests.cpu}}/{{{init}['started','restartCount']");
    kubectl.until_field("pod web", &standing, "7/100m/true 0");
    kubectl
        .run(&format!("patch pod web --subresource resize -p {}", json!({"spec": {"initContainers": inits("200m")}})));
    kubectl.until_field("pod web", &standing, "7/200m/true 0");
}
