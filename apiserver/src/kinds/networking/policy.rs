//! NetworkPolicies: who may talk to some pods, and whom they may talk to.

use k8s_openapi::api::networking::v1::{IPBlock, NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{port_number, range};
use crate::kinds::parts::{Differs, generation};
use crate::kinds::table::{self, Printer};
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text, fill};
use crate::kinds::{Kind, workload};
use crate::validation::{Field, selector, syntax};

pub fn kind() -> Kind {
    Kind { short_names: vec!["netpol".into()], ..Kind::of::<NetworkPolicy>() }
}

impl Rules for NetworkPolicy {
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const STORED_ONLY: Option<&'static str> = Some("All traffic is allowed");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Pod-Selector", "The pods that it applies to.", |policy, _| {
            let pods = policy.spec.as_ref().and_then(|spec| spec.pod_selector.as_ref());
            table::or(pods.map(workload::selector_text).text(), "<none>")
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        let spec = self.spec.get_or_insert_default();
        let types: &[&str] = if spec.egress.is_some() { &["Ingress", "Egress"] } else { &["Ingress"] };
        spec.policy_types.get_or_insert_with(|| types.iter().map(|it| (*it).into()).collect());
        let incoming = spec.ingress.items_mut().iter_mut().flat_map(|rule| rule.ports.items_mut());
        let outgoing = spec.egress.items_mut().iter_mut().flat_map(|rule| rule.ports.items_mut());
        incoming.chain(outgoing).for_each(|port| fill(&mut port.protocol, "TCP"));
    }

    fn validate(&self, at: Field) {
        let (Some(spec), at) = (&self.spec, at.child("spec")) else { return };
        spec.pod_selector.iter().for_each(|pods| selector::validate(pods, at.child("podSelector")));
        for (at, rule) in at.each("ingress", spec.ingress.items()) {
            at.each("ports", rule.ports.items()).for_each(|(at, port)| validate_port(port, at));
            at.each("from", rule.from.items()).for_each(|(at, peer)| validate_peer(peer, at));
        }
        for (at, rule) in at.each("egress", spec.egress.items()) {
            at.each("ports", rule.ports.items()).for_each(|(at, port)| validate_port(port, at));
            at.each("to", rule.to.items()).for_each(|(at, peer)| validate_peer(peer, at));
        }
        let types = spec.policy_types.items();
        if types.len() > 2 {
            return at.child("policyTypes").invalid(types, "may not specify more than two policyTypes");
        }
        at.each("policyTypes", types).for_each(|(at, it)| at.one_of(it, &["Ingress", "Egress"]));
    }
}

fn validate_port(port: &NetworkPolicyPort, at: Field) {
    at.child("protocol").one_of_if_set(&port.protocol, &["TCP", "UDP", "SCTP"]);
    match &port.port {
        Some(IntOrString::Int(number)) => port_number(*number, at.child("port")),
        Some(IntOrString::String(name)) => at.child("port").follows(name, syntax::port_name),
        None => {}
    }
    let (Some(last), at) = (port.end_port, at.child("endPort")) else { return };
    match port.port {
        Some(IntOrString::Int(first)) if last < first => at.invalid(last, "must be greater than or equal to `port`"),
        Some(IntOrString::Int(_)) => port_number(last, at),
        Some(IntOrString::String(_)) => at.invalid(last, "may not be specified when `port` is non-numeric"),
        None => at.invalid(last, "may not be specified when `port` is not specified"),
    }
}

fn validate_peer(peer: &NetworkPolicyPeer, at: Field) {
    for (name, labels) in [("podSelector", &peer.pod_selector), ("namespaceSelector", &peer.namespace_selector)] {
        labels.iter().for_each(|labels| selector::validate(labels, at.child(name)));
    }
    peer.ip_block.iter().for_each(|block| validate_block(block, at.child("ipBlock")));
    match (peer.pod_selector.is_some() || peer.namespace_selector.is_some(), peer.ip_block.is_some()) {
        (false, false) => at.required("must specify a peer"),
        (true, true) => at.forbidden("may not specify both ipBlock and another peer"),
        _ => {}
    }
}

fn validate_block(block: &IPBlock, at: Field) {
    if !at.child("cidr").present(&block.cidr) {
        return;
    }
    let Some(whole) = range(&block.cidr, at.child("cidr")) else { return };
    for (at, text) in at.each("except", block.except.items()) {
        if range(text, at).is_some_and(|hole| !whole.contains(&hole) || hole.prefix_len() == whole.prefix_len()) {
            at.invalid(text, "must be a strict subset of `cidr`");
        }
    }
}
