//! Watches are ordered, with no gap and no repeat.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Lives};
use crate::commands::chaos::run::history::{Change, History, Stream};
use crate::commands::chaos::run::object::{Kind, Object, Revision};

pub fn have_no_gap_or_repeat(history: &History, lives: &Lives) -> Finding {
    let known = history.sightings().chain(history.events().map(|event| &event.object));
    let changes: BTreeMap<_, _> = known.map(|object| ((object.kind, object.revision), object)).collect();
    let last_streams: BTreeMap<_, _> =
        history.streams.iter().enumerate().map(|(index, it)| ((it.watcher, it.listing.kind), index)).collect();

    let mut violations = Vec::new();
    for (index, stream) in history.streams.iter().enumerate() {
        let (watcher, kind) = (stream.watcher, stream.listing.kind);
        // A watch that falls silent has a gap too, so the last one answers for everything up to the end.
        let is_last = last_streams.get(&(watcher, kind)) == Some(&index);
        let ending = history.ending.iter().flat_map(|ending| &ending.listings).find(|it| is_last && it.kind == kind);
        let due = stream.reached().max(ending.map_or(0, |listing| listing.revision));
        let faults = replay(stream, due, lives).into_iter().chain(gaps(stream, due, &changes));
        violations.extend(faults.map(|fault| format!("the {watcher} watch of {} {fault}", kind.resource().plural)));
    }
    Finding { examined: history.events().count(), violations, remark: None }
}

/// Each event must follow from those before it.
fn replay(stream: &Stream, due: Revision, lives: &Lives) -> Vec<String> {
    let mut faults = Vec::new();
    let mut present: BTreeSet<_> = stream.listing.objects.iter().map(|object| &object.uid).collect();
    let mut last = stream.listing.revision;
    for event in &stream.events {
        let (at, change, object) = (event.at, event.change, &event.object);
        let was_present =
            if change == Change::Deleted { present.remove(&object.uid) } else { !present.insert(&object.uid) };
        if object.revision <= last {
            faults.push(format!("gave revision {} after {last}, at {at}", object.revision));
        } else if was_present == (change == Change::Added) {
            let state = if was_present { "already there" } else { "not there" };
            faults.push(format!("gave {change:?} at revision {} for {object}, which was {state}", object.revision));
        }
        last = last.max(object.revision);
    }
    for life in present.into_iter().filter_map(|uid| lives.get(uid)) {
        if let Some(gone_by) = life.gone_by.filter(|gone_by| *gone_by <= due) {
            faults.push(format!("never told of the deletion of {}, which was gone by revision {gone_by}", life.first));
        }
    }
    faults
}

/// Every change that anybody saw within the stream's span must be in it.
fn gaps(stream: &Stream, due: Revision, changes: &BTreeMap<(Kind, Revision), &Object>) -> Vec<String> {
    let (kind, start) = (stream.listing.kind, stream.listing.revision);
    let shown: BTreeSet<_> = stream.events.iter().map(|event| event.object.revision).collect();
    let span = changes.range((kind, start)..=(kind, due.max(start))).map(|(_, object)| object);
    let missed = span.filter(|object| object.revision > start && !shown.contains(&object.revision));
    missed.map(|object| format!("skipped revision {}, a change to {object}", object.revision)).collect()
}
