//! The little of an object's metadata by which the journal files it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::store::Stored;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outline {
    pub uid: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub finalizers: Vec<IgnoredAny>,
    pub owner_references: Vec<Reference>,
}

/// To an owner, or to the object of an Event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: Arc<str>,
    pub controller: bool,
}

impl Outline {
    pub fn of(stored: &Stored) -> Option<Self> {
        let read = coracle_api::json::read(stored.json(), &["metadata"]);
        if read.is_none() {
            tracing::warn!(key = %stored.key, "the journal cannot read an object");
        }
        read
    }

    pub fn is_marked(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether nothing holds it any longer.
    pub fn is_released(&self) -> bool {
        self.deletion_grace_period_seconds == Some(0) && self.finalizers.is_empty()
    }
}
