//! The rules that need a cluster.

use coracle_component::kind::Kind;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, ResourceQuota};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, from_value, json};

use crate::explain::check::cluster::Cluster;
use crate::explain::check::fixture::{App, NOTHING, check, lines};
use crate::explain::check::report::Report;
use crate::explain::check::scene::Scene;
use crate::explain::check::{live, rules};

const SPREAD: &str = "pod/topologySpreadConstraints/0";

/// One of the app's pods, which was ready this long after it started.
fn pod(app: &App, name: &str, node: &str, ready_after: u32) -> Pod {
    let mut pod = app.0["Deployment"]["spec"]["template"].clone();
    (pod["metadata"]["name"], pod["metadata"]["namespace"]) = (name.into(), "default".into());
    pod["spec"]["nodeName"] = node.into();
    let ready = format!("2026-01-01T00:{:02}:{:02}Z", ready_after / 60, ready_after % 60);
    pod["status"] = json!({
        "conditions": [{"type": "ContainersReady", "status": "True", "lastTransitionTime": ready}],
        "containerStatuses": [{"name": "nginx", "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}],
    });
    let mut pod = from_value(pod).unwrap();
    coracle_model::pod::defaults::pod(&mut pod);
    pod
}

fn node(zone: &str, cpu: &str, spec: Value) -> Node {
    let metadata = json!({"name": zone, "labels": {"topology.kubernetes.io/zone": zone}});
    let status = json!({"allocatable": {"cpu": cpu, "memory": "8Gi", "pods": "110"}});
    from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn zones(cpus: &[&str], pods: Vec<Pod>) -> Cluster {
    let nodes = ["a", "b", "c"].iter().zip(cpus).map(|(zone, cpu)| node(zone, cpu, json!({})));
    Cluster::new(pods, Vec::new(), Some(nodes.collect()))
}

fn using(cpus: &[&str], memory: &str) -> Vec<String> {
    let app = App::sound();
    let sampled = cpus.iter().enumerate().map(|(index, cpu)| {
        let (name, now) = (format!("cart-{index}"), "2026-01-01T00:00:00Z");
        let containers = json!([{"name": "nginx", "usage": {"cpu": cpu, "memory": memory}}]);
        let metadata = json!({"name": name, "namespace": "default"});
        let metrics = json!({"metadata": metadata, "timestamp": now, "window": "15s", "containers": containers});
        (pod(&app, &name, "a", 0), from_value::<coracle_api::usage::PodMetrics>(metrics).unwrap())
    });
    let (pods, usage) = sampled.unzip();
    app.found_in(Cluster::new(pods, usage, None))
}

#[test]
fn requests_below_use_are_reported() {
    assert_eq!(
        using(&["10m", "250000000n", "300m"], "102400Ki"),
        [
            "request-below-use: container nginx requests 100m of cpu and uses 250m (the median of 3 pods)",
            "request-below-use: container nginx requests 64Mi of memory and uses 100Mi (the median of 3 pods)"
        ]
    );
}

#[test]
fn one_busy_pod_or_a_little_more_than_the_request_is_not() {
    assert_eq!(using(&["10m", "900m"], "70Mi"), NOTHING);
}

fn started(running: &App, seconds: &[u32]) -> Cluster {
    Cluster::new(
        seconds.iter().map(|after| pod(running, &format!("cart-{after}"), "a", *after)).collect(),
        Vec::new(),
        None,
    )
}

#[test]
fn a_start_can_be_slower_than_liveness_allows() {
    let before = App::sound().with("container/livenessProbe", "");
    assert_eq!(
        App::sound().found_in(started(&before, &[90, 70])),
        ["slow-start: container nginx took at least 65 s to start in pod cart-70, but its livenessProbe allows 50 s"]
    );
}

#[test]
fn a_start_is_not_slow_if_a_startup_probe_covers_it_or_the_figure_says_nothing() {
    let app = App::sound();
    let covered = app.clone().with("container/startupProbe", "{tcpSocket: {port: 80}, failureThreshold: 30}");
    assert_eq!(covered.found_in(started(&app, &[70])), NOTHING);
    assert_eq!(app.found_in(started(&app, &[900, 20])), NOTHING);
    let delayed = app.clone().with("container/readinessProbe/initialDelaySeconds", "70");
    assert_eq!(app.found_in(started(&delayed, &[72])), NOTHING);
    let survivor = app.with("container/livenessProbe/httpGet/path", "/alive");
    assert_eq!(survivor.found_in(started(&survivor, &[70])), NOTHING);
}

#[test]
fn a_full_domain_holds_back_a_hard_spread() {
    let message = |app: App, cluster| app.found_in(cluster).concat().replace("spread-without-room: ", "");
    assert_eq!(
        message(App::sound(), zones(&["4", "150m", "4"], Vec::new())),
        "topology.kubernetes.io/zone=b has room for 1 pod, so only 5 of 6 pods can run"
    );
    assert_eq!(
        message(App::sound().with(&format!("{SPREAD}/minDomains"), "3"), zones(&["4", "4"], Vec::new())),
        "topology.kubernetes.io/zone has 2 domains, fewer than minDomains, so only 2 of 6 pods can run"
    );
    assert_eq!(
        message(App::sound().with(&format!("{SPREAD}/topologyKey"), "rack"), zones(&["4"], Vec::new())),
        "no node that it can use has the label rack, so only 0 of 6 pods can run"
    );
}

#[test]
fn a_soft_spread_a_wider_skew_or_a_domain_that_does_not_count_leaves_room() {
    let uneven = || zones(&["4", "150m", "4"], Vec::new());
    assert_eq!(App::sound().with(&format!("{SPREAD}/whenUnsatisfiable"), "ScheduleAnyway").found_in(uneven()), NOTHING);
    assert_eq!(App::sound().with(&format!("{SPREAD}/maxSkew"), "2").found_in(uneven()), NOTHING);
    let cordoned = || {
        Cluster::new(
            Vec::new(),
            Vec::new(),
            Some(vec![node("a", "4", json!({})), node("b", "4", json!({"unschedulable": true}))]),
        )
    };
    assert_eq!(App::sound().found_in(cordoned()), NOTHING);
    assert_eq!(App::sound().with(&format!("{SPREAD}/nodeTaintsPolicy"), "Ignore").found_in(cordoned()).len(), 1);
}

#[test]
fn the_maximum_must_fit_beside_other_workloads_pods() {
    let other = App::sound().with("Deployment/spec/template/metadata/labels", "{app: other}");
    assert_eq!(
        App::sound().found_in(zones(&["600m"], vec![pod(&other, "other", "a", 0)])),
        ["max-replicas-over-capacity: maxReplicas is 6, but only 5 pods of deployment/cart fit on 1 usable node, for \
          lack of cpu"]
    );
}

#[test]
fn its_own_pods_take_no_room_from_it() {
    assert_eq!(App::sound().found_in(zones(&["600m"], vec![pod(&App::sound(), "own", "a", 0)])), NOTHING);
}

fn ranged(range: &str) -> Cluster {
    Cluster::new(Vec::new(), Vec::new(), Some(vec![node("a", "4", json!({"podCIDR": range}))]))
}

#[test]
fn the_maximum_must_fit_the_pod_ranges() {
    assert_eq!(
        App::sound().found_in(ranged("10.0.0.0/29")),
        ["max-replicas-over-addresses: maxReplicas is 6, but only 5 pods of deployment/cart can get an address on 1 \
          usable node"]
    );
}

#[test]
fn a_wide_range_or_the_hosts_network_is_enough() {
    assert_eq!(App::sound().found_in(ranged("10.0.0.0/28")), NOTHING);
    assert_eq!(App::sound().with("pod/hostNetwork", "true").found_in(ranged("10.0.0.0/29")), NOTHING);
}

#[test]
fn a_live_quota_counts_what_others_use_but_not_the_workloads_own_pods() {
    let app = App::sound();
    let with_used = |used: &str| {
        let metadata = json!({"name": "team", "namespace": "default"});
        let quota = json!({"metadata": metadata, "spec": {"hard": {"pods": "7"}}, "status": {"used": {"pods": used}}});
        let background = Vec::from_iter(live::object(&Kind::of::<ResourceQuota>(), quota, true));
        lines(&check(&app.text(), background, started(&app, &[1, 2]), false)).len()
    };
    assert_eq!([with_used("3"), with_used("4")], [0, 1]);
}

#[test]
fn an_object_in_the_cluster_is_reported_only_where_a_file_has_a_part_in_it() {
    let mut budget = App::sound().0["PodDisruptionBudget"].take();
    budget["metadata"]["namespace"] = "default".into();
    budget["spec"] = json!({"selector": {}, "minAvailable": 2});
    let background = Vec::from_iter(live::object(&Kind::of::<PodDisruptionBudget>(), budget, true));
    let report =
        check(&App::sound().with("PodDisruptionBudget", "").fixed(2).text(), background, Cluster::default(), false);
    assert_eq!(
        lines(&report),
        ["budget-blocks-drain: poddisruptionbudget/cart in the cluster: minAvailable is 2, and deployment/cart \
             runs 2 pods"]
    );
    assert_eq!(report.findings[0].field.as_deref(), Some("spec.replicas"));
}

#[test]
fn in_a_cluster_replicas_count_as_written_if_an_apply_set_them() {
    let count = |field: &str, value: Value| {
        let mut app = App::sound().with("Deployment/spec/replicas", "2").0;
        app["Deployment"]["metadata"][field] = value;
        let autoscaler = Kind::of::<k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler>();
        let objects = [Kind::of::<Deployment>(), autoscaler]
            .map(|kind| live::object(&kind, app[kind.name.as_ref()].take(), false).unwrap());
        let report = Report::new(rules::review(&Scene::new(&objects, Cluster::default(), false)), 0, 2, Vec::new());
        report.findings.iter().filter(|entry| entry.rule == "replicas-beside-autoscaler").count()
    };
    let applied = |json: &str| count("annotations", json!({"kubectl.kubernetes.io/last-applied-configuration": json}));
    let managed = |operation: &str| {
        count("managedFields", json!([{"operation": operation, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]))
    };
    assert_eq!(
        [applied(r#"{"spec":{"replicas":2}}"#), applied(r#"{"spec":{}}"#), managed("Apply"), managed("Update")],
        [1, 0, 1, 0]
    );
}
