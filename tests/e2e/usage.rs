//! `metrics.k8s.io` and `kubectl top`.

use serde_json::{Value, json};

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, Coracle, Kubectl, until, until_equal};

/// Each row's words, joined by single spaces. A refusal, as when there are no metrics yet, has no rows.
fn top(kubectl: &Kubectl, what: &str) -> Vec<String> {
    let output = kubectl.command(&format!("top {what} --no-headers")).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// The millicores and mebibytes in the first row.
fn amounts(kubectl: &Kubectl, what: &str) -> Option<(u32, u32)> {
    let rows = top(kubectl, what);
    let amount = |unit| rows.first()?.split(' ').find_map(|word| word.strip_suffix(unit)?.parse().ok());
    amount("m").zip(amount("Mi"))
}

fn scripted(name: &str, node: &str, cpu: &str, memory: &str) -> Value {
    let mut pod = manifests::pod(name);
    pod["spec"]["nodeName"] = node.into();
    pod["metadata"]["annotations"] =
        json!({"simulated.coracle.dev/cpu-usage": cpu, "simulated.coracle.dev/memory-usage": memory});
    pod
}

#[test]
fn scripted_usage_is_served_selected_and_summed_though_a_kubelet_hangs() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 2");
    let mut pair = scripted("pair", "node-1", "100m", "10Mi");
    pair["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "side", "image": "nginx:1.14.2"}));
    pair["metadata"]["annotations"]["simulated.coracle.dev/cpu-usage.side"] = "5m".into();
    kubectl.apply(&pair);
    kubectl.apply(&scripted("single", "node-2", "1", "64Mi"));
    until_equal(|| top(&kubectl, "pods"), ["pair 105m 20Mi", "single 1000m 64Mi"]);
    until_equal(|| top(&kubectl, "pod pair --containers"), ["pair main 100m 10Mi", "pair side 5m 10Mi"]);
    until_equal(|| top(&kubectl, "pods -A -l app=single"), ["default single 1000m 64Mi"]);
    until_equal(|| top(&kubectl, "pods --field-selector metadata.name!=single"), ["pair 105m 20Mi"]);
    until_equal(|| amounts(&kubectl, "node node-2"), Some((1000, 64)));
    let table = || kubectl.run("get podmetrics -l app=pair").split_whitespace().collect::<Vec<_>>().join(" ");
    until_equal(table, "NAME CPU MEMORY WINDOW pair 105m 20Mi 1s");
    let summary: Value = kubectl.run("get --raw /api/v1/nodes/node-1/proxy/stats/summary").parse().unwrap();
    let (node, pod) = (&summary["node"], &summary["pods"][0]);
    assert_eq!(
        json!([
            node["nodeName"],
            node["memory"]["workingSetBytes"],
            pod["podRef"]["name"],
            pod["cpu"]["usageNanoCores"]
        ]),
        json!(["node-1", 20 << 20, "pair", 105_000_000])
    );
    assert!(kubectl.refusal("delete podmetrics pair").contains("MethodNotAllowed"));
    assert!(kubectl.refusal("get podmetrics absent").contains("NotFound"));

    kubectl.run("annotate pod pair --overwrite simulated.coracle.dev/cpu-usage=300m");
    until_equal(|| amounts(&kubectl, "pod pair"), Some((305, 20)));
    coracle.run("chaos pause kubelet/node-2 --for 10m");
    until_equal(|| top(&kubectl, "pods"), ["pair 305m 20Mi"]);
    until_equal(|| kubectl.names("nodemetrics"), ["nodemetrics.metrics.k8s.io/node-1"]);
}

#[test]
#[ignore = "needs root"]
fn top_shows_what_real_containers_and_their_node_use() {
    let (_cluster, kubectl) = harness::with_containers(1);
    until_equal(|| amounts(&kubectl, "node node-1"), Some((0, 0)));
    let mut busy = shell_pod("busy", "Never", "timeout 600 sh -c 'while :; do :; done'; true");
    busy["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "100m"}});
    kubectl.apply(&busy);
    kubectl.apply(&shell_pod("large", "Never", "dd if=/dev/zero of=/dev/shm/ballast bs=1M count=40; sleep 600"));
    kubectl.until_ready("pods", 2);

    // An overloaded machine may give the loop far less than its limit.
    until(|| amounts(&kubectl, "pod busy"), |seen| matches!(seen, Some((10..=130, 0..20))));
    until(|| amounts(&kubectl, "pod large --containers"), |seen| matches!(seen, Some((0..5, 40..60))));
    until(|| amounts(&kubectl, "node node-1"), |seen| matches!(seen, Some((10..=200, 40..100))));
}
