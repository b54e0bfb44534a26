//! Records Events: what `kubectl describe` shows of a component's doings. Recording never blocks the caller.

mod correlator;

use std::collections::HashMap;

use coracle_api::ObjectExt;
use futures::future::join_all;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use serde_json::json;
use tokio::sync::mpsc;

use self::correlator::{Correlator, Occurrence};
use crate::backoff::Backoff;
use crate::client::{Client, Error, Object, Patch, Resource};

/// Events that wait for the apiserver. Beyond this they are dropped: they are a courtesy, and must not fill memory.
const BACKLOG: usize = 10_000;
/// Events go one at a time, and so yield to the work that they tell of, until this many wait for each that is in flight.
const BACKLOG_PER_REQUEST: usize = 256;
/// With `Backoff::reconnecting`, about a minute of trying for each event.
const ATTEMPTS: u32 = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    Normal,
    Warning,
}

/// Cheap to clone. An object's events are written in the order they were recorded.
#[derive(Clone)]
pub struct Recorder {
    source: EventSource,
    backlog: mpsc::Sender<Box<Occurrence>>,
}

impl Recorder {
    /// `component` is what kubectl shows under "From", such as `replicaset-controller`.
    pub fn start(client: &Client, component: &str) -> Self {
        let (backlog, waiting) = mpsc::channel(BACKLOG);
        tokio::spawn(deliver(client.clone(), waiting));
        Self { source: EventSource { component: Some(component.to_owned()), host: None }, backlog }
    }

    /// A recorder for another component, which shares this one's backlog.
    #[must_use]
    pub fn for_component(&self, component: &str) -> Self {
        Self { source: EventSource { component: Some(component.to_owned()), ..self.source.clone() }, ..self.clone() }
    }

    /// A recorder for the same component on the node `host`, which shares this one's backlog.
    #[must_use]
    pub fn on_host(&self, host: &str) -> Self {
        Self { source: EventSource { host: Some(host.to_owned()), ..self.source.clone() }, ..self.clone() }
    }

    pub fn normal<K: Object>(&self, object: &K, reason: &str, message: impl Into<String>) {
        self.record(reference(object), Severity::Normal, reason, message);
    }

    pub fn warning<K: Object>(&self, object: &K, reason: &str, message: impl Into<String>) {
        self.record(reference(object), Severity::Warning, reason, message);
    }

    pub fn record(&self, object: ObjectReference, severity: Severity, reason: &str, message: impl Into<String>) {
        let (source, reason, message) = (self.source.clone(), reason.to_owned(), message.into());
        let occurrence = Occurrence { source, object, severity, reason, message, at: Timestamp::now() };
        if let Err(refused) = self.backlog.try_send(Box::new(occurrence)) {
            tracing::warn!("dropped a {} event: {BACKLOG} are already waiting", refused.into_inner().reason);
        }
    }
}

/// How an event names the object it is about. Set `field_path` to point at one container.
pub fn reference<K: Object>(object: &K) -> ObjectReference {
    let metadata = object.metadata();
    ObjectReference {
        api_version: Some(K::API_VERSION.to_owned()),
        kind: Some(K::KIND.to_owned()),
        namespace: metadata.namespace.clone(),
        name: metadata.name.clone(),
        uid: metadata.uid.clone(),
        resource_version: metadata.resource_version.clone(),
        field_path: None,
    }
}

async fn deliver(client: Client, mut waiting: mpsc::Receiver<Box<Occurrence>>) {
    let (mut correlator, mut batch) = (Correlator::default(), Vec::new());
    while let at_once = 1 + waiting.len() / BACKLOG_PER_REQUEST
        && waiting.recv_many(&mut batch, at_once).await > 0
    {
        let mut by_object = HashMap::<_, Vec<Event>>::new();
        for event in batch.drain(..).filter_map(|occurrence| correlator.observe(*occurrence)) {
            by_object.entry(event.involved_object.name.clone()).or_default().push(event);
        }
        join_all(by_object.values().map(|events| write_in_order(&client, events))).await;
    }
}

async fn write_in_order(client: &Client, events: &[Event]) {
    for event in events {
        let mut backoff = Backoff::reconnecting();
        while let Err(error) = write(client, event).await {
            if error.is_transient() && backoff.failures() < ATTEMPTS {
                backoff.wait().await;
                continue;
            }
            // An earlier attempt got through, or the event's namespace is going or gone.
            if !(error.is_already_exists() || error.is_namespace_terminating() || error.is_not_found()) {
                tracing::warn!("cannot record the event {}: {error}", event.key());
            }
            break;
        }
    }
}

async fn write(client: &Client, event: &Event) -> Result<(), Error> {
    let events = Resource::of::<Event>();
    if event.count > Some(1) {
        let repeat = json!({"count": event.count, "lastTimestamp": event.last_timestamp, "message": event.message});
        let request = client.request(Method::PATCH, events.object_path(&event.key())).patch(&Patch::Merge(repeat));
        match request.send_ignoring_reply().await {
            // It has expired since, or its first occurrence was never written.
            Err(error) if error.is_not_found() => {}
            outcome => return outcome,
        }
    }
    client.request(Method::POST, events.collection_path(event.namespace())).json(event).send_ignoring_reply().await
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use axum::extract::State;
    use axum::{Json, Router};
    use parking_lot::Mutex;
    use tokio::time::{Instant, sleep};

    use super::*;

    type Written = Arc<Mutex<HashMap<String, Vec<String>>>>;

    /// An object's earlier events take longer, so any that were sent together would land in the wrong order.
    async fn store(State(written): State<Written>, Json(event): Json<Event>) {
        let reason = event.reason.unwrap();
        sleep(Duration::from_millis(if reason == "First" { 20 } else { 10 })).await;
        written.lock().entry(event.involved_object.name.unwrap()).or_default().push(reason);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_is_written_several_at_once_and_in_order_for_each_object() {
        let written = Written::default();
        let server = Router::new().fallback(store).with_state(written.clone());
        let (recorder, began) = (Recorder::start(&Client::new(kube::Client::new(server, "")), "test"), Instant::now());
        for (number, reason) in (0..1000).flat_map(|number| [(number, "First"), (number, "Second")]) {
            let object = ObjectReference { name: Some(number.to_string()), ..ObjectReference::default() };
            recorder.record(object, Severity::Normal, reason, "");
        }
        let one_by_one = Duration::from_millis(30) * 1000;
        tokio::time::sleep_until(began + one_by_one * 2 / 3).await;
        assert_eq!(written.lock().len(), 1000);
        assert!(written.lock().values().all(|reasons| *reasons == ["First", "Second"]));
    }
}
