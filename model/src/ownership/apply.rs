//! Server-side apply: a manager says all that it wants of an object, and the server works out the change.

use serde_json::Value;

use super::check::check;
use super::conflict::Conflicts;
use super::diff::Diff;
use super::merge::{claims, merge};
use super::owners::{Entry, Manager, Operation, Owners};
use super::prune::prune;
use super::set::Set;
use super::{Versions, Write, last_applied};

/// Is given the fields of an object that has no entries, so that an apply does not change them unawares.
const FIRST_MANAGER: &str = "before-first-apply";

#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The configuration does not fit the schema.
    #[error("{0}")]
    Mistyped(String),
    #[error("{0}")]
    Conflicts(Conflicts),
    /// The object cannot be had in the version of one of its managers.
    #[error("{0}")]
    Unconvertible(String),
}

impl<V: Versions> Write<'_, V> {
    /// What `config` makes of `live`, which is absent if the apply creates the object, and who then owns what.
    pub async fn apply(
        &self,
        mut owners: Owners,
        live: Option<&Value>,
        config: &Value,
        force: bool,
    ) -> Result<(Value, Owners), ApplyError> {
        use ApplyError::Unconvertible;
        let schema = self.schema().map_err(Unconvertible)?;
        check(config, schema).map_err(ApplyError::Mistyped)?;
        if let Some(live) = live.filter(|_| owners.is_empty()) {
            let first = Write { manager: FIRST_MANAGER, now: self.now.clone(), ..*self };
            first.update(&mut owners, None, live).await.map_err(Unconvertible)?;
        }
        owners.refit(self.versions);

        let (name, subresource) = (self.manager.to_owned(), self.subresource.to_owned());
        let manager = Manager { name, operation: Operation::Apply, subresource };
        let last = owners.0.remove(&manager);
        let mut claimed = claims(config, schema);
        self.scope.confine(&mut claimed);

        let mut object = live.cloned().unwrap_or_else(|| schema.empty());
        merge(&mut object, config, schema);
        if let Some(last) = last.as_ref().filter(|last| last.fields != claimed || last.api_version != self.api_version)
        {
            object = self.release(object, last, &claimed, &owners).await.map_err(Unconvertible)?;
            // Puts back a struct that is still applied, but was removed with the last of its fields. In a custom object
            // upstream leaves a null there, which validation refuses unless a conversion has dropped it.
            if !schema.is_custom() || last.api_version != self.api_version {
                merge(&mut object, config, schema);
            }
        }

        let diffs = self.diffs(&owners, live, &object).await.map_err(Unconvertible)?;
        let takes_over = self.manager == last_applied::MANAGER;
        if !force {
            let free = || live.filter(|_| takes_over).and_then(|live| last_applied::fields(live, schema));
            Conflicts::find(&owners, &diffs, free).map_err(ApplyError::Conflicts)?;
        }
        owners.surrender(&diffs);
        if !claimed.is_empty() {
            let time = if live == Some(&object) { last.and_then(|last| last.time) } else { Some(self.now.clone()) };
            owners.0.insert(manager, Entry { api_version: self.api_version.into(), time, fields: claimed });
        }
        if takes_over {
            last_applied::refresh(&mut object, config);
        }
        Ok((object, owners))
    }

    /// Removes what the manager applied `last` time, unless it is `claimed` again or one of the `others` owns it.
    async fn release(&self, merged: Value, last: &Entry, claimed: &Set, others: &Owners) -> Result<Value, String> {
        let kept = |version: &str| {
            let mut kept = others.owned(version);
            kept.add(Set::only(&["metadata", "name"]));
            if version == self.api_version {
                kept.add(claimed.clone());
            }
            kept
        };
        let Some(schema) = self.versions.schema(&last.api_version) else { return Ok(merged) };
        let mut pruned = self.convert(&merged, &last.api_version).await?;
        prune(&mut pruned, &last.fields, &kept(&last.api_version), schema);

        // The managers of another version know the same fields by other names.
        let mut versions = others.versions();
        versions.insert(self.api_version.to_owned());
        versions.remove(&last.api_version);
        for version in versions {
            let Some(schema) = self.versions.schema(&version) else { continue };
            let mut whole = self.convert(&merged, &version).await?;
            let Diff { changed, removed: mut lost } = Diff::of(&whole, &self.convert(&pruned, &version).await?, schema);
            // Converting fills in defaults, so a field that was removed may look merely changed.
            lost.add(changed);
            let kept = kept(&version);
            if !lost.common(&kept).is_empty() {
                prune(&mut whole, &lost, &kept, schema);
                pruned = whole;
            }
        }
        self.convert(&pruned, self.api_version).await
    }
}
