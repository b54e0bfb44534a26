//! Finds every kind that the server has, and keeps a cache of each for the controllers that handle them all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Filter};
use coracle_component::discovery;
use coracle_component::informer::Informer;
use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::caches::{AnyCache, Caches};
use crate::kind::Kind;

/// How long one kind that cannot be listed may hold up work on the others.
const SYNC_PATIENCE: Duration = Duration::from_secs(30);
/// Discovery follows a change to a definition a moment later, and there is no watch on discovery itself.
const PUBLICATION_DELAY: Duration = Duration::from_secs(1);
/// How long the garbage collector has for the dependents of objects that went with their definition.
const AFTERLIFE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Catalog {
    pub entries: Vec<Entry>,
    /// For each group version that did not answer, why.
    pub failures: Vec<String>,
    /// The kinds that had no objects left when they ceased to be served, and when that was.
    pub departed: Vec<(Entry, Instant)>,
}

#[derive(Clone)]
pub struct Entry {
    pub kind: Kind,
    pub verbs: Vec<String>,
    /// Absent for Events, which are too many to be worth it, and for what cannot be watched or deleted.
    pub cache: Option<Arc<dyn AnyCache>>,
}

impl Catalog {
    pub fn find(&self, api_version: &str, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.kind.is(api_version, name))
    }

    /// Also finds a kind that has only just gone, whose objects may still be named as owners.
    pub fn find_owner(&self, api_version: &str, name: &str) -> Option<&Entry> {
        let mut recent = self.departed.iter().filter(|(_, since)| since.elapsed() < AFTERLIFE).map(|(entry, _)| entry);
        self.find(api_version, name).or_else(|| recent.find(|entry| entry.kind.is(api_version, name)))
    }

    fn note_departures(&mut self, known: &Self) {
        let gone = known
            .caches()
            .filter(|(kind, cache)| self.find(&kind.api_version, &kind.name).is_none() && cache.list().is_empty());
        let gone = gone.map(|(kind, _)| (Entry { kind: kind.clone(), verbs: Vec::new(), cache: None }, Instant::now()));
        self.departed =
            known.departed.iter().filter(|(_, since)| since.elapsed() < AFTERLIFE).cloned().chain(gone).collect();
    }

    pub fn caches(&self) -> impl Iterator<Item = (&Kind, &dyn AnyCache)> {
        self.entries.iter().filter_map(|entry| Some((&entry.kind, entry.cache.as_deref()?)))
    }
}

impl Entry {
    fn new(api_version: &str, resource: APIResource) -> Self {
        Self { kind: Kind::discovered(api_version, &resource), verbs: resource.verbs, cache: None }
    }

    pub fn allows(&self, verbs: &[&str]) -> bool {
        verbs.iter().all(|wanted| self.verbs.iter().any(|verb| verb == wanted))
    }

    fn is_worth_caching(&self) -> bool {
        let is_event = self.kind.is("v1", "Event") || self.kind.is("events.k8s.io/v1", "Event");
        !is_event && self.allows(&["list", "watch", "delete"])
    }

    /// Whether its objects add kinds to the server.
    fn defines_kinds(&self) -> bool {
        self.kind.is("apiextensions.k8s.io/v1", "CustomResourceDefinition")
            || self.kind.is("apiregistration.k8s.io/v1", "APIService")
    }
}

/// Keeps the catalog current, if any controller has asked for it.
pub async fn follow(client: Client, caches: Caches) {
    if caches.listeners().is_empty() {
        return;
    }
    let redefined = Arc::new(Notify::new());
    let mut retry = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
    let mut look_twice = false;
    loop {
        let known = caches.catalog().unwrap_or_default();
        let mut catalog = discover(&client, &known).await;
        for entry in catalog.entries.iter_mut().filter(|entry| entry.is_worth_caching()) {
            let old = known.entries.iter().find(|old| old.kind == entry.kind).and_then(|old| old.cache.clone());
            entry.cache = Some(old.unwrap_or_else(|| start_cache(&client, &caches, entry, &redefined)));
        }
        let new = catalog.caches().filter(|(kind, _)| known.entries.iter().all(|old| old.kind != **kind));
        join_all(new.map(|(kind, cache)| async move {
            if timeout(SYNC_PATIENCE, cache.synced()).await.is_err() {
                tracing::warn!("going on without {}, which cannot be listed", kind.plural);
            }
        }))
        .await;

        let next_look = if catalog.failures.is_empty() {
            retry.reset();
            if look_twice { PUBLICATION_DELAY } else { Duration::MAX }
        } else {
            tracing::warn!("discovery is incomplete: {}", catalog.failures.join(", "));
            retry.next_delay()
        };
        catalog.note_departures(&known);
        caches.set_catalog(catalog);
        look_twice = timeout(next_look, redefined.notified()).await.is_ok();
    }
}

fn start_cache(client: &Client, caches: &Caches, entry: &Entry, redefined: &Arc<Notify>) -> Arc<dyn AnyCache> {
    let kind = &entry.kind;
    let metadata = || Arc::new(Informer::start_metadata(client, kind.resource(), Filter::default())) as _;
    let cache = caches.typed(kind).unwrap_or_else(metadata);
    caches.listeners().into_iter().for_each(|listener| cache.on_change(kind.clone(), listener));
    if entry.defines_kinds() {
        let redefined = redefined.clone();
        cache.on_change(kind.clone(), Arc::new(move |_, _, _| redefined.notify_one()));
    }
    cache
}

/// Each kind once, in its preferred version. A group version that fails keeps the kinds it was `known` to have.
async fn discover(client: &Client, known: &Catalog) -> Catalog {
    let versions = api_versions(client).await;
    let replies = join_all(versions.iter().map(|version| discovery::resources(client, version))).await;
    let mut catalog = Catalog::default();
    for (version, reply) in versions.iter().zip(replies) {
        let entries: Vec<_> = match reply {
            Ok(resources) => resources.into_iter().map(|resource| Entry::new(version, resource)).collect(),
            Err(error) => {
                catalog.failures.push(format!("{version}: {error}"));
                known.entries.iter().filter(|entry| entry.kind.api_version == *version).cloned().collect()
            }
        };
        for entry in entries {
            let is_subresource = entry.kind.plural.contains('/');
            if !is_subresource && catalog.find(version, &entry.kind.name).is_none() {
                catalog.entries.push(entry);
            }
        }
    }
    catalog
}

/// Waits for the server if need be.
async fn api_versions(client: &Client) -> Vec<String> {
    let mut backoff = Backoff::reconnecting();
    loop {
        match discovery::versions(client).await {
            Ok(versions) => return versions,
            Err(error) if backoff.failures() == 0 => {
                tracing::warn!("cannot discover kinds, and will keep trying: {error}")
            }
            Err(_) => {}
        }
        backoff.wait().await;
    }
}
