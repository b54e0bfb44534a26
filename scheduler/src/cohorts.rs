//! Finds placed pods by selector, and placed pods' selectors by pod, without a pass over either.
//!
//! Pods with equal profiles form a *cohort*, which is matched once and only counts its pods on each node. So a
//! Deployment costs as much as the nodes that it is on, however many replicas it has.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::multimap::MultiMap;
use crate::selection::{Namespaces, Selection};
use crate::tenant::Profile;

#[derive(Debug)]
pub struct Cohort {
    pub profile: Arc<Profile>,
    /// How many of its pods are on each node.
    pub nodes: HashMap<String, i64>,
}

/// What a cohort is filed under.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Heading {
    All,
    Namespace(String),
    Label(String, String),
    /// It has a term that may pick a pod with this label.
    Seeks(String, String),
    /// It has a term that asks for no label's value.
    SeeksAny,
}

#[derive(Debug, Default)]
pub struct Cohorts {
    numbers: HashMap<Arc<Profile>, u64>,
    by_number: HashMap<u64, Cohort>,
    index: MultiMap<Heading, u64>,
    last_number: u64,
}

impl Cohorts {
    /// Counts one more pod on `node` or, with `times` -1, one fewer.
    pub fn count(&mut self, profile: &Arc<Profile>, node: &str, times: i64) {
        let number = *self.numbers.entry(profile.clone()).or_insert_with(|| {
            self.last_number += 1;
            headings(profile).for_each(|heading| self.index.insert(heading, self.last_number));
            self.last_number
        });
        let found = || Cohort { profile: profile.clone(), nodes: HashMap::new() };
        let nodes = &mut self.by_number.entry(number).or_insert_with(found).nodes;
        match nodes.get(node).unwrap_or(&0) + times {
            0 => nodes.remove(node),
            pods => nodes.insert(node.to_owned(), pods),
        };
        if nodes.is_empty() {
            headings(profile).for_each(|heading| self.index.remove(&heading, &number));
            self.by_number.remove(&number);
            self.numbers.remove(profile);
        }
    }

    pub fn picked_by(&self, selection: &Selection, namespaces: &Namespaces) -> Vec<&Cohort> {
        if selection.picks_nothing() {
            return Vec::new();
        }
        // Any one of these lists of headings covers all that it picks.
        let by_label = selection
            .required_labels()
            .map(|(key, values)| Vec::from_iter(values.iter().map(|value| Heading::Label(key.clone(), value.clone()))));
        let by_namespace =
            selection.fixed_namespaces().map(|names| Vec::from_iter(names.iter().cloned().map(Heading::Namespace)));
        let length = |headings: &Vec<Heading>| headings.iter().map(|it| self.index.get(it).len()).sum::<usize>();
        let shortest = by_label.chain(by_namespace).min_by_key(length).unwrap_or_else(|| vec![Heading::All]);
        let mut cohorts = self.under(shortest);
        cohorts.retain(|cohort| selection.picks(&cohort.profile, namespaces));
        cohorts
    }

    /// The cohorts that have a term which picks `pod`, among others that come close.
    pub fn interested_in(&self, pod: &Profile) -> Vec<&Cohort> {
        let labels = pod.labels.iter().map(|(key, value)| Heading::Seeks(key.clone(), value.clone()));
        self.under(labels.chain([Heading::SeeksAny]))
    }

    fn under(&self, headings: impl IntoIterator<Item = Heading>) -> Vec<&Cohort> {
        let numbers: BTreeSet<_> = headings.into_iter().flat_map(|heading| self.index.get(&heading)).collect();
        numbers.into_iter().filter_map(|number| self.by_number.get(number)).collect()
    }
}

fn headings(profile: &Profile) -> impl Iterator<Item = Heading> {
    let labels = profile.labels.iter().map(|(key, value)| Heading::Label(key.clone(), value.clone()));
    let sought = profile.terms().flat_map(|term| match term.selection.required_labels().next() {
        Some((key, values)) => values.iter().map(|value| Heading::Seeks(key.clone(), value.clone())).collect(),
        None => vec![Heading::SeeksAny],
    });
    [Heading::All, Heading::Namespace(profile.namespace.clone())].into_iter().chain(labels).chain(sought)
}
