//! Watches every kind twice over, writes down each event as it comes, and tells the workload what exists.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;

use coracle_component::backoff::Backoff;
use coracle_component::client::Error;
use futures::future::select_all;
use http::Method;
use serde::Deserialize;
use tokio::io::AsyncBufReadExt;

use super::history::{Change, Ending, Event, Stream};
use super::object::{Kind, Object, Revision};
use super::recorder::Recorder;
use super::wire::Wire;

#[derive(Clone, Copy, PartialEq)]
struct Watcher {
    name: &'static str,
    timeout_seconds: &'static str,
}

const STEADY: Watcher = Watcher { name: "steady", timeout_seconds: "" };
/// Resuming is where gaps and repeats come from, so this one does it all the time.
const RESTLESS: Watcher = Watcher { name: "restless", timeout_seconds: "2" };

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Line {
    Added(Wire),
    Modified(Wire),
    Deleted(Wire),
    Bookmark(Wire),
    Error(Box<k8s_openapi::apimachinery::pkg::apis::meta::v1::Status>),
}

pub struct Watchers<'a> {
    recorder: &'a Recorder,
    /// By name, as the steady watcher has them.
    current: RefCell<BTreeMap<Kind, BTreeMap<String, Object>>>,
}

impl<'a> Watchers<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self { recorder, current: RefCell::default() }
    }

    /// What exists, as far as has been heard.
    pub fn those(&self, wanted: impl Fn(&Object) -> bool) -> Vec<Object> {
        self.current.borrow().values().flat_map(BTreeMap::values).filter(|object| wanted(object)).cloned().collect()
    }

    /// Whether every watcher has heard of all that led to `ending`.
    pub fn have_reached(&self, ending: &Ending) -> bool {
        let history = self.recorder.history();
        ending.listings.iter().all(|listing| {
            let streams = || history.streams.iter().filter(|stream| stream.listing.kind == listing.kind);
            let latest = streams().filter_map(|stream| stream.events.last()).map(|event| event.object.revision);
            let latest = latest.chain(listing.objects.iter().map(|object| object.revision)).max();
            let reached = |watcher: Watcher| streams().rfind(|it| it.watcher == watcher.name).map(Stream::reached);
            self.those(|object| object.kind == listing.kind) == listing.objects
                && reached(STEADY).min(reached(RESTLESS)) >= latest
        })
    }

    pub async fn run(&self) -> Infallible {
        let each = Kind::ALL.into_iter().flat_map(|kind| [STEADY, RESTLESS].map(|it| Box::pin(self.follow(it, kind))));
        select_all(each).await.0
    }

    /// Failures are what a run is for. Each is followed by another try, and the checks judge what came through.
    async fn follow(&self, watcher: Watcher, kind: Kind) -> Infallible {
        let mut backoff = Backoff::reconnecting();
        loop {
            backoff.wait().await;
            let Ok(listing) = self.recorder.list(kind, &self.recorder.namespace).await else { continue };
            if watcher == STEADY {
                let objects = listing.objects.iter().map(|object| (object.name.clone(), object.clone()));
                self.current.borrow_mut().insert(kind, objects.collect());
            }
            let (stream, mut revision) = (self.recorder.history().streams.len(), listing.revision);
            self.recorder.history_mut().streams.push(Stream { watcher: watcher.name, listing, events: Vec::new() });
            loop {
                let before = revision;
                let outcome = self.watch(watcher, kind, stream, &mut revision).await;
                if revision != before {
                    backoff.reset();
                }
                if outcome.is_err_and(|error| matches!(error.code(), Some(410 | 504))) {
                    break;
                }
                backoff.wait().await;
            }
        }
    }

    async fn watch(&self, watcher: Watcher, kind: Kind, stream: usize, revision: &mut Revision) -> Result<(), Error> {
        let Recorder { client, namespace, .. } = self.recorder;
        let request = client
            .request(Method::GET, kind.resource().collection_path(namespace))
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", watcher.timeout_seconds)
            .query("resourceVersion", &revision.to_string());
        let mut lines = request.stream().await?.lines();
        while let Some(line) = lines.next_line().await.map_err(|error| Error::Unanswered(error.to_string()))? {
            let (change, wire) = match serde_json::from_str(&line).map_err(|it| Error::Unanswered(it.to_string()))? {
                Line::Added(wire) => (Some(Change::Added), wire),
                Line::Modified(wire) => (Some(Change::Modified), wire),
                Line::Deleted(wire) => (Some(Change::Deleted), wire),
                Line::Bookmark(wire) => (None, wire),
                Line::Error(status) => return Err(Error::Status(status)),
            };
            let object = wire.into_object(kind);
            *revision = object.revision;
            let Some(change) = change else { continue };
            if watcher == STEADY {
                self.note(change, &object);
            }
            self.recorder.history_mut().streams[stream].events.push(Event { at: self.recorder.now(), change, object });
        }
        Ok(())
    }

    fn note(&self, change: Change, object: &Object) {
        let mut current = self.current.borrow_mut();
        let objects = current.entry(object.kind).or_default();
        match change {
            Change::Added | Change::Modified => objects.insert(object.name.clone(), object.clone()),
            Change::Deleted => objects.remove(&object.name),
        };
    }
}
