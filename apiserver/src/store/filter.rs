//! Which objects a list or a watch is about.

use coracle_api::selector::{FieldSelector, Selector};

use super::Stored;

/// The field that lists are indexed by, because every kubelet selects on it.
pub(super) const NODE_NAME: &str = "spec.nodeName";

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub namespace: Option<String>,
    pub labels: Selector,
    pub fields: FieldSelector,
}

impl Filter {
    pub fn namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..Self::default() }
    }

    pub fn matches(&self, object: &Stored) -> bool {
        self.namespace.as_deref().is_none_or(|namespace| namespace == object.key.namespace())
            && self.labels.matches_with(|name| object.attributes.labels.get(name))
            && self.fields.matches_with(|name| object.field(name))
    }

    pub fn has_selectors(&self) -> bool {
        !(self.labels.is_empty() && self.fields.is_empty())
    }

    pub(super) fn required_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().or_else(|| self.fields.required_value("metadata.namespace"))
    }

    pub(super) fn required_name(&self) -> Option<&str> {
        self.fields.required_value("metadata.name")
    }

    pub(super) fn required_node(&self) -> Option<&str> {
        self.fields.required_value(NODE_NAME).filter(|node| !node.is_empty())
    }
}
