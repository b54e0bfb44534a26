//! One informer for each kind, however many parts of a process follow it.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Informer, Link};
use crate::client::{Client, Filter, Object};

struct Started {
    informer: Box<dyn Any + Send>,
    link: watch::Receiver<Link>,
}

/// Cheap to clone; clones share their informers.
#[derive(Clone)]
pub struct Informers {
    client: Client,
    started: Arc<Mutex<HashMap<TypeId, Started>>>,
}

impl Informers {
    pub fn new(client: Client) -> Self {
        Self { client, started: Arc::default() }
    }

    /// The informer for every object of kind `K`, started the first time it is asked for.
    pub fn get<K: Object>(&self) -> Informer<K> {
        self.get_trimmed(|_| {})
    }

    /// The same, where the first to ask says what to drop from each object.
    pub fn get_trimmed<K: Object>(&self, trim: fn(&mut K)) -> Informer<K> {
        let mut started = self.started.lock();
        let known = started.get(&TypeId::of::<K>()).and_then(|known| known.informer.downcast_ref::<Informer<K>>());
        known.cloned().unwrap_or_else(|| {
            let informer = Informer::start_trimmed(&self.client, Filter::default(), trim);
            started.insert(TypeId::of::<K>(), Started { link: informer.link(), informer: Box::new(informer.clone()) });
            informer
        })
    }

    /// Waits for every informer started so far.
    pub async fn synced(&self) {
        for link in self.links() {
            super::wait_until_synced(link).await;
        }
    }

    pub fn links(&self) -> Vec<watch::Receiver<Link>> {
        self.started.lock().values().map(|started| started.link.clone()).collect()
    }
}
