//! Calls from the apiserver to the kubelets.

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use axum::body::{Body, HttpBody};
use coracle_api::{ObjectExt, PROXIED_NODE_HEADER};
use coracle_component::reloaded::Reloaded;
use http::{HeaderMap, Request};
use k8s_openapi::api::core::v1::Node;
use reqwest::{Certificate, Client, Identity, Response, Url, redirect};

use crate::Options;
use crate::error::{ApiError, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 10250;
const ADDRESS_PREFERENCE: [&str; 5] = ["InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"];

pub struct Kubelets {
    /// Absent without an authority to check kubelets against. Upstream would then trust anybody.
    client: Option<Reloaded<Client>>,
}

impl Kubelets {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let Some(authority) = options.kubelet_certificate_authority.clone() else { return Ok(Self { client: None }) };
        let own = options.kubelet_client_certificate.clone().zip(options.kubelet_client_key.clone());
        let files = own.iter().flat_map(|(certificate, key)| [certificate, key]).chain([&authority]).cloned().collect();
        Ok(Self { client: Some(Reloaded::new(files, move || Self::client(&authority, own.as_ref()))?) })
    }

    fn client(authority: &Path, own: Option<&(PathBuf, PathBuf)>) -> anyhow::Result<Client> {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let roots = Certificate::from_pem_bundle(&read(authority)?).context("bad --kubelet-certificate-authority")?;
        let mut builder = Client::builder()
            .tls_certs_only(roots)
            // HTTP/2 cannot switch protocols, as exec and port-forward do.
            .http1_only()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if let Some((certificate, key)) = own {
            let pem = [read(certificate)?, read(key)?].join(&b'\n');
            builder = builder.identity(Identity::from_pem(&pem).context("bad --kubelet-client-certificate or key")?);
        }
        builder.build().context("cannot set up TLS for calling kubelets")
    }

    pub async fn get(
        &self,
        node: &Node,
        path: &[&str],
        query: &[(&str, &str)],
        headers: HeaderMap,
    ) -> Result<Response> {
        let name = node.metadata.name.as_deref().unwrap_or_default();
        self.current()?.get(url(node, path)?).query(query).headers(headers).send().await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
            let causes: Vec<_> = causes.map(ToString::to_string).collect();
            ApiError::internal(format!("cannot reach the kubelet of node {name:?}: {}", causes.join(": ")))
        })
    }

    /// Sends a client's `request`, which has a path and a query but no host.
    pub async fn pass_on(&self, node: &Node, request: Request<Body>) -> anyhow::Result<http::Response<Body>> {
        let (mut head, body) = request.into_parts();
        head.headers.insert(PROXIED_NODE_HEADER, node.name().parse()?);
        let mut url = url(node, &[])?;
        url.set_path(head.uri.path());
        url.set_query(head.uri.query());
        let mut request = self.current()?.request(head.method, url).headers(head.headers);
        if !body.is_end_stream() {
            request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
        }
        // The URL's query may hold a password.
        Ok(http::Response::from(request.send().await.map_err(reqwest::Error::without_url)?).map(Body::new))
    }

    fn current(&self) -> Result<Client> {
        self.client.as_ref().map(Reloaded::current).ok_or_else(|| {
            ApiError::unavailable("the apiserver cannot call kubelets: it has no --kubelet-certificate-authority")
        })
    }
}

/// A node that gave an apiserver's address as its own would otherwise lend its clients the certificate meant for kubelets.
pub fn refuse_own_request(headers: &HeaderMap) -> Result<()> {
    if headers.contains_key(PROXIED_NODE_HEADER) {
        return Err(ApiError::bad_request("this request was meant for a kubelet, and has reached an apiserver"));
    }
    Ok(())
}

/// The host and port of a node's kubelet.
pub fn address(node: &Node) -> Result<(&str, u16)> {
    let status = node.status.as_ref().ok_or_else(|| unaddressed(node))?;
    let of_type = |wanted: &&str| status.addresses.iter().flatten().find(|address| address.type_ == *wanted);
    let host = &ADDRESS_PREFERENCE.iter().find_map(of_type).ok_or_else(|| unaddressed(node))?.address;
    let endpoint = status.daemon_endpoints.as_ref().and_then(|endpoints| endpoints.kubelet_endpoint.as_ref());
    let port = endpoint.and_then(|endpoint| u16::try_from(endpoint.port).ok()).filter(|&port| port != 0);
    Ok((host, port.unwrap_or(DEFAULT_PORT)))
}

/// Built from parts, so that nothing in a node's address or a pod's name can change the URL's meaning.
fn url(node: &Node, path: &[&str]) -> Result<Url> {
    let (host, port) = address(node)?;
    let build = || {
        let mut url = Url::parse("https://kubelet").ok()?;
        match host.parse::<IpAddr>() {
            Ok(ip) => url.set_ip_host(ip).ok()?,
            Err(_) => url.set_host(Some(host)).ok()?,
        }
        url.set_port(Some(port)).ok()?;
        url.path_segments_mut().ok()?.clear().extend(path);
        Some(url)
    };
    build().ok_or_else(|| unaddressed(node))
}

fn unaddressed(node: &Node) -> ApiError {
    ApiError::internal(format!("node {:?} has no usable address", node.name()))
}
