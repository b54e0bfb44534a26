//! Every stored definition, compiled into rows, by group and plural.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::family::Outline;
use super::{Family, priority};
use crate::kinds::definition::{self, CLEANUP, Names, Taken};
use crate::kinds::zero::{Items, Text};
use crate::registry::Resource;
use crate::store::{EventType, Filter, Store, Watch};

#[derive(Default)]
pub struct Catalog {
    groups: BTreeMap<String, BTreeMap<String, Entry>>,
    /// The definitions whose status may be out of date, or whose objects are to be removed.
    pending: BTreeSet<String>,
    changes: Option<Watch>,
}

pub struct Entry {
    pub family: Arc<Family>,
    /// The row of the version in which objects are stored. It need not be served.
    pub stored: Arc<Resource>,
    pub is_terminating: bool,
    served: Vec<Arc<Resource>>,
    accepted: Names,
    is_accepted: bool,
    wants_other_names: bool,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.family.retired.cancel();
    }
}

impl Catalog {
    /// Takes in every write to a definition that the store has published.
    pub fn follow(&mut self, store: &Store) {
        while let Some(event) = self.changes.as_mut().and_then(Watch::try_next) {
            self.reflect(event.key.name(), Some(&event.json).filter(|_| event.event_type != EventType::Deleted));
        }
        if self.changes.as_ref().is_none_or(Watch::is_cut_off) {
            let (definitions, changes) = store.watch_from_now(definition::RESOURCE, Filter::default());
            *self = Self { changes: Some(changes), ..Self::default() };
            definitions.select(&Filter::default(), None).for_each(|it| self.reflect(it.key.name(), Some(it.json())));
        }
    }

    /// By the name of its definition.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let (plural, group) = name.split_once('.')?;
        self.groups.get(group)?.get(plural)
    }

    /// The served versions of one resource.
    pub fn versions(&self, group: &str, plural: &str) -> &[Arc<Resource>] {
        self.groups.get(group).and_then(|entries| entries.get(plural)).map_or(&[], |entry| &entry.served)
    }

    /// The served rows of one group, with the preferred version first.
    pub fn group(&self, group: &str) -> Vec<Arc<Resource>> {
        let mut rows: Vec<_> = self.members(group).flat_map(|entry| entry.served.iter().cloned()).collect();
        rows.sort_by_cached_key(|row| priority(&row.kind.version));
        rows
    }

    pub fn all(&self) -> Vec<Arc<Resource>> {
        self.groups.keys().flat_map(|group| self.group(group)).collect()
    }

    /// The names that the definitions of a group have been granted.
    pub fn taken(&self, group: &str) -> Taken {
        self.members(group).map(|entry| &entry.accepted).collect()
    }

    pub fn next_pending(&mut self) -> Option<String> {
        self.pending.pop_first()
    }

    fn members(&self, group: &str) -> impl Iterator<Item = &Entry> {
        self.groups.get(group).into_iter().flat_map(BTreeMap::values)
    }

    fn reflect(&mut self, name: &str, json: Option<&Bytes>) {
        let Some((plural, group)) = name.split_once('.') else { return };
        let entries = self.groups.entry(group.to_owned()).or_default();
        let old = entries.remove(plural);
        let old_names = old.as_ref().map(|old| old.accepted.clone());
        if let Some(json) = json {
            match read(json, old) {
                Ok((entry, is_pending)) => {
                    entries.insert(plural.to_owned(), entry);
                    self.pending.extend(is_pending.then(|| name.to_owned()));
                }
                Err(error) => tracing::error!(%error, "cannot read the definition of {name}, so they are not served"),
            }
        }
        // It may have let go of a name that another is waiting for.
        if old_names.is_some_and(|old| entries.get(plural).is_none_or(|new| new.accepted != old)) {
            let waiting = entries.values().filter(|entry| entry.wants_other_names);
            self.pending.extend(waiting.map(|entry| entry.family.name.clone()));
        }
        if entries.is_empty() {
            self.groups.remove(group);
        }
    }
}

/// Keeps the `old` rows, and so their watches, unless the change bears on them. Also tells whether work is pending.
fn read(json: &Bytes, old: Option<Entry>) -> anyhow::Result<(Entry, bool)> {
    let definition: Outline = serde_json::from_slice(json)?;
    let (meta, accepted, is_accepted) =
        (&definition.metadata, &definition.status.accepted_names, definition.is_accepted());
    let is_alike = |old: &Entry| {
        (old.family.uid.as_str(), old.family.generation, &old.accepted, old.is_accepted)
            == (meta.uid.text(), meta.generation, accepted, is_accepted)
    };
    let mut entry =
        old.filter(is_alike).or_else(|| compile(&definition, json)).ok_or(anyhow::anyhow!("it stores no version"))?;
    entry.is_terminating = meta.deletion_timestamp.is_some();
    let awaits_cleanup = entry.is_terminating && meta.finalizers.items().iter().any(|name| name == CLEANUP);
    Ok((entry, awaits_cleanup || definition.next_status(&Taken::default()) != definition.status))
}

fn compile(definition: &Outline, json: &Bytes) -> Option<Entry> {
    let (family, rows) = Family::new(definition, json)?;
    let rows = || definition.spec.versions.iter().zip(&rows);
    let served = rows().filter(|(version, _)| version.served && definition.is_accepted());
    Some(Entry {
        family,
        stored: rows().find(|(version, _)| version.storage)?.1.clone(),
        is_terminating: false,
        served: served.map(|(_, row)| row.clone()).collect(),
        accepted: definition.status.accepted_names.clone(),
        is_accepted: definition.is_accepted(),
        wants_other_names: definition.spec.names != definition.status.accepted_names,
    })
}
