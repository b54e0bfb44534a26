//! Finds fights: two writers that keep undoing each other's change to one field.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_apiserver::journal::{Change, Entry};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Code;
use super::actor::{Actor, Role};
use super::narrator::Topic;
use super::sentence::show;
use super::text::clock;

/// Once is a correction.
const REVERSALS: u32 = 2;
/// A field that has been left alone for this long starts afresh.
const TRUCE: SignedDuration = SignedDuration::from_mins(15);

/// By object and path.
#[derive(Default)]
pub struct Fights(HashMap<(Arc<str>, String), Field>);

struct Field {
    last: Turn,
    /// The last turn of the writer before that one.
    rival: Option<Turn>,
    reversals: u32,
}

struct Turn {
    actor: Actor,
    value: Value,
    time: Timestamp,
}

impl Fights {
    /// One note for a pair of writers and an object, however many fields they fight over.
    pub fn see(&mut self, entry: &Entry, actor: &Actor, changes: &[Change]) -> Option<(Topic, String)> {
        let notes: Vec<_> = changes.iter().filter_map(|change| self.see_change(entry, actor, change)).collect();
        notes.into_iter().next()
    }

    fn see_change(&mut self, entry: &Entry, actor: &Actor, change: &Change) -> Option<(Topic, String)> {
        let (key, object) = ((entry.object.uid.clone(), change.path.clone()), &entry.object);
        let turn = Turn { actor: actor.clone(), value: change.to.clone(), time: entry.time };
        let Some(field) = self.0.get_mut(&key).filter(|field| field.is_warm(entry.time)) else {
            self.0.insert(key, Field { last: turn, rival: None, reversals: 0 });
            return None;
        };
        let undone = std::mem::replace(&mut field.last, turn);
        // The components take turns by design, as over a node's Ready condition when it comes and goes.
        if undone.actor == *actor || (undone.actor.role, actor.role) == (Role::Component, Role::Component) {
            return None;
        }
        let (other, theirs) = (undone.actor.name.clone(), show(&undone.value));
        field.rival.replace(undone).filter(|earlier| earlier.actor == *actor && earlier.value == change.to)?;
        field.reversals += 1;

        let (actor, Change { path, to, .. }, count) = (&actor.name, change, field.reversals);
        let message = format!(
            "{actor} and {other} keep undoing each other's {path} of {object}: {} against {theirs}, put back {count} \
             times by {}. Only one of them should set it.",
            show(to),
            clock(entry.time),
        );
        let topic = format!("{object} {} {}", actor.min(&other), actor.max(&other));
        (count >= REVERSALS).then_some(((Code::Fight, topic), message))
    }

    /// Whom the writer of `changes`, which have been seen, is fighting over one of them.
    pub fn rival(&self, entry: &Entry, changes: &[Change]) -> Option<&Actor> {
        let mut fields = changes.iter().filter_map(|it| self.0.get(&(entry.object.uid.clone(), it.path.clone())));
        Some(&fields.find(|field| field.reversals >= REVERSALS)?.rival.as_ref()?.actor)
    }

    pub fn tidy(&mut self, now: Timestamp) {
        self.0.retain(|_, field| field.is_warm(now));
    }
}

impl Field {
    fn is_warm(&self, now: Timestamp) -> bool {
        now.duration_since(self.last.time) < TRUCE
    }
}
