//! From `[SCHEME:]NAME[:PORT]` to where a request goes. Whoever writes an object's status or endpoints chooses its
//! address, so none that leads to the apiserver's own machine or link is accepted.

use std::net::IpAddr;

use axum::body::Body;
use axum::response::Response;
use http::Request;
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use rand::seq::SliceRandom;
use serde::de::DeserializeOwned;

use crate::error::{ApiError, Result};
use crate::kinds::zero::{Items, Text};
use crate::kubelets;
use crate::remote::{self, Endpoint, NoEndpoints, relay};
use crate::rest::target::Target;
use crate::server::Server;
use crate::store::Key;

pub enum Destination {
    Kubelet(Box<Node>),
    Port { endpoint: Endpoint, is_tls: bool },
}

#[derive(Debug, PartialEq, Eq)]
struct Named<'a> {
    is_tls: bool,
    name: &'a str,
    /// A number, the name of a Service's port, or empty.
    port: &'a str,
}

impl Destination {
    pub async fn find(server: &Server, target: &Target) -> Result<Self> {
        let kind = &target.resource.kind;
        let invalid = || ApiError::bad_request(format!("invalid {} request {:?}", kind.singular, target.name));
        let Named { is_tls, name, port } = Named::parse(&target.name).ok_or_else(invalid)?;
        let number = || (!port.is_empty()).then(|| port.parse::<u16>().map_err(|_| invalid())).transpose();
        let endpoint = match kind.plural.as_str() {
            "pods" => {
                let pod: Pod = read(server, target, name)?;
                let ports = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.ports.items());
                let first = ports.map(|port| port.container_port).find_map(|port| port.try_into().ok());
                let port = number()?.or(first).unwrap_or(if is_tls { 443 } else { 80 });
                let address = addresses(&pod).next().filter(|&address| is_allowed(address));
                Endpoint::at(address.ok_or_else(not_allowed)?, port).in_pod(&pod)
            }
            "services" => behind(server, target, &read(server, target, name)?, port)?,
            _ => {
                let node: Node = read(server, target, name)?;
                let (host, own) = kubelets::address(&node)?;
                // A kubelet proves who it is, and so may be at any address.
                let Some(port) = number()?.filter(|&port| port != own) else { return Ok(Self::Kubelet(node.into())) };
                Endpoint::at(resolve(host).await?, port)
            }
        };
        Ok(Self::Port { endpoint, is_tls })
    }

    /// What the other server may call itself in a link.
    pub fn authority(&self) -> String {
        match self {
            Self::Kubelet(node) => {
                kubelets::address(node).map(|(host, port)| format!("{host}:{port}")).unwrap_or_default()
            }
            Self::Port { endpoint, .. } => endpoint.to_string(),
        }
    }

    pub async fn send(&self, server: &Server, request: Request<Body>) -> Result<Response> {
        let answer = match self {
            Self::Kubelet(node) => server.kubelets.pass_on(node, request).await,
            Self::Port { endpoint, is_tls } => remote::send_once(server, endpoint, *is_tls, request).await,
        };
        answer.map_err(relay::unreachable)
    }
}

impl<'a> Named<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (scheme, name, port) = match *Vec::from_iter(text.split(':')) {
            [name] => ("", name, ""),
            [name, port] => ("", name, port),
            [scheme @ ("" | "http" | "https"), name, port] => (scheme, name, port),
            _ => return None,
        };
        (!name.is_empty()).then_some(Self { is_tls: scheme == "https", name, port })
    }
}

fn read<K: DeserializeOwned>(server: &Server, target: &Target, name: &str) -> Result<K> {
    let found = server.read(&target.resource.key(&target.namespace, name));
    found.ok_or_else(|| ApiError::not_found(target.resource.subject(name)))
}

/// A ready endpoint at random, of those that are a pod in the Service's own namespace.
fn behind(server: &Server, target: &Target, service: &Service, port: &str) -> Result<Endpoint> {
    let (namespace, name) = (&target.namespace, service.metadata.name.text());
    let port_name = match port.parse::<i64>() {
        Ok(number) => {
            let mut ports = service.spec.iter().flat_map(|spec| spec.ports.items());
            let missing = || ApiError::unavailable(format!("no service port {number} found for service {name:?}"));
            ports.find(|own| i64::from(own.port) == number).ok_or_else(missing)?.name.text()
        }
        Err(_) => port,
    };
    let mut ready = remote::ready_endpoints(server, namespace, name, port_name).map_err(ApiError::internal)?;
    ready.shuffle(&mut rand::rng());
    let genuine = ready.iter().find_map(|(endpoint, port)| {
        let reference = endpoint.target_ref.as_ref().filter(|it| it.namespace.text() == namespace)?;
        let pod: Pod = server.read(&Key::new("pods", namespace, reference.name.text()))?;
        let address = endpoint.addresses.first()?.parse().ok().filter(|&address| is_allowed(address))?;
        let is_the_pods = addresses(&pod).any(|own| own == address);
        is_the_pods.then(|| Endpoint::at(address, *port).in_pod(&pod))
    });
    genuine.ok_or_else(|| ApiError::unavailable(NoEndpoints(target.name.clone())))
}

fn addresses(pod: &Pod) -> impl Iterator<Item = IpAddr> {
    let all = pod
        .status
        .iter()
        .flat_map(|status| status.pod_ip.iter().chain(status.pod_ips.items().iter().map(|address| &address.ip)));
    all.filter_map(|address| address.parse().ok())
}

/// The address that was judged is the one to dial, since a name may resolve to another the next time.
async fn resolve(host: &str) -> Result<IpAddr> {
    let found = tokio::net::lookup_host((host, 0)).await.map_err(relay::unreachable)?;
    let found = Vec::from_iter(found.map(|address| address.ip()));
    found.first().copied().filter(|_| found.iter().copied().all(is_allowed)).ok_or_else(not_allowed)
}

fn is_allowed(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_on_link = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_on_link || address.is_loopback() || address.is_unspecified() || address.is_multicast())
}

fn not_allowed() -> ApiError {
    ApiError::bad_request("address not allowed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_beyond_this_machine_and_its_link_is_allowed() {
        let allows = |address: &str| is_allowed(address.parse().unwrap());
        for address in ["10.244.1.2", "192.0.2.1", "fd00::1", "2001:db8::1", "::ffff:10.0.0.1"] {
            assert!(allows(address), "{address}");
        }
        let local = ["127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1", "::ffff:0.0.0.0"];
        let on_link = ["169.254.1.1", "::ffff:169.254.1.1", "fe80::1", "224.0.0.1", "ff02::1", "255.255.255.255"];
        for address in local.into_iter().chain(on_link) {
            assert!(!allows(address), "{address}");
        }
    }

    #[test]
    fn a_name_may_have_a_port_and_then_a_scheme() {
        let named = |is_tls, port| Some(Named { is_tls, name: "a", port });
        assert_eq!(Named::parse("a"), named(false, ""));
        assert_eq!(Named::parse("a:web"), named(false, "web"));
        assert_eq!(Named::parse("http:a:80"), named(false, "80"));
        assert_eq!(Named::parse("https:a:"), named(true, ""));
        for text in [":80", "ftp:a:21", "http:a:80:90", "https::"] {
            assert_eq!(Named::parse(text), None, "{text}");
        }
    }
}
