//! `coracle snapshot` and `up --from-snapshot`

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Background, Coracle, Kubectl, until};

const PODS: &str = "pods -l app=nginx";
const SMALL: &str = "--runtime simulated --nodes 1";

/// A running cluster with nginx, and a snapshot of it.
fn prepared(folder: &TempDir) -> (Coracle, Kubectl, PathBuf) {
    let (coracle, file) = (Coracle::new(), folder.path().join("snapshot"));
    let kubectl = coracle.up(SMALL);
    kubectl.run("apply -f examples/nginx.yaml");
    kubectl.until_ready(PODS, 3);
    coracle.run(&format!("snapshot save {}", file.display()));
    (coracle, kubectl, file)
}

fn assert_heals(kubectl: &Kubectl, pods: &[String]) {
    assert_eq!(kubectl.until_ready(PODS, 3), pods);
    kubectl.run(&format!("delete pod {}", pods[0]));
    assert!(!kubectl.until_ready(PODS, 3).contains(&pods[0]));
}

#[test]
fn a_cluster_returns_to_its_snapshot_whether_it_is_running_or_not() {
    let folder = TempDir::new().unwrap();
    let (coracle, kubectl, file) = prepared(&folder);
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    let pods = kubectl.until_ready(PODS, 3);
    for is_running in [true, false] {
        kubectl.run("delete deployment nginx --cascade=foreground");
        kubectl.run("create configmap later");
        if !is_running {
            coracle.run("down");
        }
        coracle.run(&format!("snapshot restore {}", file.display()));
        if !is_running {
            coracle.up("");
        }
        assert!(kubectl.names("configmap later").is_empty());
        assert_heals(&kubectl, &pods);
    }
}

#[test]
fn a_damaged_snapshot_changes_nothing_and_founds_nothing() {
    let folder = TempDir::new().unwrap();
    let (coracle, kubectl, file) = prepared(&folder);
    let flags = format!("up --detach {SMALL} --from-snapshot {}", file.display());
    assert!(coracle.refusal(&flags).contains("already has a cluster"));
    kubectl.run("create configmap later");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("nginx", "nginy")).unwrap();
    assert!(coracle.refusal(&format!("snapshot restore {}", file.display())).contains("checksum"));
    assert_eq!((kubectl.names("configmap later").len(), &coracle.component("scheduler")["restarts"]), (1, &0.into()));
    let new = Coracle::new();
    assert!(new.refusal(&flags).contains("damaged") && !new.dir.exists());
}

#[test]
fn a_new_cluster_starts_from_a_snapshot() {
    let folder = TempDir::new().unwrap();
    let (_original, kubectl, file) = prepared(&folder);
    let copy = Coracle::new();
    assert_heals(&copy.up(&format!("{SMALL} --from-snapshot {}", file.display())), &kubectl.until_ready(PODS, 3));
}

#[test]
#[ignore = "needs etcd"]
fn a_snapshot_is_the_way_from_sled_to_etcd() {
    let (folder, ip) = (TempDir::new().unwrap(), Ipv4Addr::new(127, 254, rand::random(), rand::random()));
    let (original, kubectl, file) = prepared(&folder);
    let (pods, url) = (kubectl.until_ready(PODS, 3), format!("http://{ip}:2379"));
    let (moved, flags) = (Coracle::new(), format!("{SMALL} --etcd-servers {url} --from-snapshot {}", file.display()));
    assert!(moved.refusal(&format!("up --detach {flags}")).contains(&url));

    let own = format!("--listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls=http://{ip}:2380");
    let _etcd = Background::start(
        Command::new("etcd")
            .arg("--unsafe-no-fsync")
            .args(own.split(' '))
            .current_dir(&folder)
            .stderr(std::process::Stdio::null()),
    );
    let health =
        || Command::new("curl").args(["--noproxy", "*", "-m5", &format!("{url}/health")]).output().unwrap().stdout;
    until(|| String::from_utf8(health()).unwrap(), |answer| answer.contains("true"));
    assert_heals(&moved.up(&flags), &pods);
    assert_eq!(fs::read_dir(moved.dir.join("data")).unwrap().count(), 0);

    assert!(Coracle::new().refusal(&format!("up --detach {flags}")).contains("already holds a cluster"));
    let heir = Coracle::new();
    assert!(heir.refusal(&format!("up --detach {SMALL} --etcd-servers {url}")).contains("another cluster is running"));
    moved.run("down --purge");
    assert_eq!(heir.up(&format!("{SMALL} --etcd-servers {url}")).names("deployments"), ["deployment.apps/nginx"]);
    original.run("down");
    assert!(original.refusal(&format!("up --detach --etcd-servers {url}")).contains("--from-snapshot"));
}
