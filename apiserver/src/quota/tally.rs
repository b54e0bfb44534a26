//! Running totals of what a namespace's objects use, so that a write costs no pass over them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use coracle_api::quota::Scopes;
use coracle_api::resources::Resources;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::user;
use crate::kinds::zero::Text;
use crate::registry::Storage;
use crate::store::{EventType, Filter, Key, Store, Watch};

/// Changes pile up for a tally that nobody asks, and its quota may be gone. So each is dropped, and begun again on demand.
const LIFETIME: Duration = Duration::from_secs(60);

type Shared = Arc<Mutex<Tally>>;

/// By quota and resource.
#[derive(Default)]
pub struct Tallies(Arc<Mutex<HashMap<(Key, String), Shared>>>);

#[derive(Default)]
struct Tally {
    scopes: Scopes,
    total: Resources,
    by_name: HashMap<String, Resources>,
    /// The pods whose use ends with no write, and when.
    write_offs: BTreeSet<(Timestamp, String)>,
    changes: Option<Watch>,
}

impl Tallies {
    /// What the objects in `storage` use of `quota`, as of every write that the store has answered.
    pub fn used(&self, store: &Store, quota: &Key, scopes: &Scopes, storage: &Storage) -> Resources {
        let tally = self.find((quota.clone(), storage.name.clone()));
        let mut tally = tally.lock();
        if tally.scopes != *scopes || !tally.catch_up(storage) {
            *tally = Tally::count(store, quota.namespace(), scopes, storage);
        }
        let now = Timestamp::now();
        while tally.write_offs.first().is_some_and(|(at, _)| *at <= now) {
            let due = tally.write_offs.pop_first().map(|(_, name)| Key::new(&storage.name, quota.namespace(), &name));
            due.and_then(|key| store.get(&key)).inspect(|stored| tally.note(storage, stored.json(), true));
        }
        tally.total.clone()
    }

    fn find(&self, id: (Key, String)) -> Shared {
        let begin = || {
            let (all, id) = (self.0.clone(), id.clone());
            tokio::spawn(async move {
                tokio::time::sleep(LIFETIME).await;
                all.lock().remove(&id);
            });
            Shared::default()
        };
        self.0.lock().entry(id.clone()).or_insert_with(begin).clone()
    }
}

impl Tally {
    fn count(store: &Store, namespace: &str, scopes: &Scopes, storage: &Storage) -> Self {
        let here = Filter::namespace(namespace);
        let (objects, changes) = store.watch_from_now(&storage.name, here.clone());
        let mut tally = Self { scopes: scopes.clone(), changes: Some(changes), ..Self::default() };
        objects.select(&here, None).for_each(|stored| tally.note(storage, stored.json(), true));
        tally
    }

    /// False if changes have been missed.
    fn catch_up(&mut self, storage: &Storage) -> bool {
        while let Some(event) = self.changes.as_mut().and_then(Watch::try_next) {
            self.note(storage, &event.json, event.event_type != EventType::Deleted);
        }
        self.changes.as_ref().is_some_and(|changes| !changes.is_cut_off())
    }

    fn note(&mut self, storage: &Storage, json: &[u8], exists: bool) {
        let object = match storage.load(json) {
            Ok(object) => object,
            Err(error) => return tracing::error!(%error, "cannot count one of the stored {}", storage.name),
        };
        let (name, user, now) = (object.meta().name.text(), user(&storage.name, &*object), Timestamp::now());
        self.total.subtract(&self.by_name.remove(name).unwrap_or_default());
        if exists {
            let usage = user.usage(&self.scopes, now);
            self.total.add(&usage);
            self.by_name.insert(name.to_owned(), usage);
            self.write_offs.extend(user.written_off_at().filter(|at| *at > now).map(|at| (at, name.to_owned())));
        }
    }
}
