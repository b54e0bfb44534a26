//! The testkit's promises.

use std::process::Command;
use std::time::Duration;

use coracle_testkit::kube::Api;
use coracle_testkit::{Cluster, Error};
use k8s_openapi::api::core::v1::Node;
use rustix::process::Signal;

use crate::harness::machine::processes_naming;
use crate::harness::{Background, Coracle, Kubectl, root, until, until_equal};

#[tokio::test]
async fn one_line_gives_a_cluster_that_goes_when_dropped() {
    let cluster = Cluster::start().await.unwrap();
    let nodes = Api::<Node>::all(cluster.client()).list(&Default::default()).await.unwrap();
    assert_eq!(nodes.items.len(), 3);
    assert_eq!(cluster.status().await.unwrap().component("kubelet/node-3").unwrap().restarts, 0);

    let dir = cluster.dir().to_owned();
    drop(cluster);
    assert_eq!(processes_naming(&dir), [""; 0]);
    assert!(!dir.exists());
}

#[tokio::test]
async fn a_failed_start_says_why() {
    let error = Cluster::builder().flag("--event-ttl=soon").start().await.unwrap_err();
    assert!(matches!(&error, Error::Failed { message, .. } if message.contains("not a duration")), "{error}");
}

#[tokio::test]
async fn definitions_come_from_a_folder_and_a_bad_path_is_named() {
    let cluster = Cluster::builder().nodes(0).crds(root().join("examples/operator")).start().await.unwrap();
    assert_eq!(Kubectl::new(cluster.kubeconfig()).names("sites"), [""; 0]);
    for (path, cause) in [("nowhere.yaml", "No such file"), ("examples/nginx.yaml", "it has none")] {
        let refusal = format!("{:?}", Cluster::builder().crds(root().join(path)).start().await.unwrap_err());
        assert!(refusal.contains(path) && refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn components_and_nodes_can_be_stopped() {
    let cluster = Cluster::builder().nodes(1).fast_timing().start().await.unwrap();
    let pid = async |name| cluster.status().await.unwrap().component(name).unwrap().pid;
    cluster.kill("scheduler", Duration::from_secs(3600)).await.unwrap();
    cluster.stop_node("node-1").await.unwrap();
    assert_eq!((pid("scheduler").await, pid("kubelet/node-1").await), (None, None));
    cluster.lift().await.unwrap();
    cluster.start_node("node-1").await.unwrap();
    assert!(pid("scheduler").await.and(pid("kubelet/node-1").await).is_some());
    assert!(cluster.pause("nobody", Duration::ZERO).await.unwrap_err().to_string().contains("no component"));
}

/// It runs itself, in a process where it fails.
#[tokio::test]
async fn a_test_that_fails_shows_the_trace() -> Result<(), String> {
    if let Ok(manner) = std::env::var("FAIL_BY") {
        let cluster = Cluster::builder().nodes(1).start().await.unwrap();
        let kubectl = Kubectl::new(cluster.kubeconfig());
        kubectl.run("create deployment web --image nginx");
        kubectl.until_ready("pods", 1);
        assert_ne!(manner, "panic");
        return Err(manner);
    }
    for (manner, flag) in [("panic", "--no-capture"), ("error", "--exact")] {
        let mut itself = Command::new(std::env::current_exe().unwrap());
        itself
            .args(["testkit::a_test_that_fails_shows_the_trace", flag])
            .env("FAIL_BY", manner)
            .env_remove("RUST_TEST_NOCAPTURE");
        let output = itself.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(printed.contains("created deployment/web") && printed.contains("bound pod/web-"), "{printed}");
        assert!(!printed.contains("clusterrole"), "{printed}");
    }
    Ok(())
}

#[test]
fn a_cluster_does_not_outlive_an_owner_that_is_killed() {
    let owner = Background::start(Command::new("sleep").arg("600"));
    let coracle = Coracle::new();
    coracle.run(&format!("up --detach --runtime simulated --owner {}", owner.pid()));
    owner.signal(Signal::KILL);
    until(|| processes_naming(&coracle.dir), Vec::is_empty);
    until_equal(|| coracle.dir.exists(), false);
}

#[tokio::test]
async fn the_tests_process_is_its_clusters_owner() {
    let cluster = Cluster::builder().nodes(0).start().await.unwrap();
    let (processes, tie) = (processes_naming(cluster.dir()), format!("--purge-with={} ", std::process::id()));
    assert!(processes.iter().any(|process| process.contains(&tie)), "{processes:#?}");
}
