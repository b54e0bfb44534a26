//! Endpoints: all of a Service's addresses in one object, which has the Service's name.

use k8s_openapi::api::core::v1::{EndpointAddress, EndpointSubset, Endpoints};
use serde_json::Value;

use super::{PROTOCOLS, abridged};
use crate::kinds::Kind;
use crate::kinds::service::addresses;
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text, fill};
use crate::validation::{Field, syntax};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ep".into()],
        create_on_update: true,
        deprecation: Some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"),
        ..Kind::of::<Endpoints>()
    }
}

impl Rules for Endpoints {
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Endpoints", "Its ready addresses, at each port.", |endpoints, _| {
            destinations(endpoints.subsets.items())
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        for port in self.subsets.items_mut().iter_mut().flat_map(|subset| subset.ports.items_mut()) {
            fill(&mut port.protocol, "TCP");
        }
    }

    fn validate(&self, at: Field) {
        at.each("subsets", self.subsets.items()).for_each(|(at, subset)| validate_subset(subset, at));
    }
}

fn validate_subset(subset: &EndpointSubset, at: Field) {
    let (ready, unready) = (subset.addresses.items(), subset.not_ready_addresses.items());
    if ready.is_empty() && unready.is_empty() {
        at.required("must specify `addresses` or `notReadyAddresses`");
    }
    for (at, address) in at.each("addresses", ready).chain(at.each("notReadyAddresses", unready)) {
        at.child("hostname").follows_if_set(&address.hostname, syntax::dns_label);
        at.child("nodeName").follows_if_set(&address.node_name, syntax::dns_subdomain);
        at.child("ip").follows(&address.ip, addresses::external_ip);
    }
    for (at, port) in at.each("ports", subset.ports.items()) {
        if port.name.is_none() && subset.ports.items().len() > 1 {
            at.child("name").required("");
        }
        at.child("name").follows_if_set(&port.name, syntax::dns_label);
        at.child("port").within(Some(port.port), 1..=65535);
        at.child("protocol").one_of(port.protocol.text(), &PROTOCOLS);
        at.child("appProtocol").follows_if_set(&port.app_protocol, syntax::qualified_name);
    }
}

fn destinations(subsets: &[EndpointSubset]) -> Value {
    // Counted rather than listed: there can be thousands of ports for each of thousands of addresses.
    let count = subsets.iter().map(|it| it.addresses.items().len().saturating_mul(it.ports.items().len().max(1)));
    let all = subsets.iter().flat_map(|subset| {
        let ports = subset.ports.items().iter().map(|port| Some(port.port));
        let ports = ports.chain(subset.ports.items().is_empty().then_some(None));
        ports.flat_map(move |port| subset.addresses.items().iter().map(move |address| destination(address, port)))
    });
    abridged(all, count.fold(0, usize::saturating_add), if subsets.is_empty() { "<none>" } else { "" })
}

fn destination(EndpointAddress { ip, .. }: &EndpointAddress, port: Option<i32>) -> String {
    match port {
        None => ip.clone(),
        Some(port) if ip.contains(':') => format!("[{ip}]:{port}"),
        Some(port) => format!("{ip}:{port}"),
    }
}
