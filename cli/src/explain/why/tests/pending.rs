//! Pods that have no node, and claims that have no volume.

use super::*;

const POD: &str = "pod/web-a";
const PENDING: &str =
    "pod/web-a: {spec: {nodeName: ~}, status: {phase: Pending, conditions: [], containerStatuses: []}}";

#[test]
fn each_node_gives_its_own_reason() {
    let nodes = "
node/n1: {spec: {unschedulable: true}}
node/n2: {spec: {taints: [{key: gpu, value: a100, effect: NoSchedule}]}}
deployment/web: {spec: {template: {spec: {tolerations: [{key: kept}]}}}}";
    let tolerations = r#"[{"key":"kept"},{"effect":"NoSchedule","key":"gpu","operator":"Exists"}]"#;
    let fragments =
        ["n1: is cordoned", "n2: has the taint gpu=a100:NoSchedule", "kubectl uncordon node/n1", tolerations];
    fires(POD, &[PENDING, nodes], "Unschedulable", &fragments);
}

#[test]
fn a_shortage_comes_with_its_figures_and_the_request_that_would_fit() {
    let cpu = |pod, cpu| format!("pod/{pod}: {{spec: {{containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}");
    let changes = [PENDING, &cpu("web-a", "1500m"), &cpu("agent-a", "1800m"), &cpu("web-b", "600m")];
    let fragments = ["n1: has 200m of its 2 cpu free, and the pod requests 1500m", r#"{"requests":{"cpu":"1400m"}}"#];
    fires(POD, &changes, "Unschedulable", &fragments);
    let finished = "pod/web-b: {status: {phase: Succeeded}}";
    fires(POD, &[&changes[..], &[finished]].concat(), "AwaitingScheduler", &["It would fit on n2."]);
}

#[test]
fn a_cpu_request_without_its_unit_gets_one() {
    let cpu = |cpu| format!("pod/web-a: {{spec: {{containers: [{{resources: {{requests: {{cpu: '{cpu}'}}}}}}]}}}}");
    fires(POD, &[PENDING, &cpu(500)], "Unschedulable", &["500 whole cores", r#"{"requests":{"cpu":"500m"}}"#]);
    fires(POD, &[PENDING, &cpu(5000)], "Unschedulable", &["the most that fits"]);
}

#[test]
fn a_node_that_is_also_too_small_is_not_offered() {
    let big = "pod/web-a: {spec: {containers: [{resources: {requests: {cpu: '6'}}}]}}";
    let world = World::healthy().with(&[PENDING, big, "node/n1: {spec: {unschedulable: true}}"]);
    expect(&world, POD, "Unschedulable", &["n1: is cordoned, and has 2 of its 2 cpu free", "lower its request"]);
    assert!(!printed(&world.why(POD).unwrap()).contains("uncordon"));
    expect(&world.with(&["node/n2: ~"]), POD, "Unschedulable", &["uncordon", "lower its request"]);
}

#[test]
fn every_other_filter_is_put_in_plain_words() {
    let term = |app| {
        format!(
            "{{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: zone, labelSelector: {{matchLabels: {{app: {app}}}}}}}]}}"
        )
    };
    let spread = |rest| {
        format!(
            "topologySpreadConstraints: [{{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: web}}}}, {rest}}}]"
        )
    };
    let zone = "{node/n1: {metadata: {labels: {zone: a}}}, node/n2: {metadata: {labels: {zone: a}}}}";
    let port = "containers: [{ports: [{hostPort: 80}]}]";
    for (own, others, words) in [
        ("nodeSelector: {disk: ssd}".to_owned(), String::new(), "kubectl label node/n1 disk=ssd"),
        ("nodeSelector: {zone: b}".to_owned(), String::new(), "n1 and n2: lacks the label zone=b"),
        (format!("affinity: {{podAffinity: {}}}", term("none")), String::new(), "podAffinity requires"),
        (format!("affinity: {{podAntiAffinity: {}}}", term("web")), String::new(), "podAntiAffinity avoids"),
        (String::new(), format!("affinity: {{podAntiAffinity: {}}}", term("web")), "keeps this one away"),
        (spread("topologyKey: rack"), String::new(), "topologySpreadConstraints spread by"),
        (spread("topologyKey: zone, minDomains: 2"), String::new(), "more uneven"),
        (port.to_owned(), port.to_owned(), "the same hostPort"),
    ] {
        let specs = format!(
            "{{pod/web-a: {{spec: {{{own}}}}}, pod/agent-a: {{spec: {{{others}}}}}, pod/db-0: {{spec: {{{others}}}}}}}"
        );
        fires(POD, &[PENDING, zone, &specs], "Unschedulable", &[words]);
    }
}

#[test]
fn a_taint_that_a_dead_node_has_earned_leads_to_the_node() {
    let nodes = "{node/n2: ~, node/n1: {spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}}}";
    let world = World::healthy().with(&[PENDING, nodes, NO_KUBELET]);
    expect(&world, POD, "Unschedulable(NodeNotReady(KubeletDown))", &[]);
    assert!(!printed(&world.why(POD).unwrap()).contains("tolerations"));
    fires(POD, &[PENDING, "{node/n1: ~, node/n2: ~}"], "Unschedulable", &["has no nodes"]);
}

#[test]
fn a_pod_that_fits_waits_for_a_gate_a_scheduler_or_victims() {
    fires(POD, &[PENDING, "pod/web-a: {spec: {schedulingGates: [{name: hold}]}}"], "SchedulingGated", &["gate hold"]);
    fires(POD, &[PENDING, "pod/web-a: {spec: {schedulerName: mine}}"], "OtherScheduler", &["called mine"]);
    fires(POD, &[PENDING, NO_SCHEDULER], "AwaitingScheduler(SchedulerDown)", &["fit on n1 and n2", "16s ago"]);
    let nominated = "pod/web-a: {status: {nominatedNodeName: n2, conditions: [{type: PodScheduled, message: full}]}}";
    fires(POD, &[PENDING, nominated], "AwaitingPreemption", &["on n2"]);
}

#[test]
fn a_claim_without_a_volume_is_followed() {
    let pending = "pod/db-0: {spec: {nodeName: ~}, status: {phase: Pending}}";
    let unbound = "persistentvolumeclaim/data: {spec: {volumeName: ~}, status: {phase: Pending}}";
    let class = "persistentvolumeclaim/data: {spec: {storageClassName: fast}}";
    fires("pod/db-0", &[pending, unbound], "Unschedulable(ClaimUnbound)", &["provisioner disks.example.com"]);
    fires(
        "pod/db-0",
        &[pending, unbound, class],
        "Unschedulable(ClaimUnbound)",
        &["no StorageClass fast", "are: standard"],
    );
    fires("pod/db-0", &[pending, "persistentvolumeclaim/data: ~"], "Unschedulable(NotFound)", &[]);
    let claim = "persistentvolumeclaim/data";
    silent(claim, &[unbound, "storageclass/standard: {volumeBindingMode: WaitForFirstConsumer}"], "when a pod");
    fires(claim, &["persistentvolumeclaim/data: {status: {phase: Lost}}"], "ClaimLost", &["persistentvolume/disk"]);
    let far = "persistentvolume/disk: {spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: far, operator: Exists}]}]}}}}";
    fires("pod/db-0", &[pending, far], "Unschedulable", &["is not where the pod's volume is"]);
}

#[test]
fn without_the_right_to_see_nodes_the_schedulers_own_words_serve() {
    let said = "pod/web-a: {status: {conditions: [{type: PodScheduled, message: 0/2 nodes are available}]}}";
    let world = World { forbidden: vec!["Node", "Lease"], ..World::healthy().with(&[PENDING, said]) };
    let gaps = "Could not read lease/kube-scheduler and nodes (forbidden)";
    expect(&world, POD, "Unschedulable", &["0/2 nodes are available", gaps]);
}
