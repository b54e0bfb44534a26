//! A whole cluster on a disk that fills up or stops answering.

use rand::distr::{Alphanumeric, SampleString};
use rustix::process::Signal;
use serde_json::json;

use super::disk::Disk;
use crate::harness::machine::signal;
use crate::harness::{Background, Coracle, manifests, until, until_equal};

fn on(disk: &Disk) -> Coracle {
    let mut coracle = Coracle::new();
    coracle.dir = disk.path().join("cluster");
    coracle
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_refuses_growth_allows_deletes_and_restarts_and_recovers() {
    let disk = Disk::new();
    let coracle = on(&disk);
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    kubectl.run("create namespace doomed");
    for line in ["create deployment web --image nginx --replicas 3", "create configmap a"] {
        kubectl.run(line);
        kubectl.run(&format!("{line} -n doomed"));
    }
    kubectl.run("create configmap kept");
    kubectl.apply(&manifests::pod("bare"));
    kubectl.until_ready("pods", 4);
    kubectl.until_ready("pods -n doomed", 3);

    disk.fill();
    let refusal = kubectl.refusal("create configmap b");
    assert!(refusal.contains("the disk that holds the cluster's data has only"), "{refusal}");
    kubectl.run("delete configmap/a pod/bare --timeout 2m");
    kubectl.run("delete namespace doomed --timeout 2m");
    assert_eq!(kubectl.run("get --raw /readyz"), "ok");
    coracle.until_restarted("apiserver", 0);

    disk.fill();
    signal(coracle.pid_of("apiserver"), Signal::KILL);
    coracle.until_restarted("apiserver", 1);
    kubectl.refusal("create configmap b");
    kubectl.run("delete deployment web --cascade=foreground --timeout 2m");
    assert_eq!(kubectl.names("pods -A"), [""; 0]);

    disk.empty();
    until(|| kubectl.command("create deployment next --image nginx").output().unwrap(), |made| made.status.success());
    kubectl.until_ready("pods", 1);
    assert_eq!(kubectl.names("configmap a b kept"), ["configmap/kept"]);
    coracle.until_restarted("apiserver", 1);
}

#[test]
#[ignore = "needs root"]
fn with_no_room_even_to_delete_the_apiserver_serves_reads_and_says_so() {
    let disk = Disk::new();
    let coracle = on(&disk);
    let kubectl = coracle.up("--runtime simulated --nodes 0");
    let health = || coracle.component("apiserver")["health"].clone();
    kubectl.run("create configmap kept");

    // Terminating objects may grow, so these use up what the store has set aside.
    let names: Vec<_> = (0..50).map(|index| format!("held-{index}")).collect();
    let held = |name| {
        let metadata = json!({"name": name, "finalizers": ["example.com/hold"], "labels": {"held": "yes"}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    };
    let items: Vec<_> = names.iter().map(held).collect();
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
    kubectl.run("delete --raw /api/v1/namespaces/default/configmaps?labelSelector=held");
    disk.fill();
    let patch = tempfile::NamedTempFile::new().unwrap();
    let noise = Alphanumeric.sample_string(&mut rand::rng(), 1_000_000);
    std::fs::write(&patch, json!({"data": {"noise": noise}}).to_string()).unwrap();
    let grow = |name| kubectl.command(&format!("patch configmap {name} --patch-file")).arg(patch.path()).output();
    assert!(names.iter().any(|name| !grow(name).unwrap().status.success()));

    until_equal(health, "NOT_SERVING");
    assert!(kubectl.refusal("delete configmap kept").contains("free some space"));
    assert!(kubectl.refusal("get --raw /readyz").contains("[-]store failed"));
    assert!(kubectl.refusal("get --raw /readyz/store").contains("too full even to delete"));
    assert_eq!(kubectl.run("get --raw /readyz?exclude=store") + &kubectl.run("get --raw /livez"), "okok");
    kubectl.run("get configmap kept");

    disk.empty();
    coracle.until_restarted("apiserver", 0);
    kubectl.run("delete configmap kept");
}

#[test]
#[ignore = "needs root"]
fn a_stalled_disk_shows_in_health_until_it_answers_again() {
    let (disk, coracle) = (Disk::new(), Coracle::new());
    // Only the store is on the disk, or the supervisor would hang on its logs.
    coracle.up("--runtime simulated --nodes 0");
    coracle.run("down");
    std::fs::remove_dir_all(coracle.dir.join("data")).unwrap();
    std::os::unix::fs::symlink(disk.path(), coracle.dir.join("data")).unwrap();
    let kubectl = coracle.up("");

    let mut writing = None;
    disk.while_frozen(|| {
        writing = Some(Background::start(&mut kubectl.command("create configmap late")));
        until_equal(|| coracle.component("apiserver")["health"].clone(), "NOT_SERVING");
        assert!(kubectl.refusal("get --raw /readyz/store").contains("stopped answering"));
        assert_eq!(kubectl.names("configmap late"), [""; 0]);
    });
    assert!(writing.unwrap().wait().success());
    coracle.until_restarted("apiserver", 0);
}
