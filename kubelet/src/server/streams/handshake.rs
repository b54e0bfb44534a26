//! Upgrades a request to WebSocket or SPDY, and agrees on the protocol to speak over it.

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::server::Refusal;

const SPDY: &str = "SPDY/3.1";
const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");
/// RFC 6455 has the server hash the client's key with this.
const WEBSOCKET_GUID: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

pub struct Handshake {
    upgrade: OnUpgrade,
    /// None for SPDY.
    websocket_key: Option<String>,
    /// In the client's order of preference. A client that names no protocol offers the empty one.
    offered: Vec<String>,
}

impl<S: Sync> FromRequestParts<S> for Handshake {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let refuse = |why| (StatusCode::BAD_REQUEST, format!("unable to upgrade: {why}"));
        let upgrade = request.extensions.remove().ok_or_else(|| refuse("missing upgrade headers in request"))?;
        let text = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let (websocket_key, protocols) = match text(header::UPGRADE).unwrap_or_default() {
            wanted if wanted.eq_ignore_ascii_case(SPDY) => (None, SPDY_PROTOCOL),
            wanted if wanted.eq_ignore_ascii_case("websocket") => {
                let key = text(header::SEC_WEBSOCKET_KEY).ok_or_else(|| refuse("missing Sec-WebSocket-Key"))?;
                (Some(key.to_owned()), header::SEC_WEBSOCKET_PROTOCOL)
            }
            _ => return Err(refuse("only websocket and SPDY/3.1 are spoken")),
        };
        let lists = request.headers.get_all(protocols).into_iter().filter_map(|value| value.to_str().ok());
        let mut offered: Vec<_> = lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
        if offered.is_empty() {
            offered.push(String::new());
        }
        Ok(Self { upgrade, websocket_key, offered })
    }
}

impl Handshake {
    pub fn is_websocket(&self) -> bool {
        self.websocket_key.is_some()
    }

    /// The client's favourite among `supported`.
    pub fn negotiate(&self, supported: &[&'static str]) -> Result<&'static str, Refusal> {
        let chosen = self.offered.iter().find_map(|offer| supported.iter().copied().find(|name| name == offer));
        chosen.ok_or_else(|| {
            let choices = format!("client supports {:?}, server accepts {supported:?}", self.offered);
            (StatusCode::FORBIDDEN, format!("unable to upgrade: unable to negotiate protocol: {choices}"))
        })
    }

    /// The response that switches protocols. Once it is sent, `serve` gets the connection.
    pub fn accept<F: Future<Output = ()> + Send>(
        self,
        protocol: &'static str,
        serve: impl FnOnce(TokioIo<Upgraded>) -> F + Send + 'static,
    ) -> Result<Response, Refusal> {
        let response = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS);
        let mut response = response.header(header::CONNECTION, "Upgrade");
        if let Some(key) = self.websocket_key {
            let proof = digest(&SHA1_FOR_LEGACY_USE_ONLY, (key + WEBSOCKET_GUID).as_bytes());
            response = response.header(header::UPGRADE, "websocket");
            response = response.header(header::SEC_WEBSOCKET_ACCEPT, BASE64_STANDARD.encode(proof));
            if !protocol.is_empty() {
                response = response.header(header::SEC_WEBSOCKET_PROTOCOL, protocol);
            }
        } else {
            response = response.header(header::UPGRADE, SPDY).header(SPDY_PROTOCOL, protocol);
        }
        tokio::spawn(async move {
            match self.upgrade.await {
                Ok(connection) => serve(TokioIo::new(connection)).await,
                Err(error) => tracing::debug!("a client left before its connection was upgraded: {error}"),
            }
        });
        response.body(Body::empty()).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}
