use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE, assert_mistakes};

const BACKEND: &str = "{service: {name: web, port: {number: 80}}}";

#[test]
fn an_ingress_needs_hosts_paths_and_backends_that_make_sense() {
    let route = |fields: &str| format!("spec: {{rules: [{{http: {{paths: [{{backend: {BACKEND}, {fields}}}]}}}}]}}");
    let cases = [
        ("spec: {defaultBackend: null}", "spec Invalid"),
        ("spec: {defaultBackend: {service: {port: {name: http}}}}", "spec.defaultBackend Invalid"),
        ("spec: {defaultBackend: {service: {port: null}}}", "spec.defaultBackend Required"),
        ("spec: {rules: [{host: 10.0.0.1}]}", "spec.rules[0].host Invalid"),
        ("spec: {tls: [{hosts: ['*.a.b', 'a.*.b']}]}", "spec.tls[0].hosts[1] Invalid"),
        (&route("path: /"), "spec.rules[0].http.paths[0].pathType Required"),
        (&route("path: /a/.., pathType: Prefix"), "spec.rules[0].http.paths[0].path Invalid"),
        (
            "{metadata: {annotations: {kubernetes.io/ingress.class: a}}, spec: {ingressClassName: b}}",
            "annotations.kubernetes.io/ingress.class Invalid",
        ),
    ];
    assert_mistakes("Ingress", &format!("spec: {{defaultBackend: {BACKEND}}}"), &cases);
}

#[test]
fn an_ingress_shows_its_first_hosts_and_the_addresses_in_its_status() {
    let ingress =
        Draft::create("Ingress", "spec: {rules: [{host: a}, {host: b}, {host: c}, {host: d}], tls: [{}]}", "{}");
    let status = "{spec: null, status: {loadBalancer: {ingress: [{hostname: lb}, {ip: 10.0.0.1}]}}}";
    let (served, errors) = ingress.update(Part::Status, status);
    assert_eq!((errors.len(), served.at("/metadata/generation")), (0, json!(1)));
    assert_eq!(served.cells(), ["web", "<none>", "a,b,c + 1 more...", "10.0.0.1,lb", "80, 443", "90s"]);
    let errors = ingress.update(Part::Status, "status: {loadBalancer: {ingress: [{ip: lb}]}}").1;
    assert_eq!(errors, ["status.loadBalancer.ingress[0].ip Invalid"]);
}

#[test]
fn an_ingress_class_keeps_its_controller() {
    let manifest = "spec: {controller: example.com/proxy, parameters: {apiGroup: a.b, kind: Config, name: c}}";
    let cases = [
        ("spec: {controller: proxy}", "spec.controller Invalid"),
        ("spec: {parameters: {namespace: a}}", "spec.parameters.namespace Forbidden"),
        ("spec: {parameters: {scope: Namespace}}", "spec.parameters.namespace Required"),
    ];
    assert_mistakes("IngressClass", manifest, &cases);
    let class = Draft::create("IngressClass", manifest, "{}");
    assert_eq!(class.cells(), ["web", "example.com/proxy", "Config.a.b/c", "90s"]);
    assert_eq!(class.update(Part::Main, "spec: {controller: example.com/other}").1, ["spec.controller Invalid"]);
}

#[test]
fn a_policy_applies_to_the_directions_that_it_has_rules_for() {
    let policy = Draft::create("NetworkPolicy", "spec: {egress: [{ports: [{port: 53}]}]}", "{}");
    assert_eq!(policy.at("/spec/policyTypes"), json!(["Ingress", "Egress"]));
    assert_eq!(policy.at("/spec/egress/0/ports/0/protocol"), "TCP");
    let block = |block: &str| format!("spec: {{egress: [{{to: [{{ipBlock: {block}}}]}}]}}");
    let cases = [
        ("spec: {ingress: [{from: [{}]}]}", "spec.ingress[0].from[0] Required"),
        ("spec: {ingress: [{ports: [{port: 90, endPort: 80}]}]}", "spec.ingress[0].ports[0].endPort Invalid"),
        ("spec: {policyTypes: [Both]}", "spec.policyTypes[0] NotSupported"),
        (&block("{cidr: 10.0.0.1/8}"), "spec.egress[0].to[0].ipBlock.cidr Invalid"),
        (
            &block("{cidr: 10.0.0.0/8, except: [10.1.0.0/16, 10.0.0.0/8]}"),
            "spec.egress[0].to[0].ipBlock.except[1] Invalid",
        ),
    ];
    assert_mistakes("NetworkPolicy", "{}", &cases);
}

#[test]
fn an_address_is_named_canonically_and_keeps_its_parent() {
    let manifest = "{metadata: {name: 'fd00::1'}, spec: {parentRef: {resource: services, namespace: a, name: b}}}";
    let cases = [("metadata: {name: 'fd00:0::1'}", "metadata.name Invalid"), ("spec: null", "spec.parentRef Required")];
    assert_mistakes("IPAddress", manifest, &cases);
    let address = Draft::create("IPAddress", manifest, "{}");
    assert_eq!(address.cells(), ["fd00::1", "services/a/b", "90s"]);
    assert_eq!(address.update(Part::Main, "spec: {parentRef: {name: c}}").1, ["spec.parentRef Invalid"]);
}

#[test]
fn a_service_range_can_only_gain_the_other_family() {
    let range = Draft::create("ServiceCIDR", "spec: {cidrs: [10.0.0.0/24]}", "{}");
    let errors = |ranges: &str| range.update(Part::Main, &format!("spec: {{cidrs: [{ranges}]}}")).1;
    assert_eq!(errors("10.0.0.0/24, 'fd00::/64'"), NONE);
    assert_eq!(errors("10.0.0.0/24, 10.0.1.0/24"), ["spec.cidrs Invalid"]);
    assert_eq!(errors("10.0.1.0/24"), ["spec.cidrs[0] Invalid"]);
}
