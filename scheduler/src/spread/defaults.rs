//! A pod with no spread constraints of its own is softly spread among the pods that share its Services and its
//! ReplicaSet, StatefulSet or ReplicationController.

use std::collections::HashMap;

use coracle_api::selector::Selector;
use coracle_api::{Key, ObjectExt};
use k8s_openapi::Resource;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, ReplicationController, Service};

use super::{Constraint, HOSTNAME};
use crate::multimap::MultiMap;
use crate::selection::{Selection, selector};

/// Topology keys and their `maxSkew`s.
const DEFAULTS: [(&str, i64); 2] = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];

/// A kind of owner whose pods are spread.
pub trait Controller: Resource {
    fn selector(&self) -> Option<Selector>;
}

impl Controller for ReplicaSet {
    fn selector(&self) -> Option<Selector> {
        selector(Some(&self.spec.selector))
    }
}

impl Controller for StatefulSet {
    fn selector(&self) -> Option<Selector> {
        selector(Some(&self.spec.selector))
    }
}

impl Controller for ReplicationController {
    fn selector(&self) -> Option<Selector> {
        self.spec.as_ref()?.selector.as_ref().map(Selector::from_labels)
    }
}

/// A namespace, and a label's key and value.
type Label = (String, String, String);

#[derive(Debug, Default)]
pub struct Defaults {
    /// By API version, kind and key.
    controllers: HashMap<(String, String, Key), Selector>,
    /// Each Service's selector, and the label of it that it is filed under.
    services: HashMap<Key, (Selector, Label)>,
    by_label: MultiMap<Label, Key>,
}

impl Defaults {
    pub fn set_controller<K: Controller>(&mut self, key: Key, controller: Option<&K>) {
        let name = (K::API_VERSION.to_owned(), K::KIND.to_owned(), key);
        match controller.and_then(K::selector) {
            Some(selector) => self.controllers.insert(name, selector),
            None => self.controllers.remove(&name),
        };
    }

    pub fn set_service(&mut self, key: Key, service: Option<&Service>) {
        if let Some((_, label)) = self.services.remove(&key) {
            self.by_label.remove(&label, &key);
        }
        if let Some(labels) = service.and_then(|service| service.spec.as_ref()?.selector.as_ref())
            && let Some((name, value)) = labels.last_key_value()
        {
            let label = (key.namespace.clone(), name.clone(), value.clone());
            self.by_label.insert(label.clone(), key.clone());
            self.services.insert(key, (Selector::from_labels(labels), label));
        }
    }

    /// They count the pods that meet all of the selectors at once. With no selector there are none.
    pub fn constraints(&self, pod: &Pod) -> Vec<Constraint> {
        let namespace = pod.namespace();
        let labels = pod.labels().iter().map(|(key, value)| (namespace.to_owned(), key.clone(), value.clone()));
        let services = labels.flat_map(|label| self.by_label.get(&label)).filter_map(|key| self.services.get(key));
        let of_services = services.map(|(selector, _)| selector).filter(|selector| selector.matches(pod.labels()));
        let of_controller = pod.controller().and_then(|owner| {
            self.controllers.get(&(owner.api_version.clone(), owner.kind.clone(), Key::new(namespace, &owner.name)))
        });
        let requirements = of_services.chain(of_controller).flat_map(Selector::requirements).cloned().collect();
        let selection = Selection::to_spread(namespace, requirements);
        let constraint = |(key, max_skew): (&str, i64)| Constraint {
            selection: selection.clone(),
            key: key.to_owned(),
            max_skew,
            min_domains: 1,
            honours_affinity: true,
            honours_taints: false,
        };
        if selection.picks_nothing() { Vec::new() } else { DEFAULTS.map(constraint).into() }
    }
}
