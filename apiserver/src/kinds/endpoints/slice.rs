//! EndpointSlices: some of a Service's endpoints, which share their ports and their type of address.

use std::collections::HashSet;
use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort, EndpointSlice};

use super::{PROTOCOLS, abridged};
use crate::kinds::parts::{Differs, generation};
use crate::kinds::service::addresses;
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text, fill};
use crate::kinds::{Kind, Part};
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

const MAX_ENDPOINTS: usize = 1000;
const MAX_PORTS: usize = 20_000;
const MAX_ADDRESSES: usize = 100;
const MAX_HINTS: usize = 8;

pub fn kind() -> Kind {
    Kind::of::<EndpointSlice>()
}

impl Rules for EndpointSlice {
    // The labels count, since they say whose endpoints these are.
    const GENERATION: Option<Differs<Self>> = generation!(endpoints, ports, metadata.labels);
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("AddressType", "The type of its addresses.", |slice, _| {
            slice.address_type.as_str().into()
        }),
        Printer::<Self>::text("Ports", "The ports of each endpoint.", |slice, _| {
            let show = |it: &EndpointPort| it.port.map_or_else(|| it.name.text().to_owned(), |port| port.to_string());
            abridged(slice.ports.items().iter().map(show), slice.ports.items().len(), "<unset>")
        }),
        Printer::<Self>::text("Endpoints", "Its addresses, ready or not.", |slice, _| {
            let all = slice.endpoints.items().iter().flat_map(|endpoint| &endpoint.addresses);
            abridged(all.clone().cloned(), all.count(), "<unset>")
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        for port in self.ports.items_mut() {
            fill(&mut port.name, "");
            fill(&mut port.protocol, "TCP");
        }
        for endpoint in self.endpoints.items_mut() {
            endpoint.conditions.get_or_insert_default();
            // Only the beta API could write it.
            endpoint.deprecated_topology = None;
        }
    }

    fn validate(&self, at: Field) {
        at.child("addressType").present_and_one_of(&self.address_type, &["FQDN", "IPv4", "IPv6"]);
        at.child("ports").max_items(self.ports.items().len(), MAX_PORTS);
        let mut names = HashSet::new();
        for (at, port) in at.each("ports", self.ports.items()) {
            if !port.name.text().is_empty() {
                at.child("name").follows(port.name.text(), syntax::dns_label);
            }
            at.child("name").unique(port.name.text(), &mut names);
            at.child("protocol").one_of(port.protocol.text(), &PROTOCOLS);
            at.child("appProtocol").follows_if_set(&port.app_protocol, syntax::qualified_name);
        }
        at.child("endpoints").max_items(self.endpoints.items().len(), MAX_ENDPOINTS);
        for (at, endpoint) in at.each("endpoints", self.endpoints.items()) {
            validate_addresses(&endpoint.addresses, &self.address_type, at);
            validate_place(endpoint, at);
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        at.child("addressType").immutable(&self.address_type, &old.address_type);
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let is_deprecated = old.is_none() && self.address_type == "FQDN";
        Vec::from_iter(is_deprecated.then(|| "spec.addressType: FQDN endpoints are deprecated".to_owned()))
    }
}

fn validate_addresses(list: &[String], address_type: &str, endpoint_at: Field) {
    let list_at = endpoint_at.child("addresses");
    if list.is_empty() {
        list_at.required("must contain at least 1 address");
    }
    list_at.max_items(list.len(), MAX_ADDRESSES);
    for (at, address) in endpoint_at.each("addresses", list) {
        match (address_type, address.parse::<IpAddr>()) {
            ("FQDN", _) => at.present_and_follows(address, domain),
            ("IPv4", Ok(IpAddr::V6(_))) | ("IPv6", Ok(IpAddr::V4(_))) => {
                list_at.invalid(address, format!("must be an {address_type} address"));
            }
            ("IPv6", Ok(ip)) if ip.to_string() != *address => {
                at.invalid(address, format!("must be in canonical form (\"{ip}\")"));
            }
            ("IPv4" | "IPv6", _) => at.follows(address, addresses::external_ip),
            _ => {}
        }
    }
}

fn domain(text: &str) -> Vec<String> {
    let name = text.strip_suffix('.').unwrap_or(text);
    let problems = syntax::dns_subdomain(name);
    if !problems.is_empty() {
        problems
    } else if name.contains('.') {
        name.split('.').flat_map(syntax::dns_label).collect()
    } else {
        vec!["should be a domain with at least two segments separated by dots".into()]
    }
}

fn validate_place(endpoint: &Endpoint, at: Field) {
    at.child("nodeName").follows_if_set(&endpoint.node_name, syntax::dns_subdomain);
    at.child("hostname").follows_if_set(&endpoint.hostname, syntax::dns_label);
    let Some(hints) = &endpoint.hints else { return };
    let check = |field: &str, names: Vec<&str>, rule: Rule| {
        at.child(field).max_items(names.len(), MAX_HINTS);
        let mut seen = HashSet::new();
        for (at, name) in at.each(field, &names) {
            at.child("name").unique(*name, &mut seen);
            at.child("name").follows(name, rule);
        }
    };
    check("hints.forZones", hints.for_zones.items().iter().map(|it| it.name.as_str()).collect(), syntax::label_value);
    check("hints.forNodes", hints.for_nodes.items().iter().map(|it| it.name.as_str()).collect(), syntax::dns_subdomain);
}
