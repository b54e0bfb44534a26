//! From objects to rules.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{object, site};
use crate::rule::{Balance, Rules};
use crate::{host_port, service};

/// The last byte of an address, its node, and whether it is ready, serving and terminating.
type Listed = (u8, &'static str, [bool; 3]);
const READY: [bool; 3] = [true, true, false];
const UNREADY: [bool; 3] = [false, false, false];
const DRAINING: [bool; 3] = [false, true, true];
const DYING: [bool; 3] = [false, false, true];

fn slice(port: Value, endpoints: &[Listed]) -> Value {
    let endpoints = endpoints.iter().map(|(last, node, [ready, serving, terminating])| {
        let conditions = json!({"ready": ready, "serving": serving, "terminating": terminating});
        json!({"addresses": [format!("10.244.0.{last}")], "nodeName": node, "conditions": conditions})
    });
    json!({"metadata": {}, "addressType": "IPv4", "ports": [port], "endpoints": endpoints.collect::<Vec<_>>()})
}

fn of_service(fields: Value, slices: &[Value]) -> Vec<String> {
    let mut spec = json!({"clusterIP": "10.96.0.7", "ports": [{"port": 80}]});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let ingress = json!([{"ip": "192.0.2.1"}, {"ip": "192.0.2.2", "ipMode": "Proxy"}, {"hostname": "example"}]);
    let status = if spec["type"] == "LoadBalancer" { json!({"loadBalancer": {"ingress": ingress}}) } else { json!({}) };
    let slices: Vec<_> = slices.iter().map(|slice| Arc::new(object!(slice))).collect();
    describe(&service::rules(&object!({"metadata": {}, "spec": spec, "status": status}), &slices, &site(), Some("a")))
}

fn with(fields: Value, endpoints: &[Listed]) -> Vec<String> {
    of_service(fields, &[slice(json!({"port": 8080}), endpoints)])
}

fn describe(rules: &Rules) -> Vec<String> {
    let balance = |Balance { endpoints, manner }: &Balance| {
        let mut words: Vec<_> = endpoints.iter().map(|it| it.to_string().replace("10.244.0.", "")).collect();
        words.extend(endpoints.is_empty().then(|| if manner.silent { "drop" } else { "refuse" }.into()));
        words.extend(manner.masquerade.then(|| "masquerade".into()));
        words.extend(manner.affinity.map(|seconds| format!("for {seconds}")));
        words.extend(manner.sources.as_ref().map(|sources| format!("from {sources:?}")));
        words.join(" ")
    };
    let lines = rules.iter().map(|(frontend, rule)| {
        let outside = rule.from_outside.as_ref().map(|outside| format!(", outside {}", balance(outside)));
        format!("{frontend} {}{}", balance(&rule.balance), outside.unwrap_or_default())
    });
    lines.collect()
}

#[test]
fn ready_endpoints_come_first_then_draining_ones_then_refusal() {
    let all =
        [(1, "here", READY), (2, "there", READY), (3, "here", DRAINING), (4, "here", DYING), (5, "here", UNREADY)];
    assert_eq!(with(json!({}), &all), ["10.96.0.7:80/tcp 1:8080 2:8080"]);
    assert_eq!(with(json!({}), &all[2..]), ["10.96.0.7:80/tcp 3:8080"]);
    assert_eq!(with(json!({}), &all[3..]), ["10.96.0.7:80/tcp refuse"]);
}

#[test]
fn a_local_policy_stays_on_the_node_and_is_silent_if_only_others_have_endpoints() {
    let local = || json!({"internalTrafficPolicy": "Local"});
    assert_eq!(with(local(), &[(1, "there", READY), (2, "here", DRAINING)]), ["10.96.0.7:80/tcp 2:8080"]);
    assert_eq!(with(local(), &[(1, "there", READY)]), ["10.96.0.7:80/tcp drop"]);
    assert_eq!(with(local(), &[]), ["10.96.0.7:80/tcp refuse"]);
}

#[test]
fn a_node_port_masquerades_unless_its_policy_is_local() {
    let node_port = |policy| {
        let fields = json!({"ports": [{"port": 80, "nodePort": 30080}], "externalTrafficPolicy": policy});
        with(fields, &[(1, "here", READY), (2, "there", READY)]).pop().unwrap()
    };
    assert_eq!(node_port("Cluster"), "10.213.0.2:30080/tcp 1:8080 2:8080 masquerade");
    assert_eq!(node_port("Local"), "10.213.0.2:30080/tcp 1:8080 2:8080, outside 1:8080");
}

#[test]
fn source_ranges_guard_the_load_balancer_alone() {
    let fields = json!({
        "type": "LoadBalancer",
        "externalIPs": ["192.0.2.9", "2001:db8::1"],
        "loadBalancerSourceRanges": ["10.1.0.0/16", " 10.1.2.0/24"],
        "sessionAffinity": "ClientIP",
    });
    let expected = [
        "10.96.0.7:80/tcp 1:8080 for 10800",
        "192.0.2.1:80/tcp 1:8080 masquerade for 10800 from [10.1.0.0/16]",
        "192.0.2.9:80/tcp 1:8080 masquerade for 10800",
    ];
    assert_eq!(with(fields, &[(1, "here", READY)]), expected);
}

#[test]
fn ports_are_matched_by_name_and_protocol_in_each_slice() {
    let ports = json!({"ports": [{"name": "web", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}]});
    let slices = [
        slice(json!({"name": "web", "port": 8080}), &[(1, "here", READY)]),
        slice(json!({"name": "web", "port": 8080}), &[(1, "here", READY)]),
        slice(json!({"name": "web", "port": 9090}), &[(2, "here", READY)]),
        slice(json!({"name": "web", "port": 70000}), &[(3, "here", READY)]),
        slice(json!({"name": "dns", "port": 53}), &[(4, "here", READY)]),
    ];
    assert_eq!(of_service(ports, &slices), ["10.96.0.7:80/tcp 1:8080 2:9090", "10.96.0.7:53/udp refuse"]);
}

#[test]
fn hints_narrow_the_choice_if_every_endpoint_has_them_and_one_is_for_here() {
    let hinted = |hints: [Value; 2]| {
        let mut slice = slice(json!({"port": 80}), &[(1, "here", READY), (2, "there", READY)]);
        for (index, hints) in hints.into_iter().enumerate() {
            slice["endpoints"][index]["hints"] = hints;
        }
        of_service(json!({}), &[slice]).remove(0).replace("10.96.0.7:80/tcp ", "")
    };
    let meant = |node: &str, zone: &str| json!({"forNodes": [{"name": node}], "forZones": [{"name": zone}]});
    assert_eq!(hinted([meant("here", "a"), meant("there", "a")]), "1:80");
    assert_eq!(hinted([meant("yonder", "b"), meant("there", "a")]), "2:80");
    assert_eq!(hinted([meant("yonder", "b"), meant("there", "b")]), "1:80 2:80");
    assert_eq!(hinted([meant("here", "a"), json!({})]), "1:80 2:80");
}

#[test]
fn a_headless_service_has_no_rules() {
    assert_eq!(with(json!({"clusterIP": "None"}), &[(1, "here", READY)]), [""; 0]);
}

#[test]
fn host_ports_lead_to_a_live_pod_with_a_network_of_its_own() {
    let of_pod = |phase, host_network| {
        let ports = json!([
            {"containerPort": 80, "hostPort": 8000},
            {"containerPort": 81},
            {"containerPort": 82, "hostPort": 8002, "hostIP": "10.96.0.1"},
        ]);
        let spec = json!({"hostNetwork": host_network, "containers": [{"name": "main", "ports": ports}]});
        let pod = object!({"metadata": {}, "spec": spec, "status": {"phase": phase, "podIP": "10.244.0.1"}});
        describe(&host_port::rules(&pod, &site()))
    };
    assert_eq!(of_pod("Running", false), ["10.213.0.2:8000/tcp 1:80"]);
    assert_eq!(of_pod("Running", true), [""; 0]);
    assert_eq!(of_pod("Failed", false), [""; 0]);
}
