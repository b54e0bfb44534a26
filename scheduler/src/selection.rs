//! Which pods an affinity term or a spread constraint is about.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use coracle_api::selector::{Operator, Requirement, Selector};
use k8s_openapi::api::core::v1::PodAffinityTerm;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::tenant::Profile;

pub type Labels = BTreeMap<String, String>;
/// The labels of each namespace, by its name.
pub type Namespaces = HashMap<String, Labels>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    /// A pod must be in one of these, or else in one that `namespace_selector` picks.
    namespaces: BTreeSet<String>,
    namespace_selector: Option<Selector>,
    /// `None` picks no pod.
    requirements: Option<Vec<Requirement>>,
    counts_terminating: bool,
}

impl Selection {
    /// For a `term` of a pod that is in `namespace`. The apiserver has merged its label keys into its selector.
    pub fn of_term(term: &PodAffinityTerm, namespace: &str) -> Self {
        let mut namespaces: BTreeSet<_> = term.namespaces.iter().flatten().cloned().collect();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.insert(namespace.to_owned());
        }
        Self {
            namespaces,
            namespace_selector: selector(term.namespace_selector.as_ref()),
            requirements: selector(term.label_selector.as_ref()).map(|labels| labels.requirements().to_vec()),
            counts_terminating: true,
        }
    }

    /// Unlike affinity, spreading overlooks terminating pods, and with no `requirements` it counts no pod at all.
    pub fn to_spread(namespace: &str, requirements: Vec<Requirement>) -> Self {
        Self {
            namespaces: [namespace.to_owned()].into(),
            namespace_selector: None,
            requirements: Some(requirements).filter(|requirements| !requirements.is_empty()),
            counts_terminating: false,
        }
    }

    pub fn picks(&self, pod: &Profile, namespaces: &Namespaces) -> bool {
        let holds = |it: &Requirement| it.operator.admits(pod.labels.get(&it.key).map(String::as_str));
        let has_labels = |selector: &Selector| {
            selector.matches_with(|key| namespaces.get(&pod.namespace)?.get(key).map(String::as_str))
        };
        self.requirements.as_ref().is_some_and(|requirements| requirements.iter().all(holds))
            && (self.counts_terminating || !pod.is_terminating)
            && (self.namespaces.contains(&pod.namespace) || self.namespace_selector.as_ref().is_some_and(has_labels))
    }

    pub fn picks_nothing(&self) -> bool {
        self.requirements.is_none()
    }

    /// The namespaces that it looks in, unless that depends on their labels.
    pub fn fixed_namespaces(&self) -> Option<&BTreeSet<String>> {
        self.namespace_selector.is_none().then_some(&self.namespaces)
    }

    /// Label keys, each with the values of which a pod must have one. An index can answer these.
    pub fn required_labels(&self) -> impl Iterator<Item = (&String, &[String])> {
        self.requirements.iter().flatten().filter_map(|Requirement { key, operator }| match operator {
            Operator::Equals(value) => Some((key, std::slice::from_ref(value))),
            Operator::In(values) => Some((key, values.as_slice())),
            _ => None,
        })
    }
}

/// `None` for one that is absent or makes no sense, which picks nothing.
pub fn selector(selector: Option<&LabelSelector>) -> Option<Selector> {
    Selector::try_from(selector?).ok()
}
