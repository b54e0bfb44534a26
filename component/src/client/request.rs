//! One request: its query, body and headers, and the ways to read its reply.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderValue, Method, header};
use http_body_util::BodyExt;
use kube::client::Body;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::AsyncBufRead;
use tokio::time::Instant;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::resource::ESCAPED;
use super::servers::was_left;
use super::{Client, Error, Filter};
use crate::metrics::{self, Counter, Family};

/// Upstream's apiserver gives up on a request after as long.
const TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

static REQUESTS: LazyLock<Family<[(&str, String); 2], Counter>> =
    LazyLock::new(|| metrics::register("rest_client_requests", "Requests to the apiserver", Family::default()));

#[derive(Clone, Debug, PartialEq)]
pub enum Patch {
    Json(Value),
    Merge(Value),
    Strategic(Value),
}

#[must_use]
pub struct Request<'a> {
    client: &'a Client,
    method: Method,
    target: String,
    accept: &'static str,
    content_type: &'static str,
    body: serde_json::Result<Bytes>,
    timeout: Duration,
}

impl<'a> Request<'a> {
    pub(super) fn new(client: &'a Client, method: Method, target: String) -> Self {
        Self { client, method, target, accept: JSON, content_type: JSON, body: Ok(Bytes::new()), timeout: TIMEOUT }
    }

    /// Adds a query parameter, unless `value` is empty.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!("{separator}{name}={}", utf8_percent_encode(value, ESCAPED));
        }
        self
    }

    /// Adds the filter's selectors. Its namespace belongs in the path.
    pub fn selecting(self, filter: &Filter) -> Self {
        self.query("labelSelector", &filter.labels).query("fieldSelector", &filter.fields)
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: serde_json::to_vec(body).map(Bytes::from), ..self }
    }

    pub fn patch(self, patch: &Patch) -> Self {
        let (content_type, body) = match patch {
            Patch::Json(body) => ("application/json-patch+json", body),
            Patch::Merge(body) => ("application/merge-patch+json", body),
            Patch::Strategic(body) => ("application/strategic-merge-patch+json", body),
        };
        Self { content_type, ..self.json(body) }
    }

    /// A body that is not JSON, and that may be so large as to take a long time.
    pub fn upload(self, body: Bytes) -> Self {
        Self { content_type: "application/octet-stream", body: Ok(body), timeout: UPLOAD_TIMEOUT, ..self }
    }

    /// Asks for only the metadata of one object, or of each in a watch.
    pub fn metadata_only(self) -> Self {
        Self { accept: METADATA, ..self }
    }

    /// Asks for only the metadata of each object in a list.
    pub fn list_metadata_only(self) -> Self {
        Self { accept: METADATA_LIST, ..self }
    }

    /// An object comes without its `managedFields`, as from an informer.
    pub async fn send<T: DeserializeOwned>(self) -> Result<T, Error> {
        let reply = self.bytes().await?;
        serde_json::from_slice(&coracle_api::managed_fields::without(&reply))
            .map_err(|error| Error::Unanswered(format!("unreadable reply: {error}")))
    }

    /// Like `send`, with "not found" as an answer and not an error.
    pub async fn send_optional<T: DeserializeOwned>(self) -> Result<Option<T>, Error> {
        match self.send().await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub async fn send_ignoring_reply(self) -> Result<(), Error> {
        self.bytes().await.map(drop)
    }

    pub async fn bytes(self) -> Result<Bytes, Error> {
        self.authenticated(|authorization| async {
            let _turn = self.client.in_flight.acquire().await;
            self.await_mandate().await?;
            in_time(self.timeout, async { self.respond(authorization).await?.collect().await }).await
        })
        .await
    }

    /// The reply as it arrives, for a watch or a followed log.
    pub async fn stream(self) -> Result<impl AsyncBufRead + Send + Unpin + use<>, Error> {
        let Reply { body, left } =
            self.authenticated(|authorization| in_time(self.timeout, self.respond(authorization))).await?;
        let pieces = body.into_data_stream().map_err(io::Error::other);
        let Some(left) = left else { return Ok(StreamReader::new(pieces.boxed())) };
        // With an error, or half a line would pass for the last.
        let ending = left.clone();
        let ending = std::iter::from_fn(move || ending.is_cancelled().then(|| Err(io::Error::other(was_left()))));
        Ok(StreamReader::new(pieces.take_until(left.cancelled_owned()).chain(stream::iter(ending)).boxed()))
    }

    /// Calls `attempt` with the account's token, if the client has an account, and once more with a new token if the
    /// server refuses that one.
    async fn authenticated<T, F>(&self, attempt: impl Fn(Option<HeaderValue>) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let Some(account) = &self.client.account else { return attempt(None).await };
        let authorization = account.authorization().await?;
        match attempt(Some(authorization.clone())).await {
            Err(error) if error.code() == Some(401) => {}
            outcome => return outcome,
        }
        account.forget(&authorization).await;
        attempt(Some(account.authorization().await?)).await
    }

    async fn await_mandate(&self) -> Result<(), Error> {
        let Some(mut mandate) = self.client.mandate.clone().filter(|_| self.method != Method::GET) else {
            return Ok(());
        };
        let in_force = mandate.has_changed().is_ok() && mandate.wait_for(|until| Instant::now() < *until).await.is_ok();
        if in_force { Ok(()) } else { Err(Error::Unreachable("this copy no longer leads".to_owned())) }
    }

    fn build(&self, authorization: Option<&HeaderValue>) -> Result<http::Request<Body>, Error> {
        let mut request = http::Request::builder()
            .method(&self.method)
            .uri(&self.target)
            .header(header::ACCEPT, HeaderValue::from_static(self.accept))
            .header(header::CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        if let Some(reason) = &self.client.reason {
            request = request.header(coracle_api::REASON_HEADER, reason);
        }
        if let Some(authorization) = authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let body = self.body.as_ref().map_err(|error| Error::Malformed(error.to_string()))?.clone();
        request.body(Body::from(body)).map_err(|error| Error::Malformed(error.to_string()))
    }

    async fn respond(&self, authorization: Option<HeaderValue>) -> Result<Reply, Error> {
        let outcome = self.client.transport.send(|| self.build(authorization.as_ref())).await;
        let code = outcome.as_ref().map_or("<error>".to_owned(), |(reply, _)| reply.status().as_str().to_owned());
        REQUESTS.get_or_create(&[("code", code), ("method", self.method.to_string())]).inc();
        let (status, reply) = outcome.map(|(reply, left)| (reply.status(), Reply { body: reply.into_body(), left }))?;
        if status.is_success() { Ok(reply) } else { Err(Error::from_reply(status, &reply.collect().await?)) }
    }
}

struct Reply {
    body: Body,
    /// Cancelled when its server is left for another.
    left: Option<CancellationToken>,
}

impl Reply {
    async fn collect(self) -> Result<Bytes, Error> {
        let collected = match self.left {
            Some(left) => left.run_until_cancelled(self.body.collect()).await.ok_or_else(was_left)?,
            None => self.body.collect().await,
        };
        Ok(collected.map_err(Error::from_transport)?.to_bytes())
    }
}

async fn in_time<T>(time: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(time, work).await.map_err(|_| Error::Unanswered(format!("timed out after {time:?}")))?
}

/// Any text as a header's value: its first 500 characters, with all but printable ASCII percent-encoded.
pub(super) fn header_text(text: &str) -> HeaderValue {
    const UNPRINTABLE: &AsciiSet = &CONTROLS.add(b'%');
    let start: String = text.chars().take(500).collect();
    HeaderValue::try_from(utf8_percent_encode(&start, UNPRINTABLE).to_string()).unwrap_or(HeaderValue::from_static(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_break_out_of_its_header() {
        assert_eq!(header_text("50% é\r\nHost: x"), "50%25 %C3%A9%0D%0AHost: x");
    }
}
