//! What the page shows of one object. Each answer is sent again whenever a watch suggests that it has changed.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use coracle_api::ObjectExt;
use coracle_component::client::{self, Filter};
use coracle_component::informer::Informer;
use http::Method;
use k8s_openapi::api::core::v1::Event;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_stream::StreamExt;

use super::Dashboard;
use super::board::BATCH;
use super::session::Reply;
use crate::explain::{self, Subject};

const MOST_EVENTS: usize = 100;
/// page/timeline.js keeps as many.
const MOST_STEPS: usize = 300;
const LONGEST_BATCH: usize = 4096;
const LEAST_REST: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(3);
const HIDDEN: &str = "(hidden)";

pub async fn why(dashboard: &Dashboard, subject: &Subject, reply: &Reply) -> Result<()> {
    let (connection, wakes) = (dashboard.connection(), Wakes::default());
    // The cause may lie in any other object, or in a component.
    let mut board = dashboard.board.changes();
    let _informers = (wakes.on(itself(dashboard, subject)), wakes.on(its_events(dashboard, subject)));
    let on_board = async {
        while board.changed().await.is_ok() {
            wakes.0.send_replace(());
        }
    };
    let answer = || async { Ok(json!(explain::why::explain(&connection, subject).await?)) };
    tokio::select! {
        outcome = wakes.keep_answering(reply, answer) => outcome,
        () = on_board => Ok(()),
    }
}

/// Null for an object that does not exist.
pub async fn yaml(dashboard: &Dashboard, subject: &Subject, reply: &Reply) -> Result<()> {
    let (connection, wakes) = (dashboard.connection(), Wakes::default());
    let _informer = wakes.on(itself(dashboard, subject));
    let answer = || async {
        let object = connection.get::<Value>(subject).await?;
        Ok(json!(object.map(|object| to_yaml(object, subject.kind.is("v1", "Secret"))).transpose()?))
    };
    wakes.keep_answering(reply, answer).await
}

pub async fn events(dashboard: &Dashboard, subject: &Subject, reply: &Reply) -> Result<()> {
    // The informer would keep a refusal to itself.
    let (connection, filter) = (dashboard.connection(), events_about(subject));
    let path = client::Resource::of::<Event>().collection_path(&filter.namespace);
    connection.client.request(Method::GET, path).query("limit", "1").send_ignoring_reply().await?;
    let wakes = Wakes::default();
    let informer = wakes.on(its_events(dashboard, subject));
    informer.synced().await;
    let answer = || async {
        let mut events = informer.list();
        events.sort_by_key(|event| std::cmp::Reverse((last_seen(event), event.revision())));
        Ok(events.iter().take(MOST_EVENTS).map(|event| event_row(event)).collect())
    };
    wakes.keep_answering(reply, answer).await
}

/// The first batch is empty, since the journal may have nothing to say.
pub async fn trace(dashboard: &Dashboard, subject: &Subject, reply: &Reply) -> Result<()> {
    let items = explain::trace::follow(&dashboard.connection(), subject.clone());
    let mut batches = pin!(items.chunks_timeout(LONGEST_BATCH, BATCH));
    reply.send(json!([])).await?;
    while let Some(batch) = batches.next().await {
        let items = batch.into_iter().collect::<Result<Vec<_>>>()?;
        reply.send(&items[items.len().saturating_sub(MOST_STEPS)..]).await?;
    }
    Ok(())
}

/// Hints that an answer is out of date.
#[derive(Default)]
struct Wakes(watch::Sender<()>);

impl Wakes {
    fn on<K: client::Object>(&self, informer: Informer<K>) -> Informer<K> {
        let wakes = self.0.clone();
        informer.on_change(move |_| wakes.send_replace(()));
        informer
    }

    /// It rests four times as long as it worked, so that a costly answer in a busy cluster stays a small load.
    async fn keep_answering<F>(&self, reply: &Reply, answer: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<Value>>,
    {
        let (mut wakes, mut sent) = (self.0.subscribe(), None);
        loop {
            let began = Instant::now();
            match answer().await {
                Ok(answer) if sent.as_ref() == Some(&answer) => {}
                Ok(answer) => reply.send(&*sent.insert(answer)).await?,
                Err(error) => {
                    sent = None;
                    reply.fail(&error).await;
                }
            }
            sleep((4 * began.elapsed()).clamp(LEAST_REST, LONGEST_REST)).await;
            wakes.changed().await?;
        }
    }
}

fn itself(dashboard: &Dashboard, subject: &Subject) -> Informer<client::PartialObject> {
    Informer::start_metadata(&dashboard.connection().client, subject.kind.resource(), Filter::named(&subject.key))
}

fn its_events(dashboard: &Dashboard, subject: &Subject) -> Informer<Event> {
    Informer::start(&dashboard.connection().client, events_about(subject))
}

fn events_about(subject: &Subject) -> Filter {
    let named = Filter::named(&subject.key);
    let name = named.fields.replacen("metadata.", "involvedObject.", 1);
    Filter { fields: format!("{name},involvedObject.kind={}", subject.kind.name), ..named }
}

fn last_seen(event: &Event) -> jiff::Timestamp {
    let of_series = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
    let precise = of_series.or(event.event_time.as_ref()).map(|time| time.0);
    event.last_timestamp.as_ref().map(|time| time.0).max(precise).unwrap_or(event.created())
}

fn event_row(event: &Event) -> Value {
    let source = event.source.as_ref().and_then(|source| source.component.as_ref());
    json!({
        "uid": event.uid(),
        "time": last_seen(event),
        "warning": event.type_.as_deref() == Some("Warning"),
        "reason": event.reason,
        "message": event.message,
        "count": event.series.as_ref().and_then(|series| series.count).or(event.count).unwrap_or(1),
        "source": source.or(event.reporting_component.as_ref()),
    })
}

fn to_yaml(mut object: Value, is_secret: bool) -> Result<String> {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    // kubectl and other tools keep a copy of the whole object in an annotation.
    for path in ["/data", "/stringData", "/metadata/annotations"].into_iter().filter(|_| is_secret) {
        let values = object.pointer_mut(path).and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut());
        values.for_each(|value| *value = HIDDEN.into());
    }
    Ok(String::from_utf8(coracle_model::codec::json_to_yaml(&serde_json::to_vec(&object)?)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_shows_its_keys_and_no_value() {
        let object = json!({
            "metadata": {"annotations": {"last-applied": "hunter2"}, "managedFields": null},
            "data": {"password": "hunter2"},
            "stringData": {"other": "hunter2"},
        });
        let secret = to_yaml(object.clone(), true).unwrap();
        assert!(secret.contains("password") && !secret.contains("hunter2") && !secret.contains("managed"), "{secret}");
        assert_eq!(to_yaml(object, false).unwrap().matches("hunter2").count(), 3);
    }
}
