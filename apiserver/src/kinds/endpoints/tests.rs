use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE};

fn slice(patch: &str) -> Draft {
    Draft::create("EndpointSlice", "addressType: IPv4", patch)
}

fn endpoints(subsets: &str) -> Draft {
    Draft::create("Endpoints", "{}", &format!("subsets: {subsets}"))
}

#[test]
fn mistakes_in_a_slice_are_named() {
    let too_many = json!({"endpoints": vec![json!({"addresses": ["10.0.0.1"]}); 1001]}).to_string();
    let cases: &[(&str, &[&str])] = &[
        ("{endpoints: [{addresses: [10.0.0.1], hostname: a}], ports: [{}, {name: a, port: 80}]}", &[]),
        ("addressType: null", &["addressType Required"]),
        ("addressType: IP", &["addressType NotSupported"]),
        ("ports: [{}, {protocol: X}]", &["ports[1].name Duplicate", "ports[1].protocol NotSupported"]),
        ("endpoints: [{}]", &["endpoints[0].addresses Required"]),
        ("endpoints: [{addresses: ['fd00::1']}]", &["endpoints[0].addresses Invalid"]),
        ("endpoints: [{addresses: [127.0.0.1]}]", &["endpoints[0].addresses[0] Invalid"]),
        (
            "{addressType: IPv6, endpoints: [{addresses: ['fd00::1', 'FD00::2']}]}",
            &["endpoints[0].addresses[1] Invalid"],
        ),
        ("{addressType: FQDN, endpoints: [{addresses: [a.b., a]}]}", &["endpoints[0].addresses[1] Invalid"]),
        (
            "endpoints: [{addresses: [10.0.0.1], hostname: a.b, hints: {forZones: [{name: a}, {name: a}]}}]",
            &["endpoints[0].hostname Invalid", "endpoints[0].hints.forZones[1].name Duplicate"],
        ),
        (&too_many, &["endpoints TooMany"]),
    ];
    for (patch, expected) in cases {
        assert_eq!(slice(patch).errors(), *expected, "{patch}");
    }
}

#[test]
fn a_slice_has_defaults_a_generation_and_a_fixed_address_type() {
    let draft = slice("ports: [{port: 80}]");
    assert_eq!(draft.at("/ports"), json!([{"name": "", "port": 80, "protocol": "TCP"}]));
    for (patch, generation) in
        [("metadata: {annotations: {a: b}}", 1), ("metadata: {labels: {a: b}}", 2), ("ports: null", 2)]
    {
        let (updated, errors) = draft.update(Part::Main, patch);
        assert_eq!(errors, NONE);
        assert_eq!(updated.at("/metadata/generation"), generation, "{patch}");
    }
    assert_eq!(draft.update(Part::Main, "addressType: IPv6").1, ["addressType Invalid"]);
}

#[test]
fn mistakes_in_endpoints_are_named() {
    let cases: &[(&str, &[&str])] = &[
        ("[{notReadyAddresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]", &[]),
        ("[{ports: [{port: 80}]}]", &["subsets[0] Required"]),
        ("[{notReadyAddresses: [{ip: 0.0.0.0}]}]", &["subsets[0].notReadyAddresses[0].ip Invalid"]),
        (
            "[{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}, {name: a}]}]",
            &["subsets[0].ports[0].name Required", "subsets[0].ports[1].port Invalid"],
        ),
    ];
    for (subsets, expected) in cases {
        assert_eq!(endpoints(subsets).errors(), *expected, "{subsets}");
    }
}

#[test]
fn cells_show_three_items_and_count_the_rest() {
    assert_eq!(slice("{}").cells()[1..4], ["IPv4", "<unset>", "<unset>"]);
    let full = slice("{ports: [{port: 80}, {name: a}], endpoints: [{addresses: [a, b]}, {addresses: [c, d]}]}");
    assert_eq!(full.cells()[2..4], ["80,a", "a,b,c + 1 more..."]);
    for (subsets, cell) in [
        ("null", "<none>"),
        ("[{notReadyAddresses: [{ip: a}]}]", ""),
        ("[{addresses: [{ip: a}, {ip: b}]}]", "a,b"),
        ("[{addresses: [{ip: a}, {ip: '::2'}], ports: [{port: 1}, {port: 2}]}]", "a:1,[::2]:1,a:2 + 1 more..."),
    ] {
        assert_eq!(endpoints(subsets).cells()[1], cell);
    }
}
