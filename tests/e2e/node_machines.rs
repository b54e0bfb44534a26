//! Nodes with real containers as the host sees them: what they take from it, and give back.

use rustix::process::Signal;

use crate::harness::machine::{cgroups_of, links_of, mounts_under, processes_naming, signal};
use crate::harness::{self, Coracle, Kubectl, manifests, test_image};

/// A cluster with a pod whose command line, like the cluster's own processes', names the folder.
fn busy_cluster() -> (Coracle, Kubectl) {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 2");
    harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    let script = format!("while true; do sleep 1; done # {}", coracle.dir.display());
    kubectl.apply(&manifests::shell_pod("busy", "Always", &script));
    kubectl.until_ready("pod busy", 1);
    assert!(processes_naming(&coracle.dir).iter().any(|process| process.starts_with("sh -c while")));
    assert!(!mounts_under(&coracle.dir).is_empty() && !cgroups_of(&coracle.dir).is_empty());
    assert_eq!(links_of(&coracle.dir), 1);
    (coracle, kubectl)
}

#[track_caller]
fn assert_nothing_left(coracle: &Coracle) {
    assert_eq!(processes_naming(&coracle.dir), [""; 0]);
    assert_eq!(mounts_under(&coracle.dir), [""; 0]);
    assert_eq!(cgroups_of(&coracle.dir), Vec::<std::path::PathBuf>::new());
    assert_eq!(links_of(&coracle.dir), 0);
}

#[test]
#[ignore = "needs root"]
fn down_leaves_nothing_and_up_brings_the_pods_back() {
    let (coracle, kubectl) = busy_cluster();
    coracle.run("down");
    assert_nothing_left(&coracle);

    coracle.up("");
    let container = || processes_naming(format!("done # {}", coracle.dir.display()));
    harness::until(container, |found| !found.is_empty());
    kubectl.until_ready("pod busy", 1);
    coracle.run("down --purge");
    assert!(!coracle.dir.exists());
}

#[test]
#[ignore = "needs root"]
fn down_cleans_up_after_a_killed_supervisor() {
    let (coracle, _kubectl) = busy_cluster();
    signal(coracle.supervisor_pid(), Signal::KILL);
    coracle.run("down");
    assert_nothing_left(&coracle);
}

#[test]
#[ignore = "needs root"]
fn a_killed_kubelet_returns_to_its_own_network_and_its_pods() {
    let (coracle, kubectl) = busy_cluster();
    let name = format!("kubelet/{}", kubectl.field("pod busy", ".spec.nodeName"));
    let network = || std::fs::read_link(format!("/proc/{}/ns/net", coracle.pid_of(&name))).unwrap();
    let before = network();
    assert_ne!(before, std::fs::read_link("/proc/self/ns/net").unwrap());
    signal(coracle.pid_of(&name), Signal::KILL);
    coracle.until_restarted(&name, 1);
    assert_eq!(network(), before);
    kubectl.run("delete pod busy --grace-period 1");
    assert_eq!(processes_naming(format!("done # {}", coracle.dir.display())), [""; 0]);
}

#[test]
#[ignore = "needs root"]
fn clusters_that_start_together_get_different_addresses() {
    let start = || harness::start(coracle_testkit::Cluster::builder().runtime(coracle_testkit::Runtime::Oci).nodes(1));
    let clusters = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(start)).map(|start| start.join().unwrap()));
    let address =
        |kubectl: &Kubectl| kubectl.field("node node-1", r#".status.addresses[?(@.type=="InternalIP")].address"#);
    let addresses: std::collections::HashSet<_> = clusters.iter().map(|(_, kubectl)| address(kubectl)).collect();
    assert_eq!(addresses.len(), 4, "{addresses:?}");
}
