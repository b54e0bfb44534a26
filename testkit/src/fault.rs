//! Making the apiserver misbehave.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::error::{Error, cannot};

const PATH: &str = "/coracle/v1/faults";

/// What to do to which requests. Until it is narrowed, it hits every request that it can, for an hour.
///
/// ```no_run
/// # async fn example(cluster: coracle_testkit::Cluster) -> Result<(), coracle_testkit::Error> {
/// use coracle_testkit::ApiFault;
/// let fault = cluster.inject(ApiFault::lost_reply().client("agent:operator").kind("deployments").count(1)).await?;
/// // ...
/// assert_eq!(fault.hits().await?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ApiFault(Value);

impl ApiFault {
    fn new(effect: Value) -> Self {
        Self(json!({"effect": effect, "duration": "1h"}))
    }

    /// Answers with this HTTP status, from 400 to 599, and does nothing else.
    pub fn error(code: u16) -> Self {
        Self::new(json!({"type": "error", "code": code}))
    }

    /// Refuses writes with 409 Conflict.
    pub fn conflict() -> Self {
        Self::new(json!({"type": "conflict"}))
    }

    /// Holds requests back before serving them.
    pub fn latency(delay: Duration) -> Self {
        Self::new(json!({"type": "latency", "delay": text(delay)}))
    }

    /// Breaks off open and new watches.
    pub fn cut_watch() -> Self {
        Self::new(json!({"type": "cut-watch"}))
    }

    /// Ends open and new watches, and paginated lists, with 410 Gone.
    pub fn gone() -> Self {
        Self::new(json!({"type": "gone"}))
    }

    /// Commits writes, and then breaks the connection instead of answering.
    pub fn lost_reply() -> Self {
        Self::new(json!({"type": "lost-reply"}))
    }

    /// Only requests of a component such as `scheduler`, of `user:NAME`, or of `agent:NAME` for a
    /// [named client](crate::Cluster::client_named). This and the next three may be called again to add others.
    pub fn client(self, client: &str) -> Self {
        self.adding("clients", client)
    }

    /// Only requests with this verb, such as `create` or `watch`.
    pub fn verb(self, verb: &str) -> Self {
        self.adding("verbs", verb)
    }

    /// Only requests for this kind, as kubectl names it, or for a subresource such as `pods/binding`.
    pub fn kind(self, kind: &str) -> Self {
        self.adding("kinds", kind)
    }

    /// Only requests within this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.adding("namespaces", namespace)
    }

    /// Hits each request with this chance, above 0 and at most 1.
    pub fn probability(self, probability: f64) -> Self {
        self.with("probability", json!(probability))
    }

    /// Hits at most this many requests.
    pub fn count(self, count: u64) -> Self {
        self.with("count", json!(count))
    }

    /// Ends by itself after this long.
    pub fn lasting(self, duration: Duration) -> Self {
        self.with("duration", json!(text(duration)))
    }

    fn with(mut self, field: &str, value: Value) -> Self {
        self.0[field] = value;
        self
    }

    fn adding(self, list: &str, item: &str) -> Self {
        let items = self.0[list].as_array().into_iter().flatten().cloned().chain([item.into()]).collect();
        self.with(list, items)
    }

    pub(crate) async fn inject(self, client: kube::Client) -> Result<InjectedFault, Error> {
        let fault = ask(&client, Method::POST, PATH, self.0.to_string()).await?;
        Ok(InjectedFault { client, path: format!("{PATH}/{}", fault["id"].as_str().unwrap_or_default()) })
    }
}

/// A fault that is in force until it is cleared or expires, or the apiserver restarts. Dropping this does not end it.
pub struct InjectedFault {
    client: kube::Client,
    path: String,
}

impl InjectedFault {
    /// How many requests it has hit.
    pub async fn hits(&self) -> Result<u64, Error> {
        self.hits_by(Method::GET).await
    }

    /// Ends it, and returns how many requests it had hit.
    pub async fn clear(self) -> Result<u64, Error> {
        self.hits_by(Method::DELETE).await
    }

    async fn hits_by(&self, method: Method) -> Result<u64, Error> {
        Ok(ask(&self.client, method, &self.path, String::new()).await?["hits"].as_u64().unwrap_or_default())
    }
}

impl std::fmt::Debug for InjectedFault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("InjectedFault").field(&self.path).finish()
    }
}

async fn ask(client: &kube::Client, method: Method, path: &str, body: String) -> Result<Value, Error> {
    const ACTION: &str = "set or read the fault";
    let request = http::Request::builder().method(method).uri(path).header("content-type", "application/json");
    client.request(request.body(body.into_bytes()).map_err(cannot(ACTION))?).await.map_err(cannot(ACTION))
}

pub(crate) fn text(duration: Duration) -> String {
    format!("{}ms", duration.as_millis())
}
