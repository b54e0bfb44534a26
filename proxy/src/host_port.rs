//! The rules for one pod's host ports.

use std::net::{Ipv4Addr, SocketAddrV4};

use coracle_api::PodExt;
use coracle_api::resources::is_sidecar;
use k8s_openapi::api::core::v1::{ContainerPort, Pod};

use crate::Site;
use crate::rule::{Balance, Frontend, Precedence, Protocol, Rule, Rules, port_number};

/// A host port leads to its pod whether or not that is ready.
pub fn rules(pod: &Pod, site: &Site) -> Rules {
    let listens_on_node = pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true));
    let address = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    let Some(address) = address.filter(|_| !listens_on_node && !pod.is_finished()) else { return Rules::new() };
    let sidecars = pod.init_containers().iter().filter(|container| is_sidecar(container));
    let ports = pod.containers().iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
    ports.filter_map(|port| rule(port, address, site.address)).collect()
}

fn rule(port: &ContainerPort, pod: Ipv4Addr, node: Ipv4Addr) -> Option<(Frontend, Rule)> {
    let wanted = port.host_ip.as_ref().filter(|ip| !ip.is_empty()).map_or(Ok(node), |ip| ip.parse()).ok()?;
    // Any other address is not the node's to give away.
    if wanted != node && !wanted.is_unspecified() {
        return None;
    }
    let protocol = Protocol::parse(port.protocol.as_deref())?;
    let frontend = Frontend { address: node, protocol, port: port_number(port.host_port?)? };
    let endpoints = [SocketAddrV4::new(pod, port_number(port.container_port)?)].into();
    Some((frontend, Rule::new(Precedence::HostPort, Balance { endpoints, ..Balance::default() })))
}
