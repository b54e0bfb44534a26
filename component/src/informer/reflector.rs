//! Keeps a cache equal to the server: list once, watch from there, and list again only when history has run out.
//!
//! kube's watcher does not serve here. It hides the revision of a list and of a bookmark, which tell a
//! controller that the cache has seen its writes, and it fails a whole list on one unreadable object.

use std::sync::Arc;

use coracle_api::ObjectExt;
use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::AsyncBufReadExt;
use tokio::sync::watch;

use super::Link;
use crate::backoff::Backoff;
use crate::client::{Client, Error, Filter, List, PartialObject, Request, Resource};

/// The cache, with its type erased so that this file is compiled once and not once a kind. Objects are JSON.
pub(super) trait Sink: Send + Sync {
    fn replace(&self, objects: &[&str], revision: u64);
    fn put(&self, object: &str);
    fn remove(&self, object: &str);
    fn advance(&self, revision: u64);
    fn revision(&self) -> u64;
}

pub(super) struct Reflector {
    pub client: Client,
    pub resource: Resource,
    pub filter: Filter,
    pub metadata_only: bool,
    pub sink: Arc<dyn Sink>,
    pub link: watch::Sender<Link>,
}

#[derive(Clone, Copy)]
enum Step {
    List,
    Watch,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    type_: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Reflector {
    pub async fn run(self) {
        let (mut step, mut backoff) = (Step::List, Backoff::reconnecting());
        let mut reported = None;
        loop {
            let revision = self.sink.revision();
            let outcome = match step {
                Step::List => self.list().await,
                Step::Watch => self.watch().await,
            };
            if matches!(step, Step::Watch) && self.sink.revision() != revision {
                backoff.reset();
            }
            match (step, outcome) {
                (Step::List, Ok(())) => {
                    step = Step::Watch;
                    continue;
                }
                (Step::Watch, Ok(())) => reported = None,
                (_, Err(error)) if history_is_lost(&error) => {
                    tracing::info!("listing {} again: {error}", self.resource.plural);
                    step = Step::List;
                    // This is how a restarted server answers. The outage is over, and so is its back-off.
                    if reported.take().is_some() {
                        backoff.reset();
                    }
                }
                (_, Err(error)) => {
                    let was_connected = self.link.send_if_modified(|link| std::mem::take(&mut link.connected));
                    // An outage is logged once, and not at every attempt.
                    let message = error.to_string();
                    if was_connected || reported.as_ref() != Some(&message) {
                        tracing::warn!("cannot follow {}, and will keep trying: {message}", self.resource.plural);
                    }
                    reported = Some(message);
                }
            }
            backoff.wait().await;
        }
    }

    async fn list(&self) -> Result<(), Error> {
        let request = if self.metadata_only { self.request().list_metadata_only() } else { self.request() };
        let reply = request.bytes().await?;
        let list: List<&RawValue> = serde_json::from_slice(&reply).map_err(unreadable)?;
        let revision = list.metadata.resource_version.unwrap_or_default().parse().map_err(unreadable)?;
        self.sink.replace(&list.items.iter().map(|item| item.get()).collect::<Vec<_>>(), revision);
        self.mark_connected();
        Ok(())
    }

    /// Returns when the server ends the watch.
    async fn watch(&self) -> Result<(), Error> {
        let request = if self.metadata_only { self.request().metadata_only() } else { self.request() };
        let request = request
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("resourceVersion", &self.sink.revision().to_string());
        let mut lines = request.stream().await?.lines();
        self.mark_connected();
        while let Some(line) = lines.next_line().await.map_err(|error| Error::Unanswered(error.to_string()))? {
            let (type_, object) = split_event(&line)?;
            match type_ {
                "ADDED" | "MODIFIED" => self.sink.put(object),
                "DELETED" => self.sink.remove(object),
                "BOOKMARK" => {
                    self.sink.advance(serde_json::from_str::<PartialObject>(object).map_err(unreadable)?.revision());
                }
                _ => return Err(Error::Status(serde_json::from_str(object).map_err(unreadable)?)),
            }
            // Buffered lines arrive without a pause, and a long burst must not starve the thread's other tasks.
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    fn request(&self) -> Request<'_> {
        self.client.request(Method::GET, self.resource.collection_path(&self.filter.namespace)).selecting(&self.filter)
    }

    fn mark_connected(&self) {
        let connected = Link { synced: true, connected: true };
        self.link.send_if_modified(|link| std::mem::replace(link, connected) != connected);
    }
}

/// An event's type and object. Servers write it in one form, which can be taken apart without a pass over the object.
fn split_event(line: &str) -> Result<(&str, &str), Error> {
    let usual = line.strip_prefix(r#"{"type":""#).and_then(|rest| rest.split_once('"'));
    let usual = usual.and_then(|(type_, rest)| Some((type_, rest.strip_prefix(r#","object":"#)?.strip_suffix('}')?)));
    // A line that ends otherwise has more in it than the object, or was cut short.
    if let Some(parts) = usual.filter(|(_, object)| object.ends_with("}}")) {
        return Ok(parts);
    }
    let event: WatchEvent<'_> = serde_json::from_str(line).map_err(unreadable)?;
    Ok((event.type_, event.object.get()))
}

/// The server has forgotten our revision (410) or, restored from a backup, has not reached it (504).
fn history_is_lost(error: &Error) -> bool {
    matches!(error.code(), Some(410 | 504))
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Unanswered(format!("unreadable reply: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_may_be_written_in_any_way() {
        let object = r#"{"metadata":{"name":"a"}}"#;
        for line in [
            format!(r#"{{"type":"ADDED","object":{object}}}"#),
            format!(r#"{{"object":{object},"type":"ADDED"}}"#),
            format!(r#"{{"type":"ADDED","object":{object},"more":1}}"#),
            format!(r#"{{ "type": "ADDED", "object": {object} }}"#),
        ] {
            assert_eq!(split_event(&line).unwrap(), ("ADDED", object));
        }
        assert!(split_event(r#"{"type":"ADDED","object":{"metadata":{}"#).is_err());
    }
}
