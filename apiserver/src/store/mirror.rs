//! Something worked out from all the objects of one resource, such as compiled rules, and kept in step with them.

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{EventType, Filter, Key, Store, Watch};

/// What a [`Mirror`] holds.
pub trait Reflection: Default {
    /// The first part of the keys of the objects that it is made from.
    const RESOURCE: &str;

    /// Takes in the object at `key`, as stored, or its removal.
    fn reflect(&mut self, key: &Key, json: Option<&[u8]>);
}

/// It catches up when it is read, so a request sees the effect of every write that was answered before it.
#[derive(Default)]
pub struct Mirror<R>(Mutex<(R, Option<Watch>)>);

impl<R: Reflection> Mirror<R> {
    /// Other readers wait for the guard, so take what is needed and drop it.
    pub fn read(&self, store: &Store) -> MappedMutexGuard<'_, R> {
        MutexGuard::map(self.0.lock(), |(reflection, changes)| {
            while let Some(event) = changes.as_mut().and_then(Watch::try_next) {
                reflection.reflect(&event.key, (event.event_type != EventType::Deleted).then_some(&event.json[..]));
            }
            if changes.as_ref().is_none_or(Watch::is_cut_off) {
                let (objects, watch) = store.watch_from_now(R::RESOURCE, Filter::default());
                (*reflection, *changes) = (R::default(), Some(watch));
                objects.select(&Filter::default(), None).for_each(|it| reflection.reflect(&it.key, Some(it.json())));
            }
            reflection
        })
    }
}
