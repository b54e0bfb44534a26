//! Relays a client's request to switch protocols, and then its connection, without understanding either.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

const BUFFER_BYTES: usize = 32 << 10;
/// The only headers that pass, in either direction. A client's credentials are not among them.
const HANDSHAKE: [HeaderName; 7] = [
    header::CONNECTION,
    header::UPGRADE,
    header::SEC_WEBSOCKET_ACCEPT,
    header::SEC_WEBSOCKET_KEY,
    header::SEC_WEBSOCKET_PROTOCOL,
    header::SEC_WEBSOCKET_VERSION,
    HeaderName::from_static("x-stream-protocol-version"),
];
/// Browsers cannot set headers on a WebSocket, so they offer their token as a protocol with this prefix.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

pub struct Upgrade {
    connection: OnUpgrade,
    /// What to ask of the other server.
    pub headers: HeaderMap,
}

impl Upgrade {
    /// None for an ordinary request.
    pub fn of(request: &Parts) -> Option<Self> {
        Some(Self { connection: request.extensions.get().cloned()?, headers: handshake(&request.headers) })
    }

    /// The client's copy of the other server's `answer`. If that agrees, the two are joined until they hang up.
    pub fn relay(self, answer: reqwest::Response) -> Response {
        let status = answer.status();
        if status != StatusCode::SWITCHING_PROTOCOLS {
            let text = [(header::CONTENT_TYPE, "text/plain")];
            return (status, text, Body::from_stream(answer.bytes_stream())).into_response();
        }
        let headers = handshake(answer.headers());
        let join = async move {
            let (mut server, mut client) = (answer.upgrade().await?, TokioIo::new(self.connection.await?));
            tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES).await?;
            anyhow::Ok(())
        };
        tokio::spawn(async { join.await.unwrap_or_else(|error| tracing::debug!("a relayed stream broke: {error:#}")) });
        (status, headers).into_response()
    }
}

fn handshake(headers: &HeaderMap) -> HeaderMap {
    let passing = headers.iter().filter(|(name, _)| HANDSHAKE.contains(name));
    passing.filter_map(|(name, value)| Some((name.clone(), without_token(value)?))).collect()
}

fn without_token(list: &HeaderValue) -> Option<HeaderValue> {
    let items = list.to_str().ok()?.split(',').map(str::trim).filter(|item| !item.starts_with(TOKEN_PROTOCOL));
    items.collect::<Vec<_>>().join(", ").parse().ok()
}
