//! What one user sees of one object's story. Rights are those of the moment, so a view is made anew for each look.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::book::{Book, History, Name, Uid};
use super::outline::Outline;
use super::{Effect, Entry, Gap, Line, Object, Sequence};
use crate::authorization::Access;
use crate::server::Server;
use crate::user::User;

/// How many entries a follower is moved on by at a time.
const STRIDE: usize = 1024;

pub struct View<'a> {
    server: &'a Server,
    book: &'a Book,
    user: &'a User,
    readable: HashMap<Uid, bool>,
    /// By namespace, whether the user may list its Events.
    hears: HashMap<String, bool>,
}

/// What it takes to read the object's history.
pub fn access(object: &Object) -> Access<'_> {
    // As in its URL, a namespace is inside itself.
    let is_namespace = (&*object.group, &*object.resource) == ("", "namespaces");
    let namespace = if is_namespace { &object.name } else { &object.namespace };
    Access::to("get", &object.group, &object.resource).named(namespace, &object.name)
}

impl<'a> View<'a> {
    pub fn new(server: &'a Server, book: &'a Book, user: &'a User) -> Self {
        Self { server, book, user, readable: HashMap::new(), hears: HashMap::new() }
    }

    /// Everything so far. `live` is the object as it is now.
    pub fn past(&mut self, name: &'a Name, live: Option<&Outline>) -> Vec<Line> {
        let start = self.missing_start(name, live);
        start.into_iter().chain(self.stories(self.book.named(name).collect())).collect()
    }

    /// The same for every object that somebody other than a component has written.
    pub fn all(&mut self) -> Vec<Line> {
        let (book, journal) = (self.book, &self.server.journal);
        let outsiders = book.entries_after(0).filter(|entry| entry.writer.component.is_none());
        let restart = journal.is_resumed.then_some(Gap::Restart(journal.began));
        let gaps = restart.into_iter().chain(book.evicted().map(|(_, time)| Gap::Full(time))).map(Line::Gap);
        gaps.chain(self.stories(outsiders.filter_map(|entry| book.history(&entry.object.uid)).collect())).collect()
    }

    /// Those of some objects, and of all that they own.
    fn stories(&mut self, mut waiting: Vec<&'a History>) -> Vec<Line> {
        let (book, mut seen, mut lines, mut entries) = (self.book, HashSet::new(), Vec::new(), Vec::new());
        while let Some(history) = waiting.pop() {
            if seen.insert(&history.object.uid) && self.may_read(history) {
                lines.extend(busy(history, 0));
                entries.extend(book.entries_of(history).filter_map(|entry| self.shown(history, entry)));
                waiting.extend(book.dependents_of(&history.object.uid));
            }
        }
        entries.sort_unstable_by_key(|entry| entry.sequence);
        lines.extend(entries.into_iter().map(Line::Entry));
        lines
    }

    /// Some of what came after `cursor`, which it moves on.
    pub fn news(&mut self, name: &Name, cursor: &mut Sequence) -> Vec<Line> {
        let (book, from) = (self.book, *cursor);
        let missed = book.evicted().filter(|(sequence, _)| *sequence > from);
        let mut lines = Vec::from_iter(missed.map(|(_, time)| Line::Gap(Gap::Full(time))));
        let is_root = |it: &History| it.object.name == name.last() && Name::of(&it.object) == *name;
        let is_start = |it: &History| is_root(it) || it.replaces.as_ref() == Some(name);
        let mut belongs = HashMap::new();
        let mut entries = book.entries_after(from);
        for entry in entries.by_ref().take(STRIDE) {
            *cursor = entry.sequence;
            let Some(history) = book.history(&entry.object.uid) else { continue };
            let belongs = *belongs.entry(&entry.object.uid).or_insert_with(|| {
                // Most entries are about something else, and need no authorizing.
                let belongs = book.any_above(&entry.object.uid, |_| true, is_start)
                    && book.any_above(&entry.object.uid, |it| self.may_read(it), is_start);
                lines.extend(busy(history, from).filter(|_| belongs));
                belongs
            });
            lines.extend(belongs.then(|| self.shown(history, entry)).flatten().map(Line::Entry));
        }
        if entries.next().is_none() {
            *cursor = book.newest();
        }
        lines
    }

    /// Why the story does not begin with the object's creation, if it does not.
    fn missing_start(&self, name: &Name, live: Option<&Outline>) -> Vec<Line> {
        let (book, journal) = (self.book, &self.server.journal);
        let has_start = |it: &History| book.entries_of(it).any(|entry| entry.effect == Effect::Created);
        let own: Vec<_> = book.named(name).filter(|it| Name::of(&it.object) == *name).collect();
        let births: Vec<_> = match own.is_empty() {
            true => vec![live.and_then(|live| live.creation_timestamp)],
            false => own.into_iter().filter(|it| !has_start(it)).map(|it| it.created).collect(),
        };
        let is_older = births.iter().any(|born| born.is_none_or(|born| born <= journal.began));
        let restart = (journal.is_resumed && is_older).then_some(Gap::Restart(journal.began));
        let full = book.evicted().filter(|_| !births.is_empty()).map(|(_, time)| Gap::Full(time));
        restart.into_iter().chain(full).map(Line::Gap).collect()
    }

    /// A reason is free text from somebody who may know more than the reader, as an Event's message is, and it tends
    /// to be about the object's owner. So it takes the right to read both.
    fn shown(&mut self, history: &History, entry: &Arc<Entry>) -> Option<Arc<Entry>> {
        if let Effect::Event(happening) = &entry.effect
            && !self.may_hear(&happening.namespace)
        {
            return None;
        }
        let book = self.book;
        let mut owners = history.owners.iter().filter_map(|owner| book.history(owner));
        let is_open = entry.reason.is_none()
            || (self.may_hear(&entry.object.namespace) && owners.all(|owner| self.may_read(owner)));
        Some(if is_open { entry.clone() } else { Entry { reason: None, ..Entry::clone(entry) }.into() })
    }

    fn may_read(&mut self, History { object, .. }: &History) -> bool {
        *self.readable.entry(object.uid.clone()).or_insert_with(|| self.server.allows(self.user, &access(object)))
    }

    fn may_hear(&mut self, namespace: &str) -> bool {
        if let Some(may) = self.hears.get(namespace) {
            return *may;
        }
        let may_list = |group| self.server.allows(self.user, &Access::to("list", group, "events").named(namespace, ""));
        let may = may_list("") || may_list("events.k8s.io");
        self.hears.insert(namespace.to_owned(), may);
        may
    }
}

fn busy(History { object, dropped: (dropped, last), .. }: &History, after: Sequence) -> Option<Line> {
    (*last > after).then(|| Line::Gap(Gap::Busy { object: object.clone(), dropped: *dropped }))
}
