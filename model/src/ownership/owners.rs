//! An object's `managedFields`: each manager, with the fields that it owns.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, Time};
use serde_json::Value;

use super::schema::Schema;
use super::set::Set;
use crate::validation::metadata::{MAX_MANAGER_BYTES, is_printable};
use crate::zero::Text;

const FIELDS_TYPE: &str = "FieldsV1";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owners(pub(super) BTreeMap<Manager, Entry>);

/// What tells one entry from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Manager {
    pub name: String,
    pub operation: Operation,
    pub subresource: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    /// One entry serves every version: each apply replaces the last.
    Apply,
    Update {
        api_version: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub api_version: String,
    pub time: Option<Time>,
    pub fields: Set,
}

/// The manager of a write that names none: `kubectl` for `kubectl/v1.37.0 (linux/amd64)`.
pub fn manager_from_agent(agent: &str) -> String {
    let mut name: String = agent.chars().take_while(|it| *it != '/').filter(|it| is_printable(*it)).collect();
    name.truncate(name.floor_char_boundary(MAX_MANAGER_BYTES));
    if name.is_empty() { "unknown".into() } else { name }
}

impl Owners {
    /// Reads a stored object's [packed](super::packed) entries. If they are malformed it has none.
    pub fn stored(entries: &[ManagedFieldsEntry]) -> Self {
        Self::read(entries, |fields| Set::from_json(fields.as_str()?)).unwrap_or_default()
    }

    /// Reads the entries that a client or a webhook wrote, or says what is wrong with them.
    pub fn sent(entries: &[ManagedFieldsEntry]) -> Result<Self, String> {
        Self::read(entries, Set::from_value)
    }

    fn read(entries: &[ManagedFieldsEntry], read_fields: fn(&Value) -> Option<Set>) -> Result<Self, String> {
        let read = |(index, entry): (usize, &ManagedFieldsEntry)| {
            let api_version = entry.api_version.text().to_owned();
            let operation = match entry.operation.text() {
                "Apply" => Operation::Apply,
                "Update" => Operation::Update { api_version: api_version.clone() },
                _ => return Err("operation must be `Apply` or `Update`".to_owned()),
            };
            match entry.fields_type.text() {
                _ if api_version.is_empty() => return Err("apiVersion must not be empty".into()),
                FIELDS_TYPE => {}
                "" => return Err(format!("missing fieldsType in managed fields entry {index}")),
                other => return Err(format!("invalid fieldsType {other:?} in managed fields entry {index}")),
            }
            let fields = entry.fields_v1.as_ref().map_or(Some(Set::default()), |fields| read_fields(&fields.0));
            let fields = fields.ok_or_else(|| format!("invalid fieldsV1 in managed fields entry {index}"))?;
            let (name, subresource) = (entry.manager.text().to_owned(), entry.subresource.text().to_owned());
            Ok((Manager { name, operation, subresource }, Entry { api_version, time: entry.time.clone(), fields }))
        };
        entries.iter().enumerate().map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The [packed](super::packed) entries: appliers first, and then the oldest.
    pub fn into_entries(self) -> Option<Vec<ManagedFieldsEntry>> {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_by_key(|(manager, entry)| (manager.operation != Operation::Apply, entry.second()));
        let text = |text: String| (!text.is_empty()).then_some(text);
        let write = |(manager, entry): (Manager, Entry)| ManagedFieldsEntry {
            manager: text(manager.name),
            operation: Some(if manager.operation == Operation::Apply { "Apply" } else { "Update" }.into()),
            api_version: Some(entry.api_version),
            time: entry.time,
            fields_type: Some(FIELDS_TYPE.into()),
            fields_v1: Some(FieldsV1(entry.fields.to_json().into())),
            subresource: text(manager.subresource),
        };
        (!entries.is_empty()).then(|| entries.into_iter().map(write).collect())
    }

    pub(super) fn versions(&self) -> BTreeSet<String> {
        self.0.values().map(|entry| entry.api_version.clone()).collect()
    }

    /// Everything that the managers of one version own.
    pub(super) fn owned(&self, api_version: &str) -> Set {
        let mut owned = Set::default();
        let entries = self.0.values().filter(|entry| entry.api_version == api_version);
        entries.for_each(|entry| owned.add(entry.fields.clone()));
        owned
    }

    /// Lets `edit` change the fields of each entry, and drops those that it empties.
    pub(super) fn edit(&mut self, mut edit: impl FnMut(&str, &mut Set)) {
        self.0.retain(|_, entry| {
            edit(&entry.api_version, &mut entry.fields);
            !entry.fields.is_empty()
        });
    }

    /// Forgets the managers of versions that are no longer served, and follows changes to the schemas of the rest.
    pub(super) fn refit(&mut self, versions: &impl super::Versions) {
        self.edit(|api_version, fields| match versions.schema(api_version) {
            None => *fields = Set::default(),
            Some(schema) if schema.is_custom() => refit(fields, schema),
            Some(_) => {}
        });
    }
}

/// Whoever owned a part of what has since been declared atomic owns all of it.
fn refit(fields: &mut Set, schema: Schema) {
    fields.edit(|step, child| {
        let inner = step.strip_prefix("f:").map_or(schema.item(), |name| schema.field(name));
        if inner.splits_maps() || inner.splits_lists() { refit(child, inner) } else { *child = Set::leaf() }
    });
}

impl Entry {
    pub fn second(&self) -> i64 {
        self.time.as_ref().map_or(0, |time| time.0.as_second())
    }
}
