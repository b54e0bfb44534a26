//! The quota controller keeps each ResourceQuota's status true. It is the apiserver that enforces the quota.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::quota::{self, Scopes, User};
use coracle_api::resources::Resources;
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::{Change, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuota, ResourceQuotaStatus, Service};

use crate::caches::Caches;
use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Object;
use crate::plan::{Plan, Refusal, Request};

pub struct Quotas {
    quotas: Informer<ResourceQuota>,
    pods: Informer<Pod>,
    claims: Informer<PersistentVolumeClaim>,
    services: Informer<Service>,
    caches: Caches,
}

/// The resources whose objects use something that `quota` limits.
fn counted_by(quota: &ResourceQuota) -> BTreeSet<&str> {
    let limited = quota.spec.iter().flat_map(|spec| spec.hard.iter().flatten());
    limited.filter_map(|(name, _)| quota::user_of(name)).collect()
}

impl Controller for Quotas {
    type Key = Key;
    const EVENT_SOURCE: &str = "resourcequota-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (caches, quotas) = (&context.caches, context.caches.informer::<ResourceQuota>());
        queue_changes(queue, &quotas);
        let (own, on_catalog) = ((queue.clone(), quotas.clone()), (queue.clone(), quotas.clone()));
        caches.follow_every_kind(
            Arc::new(move |kind, before, after| {
                let ((queue, quotas), Some(object)) = (&own, before.xor(after)) else { return };
                let mut concerned = quotas.in_namespace(object.namespace());
                concerned.retain(|quota| counted_by(quota).contains(kind.qualified().as_str()));
                concerned.iter().for_each(|quota| queue.add(quota.key()));
            }),
            move |_| on_catalog.1.list().iter().for_each(|quota| on_catalog.0.add(quota.key())),
        );
        Self {
            pods: follow_updates(caches, queue, |pod| User::Pod(pod)),
            claims: follow_updates(caches, queue, |claim| User::Claim(claim)),
            services: follow_updates(caches, queue, |service| User::Service(service)),
            caches: caches.clone(),
            quotas,
        }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let (quota, catalog, namespace) = (self.quotas.get(key)?, self.caches.catalog()?, &key.namespace);
        let mut count = Count::new(&quota, now);
        for resource in counted_by(&quota) {
            match resource {
                quota::PODS => count.add(resource, &self.pods.in_namespace(namespace), |pod| User::Pod(pod)),
                quota::CLAIMS => count.add(resource, &self.claims.in_namespace(namespace), |it| User::Claim(it)),
                quota::SERVICES => count.add(resource, &self.services.in_namespace(namespace), |it| User::Service(it)),
                _ => {
                    if let Some((_, cache)) = catalog.caches().find(|(kind, _)| kind.qualified() == resource) {
                        count.add(resource, &cache.in_namespace(namespace), |_| User::Other(resource));
                    }
                }
            }
        }
        Some(count.into_plan())
    }
}

/// Queues the quotas of which an update changes the use. Most updates, of a pod's status say, change none.
fn follow_updates<K: Object>(caches: &Caches, queue: &Queue<Key>, user: fn(&K) -> User<'_>) -> Informer<K> {
    let (objects, quotas, queue) = (caches.informer::<K>(), caches.informer::<ResourceQuota>(), queue.clone());
    objects.on_change(move |change| {
        let Change::Updated { old, new } = change else { return };
        for quota in quotas.in_namespace(new.namespace()) {
            let (scopes, now) = (Scopes::of(&quota), Timestamp::now());
            let effect = |object: &K| (user(object).usage(&scopes, now), user(object).written_off_at());
            if effect(old) != effect(new) {
                queue.add(quota.key());
            }
        }
    });
    objects
}

/// What is used of one quota. A name that no kind on the server uses gets no figure.
struct Count<'a> {
    quota: &'a ResourceQuota,
    used: Resources,
    now: Timestamp,
    next_write_off: Option<Timestamp>,
}

impl<'a> Count<'a> {
    fn new(quota: &'a ResourceQuota, now: Timestamp) -> Self {
        Self { quota, used: Resources::default(), now, next_write_off: None }
    }

    fn add<'o, T>(&mut self, resource: &str, objects: &'o [T], user: impl Fn(&'o T) -> User<'o>) {
        let (scopes, mut total) = (Scopes::of(self.quota), Resources::default());
        for user in objects.iter().map(user) {
            total.add(&user.usage(&scopes, self.now));
            let coming = user.written_off_at().filter(|at| *at > self.now);
            self.next_write_off = self.next_write_off.into_iter().chain(coming).min();
        }
        let limited = quota::hard(self.quota).only(|name, _| quota::user_of(name) == Some(resource));
        self.used.add(&limited.iter().map(|(name, _)| (name.to_owned(), total.get(name))).collect());
    }

    fn into_plan(self) -> Plan {
        let (new, old) = ([quota::hard(self.quota), self.used], self.quota.status.clone().unwrap_or_default());
        // Compared as amounts, since the same sum may be spelled in two ways.
        let is_current = new == [old.hard, old.used].map(|list| Resources::from_list(list.as_ref()));
        let status = (!is_current).then(|| {
            let [hard, used] = new.map(|amounts| Some(amounts.to_list()));
            let updated = ResourceQuota { status: Some(ResourceQuotaStatus { hard, used }), ..self.quota.clone() };
            Request::replace_part(&updated, "status").because("its limits or its namespace's use changed")
        });
        Plan { status, wake_at: self.next_write_off, ..Plan::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Model, at, object};

    fn plan_at(model: &Model, second: i64) -> Plan {
        let quota = model.all::<ResourceQuota>().remove(0);
        let mut count = Count::new(&quota, at(second));
        count.add(quota::PODS, &model.all::<Pod>(), |pod| User::Pod(pod));
        count.into_plan()
    }

    #[test]
    fn a_pod_that_is_stuck_terminating_is_written_off_in_time() {
        let spec = json!({"containers": [{"resources": {"requests": {"memory": "512Mi"}}}]});
        let stuck = json!({"deletionTimestamp": at(30), "deletionGracePeriodSeconds": 30, "finalizers": ["a/b"]});
        let hard = json!({"memory": "2Gi", "limits.cpu": "1", "count/pods": "5", "count/unicorns.example.com": "1"});
        let mut model = Model::of([
            object::<ResourceQuota>("quota", json!({"spec": {"hard": hard}})),
            object::<Pod>("a", json!({"spec": spec})),
            object::<Pod>("b", json!({"spec": spec, "metadata": stuck})),
        ]);
        assert_eq!(plan_at(&model, 0).wake_at, Some(at(60)));
        for (second, memory) in [(59, "1Gi"), (60, "512Mi")] {
            model.settle(|model| plan_at(model, second));
            let used = json!({"memory": memory, "limits.cpu": "0", "count/pods": "2"});
            assert_eq!(model.get("quota").unwrap()["status"], json!({"hard": hard, "used": used}));
        }
    }
}
