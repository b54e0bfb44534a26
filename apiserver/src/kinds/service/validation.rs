//! The rules of a Service whose families are settled and whose values are allocated.

use std::collections::HashSet;
use std::net::IpAddr;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::spec::{HEADLESS, ServiceSpecExt};
use super::{TOPOLOGY_HINTS, TOPOLOGY_MODE, addresses};
use crate::kinds::zero::{Entries, Items, Text};
use crate::validation::{Field, metadata, syntax};

const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const ONLY_BALANCERS: &str = "may only be used when `type` is 'LoadBalancer'";
const LONGEST_AFFINITY: i32 = 24 * 60 * 60;

pub fn validate(service: &Service, root: Field) {
    if let (Some(mode), Some(hints)) = (service.annotation(TOPOLOGY_MODE), service.annotation(TOPOLOGY_HINTS))
        && mode != hints
    {
        let why = format!("must match annotations[{TOPOLOGY_HINTS}] when both are specified");
        root.child("metadata.annotations").key(TOPOLOGY_MODE).invalid(mode, why);
    }
    let (Some(spec), at) = (&service.spec, root.child("spec")) else { return };
    if spec.ports.is_none() && spec.needs_cluster_ip() && !spec.is_headless() {
        at.child("ports").required("");
    }
    if spec.needs_node_ports() && spec.is_headless() {
        let why = format!("may not be set to 'None' for {} services", spec.type_.text());
        at.child("clusterIPs").key("0").invalid(HEADLESS, why);
    } else if spec.is("ExternalName") {
        external_name(spec, at);
    }
    ports(spec.ports.items(), at);
    metadata::labels(spec.selector.entries(), at.child("selector"));
    affinity(spec, at);
    for (at, ip) in at.each("externalIPs", spec.external_ips.items()) {
        at.follows(ip, addresses::external_ip);
    }
    at.child("type").one_of(spec.type_.text(), &["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    ports_together(spec, at);
    source_ranges(service, spec, root);
    load_balancer(spec, at);
    traffic(spec, at);
}

fn external_name(spec: &ServiceSpec, at: Field) {
    let fields = [
        ("clusterIPs", spec.cluster_ips.is_some()),
        ("ipFamilies", spec.ip_families.is_some()),
        ("ipFamilyPolicy", spec.ip_family_policy.is_some()),
    ];
    for (name, _) in fields.into_iter().filter(|(_, is_set)| *is_set) {
        at.child(name).forbidden("may not be set for ExternalName services");
    }
    let name = spec.external_name.text();
    at.child("externalName").present_and_follows(name.strip_suffix('.').unwrap_or(name), syntax::dns_subdomain);
}

fn ports(ports: &[ServicePort], at: Field) {
    let mut names = HashSet::new();
    for (at, port) in at.each("ports", ports) {
        if let Some(name) = &port.name {
            at.child("name").follows(name, syntax::dns_label);
            at.child("name").unique(name.as_str(), &mut names);
        } else if ports.len() > 1 {
            at.child("name").required("");
        }
        at.child("port").within(Some(port.port), 1..=65535);
        at.child("protocol").one_of(port.protocol.text(), &["SCTP", "TCP", "UDP"]);
        match &port.target_port {
            Some(IntOrString::Int(number)) => at.child("targetPort").within(Some(*number), 1..=65535),
            Some(IntOrString::String(name)) => at.child("targetPort").follows(name, syntax::port_name),
            None => {}
        }
        at.child("appProtocol").follows_if_set(&port.app_protocol, syntax::qualified_name);
    }
}

fn ports_together(spec: &ServiceSpec, at: Field) {
    let (mut node_ports, mut numbers) = (HashSet::new(), HashSet::new());
    for (at, port) in at.each("ports", spec.ports.items()) {
        if let Some(number) = port.node_port {
            if spec.is("ClusterIP") {
                at.child("nodePort").forbidden("may not be used when `type` is 'ClusterIP'");
            }
            if !node_ports.insert((number, &port.protocol)) {
                at.child("nodePort").duplicate(number);
            }
        }
        if !numbers.insert((port.port, &port.protocol)) {
            at.duplicate(json!({"port": port.port, "protocol": port.protocol}));
        }
    }
}

fn affinity(spec: &ServiceSpec, at: Field) {
    at.child("sessionAffinity").one_of(spec.session_affinity.text(), &["ClientIP", "None"]);
    let timeout = spec.session_affinity_config.as_ref().and_then(|config| config.client_ip.as_ref()?.timeout_seconds);
    if let Some(seconds) = timeout.filter(|seconds| !(1..=LONGEST_AFFINITY).contains(seconds)) {
        let why = format!("must be greater than 0 and less than {LONGEST_AFFINITY}");
        at.child("sessionAffinityConfig.clientIP.timeoutSeconds").invalid(seconds, why);
    }
}

/// The field, or else the annotation that it replaced.
fn source_ranges(service: &Service, spec: &ServiceSpec, root: Field) {
    let only_balancers = |at: Field| {
        if !spec.is("LoadBalancer") {
            at.forbidden(ONLY_BALANCERS);
        }
    };
    if let Some(ranges) = &spec.load_balancer_source_ranges {
        // The capital is upstream's.
        let path = "spec.LoadBalancerSourceRanges";
        only_balancers(root.child(path));
        root.each(path, ranges).for_each(|(at, range)| at.follows(range.trim(), addresses::range));
    } else if let Some(ranges) = service.annotation(SOURCE_RANGES) {
        let annotations = root.child("metadata.annotations");
        let at = annotations.key(SOURCE_RANGES);
        only_balancers(at);
        if !ranges.trim().is_empty() {
            ranges.split(',').for_each(|range| at.follows(range.trim(), addresses::range));
        }
    }
}

fn load_balancer(spec: &ServiceSpec, at: Field) {
    if spec.is("LoadBalancer") {
        return at.child("loadBalancerClass").follows_if_set(&spec.load_balancer_class, syntax::qualified_name);
    }
    if spec.allocate_load_balancer_node_ports.is_some() {
        at.child("allocateLoadBalancerNodePorts").forbidden(ONLY_BALANCERS);
    }
    if spec.load_balancer_class.is_some() {
        at.child("loadBalancerClass").forbidden(ONLY_BALANCERS);
    }
}

fn traffic(spec: &ServiceSpec, at: Field) {
    if spec.is_reachable_from_outside() {
        at.child("externalTrafficPolicy").one_of_if_set(&spec.external_traffic_policy, &["Cluster", "Local"]);
    } else if let Some(policy) = &spec.external_traffic_policy {
        at.child("externalTrafficPolicy").invalid(policy, "may only be set for externally-accessible services");
    }
    if let Some(port) = spec.health_check_node_port.filter(|_| !spec.needs_health_check()) {
        let why = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'";
        at.child("healthCheckNodePort").invalid(port, why);
    }
    at.child("internalTrafficPolicy").one_of_if_set(&spec.internal_traffic_policy, &["Cluster", "Local"]);
    let distributions = ["PreferClose", "PreferSameZone", "PreferSameNode"];
    at.child("trafficDistribution").one_of_if_set(&spec.traffic_distribution, &distributions);
}

pub fn status(service: &Service, at: Field) {
    let Some(points) = service.status.as_ref().and_then(|it| it.load_balancer.as_ref()?.ingress.as_ref()) else {
        return;
    };
    if !service.spec.iter().any(|spec| spec.is("LoadBalancer")) {
        return at.child("loadBalancer.ingress").forbidden("may only be used when `spec.type` is 'LoadBalancer'");
    }
    for (at, point) in at.each("loadBalancer.ingress", points) {
        at.child("ip").follows_if_set(&point.ip, addresses::ip);
        if point.ip.is_some() {
            at.child("ipMode").one_of_if_set(&point.ip_mode, &["Proxy", "VIP"]);
        } else if point.ip_mode.is_some() {
            at.child("ipMode").forbidden("may not be specified when `ip` is not set");
        }
        at.child("hostname").follows_if_set(&point.hostname, syntax::dns_subdomain);
        if point.hostname.text().parse::<IpAddr>().is_ok() {
            at.child("hostname").invalid(&point.hostname, "must be a DNS name, not an IP address");
        }
    }
}
