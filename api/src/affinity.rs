//! Which nodes a pod asks for, by node selector and node affinity.

use k8s_openapi::api::core::v1::{Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod};

use crate::ObjectExt;
use crate::selector::{Operator, Selector};

#[derive(Debug, Default)]
pub struct NodeAffinity {
    selector: Selector,
    /// Any one of these will do.
    required: Option<Vec<Term>>,
    preferred: Vec<(i64, Term)>,
}

/// Requirements that must all hold. Unlike an empty selector, an empty term matches nothing.
#[derive(Debug, Default)]
struct Term {
    labels: Vec<(String, Operator)>,
    /// The node's name is the only field that can be matched.
    fields: Vec<(String, Operator)>,
}

impl NodeAffinity {
    pub fn of(pod: &Pod) -> Self {
        let Some(spec) = &pod.spec else { return Self::default() };
        let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let required =
            affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
        let preferred =
            affinity.and_then(|affinity| affinity.preferred_during_scheduling_ignored_during_execution.as_ref());
        Self {
            selector: spec.node_selector.as_ref().map(Selector::from_labels).unwrap_or_default(),
            required: required.map(|required| required.node_selector_terms.iter().map(Term::new).collect()),
            preferred: preferred
                .into_iter()
                .flatten()
                .map(|wish| (wish.weight.into(), Term::new(&wish.preference)))
                .collect(),
        }
    }

    /// That of a volume, which has no preferences.
    pub fn requiring(selector: &NodeSelector) -> Self {
        Self { required: Some(selector.node_selector_terms.iter().map(Term::new).collect()), ..Self::default() }
    }

    pub fn admits(&self, node: &Node) -> bool {
        self.selector.matches(node.labels())
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// The summed weights of the preferences that `node` meets.
    pub fn preference(&self, node: &Node) -> i64 {
        self.preferred.iter().filter(|(_, term)| term.matches(node)).map(|(weight, _)| weight).sum()
    }
}

impl Term {
    /// A term that makes no sense, such as `Gt` with a word, matches nothing.
    fn new(term: &NodeSelectorTerm) -> Self {
        let one = |wanted: &NodeSelectorRequirement| {
            let operator = Operator::from_expression(&wanted.operator, wanted.values.as_deref().unwrap_or_default());
            Some((wanted.key.clone(), operator.ok()?))
        };
        let all = |wanted: &Option<Vec<_>>| wanted.iter().flatten().map(one).collect::<Option<Vec<_>>>();
        all(&term.match_expressions)
            .zip(all(&term.match_fields))
            .map(|(labels, fields)| Self { labels, fields })
            .unwrap_or_default()
    }

    fn matches(&self, node: &Node) -> bool {
        !(self.labels.is_empty() && self.fields.is_empty())
            && self.labels.iter().all(|(key, operator)| operator.admits(node.label(key)))
            && self.fields.iter().all(|(key, operator)| operator.admits((key == "metadata.name").then(|| node.name())))
    }
}
