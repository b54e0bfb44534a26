//! The routes: the page's files, which hold nothing of the cluster, and the socket, which does.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, http::HeaderValue};
use base64::prelude::*;
use http::{StatusCode, header};
use hyper_util::rt::TokioIo;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::{Dashboard, Token, assets, guard, session};

/// Trusted types make the browser itself refuse to parse text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];
/// RFC 6455 has the server hash the client's key with this.
const WEBSOCKET_GUID: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

pub fn router(dashboard: Arc<Dashboard>, token: Token) -> Router {
    Router::new()
        .route("/socket", get(upgrade))
        .fallback(get(assets::serve))
        .layer(middleware::from_fn(guarded))
        .with_state((dashboard, Arc::new(token)))
}

async fn guarded(request: Request, next: Next) -> Response {
    let mut response = match guard::check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn upgrade(State((dashboard, token)): State<(Arc<Dashboard>, Arc<Token>)>, request: Request) -> Response {
    let headers = request.headers();
    let is_websocket = headers.get(header::UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let Some(key) = headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| is_websocket) else {
        return (StatusCode::BAD_REQUEST, "expected a WebSocket").into_response();
    };
    let proof = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key.as_bytes(), WEBSOCKET_GUID.as_bytes()].concat());
    tokio::spawn(async move {
        if let Ok(connection) = hyper::upgrade::on(request).await {
            session::run(TokioIo::new(connection), dashboard, &token).await;
        }
    });
    let switch = [(header::CONNECTION, "Upgrade"), (header::UPGRADE, "websocket")];
    (StatusCode::SWITCHING_PROTOCOLS, switch, [(header::SEC_WEBSOCKET_ACCEPT, BASE64_STANDARD.encode(proof))])
        .into_response()
}
