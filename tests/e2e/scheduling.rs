//! Where pods go, and what they are told when they can go nowhere.

use serde_json::json;

use crate::harness::{self, Kubectl, manifests, until_equal, until_text};

const ZONE: &str = "topology.kubernetes.io/zone";

fn per_node(kubectl: &Kubectl, pods: &str) -> [usize; 3] {
    let nodes = kubectl.field(pods, ".items[*].spec.nodeName");
    ["node-1", "node-2", "node-3"].map(|node| nodes.matches(node).count())
}

fn explanations(kubectl: &Kubectl, pods: &str) -> String {
    kubectl.field(pods, r#".items[*].status.conditions[?(@.type=="PodScheduled")].message"#)
}

fn until_refused(kubectl: &Kubectl, pod: &str, explanation: &str) {
    let events = format!("events --field-selector reason=FailedScheduling,involvedObject.name={pod}");
    until_text(|| kubectl.field(&events, ".items[*].message"), explanation);
    assert_eq!(kubectl.field(&format!("pod {pod}"), ".spec.nodeName"), "");
}

#[test]
fn replicas_spread_over_the_nodes() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.apply(&manifests::deployment("web", 6));
    kubectl.until_ready("pods", 6);
    assert_eq!(per_node(&kubectl, "pods"), [2, 2, 2]);
}

#[test]
fn a_pod_waits_for_a_node_that_its_selector_matches() {
    let (_cluster, kubectl) = harness::simulated();
    let mut pod = manifests::pod("picky");
    pod["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    kubectl.apply(&pod);
    until_refused(&kubectl, "picky", "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector");
    // This helps nothing, and the explanation follows it all the same.
    kubectl.run("cordon node-1");
    until_refused(&kubectl, "picky", "1 node(s) were unschedulable, 2 node(s) didn't match");
    kubectl.run("label node node-2 disk=ssd");
    kubectl.until_field("pod picky", ".spec.nodeName", "node-2");
}

#[test]
fn taints_and_cordons_keep_pods_away() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("cordon node-1 node-2");
    kubectl.run("taint node node-3 team=red:NoSchedule");
    kubectl.apply(&manifests::pod("plain"));
    until_refused(&kubectl, "plain", "2 node(s) were unschedulable");

    let mut tolerant = manifests::pod("tolerant");
    tolerant["spec"]["tolerations"] = json!([{"key": "team", "value": "red"}]);
    kubectl.apply(&tolerant);
    kubectl.until_field("pod tolerant", ".spec.nodeName", "node-3");
    kubectl.run("uncordon node-1");
    kubectl.until_field("pod plain", ".spec.nodeName", "node-1");
}

#[test]
fn a_pod_that_does_not_fit_takes_the_room_that_another_leaves() {
    let (_cluster, kubectl) = harness::start(coracle_testkit::Cluster::builder().nodes(1));
    let all_cpus = kubectl.field("node node-1", ".status.allocatable.cpu");
    let greedy = |name| {
        let mut pod = manifests::pod(name);
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": all_cpus}});
        pod
    };
    kubectl.apply(&greedy("first"));
    kubectl.until_ready("pod first", 1);
    kubectl.apply(&greedy("second"));
    until_refused(&kubectl, "second", "0/1 nodes are available: 1 Insufficient cpu");
    kubectl.run("delete pod first");
    kubectl.until_ready("pod second", 1);
}

#[test]
fn hard_spreading_counts_a_tainted_zone_and_only_the_pods_of_one_revision() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("taint node node-3 spot=yes:NoSchedule");
    let mut web = manifests::deployment("web", 3);
    web["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([{
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
        "matchLabelKeys": ["pod-template-hash"],
    }]);
    kubectl.apply(&web);
    until_text(|| explanations(&kubectl, "pods"), "2 node(s) didn't match pod topology spread constraints");
    until_equal(|| per_node(&kubectl, "pods"), [1, 1, 0]);

    // These have the same selector and another hash, so they fit although the zones are as full as they may be.
    web["metadata"]["name"] = "second".into();
    web["spec"]["template"]["metadata"]["labels"]["second"] = "yes".into();
    kubectl.apply(&web);
    until_equal(|| per_node(&kubectl, "pods"), [2, 2, 0]);
    kubectl.run("taint node node-3 spot-");
    until_equal(|| per_node(&kubectl, "pods"), [2, 2, 2]);
}

#[test]
fn pods_keep_apart_and_follow_a_pod_in_a_selected_namespace() {
    let (_cluster, kubectl) = harness::simulated();
    let required = |term| json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    let near = |app| json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}});
    let mut web = manifests::replica_set("web", 4);
    web["spec"]["template"]["spec"]["affinity"] = json!({"podAntiAffinity": required(near("web"))});
    kubectl.apply(&web);
    until_text(|| explanations(&kubectl, "pods"), "3 node(s) didn't match pod anti-affinity rules");
    until_equal(|| per_node(&kubectl, "pods"), [1, 1, 1]);

    kubectl.run("create namespace data");
    kubectl.until_field("serviceaccounts -n data", ".items[*].metadata.name", "default");
    let (mut db, mut client, mut term) = (manifests::pod("db"), manifests::pod("client"), near("db"));
    (db["metadata"]["namespace"], db["spec"]["nodeName"]) = ("data".into(), "node-2".into());
    term["namespaceSelector"] = json!({"matchLabels": {"team": "red"}});
    client["spec"]["affinity"] = json!({"podAffinity": required(term)});
    kubectl.apply(&db);
    kubectl.apply(&client);
    until_refused(&kubectl, "client", "3 node(s) didn't match pod affinity rules");
    kubectl.run("label namespace data team=red");
    kubectl.until_field("pod client", ".spec.nodeName", "node-2");
}

#[test]
fn gated_pods_and_those_of_another_scheduler_are_left_alone() {
    let (_cluster, kubectl) = harness::simulated();
    let (mut gated, mut foreign) = (manifests::pod("gated"), manifests::pod("foreign"));
    gated["spec"]["schedulingGates"] = json!([{"name": "example.com/wait"}]);
    foreign["spec"]["schedulerName"] = "other".into();
    // Pods take turns in order, so the first two have been passed over by the time that the third runs.
    [gated, foreign, manifests::pod("plain")].iter().for_each(|pod| kubectl.apply(pod));
    kubectl.until_ready("pod plain", 1);
    assert_eq!(per_node(&kubectl, "pod gated foreign"), [0, 0, 0]);
    kubectl.run(r#"patch pod gated -p {"spec":{"schedulingGates":null}}"#);
    kubectl.until_ready("pod gated", 1);
}

#[test]
fn a_higher_priority_preempts_the_pod_that_no_budget_protects() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("cordon node-3");
    kubectl.run("create priorityclass urgent --value=1000");
    kubectl.run("create priorityclass usual --value=10");
    kubectl.run("create pdb guarded --selector=app=guarded --min-available=1");
    let all_cpus = kubectl.field("node node-1", ".status.allocatable.cpu");
    let greedy = |name, class: &str, node: &str| {
        let mut pod = manifests::pod(name);
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": all_cpus}});
        (pod["spec"]["priorityClassName"], pod["spec"]["nodeName"]) = (class.into(), node.into());
        pod
    };
    // By priority alone `guarded` would go. The victim is slow to stop, so that it can be looked at.
    let mut victim = greedy("victim", "usual", "node-2");
    victim["metadata"]["annotations"] = json!({"simulated.coracle.dev/stop-delay": "1h"});
    victim["spec"]["terminationGracePeriodSeconds"] = 3600.into();
    kubectl.apply(&greedy("guarded", "", "node-1"));
    kubectl.apply(&victim);
    kubectl.until_ready("pods", 2);

    kubectl.apply(&greedy("urgent", "urgent", ""));
    let uid = kubectl.field("pod urgent", ".metadata.uid");
    kubectl.until_event("victim", "Preempted", &format!("Preempted by pod {uid} on node node-2"));
    kubectl.until_event("urgent", "FailedScheduling", "on node node-2, preempting 1 victims");
    let reason = r#".status.conditions[?(@.type=="DisruptionTarget")].reason"#;
    assert_eq!(kubectl.field("pod victim", reason), "PreemptionByScheduler");
    assert_eq!(kubectl.field("pod urgent", ".status.nominatedNodeName"), "node-2");

    kubectl.run("delete pod victim --grace-period=1");
    assert_eq!(kubectl.until_ready("pods", 2), ["guarded", "urgent"]);
    assert_eq!(kubectl.field("pod urgent", ".status.nominatedNodeName"), "");
}
