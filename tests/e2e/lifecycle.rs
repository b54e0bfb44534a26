//! `up`, `down` and resuming.

use std::fs;
use std::net::TcpListener;

use rustix::process::Signal;

use crate::harness::machine::processes_naming;
use crate::harness::{Background, Coracle, manifests, succeeds, until};

const NONE: [&str; 0] = [];

#[test]
fn a_detached_cluster_is_ready_the_moment_up_returns() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 4");
    let status = coracle.status();
    assert!(status["components"].as_array().unwrap().iter().all(|each| each["health"] == "SERVING"), "{status:#}");
    let nodes = |path| kubectl.field("nodes", &format!(".items[*]{path}"));
    assert_eq!(nodes(".metadata.name"), "node-1 node-2 node-3 node-4");
    assert_eq!(nodes(r".metadata.labels.topology\.kubernetes\.io/zone"), "a b c a");
    assert_eq!(nodes(r#".status.conditions[?(@.type=="Ready")].status"#), "True True True True");
    assert_eq!(nodes(".spec.taints"), "");
    kubectl.run("get serviceaccount default");
}

#[test]
fn a_second_up_resumes_with_the_same_objects_nodes_and_credentials() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 2");
    kubectl.apply(&manifests::deployment("web", 2));
    kubectl.until_ready("pods", 2);
    kubectl.run("cordon node-2");
    kubectl.run("config set-context --current --namespace default");
    let snapshot = || {
        let kubeconfig = fs::read_to_string(coracle.dir.join("kubeconfig")).unwrap();
        (kubectl.field("nodes,deployments,rs,pods", ".items[*].metadata.uid"), kubeconfig)
    };
    let before = snapshot();

    coracle.run("down");
    assert_eq!(processes_naming(&coracle.dir), NONE);
    assert!(coracle.refusal("status").contains("not running"));
    coracle.up("");
    assert_eq!(snapshot(), before);
    kubectl.run("scale deployment web --replicas 3");
    kubectl.until_ready("pods", 3);
}

#[test]
fn a_resumed_cluster_may_gain_nodes_but_not_lose_them() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 1");
    coracle.run("down");
    assert!(coracle.refusal("up --detach --nodes 0").contains("can only add"));
    assert!(coracle.refusal("up --detach --runtime oci").contains("runtime is simulated"));
    assert_eq!(coracle.up("--nodes 2").names("nodes"), ["node/node-1", "node/node-2"]);
}

#[test]
fn the_api_moves_when_its_port_was_taken_meanwhile() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0");
    let server = coracle.status()["server"].as_str().unwrap().to_owned();
    coracle.run("down");
    let _squatter = TcpListener::bind(server.trim_start_matches("https://")).unwrap();
    coracle.up("").run("get namespace default");
}

#[test]
fn several_ups_at_once_start_one_cluster() {
    let coracle = Coracle::new();
    let up = || coracle.run("up --detach --runtime simulated --nodes 1");
    let printed = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(up)).map(|up| up.join().unwrap()));
    assert_eq!(printed.iter().filter(|text| text.contains("already running")).count(), 2, "{printed:?}");
    assert!(coracle.refusal("up").contains("already running"));
}

#[test]
fn the_printed_export_line_works_in_a_shell() {
    let coracle = Coracle::new();
    let mut up = Background::start(&mut coracle.command("up --runtime simulated --nodes 0"));
    let script = up.read_until("export KUBECONFIG=") + "; test -f \"$KUBECONFIG\"";
    succeeds(std::process::Command::new("sh").args(["-c", &script]));
    coracle.run("down");
    assert!(up.wait().success());
}

#[test]
fn ctrl_c_and_term_stop_everything_cleanly() {
    let coracle = Coracle::new();
    for signal in [Signal::INT, Signal::TERM] {
        let mut up = Background::start(&mut coracle.command("up --runtime simulated"));
        up.read_until("Ctrl-C");
        up.signal(signal);
        assert!(up.wait().success());
        assert_eq!(processes_naming(&coracle.dir), NONE);
    }
    let log = coracle.run("logs supervisor");
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
fn killing_a_foreground_up_stops_the_cluster_and_keeps_its_data() {
    let coracle = Coracle::new();
    let mut up = Background::start(&mut coracle.command("up --runtime simulated --nodes 1"));
    up.read_until("Ctrl-C");
    coracle.kubectl().run("create configmap kept");
    up.signal(Signal::KILL);
    until(|| processes_naming(&coracle.dir), Vec::is_empty);
    coracle.up("").run("get configmap kept");
}

#[test]
fn a_failed_start_gives_the_components_own_reason_and_leaves_no_process() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 1");
    coracle.run("down");
    let tokens = coracle.dir.join("credentials/tokens.csv");
    fs::write(&tokens, fs::read_to_string(&tokens).unwrap() + "half a row\n").unwrap();
    let error = coracle.refusal("up --detach");
    assert!(error.contains("apiserver exited with code 1") && error.contains("tokens.csv"), "{error}");
    assert_eq!(processes_naming(&coracle.dir), NONE);
}

#[test]
fn bad_flags_are_refused_before_anything_is_made() {
    let coracle = Coracle::new();
    for (flag, bad) in [("nodes", "251"), ("event-ttl", "soon"), ("controllers", "nonesuch"), ("image", "/no/such.tar")]
    {
        assert!(coracle.refusal(&format!("up --detach --runtime simulated --{flag} {bad}")).contains(bad));
        assert!(!coracle.dir.exists());
    }
}

#[test]
fn a_folder_that_is_not_a_clusters_is_neither_taken_nor_purged() {
    let coracle = Coracle::new();
    let precious = coracle.dir.join("data/thesis");
    fs::create_dir_all(&precious).unwrap();
    assert!(coracle.refusal("up --detach --runtime simulated").contains("not a cluster's folder"));
    assert!(coracle.refusal("down --purge").contains("not a cluster's folder"));
    fs::write(coracle.dir.join("cluster.json"), "{}").unwrap();
    assert!(coracle.refusal("down --purge").contains("cluster.json"));
    assert!(precious.exists());
}
