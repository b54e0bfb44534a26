//! A row of the registry: everything about a kind that is a plain fact.

use std::sync::Arc;

use k8s_openapi::Resource;
use schemars::JsonSchema;
use serde_json::Value;

use super::typed::{Rules, Typed};
use super::{Column, Strategy};
use crate::openapi::{Describe, describe};

/// One kind in one API version.
#[derive(Clone)]
pub struct Kind {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub namespaced: bool,
    pub subresources: Vec<Subresource>,
    /// What field selectors may name besides `metadata.name` and `metadata.namespace`, in the order of
    /// [`Strategy::field_values`].
    pub selectable_fields: Vec<String>,
    /// The columns of its Table, in the order of [`Strategy::cells`].
    pub columns: Vec<Column>,
    /// Whether a PUT of an object that does not exist creates it.
    pub create_on_update: bool,
    /// Whether an object that is created without a name is given a UUID for one.
    pub name_is_optional: bool,
    /// Whether a PUT may leave out the resourceVersion.
    pub unconditional_update: bool,
    /// Whether a DELETE that removes the object answers with it rather than with a Status.
    pub delete_returns_object: bool,
    /// Whether a DELETE that names no propagation policy leaves the object's dependents behind.
    pub orphans_by_default: bool,
    /// What to tell a client whose DELETE names no propagation policy.
    pub default_delete_warning: Option<&'static str>,
    /// What to tell a client about every request for the kind.
    pub deprecation: Option<&'static str>,
    /// Whether the whole collection can be deleted with one request.
    pub delete_collection: bool,
    /// Whether objects are removed once `--event-ttl` has passed since their last write.
    pub expires: bool,
    /// Whether objects are not stored but worked out for each request, so that they can only be got and listed. Outside
    /// the core group they are asked of the kubelets, one for each object of the core resource with the same plural.
    pub measured: bool,
    /// Whether an object is a question, which a create answers and does not store.
    pub answered: bool,
    /// The objects that the server creates when it starts, if they are missing.
    pub system_objects: fn() -> Vec<Value>,
    /// Created at a start that finds no object of the kind, so that a user can replace them with others.
    pub first_objects: fn() -> Vec<Value>,
    /// Why the object of this name may not be deleted, if it may not.
    pub why_undeletable: fn(&str) -> Option<&'static str>,
    /// Set when the objects are those of another row under other field names.
    pub view: Option<View>,
    /// Adds the descriptions of its type and fields to an OpenAPI document.
    pub describe: Describe,
    pub strategy: Arc<dyn Strategy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subresource {
    Status,
    Scale,
    Binding,
    Eviction,
    Log,
    Exec,
    Attach,
    PortForward,
    Proxy,
    Finalize,
    EphemeralContainers,
    Resize,
    Token,
    Approval,
}

/// How a kind presents the objects that another kind stores. Its strategy decodes to, and works on, the stored form.
#[derive(Clone, Copy)]
pub struct View {
    pub stored_group: &'static str,
    pub stored_plural: &'static str,
    /// Turns a stored object into this kind's form, `apiVersion` included.
    pub from_stored: fn(Value) -> Value,
    /// Each of this kind's selectable fields, with its name in the stored kind.
    pub stored_fields: &'static [(&'static str, &'static str)],
}

impl Kind {
    /// The row of a built-in type, with the facts that most kinds share.
    pub(super) fn of<K: Rules + JsonSchema>() -> Self {
        Self { describe: describe::<K>, ..Self::undescribed::<K>() }
    }

    pub(super) fn undescribed<K: Rules>() -> Self {
        Self {
            group: K::GROUP.into(),
            version: K::VERSION.into(),
            kind: K::KIND.into(),
            plural: <K as Resource>::URL_PATH_SEGMENT.into(),
            singular: K::KIND.to_lowercase(),
            short_names: Vec::new(),
            categories: Vec::new(),
            namespaced: K::NAMESPACED,
            subresources: Vec::new(),
            selectable_fields: K::FIELDS.iter().map(|(name, _)| (*name).into()).collect(),
            columns: K::COLUMNS.iter().map(|column| column.definition()).collect(),
            create_on_update: false,
            name_is_optional: false,
            unconditional_update: true,
            delete_returns_object: false,
            orphans_by_default: false,
            default_delete_warning: None,
            deprecation: None,
            delete_collection: true,
            expires: false,
            measured: false,
            answered: false,
            system_objects: Vec::new,
            first_objects: Vec::new,
            why_undeletable: |_| None,
            view: None,
            describe: |_| {},
            strategy: Arc::new(Typed::<K>::default()),
        }
    }

    /// Whether its objects hold credentials. An error about one may quote it, and is therefore kept out of the log.
    pub fn is_confidential(&self) -> bool {
        matches!((&*self.group, &*self.plural), ("", "secrets") | ("authentication.k8s.io", "tokenreviews"))
    }

    /// `v1` or `apps/v1`.
    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }
}

impl Subresource {
    /// Its segment in a URL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Scale => "scale",
            Self::Binding => "binding",
            Self::Eviction => "eviction",
            Self::Log => "log",
            Self::Exec => "exec",
            Self::Attach => "attach",
            Self::PortForward => "portforward",
            Self::Proxy => "proxy",
            Self::Finalize => "finalize",
            Self::EphemeralContainers => "ephemeralcontainers",
            Self::Resize => "resize",
            Self::Token => "token",
            Self::Approval => "approval",
        }
    }
}
