//! What passes between a client and a server behind this one: all but the client's credentials, and what is about one
//! connection.

use axum::body::{Body, HttpBody};
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, Method, Request, StatusCode, Uri, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use crate::error::{ApiError, Result};
use crate::upgrade::Upgrade;

/// A final `-` stands for any name that starts so.
const WITHHELD: [&str; 12] = [
    "authorization",
    "connection",
    "content-length",
    "expect",
    "impersonate-",
    "keep-alive",
    "proxy-",
    "sec-websocket-",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-remote-",
];

/// The other server's copy of a client's `request`. `uri` has a path and a query, but no host.
pub fn request(request: &Parts, uri: Uri, body: Body) -> Request<Body> {
    let mut headers = passing(&request.headers);
    headers.extend(Upgrade::of(request).map(|upgrade| upgrade.headers).unwrap_or_default());
    headers.extend(body.size_hint().exact().filter(|&it| it > 0).map(|it| (header::CONTENT_LENGTH, it.into())));
    let mut passed = Request::new(body);
    (*passed.method_mut(), *passed.uri_mut(), *passed.headers_mut()) = (request.method.clone(), uri, headers);
    passed
}

/// The client's copy of the `answer` to its `request`. If they switch protocols, the two are joined until they hang up.
pub fn answer(request: &Parts, mut answer: Response) -> Result<Response> {
    if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
        let unasked = || ApiError::with_code(StatusCode::BAD_GATEWAY, "the backend switched protocols unasked");
        let client = request.extensions.get::<OnUpgrade>().cloned().ok_or_else(unasked)?;
        tokio::spawn(join(client, hyper::upgrade::on(&mut answer)));
    } else {
        // Otherwise the body tells its length.
        let length = answer.headers().get(header::CONTENT_LENGTH).filter(|_| request.method == Method::HEAD).cloned();
        *answer.headers_mut() = passing(answer.headers());
        answer.headers_mut().extend(length.map(|length| (header::CONTENT_LENGTH, length)));
    }
    *answer.version_mut() = request.version;
    Ok(answer)
}

pub fn unreachable(why: impl Into<anyhow::Error>) -> ApiError {
    ApiError::unavailable(format!("error trying to reach service: {:#}", why.into()))
}

fn passing(headers: &HeaderMap) -> HeaderMap {
    let mut passing = HeaderMap::new();
    let is_withheld = |name: &str| WITHHELD.iter().any(|it| name == *it || (it.ends_with('-') && name.starts_with(it)));
    for (name, value) in headers.iter().filter(|(name, _)| !is_withheld(name.as_str())) {
        passing.append(name, value.clone());
    }
    let lists = headers.get_all(header::CONNECTION).into_iter().filter_map(|list| list.to_str().ok());
    for name in lists.flat_map(|list| list.split(',')) {
        passing.remove(name.trim());
    }
    passing
}

async fn join(client: OnUpgrade, server: OnUpgrade) {
    let relay = async {
        tokio::io::copy_bidirectional(&mut TokioIo::new(client.await?), &mut TokioIo::new(server.await?)).await?;
        anyhow::Ok(())
    };
    relay.await.unwrap_or_else(|error| tracing::debug!("a relayed stream broke: {error:#}"));
}
