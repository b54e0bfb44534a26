//! From a write to its entry, and to its object's place among its owners.

use std::sync::Arc;

use coracle_component::kind::group_of;
use jiff::Timestamp;
use serde::Deserialize;

use super::book::Book;
use super::diff::{self, Diff};
use super::entry::clipped;
use super::outline::{Outline, Reference};
use super::{Effect, Entry, Happening, Object, Write};
use crate::registry::Resource;
use crate::server::Server;
use crate::store::Stored;

const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_WORD_BYTES: usize = 128;
/// How many owners, and owners' owners, one write may bring into the journal.
const MAX_LOOKUPS: usize = 32;
/// The components' Events that only tell of a write that has its own entry.
const ECHOES: [&str; 7] =
    ["Scheduled", "Pulled", "Created", "Started", "SuccessfulCreate", "SuccessfulDelete", "ScalingReplicaSet"];

pub fn file(server: &Server, book: &mut Book, write: &Write) {
    let mut filer = Filer { server, book, lookups: 0 };
    match (write.source.resource.storage.name.as_str(), &write.before, &write.after) {
        ("events", before, Some(after)) if before.as_ref().is_none_or(|it| it.revision != after.revision) => {
            filer.file_event(write, after)
        }
        ("events", ..) => None,
        _ => filer.file_write(write),
    };
}

struct Filer<'a> {
    server: &'a Server,
    book: &'a mut Book,
    lookups: usize,
}

impl Filer<'_> {
    fn file_write(&mut self, write: &Write) -> Option<()> {
        let (resource, latest) = (&write.source.resource, write.after.as_ref().or(write.before.as_ref())?);
        let outline = Outline::of(latest)?;
        let (effect, diff) = effect_of(write, &outline)?;

        let object = self.book.open(&outline.uid, outline.creation_timestamp, || {
            object(resource, latest.key.namespace(), latest.key.name(), outline.uid.as_str().into())
        });
        self.link_owners(&object, &outline.owner_references);
        let is_pod = resource.storage.name == "pods";
        let phase = write.after.as_ref().map(|after| after.field("status.phase"));
        match (&effect, phase) {
            (Effect::Created, _) if is_pod => self.book.fill_vacancy(&object),
            (Effect::Marked | Effect::Deleted, _) | (Effect::Changed, Some("Failed")) if is_pod => {
                let was = write.before.as_ref().map(|before| before.field("status.phase"));
                if !matches!(was, Some("Succeeded" | "Failed")) {
                    self.book.leave_vacancy(&object);
                }
            }
            // What it creates next is for its new spec, not in place of what it has lost.
            (Effect::Changed, _) if diff.changes.iter().any(|change| change.path.starts_with("spec.")) => {
                self.book.close_vacancies(&object.uid);
            }
            _ => {}
        }
        self.book.add(entry(write, object, effect, &diff));
        Some(())
    }

    fn file_event(&mut self, write: &Write, stored: &Stored) -> Option<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Event {
            involved_object: Reference,
            #[serde(default)]
            message: String,
            last_timestamp: Option<Timestamp>,
        }
        let (reason, warning) = (stored.field("reason"), stored.field("type") == "Warning");
        if !warning && write.source.origin.writer.component.is_some() && ECHOES.contains(&reason) {
            return None;
        }
        let Event { involved_object: about, message, last_timestamp } = serde_json::from_slice(stored.json()).ok()?;
        let namespace = stored.key.namespace();
        let object = match self.book.history(&about.uid) {
            Some(history) => Some(history.object.clone()).filter(|object| is_within(object, namespace))?,
            None => self.open_live(&about, namespace)?,
        };
        let (reason, message) = (clipped(reason, MAX_WORD_BYTES), clipped(message.trim(), MAX_MESSAGE_BYTES));
        let happening = Happening { warning, reason, message, namespace: namespace.to_owned() };
        // Its own time is cut down to a whole second.
        let late =
            last_timestamp.map_or(0, |time| write.time.duration_since(time).as_secs() - 1).try_into().unwrap_or(0);
        self.book.add(Entry { late, ..entry(write, object, Effect::Event(happening.into()), &Diff::default()) });
        Some(())
    }

    /// The object that an Event in `namespace` is about, if it exists.
    fn open_live(&mut self, about: &Reference, namespace: &str) -> Option<Arc<Object>> {
        let (resource, namespace) = self.resolve(about, namespace)?;
        let outline = Outline::of(&*self.server.store.get(&resource.key(namespace, &about.name))?)?;
        // A kubelet gives its node's name as the UID.
        let is_meant = [outline.uid.as_str(), &about.name, ""].contains(&&*about.uid) && about.namespace == namespace;
        let describe = || object(&resource, namespace, &about.name, outline.uid.as_str().into());
        let object = is_meant.then(|| self.book.open(&outline.uid, outline.creation_timestamp, describe))?;
        self.link_owners(&object, &outline.owner_references);
        Some(object)
    }

    /// An owner that has no entries gets an empty history, so that its own owners still lead to `dependent`.
    fn link_owners(&mut self, dependent: &Object, owners: &[Reference]) {
        for owner in owners {
            if !self.book.may_link(&dependent.uid, &owner.uid) {
                continue;
            }
            if let Some(history) = self.book.history(&owner.uid) {
                if is_within(&history.object, &dependent.namespace) {
                    self.book.link(&dependent.uid, &owner.uid, owner.controller);
                }
            } else if let Some((resource, namespace)) = self.resolve(owner, &dependent.namespace) {
                let live = self.server.store.get(&resource.key(namespace, &owner.name));
                // An owner that is gone, or that never was, is known only by a reference, which anybody can make up.
                let Some(outline) = live.and_then(|it| Outline::of(&it)).filter(|it| *it.uid == *owner.uid) else {
                    continue;
                };
                let describe = || object(&resource, namespace, &owner.name, owner.uid.clone());
                let opened = self.book.open(&owner.uid, outline.creation_timestamp, describe);
                self.book.link(&dependent.uid, &owner.uid, owner.controller);
                self.link_owners(&opened, &outline.owner_references);
            }
        }
    }

    /// The resource that a reference from within `namespace` means, and the namespace that its object would have.
    fn resolve<'n>(&mut self, reference: &Reference, namespace: &'n str) -> Option<(Arc<Resource>, &'n str)> {
        self.lookups += 1;
        let group = (self.lookups <= MAX_LOOKUPS).then(|| self.server.registry.group(group_of(&reference.api_version)));
        let resource = group?.into_iter().find(|resource| resource.kind.kind == reference.kind)?;
        let namespace = if resource.kind.namespaced { namespace } else { "" };
        Some((resource, namespace))
    }
}

/// None for a write that is left out.
fn effect_of(write: &Write, outline: &Outline) -> Option<(Effect, Diff)> {
    let resource = &write.source.resource;
    let beats = matches!(resource.storage.name.as_str(), "nodes" | "leases.coordination.k8s.io");
    let (before, after) = match (&write.before, &write.after) {
        (Some(before), Some(after)) => (before, after),
        (None, _) => return Some((Effect::Created, Diff::default())),
        (_, None) => {
            return Some((if outline.is_marked() { Effect::Removed } else { Effect::Deleted }, Diff::default()));
        }
    };
    let origin = &write.source.origin;
    if before.revision == after.revision {
        // The server looks over its own objects by writing them.
        return origin.verb.map(|_| (Effect::Unchanged, Diff::default()));
    }
    let was_marked = outline.is_marked() && Outline::of(before)?.is_marked();
    // The same request goes on to remove it.
    if was_marked && outline.is_released() && origin.verb == Some("delete") && resource.storage.name == "pods" {
        return None;
    }
    let diff = diff::between(before.json(), after.json(), resource.kind.is_confidential());
    let effect = if outline.is_marked() && !was_marked { Effect::Marked } else { Effect::Changed };
    // From anybody else, a write of nothing but a timestamp may be a hot loop.
    let is_routine = diff.is_minor && (beats || origin.writer.component.is_some());
    (!is_routine).then_some((effect, diff))
}

fn entry(write: &Write, object: Arc<Object>, effect: Effect, diff: &Diff) -> Entry {
    let origin = &write.source.origin;
    let by_the_server = match (&write.before, &write.after) {
        (None, _) => "create",
        (_, None) => "delete",
        _ => "update",
    };
    Entry {
        sequence: 0,
        time: write.time,
        writer: origin.writer.clone(),
        verb: origin.verb.unwrap_or(by_the_server).into(),
        subresource: write.source.subresource.map(|it| it.name().into()),
        reason: origin.reason.clone(),
        object,
        effect,
        changes: Some(&diff.changes)
            .filter(|it| !it.is_empty())
            .and_then(|it| serde_json::value::to_raw_value(it).ok()),
        more: diff.more,
        repeats: None,
        late: 0,
    }
}

fn object(resource: &Resource, namespace: &str, name: &str, uid: Arc<str>) -> Object {
    let (group, kind, resource) =
        (resource.kind.group.clone(), resource.kind.kind.clone(), resource.kind.plural.clone());
    Object { group, resource, kind, namespace: namespace.to_owned(), name: name.to_owned(), uid }
}

/// Whether what is written in `namespace` may refer to `object`.
fn is_within(object: &Object, namespace: &str) -> bool {
    object.namespace.is_empty() || object.namespace == namespace
}
