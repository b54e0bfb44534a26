//! The benchmarks run to their end and clean up, at sizes too small for their figures to mean anything.

use std::process::Command;

use crate::harness::{Coracle, fails, succeeds};

fn bench(coracle: &Coracle, line: &str) -> Command {
    let mut command = Command::new(Coracle::program().with_file_name("coracle-bench"));
    command.env("KUBECONFIG", coracle.dir.join("kubeconfig")).env("CORACLE_DIR", &coracle.dir);
    command.args(line.split_whitespace());
    command
}

/// Every figure must be a number with a unit.
fn names(output: &str) -> Vec<&str> {
    let columns = output.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    columns.inspect(|it| assert!(it.len() == 3 && it[1].parse::<f64>().is_ok(), "{it:?}")).map(|it| it[0]).collect()
}

#[test]
fn each_benchmark_gives_its_figures_and_leaves_nothing() {
    let coracle = Coracle::new();
    let mut idle = bench(&coracle, "idle --seconds 1 --");
    idle.arg(Coracle::program()).args([
        "up",
        "--detach",
        "--runtime=simulated",
        "--owner",
        &std::process::id().to_string(),
    ]);
    assert_eq!(names(&succeeds(&mut idle)), ["start", "idle memory", "idle CPU"]);

    let kubectl = coracle.kubectl();
    let before = kubectl.run("get nodes,namespaces -o name");
    for (line, last) in [
        ("control-plane --nodes 2 --pods 5 --seconds 0", "create a pod"),
        ("pods --pods 1", "replace a deleted pod"),
        ("scale --pods 4 --deployments 2 --placement anti-affinity", "memory after the roll"),
        ("watches --watches 20 --stall-for 10", "memory 10 writes later"),
        ("churn --objects 2 --updates 10", "memory after 10 updates"),
        ("outage --seconds 1 -- true", "longest without a new pod placed"),
    ] {
        assert_eq!(names(&succeeds(&mut bench(&coracle, line))).last(), Some(&last));
        assert_eq!(kubectl.run("get nodes,namespaces -o name"), before);
    }
    let refusal = fails(&mut bench(&coracle, "scale --pods 1 --no-roll --restart false"));
    assert!(refusal.contains("sh failed"), "{refusal}");
    assert_eq!(kubectl.run("get nodes,namespaces -o name"), before);
}

#[test]
fn one_kubelet_simulates_many_nodes_in_three_zones() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/with-simulated-nodes");
    let zones = succeeds(
        Command::new(script)
            .args(["5", "kubectl", "get", "nodes", "-o"])
            .arg(r"jsonpath={.items[*].metadata.labels.topology\.kubernetes\.io/zone}"),
    );
    assert_eq!(zones, "a b c a b");
}
