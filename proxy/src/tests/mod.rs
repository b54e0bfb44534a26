mod rules;
mod table;

use std::sync::Arc;

use serde_json::json;

use crate::conntrack::{self, Destinations};
use crate::rule::{Frontend, Protocol};
use crate::{Site, parse_delay, pod_routes};

fn site() -> Site {
    let (pods, services) = ("10.244.0.0/16".parse().unwrap(), "10.96.0.0/12".parse().unwrap());
    Site { node: "here".into(), address: [10, 213, 0, 2].into(), pods, services }
}

macro_rules! object {
    ($($json:tt)+) => { serde_json::from_value(serde_json::json!($($json)+)).unwrap() };
}
use object;

#[test]
fn only_other_nodes_ranges_within_the_clusters_are_routed() {
    let node = |name, range, address| {
        let status = json!({"addresses": [{"type": "InternalIP", "address": address}]});
        Arc::new(object!({"metadata": {"name": name}, "spec": {"podCIDR": range}, "status": status}))
    };
    let nodes = [
        node("here", "10.244.0.0/24", "10.213.0.2"),
        node("there", "10.244.1.0/24", "10.213.0.3"),
        node("greedy", "0.0.0.0/0", "10.213.0.4"),
        node("new", "", "10.213.0.5"),
    ];
    assert_eq!(format!("{:?}", pod_routes::wanted(&nodes, &site())), "{10.244.1.0/24: 10.213.0.3}");
}

#[test]
fn a_flow_is_stale_unless_it_leads_to_an_endpoint() {
    let line = |to: &str, from: &str| {
        format!(
            "udp      17 29 src=10.244.0.9 dst={to} sport=4000 dport=53 [UNREPLIED] \
             src={from} dst=10.244.0.9 sport=5353 dport=4000 mark=0 use=1\n"
        )
    };
    let flows = [("10.96.0.7", "10.244.1.2"), ("10.96.0.7", "10.244.1.3"), ("10.96.0.8", "10.244.1.4")];
    let listing = flows.map(|(to, from)| line(to, from)).concat() + "nonsense\n";
    let frontend = Frontend { address: [10, 96, 0, 7].into(), protocol: Protocol::Udp, port: 53 };
    let destinations = Destinations::from([(frontend, ["10.244.1.2:5353".parse().unwrap()].into())]);
    assert_eq!(conntrack::stale(&listing, &destinations), [(frontend, "10.244.1.3:5353".parse().unwrap())].into());
}

#[test]
fn a_delay_has_a_unit_and_a_limit() {
    assert_eq!(parse_delay("1500ms").unwrap().as_millis(), 1500);
    assert!(parse_delay("2h").unwrap_err().contains("1h"));
    assert!(parse_delay("2").unwrap_err().contains("unit"));
}
