//! Which pods an autoscaler has, and whether another has them too, neither by a scan.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use coracle_api::selector::{Operator, Selector};
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::{Index, Informer};
use k8s_openapi::api::core::v1::Pod;

use crate::pod_control::{by_label, label_terms};

/// The labels that every pod which `selector` matches has, as the index files them.
fn required_terms<'a>(selector: &'a Selector, namespace: &'a str) -> impl Iterator<Item = String> {
    selector.requirements().iter().filter_map(move |requirement| match &requirement.operator {
        Operator::Equals(value) => Some(format!("{namespace}/{}={value}", requirement.key)),
        _ => None,
    })
}

pub struct Pods {
    all: Informer<Pod>,
    by_label: Index<Pod>,
}

impl Pods {
    pub fn new(all: Informer<Pod>) -> Self {
        Self { by_label: by_label(&all), all }
    }

    pub fn matching(&self, selector: &Selector, namespace: &str) -> Vec<Arc<Pod>> {
        let rarest = required_terms(selector, namespace).min_by_key(|term| self.by_label.count(term));
        let mut pods = rarest.map_or_else(|| self.all.in_namespace(namespace), |term| self.by_label.get(&term));
        pods.retain(|pod| selector.matches(pod.labels()));
        pods
    }
}

/// Each autoscaler's selector, filed under one label that it requires, or else under its namespace.
#[derive(Default)]
pub struct Claims {
    selectors: HashMap<Key, (String, Selector)>,
    by_term: HashMap<String, BTreeSet<Key>>,
}

impl Claims {
    pub fn set(&mut self, key: &Key, selector: Option<Selector>) {
        if let Some((term, _)) = self.selectors.remove(key)
            && let Some(filed) = self.by_term.get_mut(&term)
            && filed.remove(key)
            && filed.is_empty()
        {
            self.by_term.remove(&term);
        }
        let Some(selector) = selector else { return };
        let crowd = |term: &String| self.by_term.get(term).map_or(0, BTreeSet::len);
        let term = required_terms(&selector, &key.namespace).min_by_key(crowd).unwrap_or(key.namespace.clone());
        self.by_term.entry(term.clone()).or_default().insert(key.clone());
        self.selectors.insert(key.clone(), (term, selector));
    }

    /// The name of an autoscaler other than `own` that selects one of `pods`.
    pub fn rival(&self, own: &Key, pods: &[Arc<Pod>]) -> Option<String> {
        pods.iter().find_map(|pod| {
            let terms = label_terms(&own.namespace, pod.labels()).chain([own.namespace.clone()]);
            let mut others = terms.filter_map(|term| self.by_term.get(&term)).flatten().filter(|key| *key != own);
            let selects = |key: &&Key| self.selectors.get(*key).is_some_and(|(_, it)| it.matches(pod.labels()));
            others.find(selects).map(|key| key.name.clone())
        })
    }
}
