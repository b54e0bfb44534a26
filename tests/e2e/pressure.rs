//! Nodes that run short of memory or disk, and pods that store more than they may.

use serde_json::{Value, json};

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, Coracle, Kubectl, until_equal};

/// A pod on `node` that seems to use this much, and has to be killed.
fn scripted(name: &str, node: &str, setting: &str, amount: &str) -> Value {
    let mut pod = manifests::pod(name);
    (pod["spec"]["nodeName"], pod["spec"]["terminationGracePeriodSeconds"]) = (node.into(), 3600.into());
    pod["metadata"]["annotations"] =
        json!({format!("simulated.coracle.dev/{setting}"): amount, "simulated.coracle.dev/stop-delay": "1h"});
    pod
}

fn until_evicted(kubectl: &Kubectl, pod: &str, why: &str) {
    kubectl.until_field(&format!("pod {pod}"), ".status.reason", "Evicted");
    let message = kubectl.field(&format!("pod {pod}"), ".status.message");
    assert!(message.contains(why), "{message}");
    kubectl.until_event(pod, "Evicted", why);
}

fn until_taints(kubectl: &Kubectl, node: &str, keys: &str) {
    kubectl.until_field(&format!("node {node}"), ".spec.taints[*].key", keys);
}

#[test]
fn a_node_that_is_short_is_tainted_keeps_pods_out_and_evicts_no_more_than_it_must() {
    let coracle = Coracle::new();
    assert!(
        coracle.refusal("up --detach --runtime simulated --eviction-soft memory.available<1Gi").contains("needs a")
    );
    let kubectl = coracle.up("--runtime simulated --nodes 1 --timing fast --capacity memory=1Gi");
    assert!(coracle.refusal("node add --eviction-hard memory<1").contains("not one of memory.available"));
    coracle.run(
        "node add --capacity ephemeral-storage=1Gi --eviction-soft nodefs.available<50% \
         --eviction-soft-grace-period nodefs.available=1s --eviction-pressure-transition-period 1h",
    );
    assert_eq!(kubectl.field("node node-1", ".status.allocatable.memory"), "924Mi");

    let mut modest = scripted("modest", "node-1", "memory-usage", "500Mi");
    modest["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": "500Mi"}});
    for pod in [modest, scripted("small", "node-1", "memory-usage", "50Mi")] {
        kubectl.apply(&pod);
    }
    kubectl.until_ready("pods", 2);
    kubectl.apply(&scripted("greedy", "node-1", "memory-usage", "400Mi"));
    kubectl.apply(&scripted("hoarder", "node-2", "storage-usage", "600Mi"));
    until_taints(&kubectl, "node-1", "node.kubernetes.io/memory-pressure");
    until_evicted(&kubectl, "greedy", "Threshold quantity: 100Mi, available: 74Mi. Container main was using 400Mi");
    assert_eq!(kubectl.field("pod greedy", ".status.conditions[0].reason"), "TerminationByKubelet");
    kubectl.until_event("node-1", "EvictionThresholdMet", "Attempting to reclaim memory");

    until_evicted(&kubectl, "hoarder", "The node was low on resource: ephemeral-storage.");
    until_taints(&kubectl, "node-2", "node.kubernetes.io/disk-pressure");
    kubectl.until_event("node-2", "NodeHasDiskPressure", "status is now");
    kubectl.apply(&scripted("late", "node-2", "storage-usage", "0"));
    until_evicted(&kubectl, "late", "The node had condition: [DiskPressure].");

    until_taints(&kubectl, "node-1", "");
    assert_eq!(kubectl.names("pods --field-selector status.phase=Running"), ["pod/modest", "pod/small"]);

    coracle.run("down");
    let kubectl = coracle.up("--capacity memory=2Gi");
    kubectl.until_field("node node-1", ".status.capacity.memory", "2Gi");
    assert_eq!(kubectl.field("node node-2", ".status.capacity.ephemeral-storage"), "1Gi");
}

fn writer(name: &str, path: &str, mebibytes: u32) -> Value {
    let script = format!("dd if=/dev/urandom of={path} bs=1M count={mebibytes}; sleep 600");
    let mut pod = shell_pod(name, "Never", &script);
    pod["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "scratch", "mountPath": "/scratch"}]);
    pod
}

#[test]
#[ignore = "needs root"]
fn real_pods_are_evicted_for_what_they_use_and_their_files_are_freed() {
    let coracle = Coracle::new();
    let kubectl = coracle.up(&format!(
        "--runtime oci --nodes 1 --timing fast --image {} --capacity memory=300Mi,ephemeral-storage=40Mi \
         --eviction-hard memory.available<200Mi,nodefs.available<10Mi --minimum-image-ttl-duration 0s",
        harness::test_image("busybox.tar").display()
    ));
    let (mut innocent, mut layer, mut volume) =
        (writer("innocent", "/file", 1), writer("layer", "/file", 3), writer("volume", "/scratch/file", 3));
    for pod in [&mut innocent, &mut layer] {
        pod["spec"]["containers"][0]["resources"] = json!({"limits": {"ephemeral-storage": "2Mi"}});
    }
    volume["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] = "2Mi".into();
    [innocent, layer, volume].iter().for_each(|pod| kubectl.apply(pod));
    until_evicted(&kubectl, "layer", "exceeds the total limit of containers 2Mi.");
    until_evicted(&kubectl, "volume", "Usage of EmptyDir volume");

    // A dead container keeps its log, and loses its layer.
    let layers = || {
        let folders = |path: std::path::PathBuf| path.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let pods = folders(coracle.dir.join("nodes/node-1/oci/pods"));
        pods.flat_map(|pod| folders(pod.join("containers"))).filter(|dir| dir.join("upper").exists()).count()
    };
    until_equal(layers, 1);
    assert!(kubectl.run("logs layer").contains("records out"));

    kubectl.apply(&writer("hoarder", "/scratch/file", 32));
    until_evicted(&kubectl, "hoarder", "The node was low on resource: ephemeral-storage.");
    assert_eq!(kubectl.run("logs layer"), "");
    until_taints(&kubectl, "node-1", "");

    // It needs the imported image to have survived the disk pressure.
    let script = "until [ -e /go ]; do sleep 0.1; done; dd if=/dev/zero of=/memory/file bs=1M count=120; sleep 600";
    let mut greedy = shell_pod("greedy", "Never", script);
    greedy["spec"]["volumes"] = json!([{"name": "memory", "emptyDir": {"medium": "Memory"}}]);
    greedy["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "memory", "mountPath": "/memory"}]);
    greedy["spec"]["containers"][0]["imagePullPolicy"] = "Never".into();
    kubectl.apply(&greedy);
    // What a container uses counts against its pod only once the kubelet knows that it runs.
    kubectl.until_ready("pod greedy", 1);
    kubectl.command("exec greedy -- touch /go").output().unwrap();
    until_evicted(&kubectl, "greedy", "The node was low on resource: memory.");
    until_taints(&kubectl, "node-1", "");
    assert_eq!(kubectl.field("pod innocent", ".status.phase"), "Running");

    let pins = || coracle.dir.join("images/pins").read_dir().unwrap().count();
    assert_eq!(pins(), 5);
    kubectl.run("delete pods --all --grace-period 1");
    until_equal(pins, 0);
}
