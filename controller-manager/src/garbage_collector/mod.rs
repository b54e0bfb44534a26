//! The garbage collector deletes objects whose owners are gone, and carries out foreground and orphan deletions.

mod census;
mod graph;
mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_component::queue::Queue;
use jiff::Timestamp;

use self::census::Census;
use self::plan::{FOREGROUND, ORPHAN, is_held_by};
use crate::caches::Caches;
use crate::discovery::Catalog;
use crate::executor::{Context, Controller};
use crate::kind::{Kind, Target};
use crate::plan::{Plan, Refusal};

#[derive(Clone)]
pub struct GarbageCollector {
    caches: Caches,
    census: Census,
    queue: Queue<Target>,
}

impl Controller for GarbageCollector {
    type Key = Target;
    const EVENT_SOURCE: &str = "garbage-collector-controller";

    fn new(context: &Context, queue: &Queue<Target>) -> Self {
        let collector = Self { caches: context.caches.clone(), census: Census::default(), queue: queue.clone() };
        let [on_change, on_catalog, on_counted] = [(); 3].map(|()| collector.clone());
        context.caches.follow_every_kind(
            Arc::new(move |kind, before, after| on_change.changed(kind, before, after)),
            move |catalog| on_catalog.review(catalog),
        );
        let (client, caches) = (context.manager.clone(), context.caches.clone());
        tokio::spawn(collector.census.clone().run(client, caches, move |owner| on_counted.counted(owner)));
        collector
    }

    fn plan(&self, target: &Target, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan::plan(&graph::observe(&*self.caches.catalog()?, target, |uid| self.census.covers(uid))?))
    }
}

impl GarbageCollector {
    fn changed(&self, kind: &Kind, before: Option<&dyn ObjectExt>, after: Option<&dyn ObjectExt>) {
        let Some(catalog) = self.caches.catalog() else { return };
        match (before.filter(|object| is_held(*object)), after.filter(|object| is_held(*object))) {
            (None, Some(owner)) => self.census.request(Target::new(kind.clone(), owner)),
            (Some(owner), None) => self.census.forget(&Target::new(kind.clone(), owner)),
            _ => {}
        }
        affected(&catalog, kind, before, after).into_iter().for_each(|target| self.queue.add(target));
    }

    fn review(&self, catalog: &Catalog) {
        for (kind, cache) in catalog.caches() {
            for object in cache.list().into_iter().filter(|object| is_concerned(&**object)) {
                let target = Target::new(kind.clone(), &*object);
                if is_held(&*object) {
                    self.census.request(target.clone());
                }
                self.queue.add(target);
            }
        }
    }

    fn counted(&self, owner: Target) {
        if let Some(catalog) = self.caches.catalog()
            && let Some(object) = self.caches.of(&owner.kind).and_then(|cache| cache.get(&owner.key))
        {
            graph::dependents(&catalog, &*object).iter().for_each(|dependent| self.queue.add(dependent.target()));
        }
        self.queue.add(owner);
    }
}

/// Whether its deletion waits for the collector to deal with its dependents.
fn is_held(object: &dyn ObjectExt) -> bool {
    is_held_by(object, FOREGROUND) || is_held_by(object, ORPHAN)
}

fn is_concerned(object: &dyn ObjectExt) -> bool {
    !object.owners().is_empty() || is_held(object)
}

/// The objects whose plans a change may alter. For most changes, to a status say, there are none.
fn affected(
    catalog: &Catalog,
    kind: &Kind,
    before: Option<&dyn ObjectExt>,
    after: Option<&dyn ObjectExt>,
) -> Vec<Target> {
    let holds = |object: Option<&dyn ObjectExt>| {
        [FOREGROUND, ORPHAN].map(|finalizer| object.is_some_and(|object| is_held_by(object, finalizer)))
    };
    let owners_changed = before.map(ObjectExt::owners) != after.map(ObjectExt::owners);
    let holds_changed = holds(before) != holds(after);

    let mut items = Vec::new();
    if let Some(before) = before.filter(|_| owners_changed) {
        items.extend(graph::blocked_owners(catalog, before));
    }
    if let Some(object) = after.or(before).filter(|_| after.is_none() || holds_changed) {
        items.extend(graph::dependents(catalog, object));
    }
    let itself = after.filter(|object| (owners_changed || holds_changed) && is_concerned(*object));
    items.iter().map(plan::Item::target).chain(itself.map(|object| Target::new(kind.clone(), object))).collect()
}
