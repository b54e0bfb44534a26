//! Revisions never go back, and none is given out twice.

use std::collections::BTreeMap;

use super::{Finding, Lives};
use crate::commands::chaos::run::history::{Change, History, Moment};
use crate::commands::chaos::run::object::{Object, Revision};

pub fn never_go_back(history: &History, _: &Lives) -> Finding {
    let mut violations = Vec::new();
    let known = HighWater::of(history);
    for operation in &history.operations {
        let (started, known) = (operation.started, known.before(operation.started));
        if let Some(object) = operation.written().filter(|object| object.revision <= known) {
            let revision = object.revision;
            violations
                .push(format!("a write to {object} at {started} got revision {revision}, after {known} was seen"));
        }
    }
    for listing in history.listings() {
        let (started, revision, known) = (listing.started, listing.revision, known.before(listing.started));
        if revision < known {
            violations.push(format!("a list at {started} had revision {revision}, after {known} was seen"));
        }
    }

    let mut changes = BTreeMap::<Revision, &Object>::new();
    let removals = history.events().filter(|event| event.change == Change::Deleted).map(|event| &event.object);
    for object in history.sightings().chain(removals) {
        if let Some(other) = changes.insert(object.revision, object).filter(|other| *other != object) {
            violations.push(format!("revision {} names two changes: {other:?} and {object:?}", object.revision));
        }
    }
    Finding { examined: changes.len(), violations, remark: None }
}

/// The highest revision that any client had been shown, from each moment on.
struct HighWater(BTreeMap<Moment, Revision>);

impl HighWater {
    fn of(history: &History) -> Self {
        let replies = history.operations.iter().filter_map(|it| Some((it.ended, it.object()?.revision)));
        let lists = history.listings().map(|listing| (listing.ended, listing.revision));
        let events = history.events().map(|event| (event.at, event.object.revision));
        let mut shown: Vec<_> = replies.chain(lists).chain(events).collect();
        shown.sort_unstable();
        let mut highest = 0;
        let marks = shown.into_iter().map(|(at, revision)| {
            highest = revision.max(highest);
            (at, highest)
        });
        Self(marks.collect())
    }

    fn before(&self, moment: Moment) -> Revision {
        self.0.range(..moment).next_back().map_or(0, |(_, revision)| *revision)
    }
}
