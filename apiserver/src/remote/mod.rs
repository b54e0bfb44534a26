//! Calls to webhooks and aggregated APIs, at a URL or behind a Service, and to what the `proxy` subresources lead to.

mod endpoint;
pub mod relay;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::body::Body;
use bytes::Bytes;
use coracle_component::tls::{self, Trusted};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;
use reqwest::Url;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_rustls::TlsConnector;

pub use self::endpoint::{Endpoint, NoEndpoints, ready_endpoints};
use crate::server::Server;

const MOST_IDLE_CONNECTIONS: usize = 32;
/// Room for a conversion of several large objects.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const QUOTED_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub enum Address {
    Url(String),
    Service { namespace: String, name: String, port: i32, path: String },
}

/// One server, with the connections that are open to it.
pub struct Remote {
    address: Address,
    /// A mistake here is reported by each call, as a server that is down would be.
    tls: Result<(Url, TlsConnector), String>,
    idle: Arc<Mutex<Vec<Idle>>>,
}

type Idle = (Endpoint, SendRequest<Body>);

impl Remote {
    /// `credential` is a certificate to present and its key, together in PEM.
    pub fn new(address: Address, trusted: Trusted, credential: Option<&[u8]>) -> Self {
        let tls = || {
            let url = match &address {
                Address::Url(url) => url.parse()?,
                Address::Service { namespace, name, port, path } => {
                    let mut url: Url = format!("https://{name}.{namespace}.svc:{port}").parse()?;
                    url.set_path(path);
                    url
                }
            };
            anyhow::Ok((url, Arc::new(tls::client(trusted, credential)?).into()))
        };
        Self { tls: tls().map_err(|error| format!("{error:#}")), address, idle: Arc::default() }
    }

    /// Posts a review to the address itself, and reads the answer. The caller bounds the time.
    pub async fn review<T: DeserializeOwned>(
        &self,
        server: &Server,
        review: &Value,
        seconds: u64,
    ) -> anyhow::Result<T> {
        let (url, _) = self.tls.as_ref().map_err(|why| anyhow::anyhow!("{why}"))?;
        let call = async {
            let request = Request::post(format!("{}?timeout={seconds}s", url.path()))
                .header(header::CONTENT_TYPE, "application/json")
                .header(header::ACCEPT, "application/json")
                .body(review.to_string().into())?;
            let (head, body) = self.send(server, request).await?.into_parts();
            let body = read(body).await?;
            let start = String::from_utf8_lossy(body.get(..QUOTED_BYTES).unwrap_or(&body));
            ensure!(head.status.is_success(), "the server answered {}: {start:?}", head.status);
            serde_json::from_slice(&body).context("the answer is not a review")
        };
        // On the heap, or every write's future would have room for it, and be copied with that room.
        let answer = tokio::time::timeout(Duration::from_secs(seconds), Box::pin(call)).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow::anyhow!("context deadline exceeded")));
        answer.with_context(|| format!("Post \"{url}?timeout={seconds}s\""))
    }

    /// `request` has a path and a query, but no host. Redirects are not followed.
    pub async fn send(&self, server: &Server, mut request: Request<Body>) -> anyhow::Result<Response<Incoming>> {
        let (url, tls) = self.tls.as_ref().map_err(|why| anyhow::anyhow!("{why}"))?;
        request.headers_mut().insert(header::HOST, url.authority().parse()?);
        let endpoint = Endpoint::choose(server, &self.address, url)?;
        while let Some(mut connection) = self.take_idle(&endpoint) {
            match connection.try_send_request(request).await {
                Ok(response) => return Ok(self.keep(endpoint, connection, response)),
                // The other side had closed it, and nothing was sent.
                Err(mut failure) => request = failure.take_message().ok_or_else(|| failure.into_error())?,
            }
        }
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut connection = endpoint.open(server, Some((tls, name))).await?;
        let response = connection.send_request(request).await?;
        Ok(self.keep(endpoint, connection, response))
    }

    fn take_idle(&self, endpoint: &Endpoint) -> Option<SendRequest<Body>> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, connection)| !connection.is_closed());
        let found = idle.iter().rposition(|(other, _)| other == endpoint)?;
        Some(idle.remove(found).1)
    }

    /// Has the connection used again once `response` has been read.
    fn keep<R>(&self, endpoint: Endpoint, mut connection: SendRequest<Body>, response: R) -> R {
        let idle = self.idle.clone();
        tokio::spawn(async move {
            if connection.ready().await.is_ok() {
                let mut idle = idle.lock();
                idle.push((endpoint, connection));
                if idle.len() > MOST_IDLE_CONNECTIONS {
                    idle.remove(0);
                }
            }
        });
        response
    }
}

/// Over a connection of its own. As upstream, any certificate is accepted and none is shown.
pub async fn send_once(
    server: &Server,
    endpoint: &Endpoint,
    is_tls: bool,
    request: Request<Body>,
) -> anyhow::Result<Response<Body>> {
    let tls = is_tls.then(|| tls::client(Trusted::Anybody, None)).transpose()?.map(|it| Arc::new(it).into());
    let open = endpoint.open(server, tls.as_ref().map(|tls| (tls, endpoint.host.as_str())));
    let opened = tokio::time::timeout(CONNECT_TIMEOUT, open).await;
    let mut connection = opened.with_context(|| format!("dial tcp {endpoint}"))??;
    Ok(connection.send_request(request).await?.map(Body::new))
}

pub async fn read(body: Incoming) -> anyhow::Result<Bytes> {
    let whole = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
    let unreadable = |error: Box<dyn Error + Send + Sync>| anyhow::anyhow!("cannot read the answer: {error}");
    Ok(whole.map_err(unreadable)?.to_bytes())
}
