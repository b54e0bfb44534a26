use serde_json::json;

use super::addresses;
use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE};

fn service(spec: &str) -> Draft {
    Draft::create("Service", "spec: {ports: [{port: 80}]}", &format!("spec: {spec}"))
}

#[test]
fn defaults_follow_the_type() {
    let port = json!({"port": 80, "protocol": "TCP", "targetPort": 80});
    assert_eq!(
        service("{}").at("/spec"),
        json!({"type": "ClusterIP", "ports": [port], "sessionAffinity": "None", "internalTrafficPolicy": "Cluster"})
    );
    let balancer = service("{type: LoadBalancer, sessionAffinity: ClientIP}").at("/spec");
    assert_eq!(balancer["externalTrafficPolicy"], "Cluster");
    assert_eq!(balancer["allocateLoadBalancerNodePorts"], true);
    assert_eq!(balancer["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"], 10800);
    assert_eq!(service("{type: ExternalName}").at("/spec/internalTrafficPolicy"), json!(null));
}

#[test]
fn mistakes_are_named() {
    let cases: &[(&str, &[&str])] = &[
        ("{ports: null}", &["ports Required"]),
        ("{ports: null, clusterIP: None}", &[]),
        ("{type: Other}", &["type NotSupported"]),
        ("{type: NodePort, clusterIP: None}", &["clusterIPs[0] Invalid"]),
        ("{type: ExternalName, externalName: a.b.}", &[]),
        ("{type: ExternalName, clusterIP: None}", &["clusterIPs Forbidden", "externalName Required"]),
        ("{ports: [{port: 80}, {name: a, port: 80}]}", &["ports[0].name Required", "ports[1] Duplicate"]),
        ("{ports: [{port: 0, targetPort: a--b}]}", &["ports[0].port Invalid", "ports[0].targetPort Invalid"]),
        ("{ports: [{port: 80, nodePort: 30000}]}", &["ports[0].nodePort Forbidden"]),
        ("{selector: {a: '-'}, sessionAffinity: Other}", &["selector Invalid", "sessionAffinity NotSupported"]),
        ("{externalIPs: [192.0.2.1, 127.0.0.1]}", &["externalIPs[1] Invalid"]),
        (
            "{type: LoadBalancer, loadBalancerSourceRanges: [' 192.0.2.0/24', a]}",
            &["LoadBalancerSourceRanges[1] Invalid"],
        ),
        ("{loadBalancerClass: a}", &["loadBalancerClass Forbidden"]),
        (
            "{externalTrafficPolicy: Local, healthCheckNodePort: 30000}",
            &["externalTrafficPolicy Invalid", "healthCheckNodePort Invalid"],
        ),
    ];
    for (spec, expected) in cases {
        assert_eq!(service(spec).errors(), Vec::from_iter(expected.iter().map(|it| format!("spec.{it}"))), "{spec}");
    }
}

#[test]
fn an_ambiguous_address_is_refused() {
    for text in ["010.0.0.1", "::ffff:192.0.2.1", "0.0.0.0", "fe80::1", "224.0.0.1", "ff02::1"] {
        assert_eq!(addresses::external_ip(text).len(), 1, "{text}");
    }
    for text in ["192.0.2.1/24", "192.0.02.0/24", "10.0.0.0/08", "192.0.2.0"] {
        assert_eq!(addresses::range(text).len(), 1, "{text}");
    }
    assert_eq!([addresses::external_ip("2001:db8::1"), addresses::range("0.0.0.0/0")].concat(), NONE);
}

const BALANCER: &str = "{type: LoadBalancer, clusterIP: 10.96.0.9, externalTrafficPolicy: Local, \
    healthCheckNodePort: 30001, loadBalancerClass: a, ports: [{port: 80, nodePort: 30000}]}";

#[test]
fn an_update_keeps_what_it_leaves_out_and_drops_what_its_type_does_not_use() {
    let old = service(BALANCER);
    let bare = "spec: {clusterIP: null, clusterIPs: null, healthCheckNodePort: null, ports: [{port: 80}]}";
    assert_eq!(old.update(Part::Main, bare).0.at("/spec"), old.at("/spec"));

    let (alias, errors) = old.update(Part::Main, "spec: {type: ExternalName, externalName: a}");
    assert_eq!(errors, NONE);
    assert_eq!(alias.at("/spec"), service("{type: ExternalName, externalName: a}").at("/spec"));

    let (_, errors) =
        old.update(Part::Main, "spec: {clusterIP: None, loadBalancerClass: b, healthCheckNodePort: 30002}");
    assert_eq!(
        errors[..3],
        ["spec.clusterIPs[0] Invalid", "spec.loadBalancerClass Invalid", "spec.healthCheckNodePort Forbidden"]
    );
}

#[test]
fn only_a_load_balancer_has_ingress_points() {
    let status = "status: {loadBalancer: {ingress: [{hostname: b.example}, {ip: 192.0.2.1}]}}";
    assert_eq!(service("{}").update(Part::Status, status).1, ["status.loadBalancer.ingress Forbidden"]);

    let pending = service(BALANCER);
    assert_eq!(pending.cells()[1..5], ["LoadBalancer", "10.96.0.9", "<pending>", "80:30000/TCP"]);
    let (served, errors) = pending.update(Part::Status, status);
    assert_eq!((errors, &served.cells()[3]), (vec![], &json!("192.0.2.1,b.example")));
    assert_eq!(served.at("/status/loadBalancer/ingress/1/ipMode"), "VIP");
    assert_eq!(served.update(Part::Main, "spec: {type: NodePort}").0.at("/status"), json!({"loadBalancer": {}}));
}
