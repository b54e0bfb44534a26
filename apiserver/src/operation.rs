//! What a request for a resource does, in the terms that rules and statistics use.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::kinds::Subresource;
use crate::registry::Resource;

/// The verbs as RBAC names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

#[derive(Clone)]
pub struct Operation {
    pub verb: Verb,
    pub resource: Arc<Resource>,
    pub subresource: Option<Subresource>,
    /// Empty for a kind outside namespaces, and for a request across all of them.
    pub namespace: String,
    /// Empty for the collection.
    pub name: String,
    /// Whether it asks for a further page of a list.
    pub continues: bool,
}

impl Verb {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

impl Display for Verb {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}
