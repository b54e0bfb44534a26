//! A pod as one of a Service's endpoints.

use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::resources::is_sidecar;
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{ObjectReference, Pod, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::ServiceExt;

/// One of a Service's ports, under the number that it has at an endpoint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub name: Option<String>,
    pub number: i32,
    pub protocol: Option<String>,
    pub app_protocol: Option<String>,
}

pub struct Backend<'a> {
    pub pod: &'a Pod,
    pub ip: IpAddr,
    pub ports: Vec<Port>,
    /// Its name within the Service's domain, if it has asked for one.
    pub hostname: Option<String>,
    /// Whether new connections should go to it.
    pub is_ready: bool,
}

/// Those of the selected `pods` that have an address of `family`, and may still be running.
pub fn backends<'a>(service: &Service, pods: &'a [Arc<Pod>], family: &str) -> Vec<Backend<'a>> {
    let backend = |pod: &'a Arc<Pod>| {
        let spec = pod.spec.as_ref().filter(|_| !pod.is_finished())?;
        Some(Backend {
            pod,
            ip: addresses(pod).into_iter().find(|ip| family_of(*ip) == family)?,
            ports: service.ports().iter().filter_map(|port| resolve(port, pod)).collect(),
            hostname: spec.hostname.clone().filter(|_| spec.subdomain.as_deref() == Some(service.name())),
            is_ready: service.publishes_unready() || (pod.is_ready() && !pod.is_terminating()),
        })
    };
    pods.iter().filter_map(backend).collect()
}

/// Whether an update could change what any Service lists. Most, such as a new restart count, cannot.
pub fn differs(old: &Pod, new: &Pod) -> bool {
    let state = |pod: &Pod| (pod.is_ready(), pod.is_terminating(), pod.is_finished(), addresses(pod));
    state(old) != state(new) || old.labels() != new.labels() || old.node_name() != new.node_name()
}

pub fn family_of(ip: IpAddr) -> &'static str {
    if ip.is_ipv4() { "IPv4" } else { "IPv6" }
}

fn addresses(pod: &Pod) -> Vec<IpAddr> {
    let Some(status) = &pod.status else { return Vec::new() };
    let texts = status.pod_ip.iter().chain(status.pod_ips.iter().flatten().map(|it| &it.ip));
    texts.filter_map(|text| text.parse::<IpAddr>().ok()).map(|ip| ip.to_canonical()).filter(is_routable).collect()
}

/// The server refuses any other address, and with it the rest of its slice.
fn is_routable(ip: &IpAddr) -> bool {
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    !(is_link_local || ip.is_loopback() || ip.is_unspecified() || ip.is_multicast())
}

/// None if the target is a name that the pod does not have for that protocol.
fn resolve(port: &ServicePort, pod: &Pod) -> Option<Port> {
    let number = match &port.target_port {
        None => port.port,
        Some(IntOrString::Int(number)) => *number,
        Some(IntOrString::String(name)) => {
            let running = pod.containers().iter().chain(pod.init_containers().iter().filter(|it| is_sidecar(it)));
            let mut declared = running.flat_map(|container| container.ports.iter().flatten());
            declared.find(|it| it.name.as_ref() == Some(name) && it.protocol == port.protocol)?.container_port
        }
    };
    Some(Port {
        name: port.name.clone(),
        number,
        protocol: port.protocol.clone(),
        app_protocol: port.app_protocol.clone(),
    })
}

impl Backend<'_> {
    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            kind: Some("Pod".to_owned()),
            namespace: self.pod.metadata.namespace.clone(),
            name: self.pod.metadata.name.clone(),
            uid: self.pod.metadata.uid.clone(),
            ..ObjectReference::default()
        }
    }
}
