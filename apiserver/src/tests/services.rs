//! Who gets which cluster IP and node port.

use std::collections::BTreeSet;

use futures::FutureExt;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{Api, Reply};
use crate::kinds::tests::yaml;

const SERVICES: &str = "/api/v1/namespaces/default/services";
const A: &str = "/api/v1/namespaces/default/services/a";

/// Five addresses to give out, 10.0.0.2 to 10.0.0.6, and three ports.
async fn small() -> Api {
    Api::start_with(&["--service-cluster-ip-range=10.0.0.0/29".into(), "--service-node-port-range=100-102".into()])
        .await
}

fn service(name: &str, spec: &str) -> Value {
    let mut service = json!({"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}});
    json_patch::merge(&mut service["spec"], &yaml(spec));
    service
}

async fn create(api: &Api, name: &str, spec: &str) -> Reply {
    api.post(SERVICES, service(name, spec)).await
}

#[tokio::test]
async fn concurrent_creates_share_out_the_ranges_exactly() {
    for (spec, field, expected) in [
        ("{}", "/spec/clusterIP", json!(["10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.5", "10.0.0.6"])),
        ("{type: NodePort}", "/spec/ports/0/nodePort", json!([100, 101, 102])),
    ] {
        let api = small().await;
        let replies = join_all((0..12).map(|index| api.post(SERVICES, service(&format!("s{index}"), spec)))).await;
        let (created, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.code == 201);
        let mut values: Vec<_> = created.iter().map(|reply| reply.json.pointer(field).unwrap()).collect();
        values.sort_by_key(ToString::to_string);
        assert_eq!(json!(values), expected);
        refused.into_iter().for_each(|reply| drop(reply.refused(500, "range is full")));
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_does_not_free_what_its_write_goes_on_to_store() {
    let api = small().await;
    for index in 0..20 {
        // Dropped at the first wait, which is for the disk.
        create(&api, &format!("s{index}"), "{clusterIP: 10.0.0.2}").now_or_never();
    }
    api.watch(&format!("{SERVICES}?watch=1")).await.expect("ADDED").await;
    create(&api, "last", "{}").await.ok();
    assert_eq!(api.get(SERVICES).await.ok()["items"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_value_that_is_taken_or_out_of_range_is_refused() {
    let api = small().await;
    create(&api, "a", "{type: NodePort, clusterIP: 10.0.0.2, ports: [{port: 80, nodePort: 100}]}").await.ok();
    for (spec, code, text) in [
        ("{clusterIP: 10.0.0.2}", 422, "failed to allocate IP 10.0.0.2: provided IP is already allocated"),
        ("{clusterIP: 10.0.0.1}", 422, "provided IP is already allocated"),
        ("{clusterIP: 10.0.0.7}", 422, "the provided network does not match the current range"),
        ("{clusterIP: 'fd00::1'}", 422, "IPv6 is not configured on this cluster"),
        ("{clusterIPs: [10.0.0.3]}", 422, "must be empty when `clusterIP` is not specified"),
        ("{ipFamilyPolicy: RequireDualStack}", 422, "not configured for dual-stack services"),
        ("{type: NodePort, ports: [{port: 80, nodePort: 100}]}", 422, "provided port is already allocated"),
        ("{type: NodePort, ports: [{port: 80, nodePort: 99}]}", 422, "The range of valid ports is 100-102"),
        (
            "{type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 100}",
            500,
            "HealthCheck NodePort 100",
        ),
    ] {
        create(&api, "b", spec).await.refused(code, text);
    }
    create(&api, "kubernetes", "{clusterIP: 10.0.0.1}").await.ok();
}

#[tokio::test]
async fn values_last_through_updates_and_no_longer_than_they_are_needed() {
    let api = small().await;
    let everything = "{type: LoadBalancer, clusterIP: 10.0.0.2, externalTrafficPolicy: Local, \
        ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}, {name: c, port: 80}]}";
    // Neither a dry run nor a refused write keeps anything.
    api.post(&format!("{SERVICES}?dryRun=All"), service("b", everything)).await.ok();
    create(&api, "Bad", everything).await.refused(422, "metadata.name");

    let spec = create(&api, "a", everything).await.ok()["spec"].clone();
    let ports = [0, 2].map(|index| &spec["ports"][index]["nodePort"]).into_iter().chain([&spec["healthCheckNodePort"]]);
    assert_eq!(BTreeSet::from_iter(ports.filter_map(Value::as_i64)), [100, 101, 102].into());
    assert_eq!(spec["ports"][0]["nodePort"], spec["ports"][1]["nodePort"]);
    assert_eq!(api.put(A, service("a", &everything.replace("clusterIP: 10.0.0.2,", ""))).await.ok()["spec"], spec);

    let alias = json!({"spec": {"type": "ExternalName", "externalName": "a.example"}});
    api.merge(&format!("{A}?dryRun=All"), alias.clone()).await.ok();
    create(&api, "b", "{type: NodePort}").await.refused(500, "failed to allocate a nodePort: range is full");
    api.merge(A, alias).await.ok();
    create(&api, "b", everything).await.ok();

    let back = service("a", "{type: NodePort, clusterIP: 10.0.0.2}");
    api.put(A, back.clone()).await.refused(422, "already allocated");
    assert_eq!(api.delete(&format!("{SERVICES}/b"), json!({})).await.ok()["kind"], "Service");
    api.put(A, back).await.ok();
}

#[tokio::test]
async fn a_headless_service_without_a_selector_has_both_families() {
    let api = small().await;
    assert_eq!(create(&api, "a", "{clusterIP: None}").await.ok()["spec"]["ipFamilies"], json!(["IPv4", "IPv6"]));
    let single = api.merge(A, json!({"spec": {"ipFamilyPolicy": "SingleStack"}})).await.ok();
    assert_eq!(single["spec"]["ipFamilies"], json!(["IPv4"]));
    assert_eq!(
        create(&api, "b", "{clusterIP: None, selector: {a: b}}").await.ok()["spec"]["ipFamilyPolicy"],
        "SingleStack"
    );
}

#[tokio::test]
async fn the_allocator_recovers_when_it_falls_too_far_behind() {
    let api = small().await;
    create(&api, "a", "{clusterIP: 10.0.0.2}").await.ok();
    create(&api, "b", "{clusterIP: 10.0.0.3}").await.ok();
    // Writes to the status allocate nothing, so their events pile up until the watch is cut off.
    for index in 0..16 {
        let condition = json!({"type": "Large", "message": "x".repeat(2_500_000 + index)});
        api.merge(&format!("{A}/status"), json!({"status": {"conditions": [condition]}})).await.ok();
    }
    api.delete(A, json!({})).await.ok();
    create(&api, "c", "{clusterIP: 10.0.0.3}").await.refused(422, "already allocated");
    create(&api, "c", "{clusterIP: 10.0.0.2}").await.ok();
}
