//! Turns the journal's lines into steps, and gathers the notes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use coracle_apiserver::journal::{Effect, Entry, Gap, Line};
use jiff::Timestamp;

use super::actor::Actor;
use super::fights::Fights;
use super::loops::Loops;
use super::text::clock;
use super::{Code, Note, Step, sentence};
use crate::explain::Subject;

/// A follower may run for days, so what it remembers of each object is cleared out after so many entries.
const TIDY_EVERY: u64 = 4096;

/// What a note is about, so that a later one about the same takes its place.
pub type Topic = (Code, String);

#[derive(Default)]
pub struct Narrator {
    subject: String,
    you: String,
    exists: bool,
    heard: u64,
    loops: Loops,
    fights: Fights,
    /// For each run of writes that changed nothing, the count that was last told.
    told: HashMap<Timestamp, u64>,
    notes: BTreeMap<Topic, String>,
    given: BTreeSet<Topic>,
}

impl Narrator {
    pub fn new(subject: &Subject) -> Self {
        let subject = match subject.key.namespace.as_str() {
            "" => subject.to_string(),
            namespace => format!("{subject} in the namespace {namespace}"),
        };
        Self { subject, ..Self::default() }
    }

    pub fn subject(&self) -> &str {
        &self.subject
    }

    pub fn knows_nothing(&self) -> bool {
        !self.exists && self.heard == 0
    }

    pub fn hear(&mut self, line: Line) -> Option<Step> {
        match line {
            Line::Entry(entry) => return self.step(&entry),
            Line::Head(head) => (self.you, self.exists) = (head.user, head.exists),
            Line::Gap(gap) => self.notes.extend([describe(gap)]),
            Line::Reached(_) => {}
        }
        None
    }

    pub fn notes(&self) -> Vec<Note> {
        self.notes.iter().map(|((code, _), message)| Note { code: *code, message: message.clone() }).collect()
    }

    /// For a follower: the notes on topics that it has not had yet.
    pub fn fresh_notes(&mut self) -> Vec<Note> {
        if self.knows_nothing() {
            self.notes.insert((Code::NotYet, String::new()), format!("There is no {}. Waiting for one.", self.subject));
        }
        let fresh = std::mem::take(&mut self.notes).into_iter().filter(|(topic, _)| self.given.insert(topic.clone()));
        fresh.map(|((code, _), message)| Note { code, message }).collect()
    }

    fn step(&mut self, entry: &Entry) -> Option<Step> {
        self.heard += 1;
        if self.heard.is_multiple_of(TIDY_EVERY) {
            self.loops.tidy(entry.time);
            self.fights.tidy(entry.time);
            self.told.clear();
        }
        let (actor, changes) = (Actor::of(&entry.writer, &self.you), entry.changes());
        self.notes.extend(self.fights.see(entry, &actor, &changes));
        self.notes.extend(self.loops.see(entry, &actor, self.fights.rival(entry, &changes)));
        let news = sentence::worth_telling(entry, &changes);
        if news.is_empty() && !changes.is_empty() && entry.more == 0 {
            return None;
        }

        let (count, since) = entry.repeats.as_ref().map_or((1, entry.time), |it| (it.count, it.since));
        // A follower is sent such a run again each time that it grows.
        if entry.effect == Effect::Unchanged {
            let told = self.told.entry(since).or_default();
            *told = Some(count).filter(|count| *count >= told.saturating_mul(10))?;
        }
        let event = if let Effect::Event(event) = &entry.effect { Some(event) } else { None };
        Some(Step {
            time: entry.time,
            actor: actor.name,
            lane: actor.lane,
            role: actor.role,
            user: entry.writer.user.clone(),
            object: entry.object.to_string(),
            namespace: entry.object.namespace.clone(),
            verb: if event.is_some() { "event" } else { &entry.verb }.to_owned(),
            subresource: entry.subresource.as_deref().map(str::to_owned),
            action: sentence::action(entry, &news),
            reason: sentence::reason(entry),
            warning: event.is_some_and(|event| event.warning),
            changes,
            count,
        })
    }
}

fn describe(gap: Gap) -> (Topic, String) {
    match gap {
        Gap::Restart(time) => (
            (Code::CutByRestart, time.to_string()),
            format!("The apiserver restarted at {}, and its journal holds nothing from before.", clock(time)),
        ),
        Gap::Full(time) => (
            (Code::CutByBound, String::new()),
            format!("The journal is full, and has dropped what happened until {}.", clock(time)),
        ),
        Gap::Busy { object, dropped } => (
            (Code::CutByBound, object.to_string()),
            format!(
                "{object} has had more than its share of the journal, which has dropped {dropped} of its older steps."
            ),
        ),
    }
}
