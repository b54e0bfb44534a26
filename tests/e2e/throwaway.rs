//! `coracle run`, and many clusters at once.

use std::path::PathBuf;
use std::process::Command;

use coracle_testkit::Cluster;
use coracle_testkit::kube::Api;
use futures::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::machine::{self, processes_naming};
use crate::harness::{Background, Coracle, root, succeeds, test_image, until, until_equal};

fn run(script: &str) -> Command {
    let mut command = Command::new(Coracle::program());
    command.args(["run", "--runtime=simulated", "--nodes=1", "--", "sh", "-c", script]);
    command
}

#[test]
fn the_command_gets_a_cluster_and_its_exit_code_is_passed_on() {
    let script =
        r#"kubectl get nodes -o name --cache-dir= && echo "$USE_EXISTING_CLUSTER" && echo "$CORACLE_DIR"; exit 7"#;
    let output = run(script).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let dir = printed.strip_prefix("node/node-1\ntrue\n").expect(&printed).trim();
    assert_eq!((output.status.code(), PathBuf::from(dir).exists(), processes_naming(dir)), (Some(7), false, vec![]));

    assert_eq!(run("kill -9 $$").status().unwrap().code(), Some(137));
    let code = |line: &str| Command::new(Coracle::program()).args(line.split(' ')).output().unwrap().status.code();
    assert_eq!(code("run --nodes=0 -- /nowhere"), Some(127));
    assert_eq!(code("run --nodes=0 --image /nowhere -- true"), Some(125));
}

#[test]
fn term_reaches_the_command_and_kill_leaves_no_cluster() {
    for (signal, code) in [(Signal::TERM, Some(3)), (Signal::KILL, None)] {
        let mut running = Background::start(&mut run(
            r#"trap 'exit 3' TERM; echo "$CORACLE_DIR"; while [ -e "$KUBECONFIG" ]; do sleep 0.1; done"#,
        ));
        let dir = PathBuf::from(running.read_until("coracle-"));
        machine::signal(running.pid(), signal);
        assert_eq!(running.wait().code(), code);
        until(|| processes_naming(&dir), Vec::is_empty);
        until_equal(|| dir.exists(), false);
    }
}

#[test]
fn a_cluster_whose_owner_has_gone_already_leaves_no_folder() {
    let (coracle, beyond_any_pid) = (Coracle::new(), 1 << 23);
    coracle.refusal(&format!("up --detach --runtime simulated --nodes 0 --owner {beyond_any_pid}"));
    assert!(!coracle.dir.exists());
}

#[tokio::test]
async fn twenty_clusters_keep_to_themselves() {
    let clusters = join_all((0..20).map(async |number| {
        let cluster = Cluster::builder().nodes(1).start().await.unwrap();
        let own = json!({"metadata": {"name": "same"}, "data": {"number": number.to_string()}});
        let maps = Api::<ConfigMap>::default_namespaced(cluster.client());
        maps.create(&Default::default(), &serde_json::from_value(own).unwrap()).await.unwrap();
        (cluster, maps)
    }))
    .await;
    for (number, (_, maps)) in clusters.iter().enumerate() {
        assert_eq!(maps.get("same").await.unwrap().data.unwrap()["number"], number.to_string());
    }
}

#[test]
#[ignore = "starts real containers"]
fn the_pytest_example_passes() {
    let (mut command, temporary) = (Command::new(Coracle::program()), tempfile::tempdir().unwrap());
    command.args(["run", "--runtime=oci", "--nodes=1", "--image"]).arg(test_image("busybox.tar"));
    command.args(["--", "sh", "-c", "pytest -p no:cacheprovider >&2"]).env("PYTHONDONTWRITEBYTECODE", "1");
    // The client's WebSockets would go to a proxy even for loopback.
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy").env("TMPDIR", temporary.path());
    succeeds(command.current_dir(root().join("examples/pytest")));
}
