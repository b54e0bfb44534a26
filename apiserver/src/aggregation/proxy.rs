//! Passes a request on to an aggregated server, with its user in headers and without its credentials.

use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::Api;
use crate::error::{ApiError, Result};
use crate::remote::relay;
use crate::server::Server;
use crate::user::User;

/// For the start of the answer. Its body, which may be a watch, takes as long as it likes.
const PATIENCE: Duration = Duration::from_secs(60);

impl Api {
    pub async fn serve(&self, server: &Server, user: &User, request: &Parts, body: Bytes) -> Result<Response> {
        if !self.is_available.load(Ordering::Relaxed) {
            return Err(ApiError::unavailable(format!(
                "the server is currently unable to handle the request: the APIService {} is not available",
                self.name
            )));
        }
        // The other server might resolve these, and so serve a path other than the one that was authorized.
        let decoded = percent_encoding::percent_decode_str(request.uri.path()).decode_utf8_lossy();
        if decoded.split('/').any(|segment| segment == "." || segment == "..") || decoded.contains("//") {
            return Err(ApiError::bad_request(
                "the path of an aggregated API may not have empty, '.' or '..' segments",
            ));
        }
        let uri = request.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        let mut passed = relay::request(request, uri, body.into());
        introduce(user, passed.headers_mut())
            .map_err(|_| ApiError::bad_request("the user's name or groups cannot be put in headers"))?;

        let answer = tokio::time::timeout(PATIENCE, self.remote(&server.store).send(server, passed)).await;
        let late = |_| ApiError::timeout("the aggregated server did not answer");
        let answer = answer.map_err(late)?.map_err(relay::unreachable)?;
        // A client would follow it, with its credentials.
        if answer.status().is_redirection() && answer.headers().contains_key(header::LOCATION) {
            let why = "the backend attempted to redirect this request, which is not permitted";
            return Err(ApiError::with_code(StatusCode::BAD_GATEWAY, why));
        }
        relay::answer(request, answer.map(Body::new))
    }

    /// Its OpenAPI document, if it has one. The query is left out, since a server redirects a hash that is not its own.
    pub async fn serve_openapi(&self, server: &Server, user: &User, request: &Parts) -> Option<Result<Response>> {
        let path = format!("/openapi/v3/{}", self.openapi_entry()?.0);
        let mut request = request.clone();
        request.uri = path.parse().ok()?;
        Some(self.serve(server, user, &request, Bytes::new()).await)
    }
}

pub(super) fn introduce(user: &User, headers: &mut HeaderMap) -> anyhow::Result<()> {
    let mut add = |name: &str, value: &String| {
        anyhow::Ok(headers.try_append(HeaderName::try_from(name)?, HeaderValue::from_bytes(value.as_bytes())?)?)
    };
    add("x-remote-user", &user.name)?;
    if !user.uid.is_empty() {
        add("x-remote-uid", &user.uid)?;
    }
    for group in &user.groups {
        add("x-remote-group", group)?;
    }
    for (key, values) in &user.extra {
        for value in values {
            add(&format!("x-remote-extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value)?;
        }
    }
    Ok(())
}
