//! From an address to a connection. The apiserver is outside the pods' network, so it reaches a pod through its kubelet.

use std::fmt::{self, Display};
use std::net::IpAddr;

use anyhow::{Context, bail};
use axum::body::Body;
use coracle_api::{KUBERNETES_VERSION, ObjectExt, PodExt};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::discovery::v1::{self as discovery, EndpointSlice};
use rand::seq::IteratorRandom;
use reqwest::Url;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Address;
use crate::admission::Lookup;
use crate::kinds::zero::{Items, Text};
use crate::server::Server;
use crate::store::{Filter, Key};

#[derive(Debug, thiserror::Error)]
#[error("no endpoints available for service {0:?}")]
pub struct NoEndpoints(pub String);

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub(super) host: String,
    port: u16,
    pod: Option<PodOnNode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct PodOnNode {
    namespace: String,
    name: String,
    node: String,
}

impl Endpoint {
    /// For a Service, one of its ready endpoints at random.
    pub fn choose(server: &Server, address: &Address, url: &Url) -> anyhow::Result<Self> {
        let Address::Service { namespace, name, port, .. } = address else {
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
            return Ok(Self { host, port: url.port_or_known_default().unwrap_or(443), pod: None });
        };
        let service = server.read::<Service>(&Key::new("services", namespace, name));
        let spec = service.and_then(|service| service.spec).with_context(|| format!("service {name:?} not found"))?;
        if let Some(host) = spec.external_name.clone().filter(|_| spec.type_.text() == "ExternalName") {
            return Ok(Self { host, port: (*port).try_into()?, pod: None });
        }
        let wanted = spec.ports.items().iter().find(|own| own.port == *port && own.protocol.text() == "TCP");
        let wanted = wanted.with_context(|| format!("no service port {port} found for service {name:?}"))?;

        let ready = ready_endpoints(server, namespace, name, wanted.name.text())?;
        let ready = ready.iter().filter_map(|(endpoint, port)| Self::listed(namespace, endpoint, *port));
        Ok(ready.choose(&mut rand::rng()).ok_or_else(|| NoEndpoints(name.clone()))?)
    }

    fn listed(namespace: &str, endpoint: &discovery::Endpoint, port: u16) -> Option<Self> {
        let target = endpoint.target_ref.as_ref().filter(|target| target.kind.text() == "Pod");
        let pod = target.zip(endpoint.node_name.clone()).map(|(target, node)| PodOnNode {
            namespace: namespace.to_owned(),
            name: target.name.text().to_owned(),
            node,
        });
        endpoint.addresses.first().map(|host| Self { host: host.clone(), port, pod })
    }

    pub fn at(address: IpAddr, port: u16) -> Self {
        Self { host: address.to_string(), port, pod: None }
    }

    pub fn in_pod(self, pod: &Pod) -> Self {
        let (namespace, name) = (pod.namespace().to_owned(), pod.name().to_owned());
        Self { pod: pod.node_name().map(|node| PodOnNode { namespace, name, node: node.to_owned() }), ..self }
    }

    /// With `tls`, the server must answer to the name beside it.
    pub(super) async fn open(
        &self,
        server: &Server,
        tls: Option<(&TlsConnector, &str)>,
    ) -> anyhow::Result<SendRequest<Body>> {
        let mut stream = self.connect(server).await?;
        if let Some((tls, name)) = tls {
            stream = Box::new(tls.connect(ServerName::try_from(name.to_owned())?, stream).await.context("tls")?);
        }
        let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver.with_upgrades());
        Ok(connection)
    }

    async fn connect(&self, server: &Server) -> anyhow::Result<Box<dyn Socket>> {
        let Self { host, port, pod } = self;
        let host_node = pod.as_ref().and_then(|pod| Some((pod, server.node(&pod.node).filter(has_own_kubelet)?)));
        let Some((pod, node)) = host_node else {
            let stream =
                TcpStream::connect((&**host, *port)).await.with_context(|| format!("dial tcp {host}:{port}"))?;
            stream.set_nodelay(true)?;
            return Ok(Box::new(stream));
        };
        let upgrade = [(header::CONNECTION, "Upgrade"), (header::UPGRADE, "tcp")];
        let headers = HeaderMap::from_iter(upgrade.map(|(name, value)| (name, HeaderValue::from_static(value))));
        let path = ["dial", &pod.namespace, &pod.name];
        let answer = server.kubelets.get(&node, &path, &[("port", &port.to_string())], headers).await?;
        if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
            bail!("dial tcp {host}:{port}: {}", answer.text().await?);
        }
        Ok(Box::new(answer.upgrade().await?))
    }
}

impl Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

/// Those of a Service, each with its number for the Service's port of that name.
pub fn ready_endpoints(
    server: &Server,
    namespace: &str,
    service: &str,
    port_name: &str,
) -> anyhow::Result<Vec<(discovery::Endpoint, u16)>> {
    let labels = format!("kubernetes.io/service-name={service}").parse()?;
    let filter = Filter { labels, ..Filter::namespace(namespace) };
    let slices: Vec<EndpointSlice> = server.select("endpointslices.discovery.k8s.io", &filter);
    let all = slices.into_iter().flat_map(|slice| {
        let port = slice.ports.items().iter().find(|port| port.name.text() == port_name);
        let port = port.and_then(|port| u16::try_from(port.port?).ok());
        slice.endpoints.into_iter().flatten().filter_map(move |endpoint| Some((endpoint, port?)))
    });
    Ok(all.filter(|(it, _)| it.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)).collect())
}

/// Upstream's kubelet relays nothing, and its pods' addresses are expected to be routed.
fn has_own_kubelet(node: &Node) -> bool {
    let (_, build) = KUBERNETES_VERSION.split_once('+').unwrap_or_default();
    node.status.iter().flat_map(|status| &status.node_info).any(|info| info.kubelet_version.ends_with(build))
}
