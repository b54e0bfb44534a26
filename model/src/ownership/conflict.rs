//! An apply's changes to fields that other managers own.

use std::fmt::{self, Display};

use super::owners::{Manager, Operation, Owners};
use super::set::Set;
use super::update::Diffs;

/// Bound the answer, in which every path repeats the steps above it.
const MAX_CONFLICTS: usize = 1000;
const MAX_REPORTED_PATH: usize = 512;

#[derive(Debug, PartialEq, Eq)]
pub struct Conflict {
    /// As messages name it: `"kubectl" with subresource "scale" using apps/v1`.
    pub manager: String,
    pub path: String,
}

/// Never empty, and grouped by manager.
#[derive(Debug, PartialEq, Eq)]
pub struct Conflicts(pub Vec<Conflict>);

impl Conflicts {
    /// `free` gives the fields that may be taken from anybody.
    pub(super) fn find(owners: &Owners, diffs: &Diffs, free: impl FnOnce() -> Option<Set>) -> Result<(), Self> {
        let contested = owners.0.iter().filter_map(|(manager, entry)| {
            Some((manager, entry.fields.common(&diffs.get(&entry.api_version)?.changed)))
        });
        let mut contested: Vec<_> = contested.filter(|(_, fields)| !fields.is_empty()).collect();
        if !contested.is_empty()
            && let Some(free) = free()
        {
            contested.iter_mut().for_each(|(_, fields)| fields.remove(&free));
        }
        let conflicts = contested.iter().flat_map(|(manager, fields)| {
            let path = |path: String| format!("{path:.MAX_REPORTED_PATH$}");
            fields.paths().map(move |it| Conflict { manager: manager.to_string(), path: path(it) })
        });
        let conflicts: Vec<_> = conflicts.take(MAX_CONFLICTS).collect();
        if conflicts.is_empty() { Ok(()) } else { Err(Self(conflicts)) }
    }
}

impl Display for Manager {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.name)?;
        if !self.subresource.is_empty() {
            write!(formatter, " with subresource {:?}", self.subresource)?;
        }
        match &self.operation {
            Operation::Apply => Ok(()),
            Operation::Update { api_version } => write!(formatter, " using {api_version}"),
        }
    }
}

impl Display for Conflicts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [Conflict { manager, path }] = self.0.as_slice() {
            return write!(formatter, "Apply failed with 1 conflict: conflict with {manager}: {path}");
        }
        let mut lines = Vec::new();
        for group in self.0.chunk_by(|left, right| left.manager == right.manager) {
            lines.extend(group.first().map(|first| format!("conflicts with {}:", first.manager)));
            lines.extend(group.iter().map(|conflict| format!("- {}", conflict.path)));
        }
        write!(formatter, "Apply failed with {} conflicts: {}", self.0.len(), lines.join("\n"))
    }
}
