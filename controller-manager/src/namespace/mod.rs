//! The namespace controller empties a namespace that is being deleted, and then lets it go.

mod plan;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;

use self::plan::{Content, Observed};
use crate::caches::Caches;
use crate::executor::{Context, Controller, queue_changes};
use crate::plan::{Plan, Refusal};

pub struct Namespaces {
    namespaces: Informer<Namespace>,
    caches: Caches,
}

impl Controller for Namespaces {
    type Key = Key;
    const EVENT_SOURCE: &str = "namespace-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let namespaces = context.caches.informer::<Namespace>();
        queue_changes(queue, &namespaces);
        let (on_change, on_catalog) = ((queue.clone(), namespaces.clone()), (queue.clone(), namespaces.clone()));
        context.caches.follow_every_kind(
            Arc::new(move |_, before, after| {
                let (queue, namespaces) = &on_change;
                let home = after.or(before).and_then(|object| namespaces.get(&Key::cluster(object.namespace())));
                home.iter().filter(|home| home.is_terminating()).for_each(|home| queue.add(home.key()));
            }),
            move |_| {
                let (queue, namespaces) = &on_catalog;
                namespaces.list().iter().for_each(|namespace| queue.add(namespace.key()));
            },
        );
        Self { namespaces, caches: context.caches.clone() }
    }

    fn plan(&self, key: &Key, refusal: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let namespace = self.namespaces.get(key).filter(|namespace| namespace.is_terminating())?;
        let catalog = self.caches.catalog()?;
        let content = catalog.entries.iter().filter(|entry| entry.kind.namespaced).filter_map(|entry| {
            let objects = entry.cache.as_ref().map(|cache| cache.in_namespace(&key.name));
            let can_be_emptied = objects.is_some() || entry.allows(&["list", "deletecollection"]);
            can_be_emptied.then(|| Content { kind: entry.kind.clone(), objects })
        });
        let discovery_failures = catalog.failures.clone();
        Some(plan::plan(&Observed { namespace, content: content.collect(), discovery_failures, refusal }, now))
    }
}
