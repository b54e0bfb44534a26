//! The rules that one Service needs on one node.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use coracle_api::ObjectExt;
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use crate::Site;
use crate::rule::{Balance, Frontend, Manner, Precedence, Protocol, Rule, Rules, port_number};

/// Marks a Service as some other proxy's.
const PROXY_NAME_LABEL: &str = "service.kubernetes.io/service-proxy-name";
const DEFAULT_AFFINITY_SECONDS: u32 = 10_800;

struct Endpoint {
    address: SocketAddrV4,
    is_local: bool,
    is_ready: bool,
    /// Terminating, but still passing its readiness probe.
    is_draining: bool,
    /// Whether its hints name this node, if they name any.
    is_for_node: Option<bool>,
    is_for_zone: Option<bool>,
}

pub fn rules(service: &Service, slices: &[Arc<EndpointSlice>], site: &Site, zone: Option<&str>) -> Rules {
    let mut rules = Rules::new();
    let Some(spec) = service.spec.as_ref().filter(|_| service.label(PROXY_NAME_LABEL).is_none()) else { return rules };
    // A headless or ExternalName Service is only a name.
    let Some(cluster_ip) = spec.cluster_ip.as_ref().and_then(|ip| ip.parse().ok()) else { return rules };
    let (affinity, named) = (affinity(spec), Precedence::Named { created: service.created().as_second() });

    for port in spec.ports.iter().flatten() {
        let Some(protocol) = Protocol::parse(port.protocol.as_deref()) else { continue };
        let endpoints = endpoints(port, slices, &site.node, zone);
        let anywhere = Balance {
            endpoints: hinted(&endpoints).unwrap_or_else(|| usable(endpoints.iter())),
            manner: Manner { affinity, ..Manner::default() },
        };
        let here = Balance {
            endpoints: usable(endpoints.iter().filter(|endpoint| endpoint.is_local)),
            manner: Manner { silent: !anywhere.endpoints.is_empty(), ..anywhere.manner.clone() },
        };
        let external = |precedence, sources: Option<Vec<Ipv4Net>>| {
            let like = |balance: &Balance, masquerade| Balance {
                endpoints: balance.endpoints.clone(),
                manner: Manner { masquerade, sources: sources.clone(), ..balance.manner.clone() },
            };
            let keeps_source = is_local(&spec.external_traffic_policy);
            let from_outside = keeps_source.then(|| like(&here, false));
            Rule { precedence, balance: like(&anywhere, !keeps_source), from_outside }
        };
        let mut open = |address, number: i32, rule: Rule| {
            let Some(port) = port_number(number) else { return };
            rules.entry(Frontend { address, protocol, port }).or_insert(rule);
        };

        let internal = if is_local(&spec.internal_traffic_policy) { &here } else { &anywhere };
        open(cluster_ip, port.port, Rule::new(Precedence::Allocated, internal.clone()));
        if let Some(node_port) = port.node_port {
            open(site.address, node_port, external(Precedence::Allocated, None));
        }
        for address in load_balancer_addresses(service) {
            open(address, port.port, external(named, source_ranges(spec)));
        }
        for address in spec.external_ips.iter().flatten().filter_map(|ip| ip.parse().ok()) {
            open(address, port.port, external(named, None));
        }
    }
    rules
}

/// The ready ones that are meant for this node, or else for its zone. Hints count only if all ready ones have them.
fn hinted(endpoints: &[Endpoint]) -> Option<BTreeSet<SocketAddrV4>> {
    let ready = || endpoints.iter().filter(|endpoint| endpoint.is_ready);
    let meant = |hint: fn(&Endpoint) -> Option<bool>| {
        let meant: BTreeSet<_> = ready().filter(|it| hint(it) == Some(true)).map(|it| it.address).collect();
        (!meant.is_empty() && ready().all(|it| hint(it).is_some())).then_some(meant)
    };
    meant(|endpoint| endpoint.is_for_node).or_else(|| meant(|endpoint| endpoint.is_for_zone))
}

/// The ready ones. Without any, one that is shutting down is better than none.
fn usable<'a>(endpoints: impl Iterator<Item = &'a Endpoint>) -> BTreeSet<SocketAddrV4> {
    let serving = endpoints.filter(|endpoint| endpoint.is_ready || endpoint.is_draining);
    let (ready, draining): (Vec<_>, Vec<_>) = serving.partition(|endpoint| endpoint.is_ready);
    let chosen = if ready.is_empty() { draining } else { ready };
    chosen.into_iter().map(|endpoint| endpoint.address).collect()
}

fn endpoints(port: &ServicePort, slices: &[Arc<EndpointSlice>], node: &str, zone: Option<&str>) -> Vec<Endpoint> {
    let mut found = Vec::new();
    for slice in slices.iter().filter(|slice| slice.address_type == "IPv4") {
        let Some(number) = target_port(port, slice) else { continue };
        found.extend(slice.endpoints.iter().flatten().filter_map(|endpoint| {
            let conditions = endpoint.conditions.clone().unwrap_or_default();
            let hints = endpoint.hints.as_ref();
            let nodes = hints.and_then(|hints| hints.for_nodes.as_ref()).filter(|nodes| !nodes.is_empty());
            let zones = hints.and_then(|hints| hints.for_zones.as_ref()).filter(|zones| !zones.is_empty());
            Some(Endpoint {
                address: SocketAddrV4::new(endpoint.addresses.first()?.parse().ok()?, number),
                is_local: endpoint.node_name.as_deref() == Some(node),
                is_ready: conditions.ready.unwrap_or(true),
                is_draining: conditions.serving.unwrap_or(true) && conditions.terminating.unwrap_or(false),
                is_for_node: nodes.map(|nodes| nodes.iter().any(|it| it.name == node)),
                is_for_zone: zones.map(|zones| zones.iter().any(|it| Some(it.name.as_str()) == zone)),
            })
        }));
    }
    found
}

/// A named port may have another number in each slice.
fn target_port(port: &ServicePort, slice: &EndpointSlice) -> Option<u16> {
    let target = slice.ports.iter().flatten().find(|target| {
        target.name.as_deref().unwrap_or_default() == port.name.as_deref().unwrap_or_default()
            && Protocol::parse(target.protocol.as_deref()) == Protocol::parse(port.protocol.as_deref())
    });
    port_number(target?.port?)
}

fn is_local(policy: &Option<String>) -> bool {
    policy.as_deref() == Some("Local")
}

fn affinity(spec: &ServiceSpec) -> Option<u32> {
    let given = spec.session_affinity_config.as_ref().and_then(|config| config.client_ip.as_ref()?.timeout_seconds);
    let seconds = given.and_then(|seconds| u32::try_from(seconds).ok()).filter(|seconds| *seconds != 0);
    (spec.session_affinity.as_deref() == Some("ClientIP")).then(|| seconds.unwrap_or(DEFAULT_AFFINITY_SECONDS))
}

/// One whose mode is `Proxy` wants to see the traffic itself.
fn load_balancer_addresses(service: &Service) -> impl Iterator<Item = Ipv4Addr> {
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    let direct = ingress.into_iter().flatten().filter(|ingress| ingress.ip_mode.as_deref() != Some("Proxy"));
    direct.filter_map(|ingress| ingress.ip.as_ref()?.parse().ok())
}

/// Merged, since nftables refuses ranges that overlap.
fn source_ranges(spec: &ServiceSpec) -> Option<Vec<Ipv4Net>> {
    let listed = spec.load_balancer_source_ranges.as_ref().filter(|listed| !listed.is_empty())?;
    Some(Ipv4Net::aggregate(&listed.iter().filter_map(|range| range.trim().parse().ok()).collect()))
}
