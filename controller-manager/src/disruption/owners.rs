//! How many replicas the workload behind a pod asks for, whatever its kind.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Key, ObjectExt};
use coracle_component::client::Client;
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use http::Method;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::ReplicationController;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;

use super::plan::Size;
use crate::caches::Caches;
use crate::executor::Context;
use crate::kind::{Kind, Object};

/// After a read of a `scale` subresource that failed for no lasting reason.
const RETRY: Duration = Duration::from_secs(1);

pub struct Owners {
    deployments: Informer<Deployment>,
    replica_sets: Informer<ReplicaSet>,
    stateful_sets: Informer<StatefulSet>,
    replication_controllers: Informer<ReplicationController>,
    caches: Caches,
    client: Client,
    interests: Interests,
}

/// By an owner's UID, until its spec changes or it comes or goes.
#[derive(Clone)]
struct Interests {
    by_uid: Arc<Mutex<HashMap<String, Interest>>>,
    queue: Queue<Key>,
}

#[derive(Default)]
struct Interest {
    budgets: HashSet<Key>,
    /// For a kind with no typed cache, what its `scale` subresource said.
    scale: Option<Arc<Mutex<Size>>>,
}

impl Interests {
    fn end(&self, uid: &str) {
        let interest = self.by_uid.lock().remove(uid);
        interest.into_iter().flat_map(|interest| interest.budgets).for_each(|budget| self.queue.add(budget));
    }

    fn note(&self, uid: &str, budget: &Key) {
        self.by_uid.lock().entry(uid.to_owned()).or_default().budgets.insert(budget.clone());
    }
}

impl Owners {
    pub fn new(context: &Context, queue: &Queue<Key>, budgets: &Informer<PodDisruptionBudget>) -> Self {
        let (caches, interests) = (&context.caches, Interests { by_uid: Arc::default(), queue: queue.clone() });
        let (own, queue, budgets) = (interests.clone(), queue.clone(), budgets.clone());
        caches.follow_every_kind(
            Arc::new(move |_, before, after| {
                let [old, new] = [before.map(|it| it.generation()), after.map(|it| it.generation())];
                after.or(before).filter(|_| old != new).inspect(|owner| own.end(owner.uid()));
            }),
            move |_| budgets.list().iter().for_each(|budget| queue.add(budget.key())),
        );
        Self {
            deployments: caches.informer(),
            replica_sets: caches.informer(),
            stateful_sets: caches.informer(),
            replication_controllers: caches.informer(),
            caches: caches.clone(),
            client: context.client.clone(),
            interests,
        }
    }

    /// Also has `budget` queued when the answer may have changed.
    pub fn size(&self, budget: &Key, owner: &OwnerReference) -> Size {
        self.interests.note(&owner.uid, budget);
        let (key, of) = (Key::new(&budget.namespace, &owner.name), |replicas| sized(owner, replicas));
        let found = if let Some(set) = find(&self.replica_sets, &key, owner) {
            set.map(|set| match set.controller().filter(|above| is::<Deployment>(above)) {
                Some(deployment) => self.size(budget, deployment),
                None => of(set.spec.replicas),
            })
        } else if let Some(deployment) = find(&self.deployments, &key, owner) {
            deployment.map(|deployment| of(deployment.spec.replicas))
        } else if let Some(set) = find(&self.stateful_sets, &key, owner) {
            set.map(|set| of(set.spec.replicas))
        } else if let Some(controller) = find(&self.replication_controllers, &key, owner) {
            controller.map(|controller| of(controller.spec.as_ref().and_then(|spec| spec.replicas)))
        } else {
            Some(self.scale(budget, key, owner))
        };
        found.unwrap_or(Size::Missing)
    }

    fn scale(&self, budget: &Key, key: Key, owner: &OwnerReference) -> Size {
        let Some(catalog) = self.caches.catalog() else { return Size::Awaited };
        let Some(entry) = catalog.find(&owner.api_version, &owner.kind) else {
            return Size::Unreadable(format!(
                "no matches for kind {:?} in version {:?}",
                owner.kind, owner.api_version
            ));
        };
        if entry.cache.as_ref().and_then(|cache| cache.get(&key)).is_none_or(|found| found.uid() != owner.uid) {
            return Size::Missing;
        }
        let mut by_uid = self.interests.by_uid.lock();
        let interest = by_uid.entry(owner.uid.clone()).or_default();
        interest.budgets.insert(budget.clone());
        let read = || self.start_reading(entry.kind.clone(), key, owner.clone());
        interest.scale.get_or_insert_with(read).lock().clone()
    }

    fn start_reading(&self, kind: Kind, key: Key, owner: OwnerReference) -> Arc<Mutex<Size>> {
        let answer = Arc::new(Mutex::new(Size::Awaited));
        let (client, interests, own) = (self.client.clone(), self.interests.clone(), answer.clone());
        tokio::spawn(async move {
            let path = kind.resource().subresource_path(&key, "scale");
            let reply = client.request(Method::GET, path).send_optional::<Scale>().await;
            *own.lock() = match &reply {
                Ok(Some(scale)) => sized(&owner, scale.spec.as_ref().and_then(|spec| spec.replicas)),
                Ok(None) => Size::Unreadable(format!("{} does not implement the scale subresource", kind.qualified())),
                Err(error) => Size::Unreadable(error.to_string()),
            };
            if let Some(interest) = interests.by_uid.lock().get(&owner.uid) {
                interest.budgets.iter().for_each(|budget| interests.queue.add(budget.clone()));
            }
            if reply.is_err() {
                tokio::time::sleep(RETRY).await;
                interests.end(&owner.uid);
            }
        });
        answer
    }
}

fn sized(owner: &OwnerReference, replicas: Option<i32>) -> Size {
    Size::Of { uid: owner.uid.clone(), replicas: replicas.unwrap_or(0).try_into().unwrap_or(0) }
}

fn is<K: Object>(owner: &OwnerReference) -> bool {
    Kind::of::<K>().is(&owner.api_version, &owner.kind)
}

/// `None` if `owner` is not a `K`, and `Some(None)` if it is one that does not exist.
fn find<K: Object>(cache: &Informer<K>, key: &Key, owner: &OwnerReference) -> Option<Option<Arc<K>>> {
    is::<K>(owner).then(|| cache.get(key).filter(|found| found.uid() == owner.uid))
}
