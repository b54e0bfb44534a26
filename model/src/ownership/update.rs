//! Ownership after a create, an update or an ordinary patch: the writer takes whatever it changed.

use std::collections::BTreeMap;

use serde_json::Value;

use super::diff::Diff;
use super::owners::{Entry, Manager, Operation, Owners};
use super::set::Set;
use super::{Versions, Write};

/// Any more are merged, the oldest first, so that a client with a new name each time cannot grow an object for ever.
const MAX_UPDATERS: usize = 10;
const MERGED_UPDATERS: &str = "ancient-changes";

/// One change, as each version sees it.
pub(super) type Diffs = BTreeMap<String, Diff>;

impl<V: Versions> Write<'_, V> {
    /// Records the change from `old`, which a create does not have, to `new`.
    pub async fn update(&self, owners: &mut Owners, old: Option<&Value>, new: &Value) -> Result<(), String> {
        owners.refit(self.versions);
        let mut diffs = self.diffs(owners, old, new).await?;
        owners.surrender(&diffs);
        let changed = diffs.remove(self.api_version).unwrap_or_default().changed;
        if !changed.is_empty() {
            let entry = owners.updater(self.manager, self.api_version, self.subresource);
            entry.fields.add(changed);
            entry.time = Some(self.now.clone());
        }
        owners.merge_old_updaters();
        Ok(())
    }

    /// In the version of the write, and in each that has an owner.
    pub(super) async fn diffs(&self, owners: &Owners, old: Option<&Value>, new: &Value) -> Result<Diffs, String> {
        let diff = |old: Option<&Value>, new: &Value, schema: super::Schema| {
            let mut diff = old.map_or_else(|| Diff::of(&schema.empty(), new, schema), |old| Diff::of(old, new, schema));
            self.scope.confine(&mut diff.changed);
            self.scope.confine(&mut diff.removed);
            diff
        };
        let own = diff(old, new, self.schema()?);
        let others = if own.is_empty() { Default::default() } else { owners.versions() };
        let mut diffs = Diffs::from([(self.api_version.to_owned(), own)]);
        for version in others {
            let Some(schema) = self.versions.schema(&version).filter(|_| version != self.api_version) else { continue };
            let old = match old {
                Some(old) => Some(self.convert(old, &version).await?),
                None => None,
            };
            let new = self.convert(new, &version).await?;
            diffs.insert(version, diff(old.as_ref(), &new, schema));
        }
        Ok(diffs)
    }
}

impl Owners {
    /// Takes from every manager the fields that have changed or gone.
    pub(super) fn surrender(&mut self, diffs: &Diffs) {
        self.edit(|api_version, fields| {
            if let Some(diff) = diffs.get(api_version) {
                fields.remove(&diff.changed);
                fields.remove(&diff.removed);
            }
        });
    }

    fn updater(&mut self, name: &str, api_version: &str, subresource: &str) -> &mut Entry {
        let operation = Operation::Update { api_version: api_version.into() };
        let manager = Manager { name: name.into(), operation, subresource: subresource.into() };
        let new = || Entry { api_version: api_version.into(), time: None, fields: Set::default() };
        self.0.entry(manager).or_insert_with(new)
    }

    fn merge_old_updaters(&mut self) {
        let updaters = || self.0.iter().filter(|(manager, _)| manager.operation != Operation::Apply);
        let mut excess = updaters().count().saturating_sub(MAX_UPDATERS);
        if excess == 0 {
            return;
        }
        let mut by_age: Vec<_> = updaters().map(|(manager, entry)| (entry.second(), manager.clone())).collect();
        by_age.sort();
        // Only entries of one version can be merged, so the oldest of each waits for a second.
        let mut oldest = BTreeMap::new();
        for (_, manager) in by_age {
            let first = oldest.entry(manager.operation.clone()).or_insert(manager.clone());
            if excess == 0 || *first == manager {
                continue;
            }
            let merged = Manager { name: MERGED_UPDATERS.into(), subresource: String::new(), ..manager.clone() };
            for entry in [self.0.remove(first), self.0.remove(&manager)].into_iter().flatten() {
                let sum = self.updater(MERGED_UPDATERS, &entry.api_version, "");
                sum.fields.add(entry.fields);
                sum.time = entry.time;
            }
            (*first, excess) = (merged, excess - 1);
        }
    }
}
