//! From a Service to its pods and from a pod to its Services, neither by a scan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::{Change, Index, Informer};
use coracle_component::queue::Queue;
use k8s_openapi::api::core::v1::{Pod, Service};
use parking_lot::Mutex;

use super::{ServiceExt, backend};
use crate::pod_control::{by_label, label_terms as terms};

pub fn selects(service: &Service, pod: &Pod) -> bool {
    service.selector().is_some_and(|wanted| wanted.iter().all(|(key, value)| pod.label(key) == Some(value.as_str())))
}

/// A pod that a Service selects has every label of the selector, so it is enough to file the Service under one.
/// It takes the least crowded: all the Services of a Helm release share a label, and differ in another.
#[derive(Default)]
pub struct Selectors(HashMap<String, BTreeMap<String, Arc<Service>>>);

impl Selectors {
    pub fn insert(&mut self, service: &Arc<Service>) {
        let choices = service.selector().into_iter().flat_map(|labels| terms(service.namespace(), labels));
        if let Some(term) = choices.min_by_key(|term| self.0.get(term).map_or(0, BTreeMap::len)) {
            self.0.entry(term).or_default().insert(service.name().to_owned(), service.clone());
        }
    }

    pub fn remove(&mut self, service: &Service) {
        for term in service.selector().into_iter().flat_map(|labels| terms(service.namespace(), labels)) {
            let Some(filed) = self.0.get_mut(&term) else { continue };
            filed.remove(service.name());
            if filed.is_empty() {
                self.0.remove(&term);
            }
        }
    }

    /// At least every Service that selects `pod`.
    pub fn candidates<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Service>> {
        terms(pod.namespace(), pod.labels()).filter_map(|term| self.0.get(&term)).flat_map(BTreeMap::values)
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Selection {
    selectors: Arc<Mutex<Selectors>>,
    pods: Index<Pod>,
    queue: Queue<Key>,
}

impl Selection {
    /// Queues a Service when it changes, and when a pod that it selects, or did, changes in a way that matters.
    pub fn new(queue: &Queue<Key>, services: &Informer<Service>, pods: &Informer<Pod>) -> Self {
        let selection = Self { selectors: Arc::default(), pods: by_label(pods), queue: queue.clone() };

        let (mut filed, own) = (HashMap::<Key, Arc<Service>>::new(), selection.clone());
        services.on_change(move |change| {
            let (key, mut selectors) = (change.object().key(), own.selectors.lock());
            // Not the change's own `before`: an object's last write can change it as well as remove it.
            if let Some(old) = filed.remove(&key) {
                selectors.remove(&old);
            }
            if let Some(new) = change.after() {
                selectors.insert(new);
                filed.insert(key.clone(), new.clone());
            }
            own.queue.add(key);
        });
        let own = selection.clone();
        pods.on_change(move |change| {
            if !matches!(change, Change::Updated { old, new } if !backend::differs(old, new)) {
                change.before().into_iter().chain(change.after()).for_each(|pod| own.queue_services_of(pod));
            }
        });
        selection
    }

    pub fn queue_services_of(&self, pod: &Pod) {
        let selectors = self.selectors.lock();
        selectors.candidates(pod).filter(|service| selects(service, pod)).for_each(|it| self.queue.add(it.key()));
    }

    /// In the order of their names.
    pub fn pods_of(&self, service: &Service) -> Vec<Arc<Pod>> {
        let choices = service.selector().into_iter().flat_map(|labels| terms(service.namespace(), labels));
        let rarest = choices.min_by_key(|term| self.pods.count(term));
        rarest.iter().flat_map(|term| self.pods.get(term)).filter(|pod| selects(service, pod)).collect()
    }
}
