//! The process's one informer for each kind, for those who know its type and for those who do not.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::client::{Client, Object as Cached};
use coracle_component::health::Check;
use coracle_component::informer::{Informer, Informers};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::discovery::Catalog;
use crate::kind::{Kind, Object};
use crate::{ownership, trim};

/// An object of which only the metadata is of interest.
pub type AnyObject = Arc<dyn ObjectExt + Send + Sync>;

/// Hears of an object before and after a change.
pub type AnyListener = Arc<dyn Fn(&Kind, Option<&dyn ObjectExt>, Option<&dyn ObjectExt>) + Send + Sync>;

/// An informer with its type erased.
pub trait AnyCache: Send + Sync {
    fn get(&self, key: &Key) -> Option<AnyObject>;
    fn with_uid(&self, uid: &str) -> Option<AnyObject>;
    fn list(&self) -> Vec<AnyObject>;
    fn in_namespace(&self, namespace: &str) -> Vec<AnyObject>;
    fn owned_by(&self, uid: &str) -> Vec<AnyObject>;
    fn revision(&self) -> u64;
    fn reached(&self, revision: u64) -> BoxFuture<'_, ()>;
    fn synced(&self) -> BoxFuture<'_, ()>;
    fn on_change(&self, kind: Kind, listener: AnyListener);
}

fn erase<K: Cached>(objects: Vec<Arc<K>>) -> Vec<AnyObject> {
    objects.into_iter().map(|object| object as AnyObject).collect()
}

impl<K: Cached> AnyCache for Informer<K> {
    fn get(&self, key: &Key) -> Option<AnyObject> {
        Some(Informer::get(self, key)?)
    }

    fn with_uid(&self, uid: &str) -> Option<AnyObject> {
        // Built on first use, so only the kinds that own things pay for it.
        Some(self.index("uid", |object| vec![object.uid().to_owned()]).get(uid).pop()?)
    }

    fn list(&self) -> Vec<AnyObject> {
        erase(Informer::list(self))
    }

    fn in_namespace(&self, namespace: &str) -> Vec<AnyObject> {
        erase(Informer::in_namespace(self, namespace))
    }

    fn owned_by(&self, uid: &str) -> Vec<AnyObject> {
        erase(ownership::by_owner(self).get(uid))
    }

    fn revision(&self) -> u64 {
        Informer::revision(self)
    }

    fn reached(&self, revision: u64) -> BoxFuture<'_, ()> {
        Informer::reached(self, revision).boxed()
    }

    fn synced(&self) -> BoxFuture<'_, ()> {
        Informer::synced(self).boxed()
    }

    fn on_change(&self, kind: Kind, listener: AnyListener) {
        Informer::on_change(self, move |change| {
            listener(&kind, change.before().map(|old| &**old as _), change.after().map(|new| &**new as _));
        });
    }
}

/// Cheap to clone; clones share their informers.
#[derive(Clone)]
pub struct Caches {
    informers: Informers,
    typed: Arc<Mutex<HashMap<Kind, Arc<dyn AnyCache>>>>,
    listeners: Arc<Mutex<Vec<AnyListener>>>,
    catalog: watch::Sender<Option<Arc<Catalog>>>,
}

impl Caches {
    pub fn new(client: &Client) -> Self {
        Self {
            informers: Informers::new(client.clone()),
            typed: Arc::default(),
            listeners: Arc::default(),
            catalog: watch::Sender::default(),
        }
    }

    pub fn informer<K: Object>(&self) -> Informer<K> {
        let informer = self.informers.get_trimmed::<K>(|object| {
            (object as &mut dyn Any).downcast_mut().into_iter().for_each(trim::pod);
        });
        self.typed.lock().insert(Kind::of::<K>(), Arc::new(informer.clone()));
        informer
    }

    /// Waits for the typed informers.
    pub async fn synced(&self) {
        self.informers.synced().await;
    }

    /// Has `check` pass while the typed informers are connected. Runs until dropped.
    pub async fn report_to(&self, check: Check) {
        check.follow(self.informers.links()).await;
    }

    /// The cache of `kind`, if the process follows it.
    pub fn of(&self, kind: &Kind) -> Option<Arc<dyn AnyCache>> {
        self.typed(kind).or_else(|| self.catalog()?.find(&kind.api_version, &kind.name)?.cache.clone())
    }

    pub fn typed(&self, kind: &Kind) -> Option<Arc<dyn AnyCache>> {
        self.typed.lock().get(kind).cloned()
    }

    /// Every kind that the server has, once the first discovery is done and its caches are filled.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog.borrow().clone()
    }

    pub fn set_catalog(&self, catalog: Catalog) {
        self.catalog.send_replace(Some(Arc::new(catalog)));
    }

    /// Follows every kind in discovery. `on_catalog` runs whenever the catalog is renewed, and must make up for
    /// changes that `on_change` heard of while their kind was not yet in it.
    pub fn follow_every_kind(&self, on_change: AnyListener, on_catalog: impl Fn(&Catalog) + Send + 'static) {
        self.listeners.lock().push(on_change);
        let mut catalogs = self.catalog.subscribe();
        tokio::spawn(async move {
            while catalogs.changed().await.is_ok() {
                let catalog = catalogs.borrow_and_update().clone();
                catalog.inspect(|catalog| on_catalog(catalog));
            }
        });
    }

    pub fn listeners(&self) -> Vec<AnyListener> {
        self.listeners.lock().clone()
    }
}
