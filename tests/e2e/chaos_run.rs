//! `coracle chaos run`

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Background, Coracle, test_image};

fn assert_passes(coracle: &Coracle, flags: &str) -> String {
    let output = coracle.command(&format!("chaos run {flags}")).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(report.lines().filter(|line| line.starts_with("ok ")).count(), 17, "{report}");
    assert_is_tidy(coracle);
    report
}

fn assert_is_tidy(coracle: &Coracle) {
    let namespaces = coracle.kubectl().run("get namespaces");
    assert!(!namespaces.contains("chaos"), "{namespaces}");
    let status = coracle.status();
    assert!(status["nodes"].as_array().unwrap().iter().all(|node| node["stopped"] == false), "{status}");
}

#[test]
fn kills_alone_break_no_guarantee_and_cause_no_surplus() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 2 --timing fast");
    let report = assert_passes(&coracle, "--seed 1 --duration 6s --faults kill");
    assert!(report.starts_with("Seed 1,") && report.contains("Killed") && report.contains("(0 surplus)"), "{report}");
}

#[test]
#[ignore = "starts real containers"]
fn real_nodes_keep_every_guarantee_under_every_sort_of_fault() {
    let coracle = Coracle::new();
    coracle.up(&format!("--runtime oci --timing fast --image {}", test_image("busybox.tar").display()));
    assert_passes(&coracle, "--seed 1 --duration 12s");
}

#[test]
fn a_cluster_that_breaks_a_guarantee_fails_with_the_evidence() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 1 --controllers *,-garbagecollector");
    let mut command = coracle.command("chaos run --seed 2 --duration 1s --faults api --settle-timeout 5s --keep");
    let output = command.env("TMPDIR", &coracle.dir).output().unwrap();
    let (report, error) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(!output.status.success() && error.contains("seed 2 failed"), "{report}{error}");
    assert!(report.contains("VIOLATED  no-missing-owner") && report.contains(", which is gone"), "{report}");
    assert!(report.contains("NO DATA   foreground-owners-wait"), "{report}");

    let path = report.lines().find_map(|line| line.strip_prefix("The history is in ")).unwrap();
    let history: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!((&history["seed"], &history["operations"][0]["name"]), (&2.into(), &"counter-a".into()));
}

#[test]
fn ctrl_c_lifts_the_faults_and_cleans_up() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 1");
    let mut run = Background::start(&mut coracle.command("chaos run --duration 1h --faults power"));
    run.read_until("Cut the power of node-1");
    run.signal(Signal::INT);
    assert_eq!(run.wait().code(), Some(1));
    assert_is_tidy(&coracle);
}

#[test]
fn a_run_that_could_show_nothing_is_refused() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0");
    assert!(coracle.refusal("chaos run").contains("needs a running node"));
    assert!(coracle.refusal("chaos run --duration 0").contains("between 1s and 1h"));
    assert!(coracle.refusal("chaos run --faults kill,fire").contains("possible values"));
}
