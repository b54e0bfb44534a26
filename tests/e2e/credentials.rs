//! Who can get in, and who can read the means to.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::harness::{self, Coracle, succeeds};

#[test]
fn only_the_owner_can_read_credentials_whatever_the_umask() {
    let coracle = Coracle::new();
    let script = format!("umask 0; exec \"$0\" up --detach --runtime simulated --owner {}", std::process::id());
    succeeds(Command::new("sh").args(["-c", &script]).arg(Coracle::program()).env("CORACLE_DIR", &coracle.dir));

    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for folder in ["", "credentials", "data", "run"] {
        assert_eq!(mode(&coracle.dir.join(folder)), 0o700, "{folder}");
    }
    let credentials = coracle.dir.join("credentials").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for file in credentials.chain([coracle.dir.join("kubeconfig")]) {
        assert_eq!(mode(&file), 0o600, "{file:?}");
    }
}

#[test]
fn one_clusters_token_is_no_good_in_another() {
    let start = || harness::start(coracle_testkit::Cluster::builder().nodes(0));
    let ((_ours, kubectl), (_theirs, other)) = (start(), start());
    let token = other.run("config view --raw -o jsonpath={.users[0].user.token}");
    other.run(&format!("get namespaces --token {token}"));
    assert!(kubectl.refusal(&format!("get namespaces --token {token}")).contains("You must be logged in"));
}

#[test]
fn a_kubelet_serves_logs_and_streams_only_to_the_apiserver() {
    let (cluster, kubectl) = harness::simulated();
    let [address, port] = [".status.addresses[0].address", ".status.daemonEndpoints.kubeletEndpoint.Port"]
        .map(|path| kubectl.field("node node-1", path));
    let direct = format!("get --server https://{address}:{port} --insecure-skip-tls-verify --raw");
    let scheduler = harness::Kubectl::new(&cluster.dir().join("credentials/scheduler.kubeconfig"));
    assert_eq!(kubectl.run(&format!("{direct} /healthz")), "ok");
    for route in ["containerLogs/default/p/c", "exec/default/p/c", "attach/default/p/c", "portForward/default/p"] {
        assert!(kubectl.refusal(&format!("{direct} /{route}")).contains("You must be logged in"), "{route}");
        assert!(scheduler.refusal(&format!("{direct} /{route}")).contains("is not in system:masters"), "{route}");
    }
}
