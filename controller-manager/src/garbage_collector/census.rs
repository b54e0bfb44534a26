//! Makes sure that the caches hold all of an owner's dependents before the owner is let go.
//!
//! Each kind has a watch of its own, so the news of an owner's deletion can overtake that of its dependents. To take
//! the caches' word for it that there are none would end a foreground deletion early, or collect what was to be
//! orphaned. A census lists every kind in the owner's namespace and waits until the caches have come as far. One
//! serves all the owners that were waiting when it began.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use coracle_api::ObjectExt;
use coracle_component::client::{Client, Error, List, PartialObject};
use coracle_component::queue::Queue;
use futures::future::try_join_all;
use http::Method;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::caches::{AnyCache, Caches};
use crate::discovery::Catalog;
use crate::kind::{Kind, Target};

const NAMESPACES_AT_ONCE: usize = 16;
/// After this long the server is asked again what a cache should show.
const EXPIRY: Duration = Duration::from_secs(10);
/// So that deletions go on within a second of the apiserver's return.
const WAIT_IN_AN_OUTAGE: Duration = Duration::from_millis(500);

/// Cheap to clone; clones share their state.
#[derive(Clone, Default)]
pub struct Census {
    state: Arc<Mutex<State>>,
    namespaces: Queue<String>,
}

#[derive(Default)]
struct State {
    /// By namespace, which is empty for an owner whose dependents can be anywhere.
    waiting: HashMap<String, HashSet<Target>>,
    /// The owners' UIDs.
    counted: HashSet<String>,
}

impl State {
    /// Says whether it was waiting.
    fn stop_waiting(&mut self, owner: &Target) -> bool {
        let Some(owners) = self.waiting.get_mut(&owner.key.namespace) else { return false };
        let was_waiting = owners.remove(owner);
        if owners.is_empty() {
            self.waiting.remove(&owner.key.namespace);
        }
        was_waiting
    }
}

impl Census {
    /// Whether the caches have shown every dependent that this owner had when it was deleted.
    pub fn covers(&self, uid: &str) -> bool {
        self.state.lock().counted.contains(uid)
    }

    pub fn request(&self, owner: Target) {
        let namespace = owner.key.namespace.clone();
        self.state.lock().waiting.entry(namespace.clone()).or_default().insert(owner);
        self.namespaces.add(namespace);
    }

    pub fn forget(&self, owner: &Target) {
        let mut state = self.state.lock();
        state.counted.remove(&owner.uid);
        state.stop_waiting(owner);
    }

    /// Tells `on_counted` of each owner once it is covered.
    pub async fn run(self, client: Client, caches: Caches, on_counted: impl Fn(Target) + Clone + Send + 'static) {
        let work = |namespace: String| {
            let (census, client, catalog, on_counted) =
                (self.clone(), client.clone(), caches.catalog(), on_counted.clone());
            async move {
                let Some(catalog) = catalog else { return Ok(()) };
                match census.take(&client, &catalog, &namespace).await {
                    Ok(owners) => owners.into_iter().for_each(on_counted),
                    Err(error) if error.is_transient() => {
                        tracing::debug!("cannot look for dependents in {namespace:?} yet: {error}");
                        census.namespaces.add_after(namespace, WAIT_IN_AN_OUTAGE);
                    }
                    Err(error) => return Err(error),
                }
                Ok(())
            }
        };
        self.namespaces.run("cannot look for dependents", NAMESPACES_AT_ONCE, work).await;
    }

    async fn take(&self, client: &Client, catalog: &Catalog, namespace: &str) -> Result<Vec<Target>, Error> {
        let Some(owners) = self.state.lock().waiting.get(namespace).cloned() else { return Ok(Vec::new()) };
        // A kind that could never be listed is one that the collector already goes on without.
        let kinds =
            catalog.caches().filter(|(kind, cache)| cache.revision() > 0 && (kind.namespaced || namespace.is_empty()));
        try_join_all(Vec::from_iter(kinds.map(|(kind, cache)| catch_up(client, kind, cache, namespace)))).await?;

        let mut state = self.state.lock();
        let owners: Vec<_> = owners.into_iter().filter(|owner| state.stop_waiting(owner)).collect();
        state.counted.extend(owners.iter().map(|owner| owner.uid.clone()));
        Ok(owners)
    }
}

async fn catch_up(client: &Client, kind: &Kind, cache: &dyn AnyCache, namespace: &str) -> Result<(), Error> {
    loop {
        let request = client.request(Method::GET, kind.resource().collection_path(namespace)).list_metadata_only();
        let list: Option<List<PartialObject>> = request.send_optional().await?;
        // The list's own revision counts writes to other kinds, which this cache may never hear of.
        let newest = list.iter().flat_map(|list| &list.items).map(ObjectExt::revision).max().unwrap_or(0);
        if timeout(EXPIRY, cache.reached(newest)).await.is_ok() {
            return Ok(());
        }
        tracing::warn!("deletions in {namespace:?} are waiting for the watch of {} to catch up", kind.plural);
    }
}
