//! Who owns which field of an object, and server-side apply, which depends on it. docs/apply.md has the rules.
//!
//! A write is compared with what it replaces (`diff`), and the fields that it changed move to its manager's entry
//! (`update`). An apply instead names the fields that its manager wants (`merge`), so that the rest of what the manager
//! had can be taken out of the object (`prune`), and a change to anybody else's field is a conflict (`apply`).
//!
//! Objects are given as clients see them, without their `managedFields`.

mod apply;
mod check;
mod conflict;
mod diff;
mod last_applied;
mod merge;
mod owners;
pub mod packed;
mod prune;
mod scale;
mod schema;
mod scope;
mod set;
#[cfg(test)]
mod tests;
mod update;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

pub use self::apply::ApplyError;
pub use self::check::{atomic_parts, check};
pub use self::conflict::{Conflict, Conflicts};
pub use self::merge::merge;
pub use self::owners::{Owners, manager_from_agent};
pub use self::schema::{MAX_LEVELS, Schema};
pub use self::scope::Scope;

/// The API versions in which an object is served. Each entry names fields as its manager's version does.
pub trait Versions: Sync {
    /// `None` for a version that is no longer served.
    fn schema(&self, api_version: &str) -> Option<Schema<'_>>;

    /// `object`, which names its own version, in another one.
    fn convert(&self, object: &Value, to: &str) -> impl Future<Output = Result<Value, String>> + Send;
}

/// One write, as far as ownership goes.
pub struct Write<'a, V> {
    pub manager: &'a str,
    pub api_version: &'a str,
    /// Empty for the object itself.
    pub subresource: &'a str,
    pub scope: Scope,
    pub now: Time,
    pub versions: &'a V,
}

impl<'a, V: Versions> Write<'a, V> {
    fn schema(&self) -> Result<Schema<'a>, String> {
        self.versions.schema(self.api_version).ok_or_else(|| format!("{} is no longer served", self.api_version))
    }

    async fn convert(&self, object: &Value, to: &str) -> Result<Value, String> {
        if object["apiVersion"] == to { Ok(object.clone()) } else { self.versions.convert(object, to).await }
    }
}
