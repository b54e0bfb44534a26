//! No acknowledged write is lost.

use std::collections::BTreeMap;

use super::{Finding, Lives};
use crate::commands::chaos::run::history::{History, Moment, Operation, Outcome, Request};
use crate::commands::chaos::run::object::{Kind, Object};

pub fn none_is_lost(history: &History, lives: &Lives) -> Finding {
    // Without a last look, nothing says what became of the writes.
    let acknowledged = history.operations.iter().filter_map(Operation::written).filter(|_| history.ending.is_some());
    let violations = [stale_reads(history), forked_counters(history), vanished(history, lives), undeleted(history)];
    Finding { examined: acknowledged.count(), violations: violations.concat(), remark: None }
}

/// A read shows every write that was acknowledged before the read began.
fn stale_reads(history: &History) -> Vec<String> {
    let mut writes = BTreeMap::<(Kind, &str), BTreeMap<Moment, &Object>>::new();
    for operation in &history.operations {
        if let Some(object) = operation.written() {
            writes.entry((object.kind, &object.name)).or_default().insert(operation.ended, object);
        }
    }
    // Replies may overtake each other, so the last to arrive is not always the newest.
    for acknowledged in writes.values_mut() {
        let mut newest: Option<&Object> = None;
        for object in acknowledged.values_mut() {
            *object = newest.filter(|newest| newest.revision > object.revision).unwrap_or(object);
            newest = Some(object);
        }
    }

    let gets = history.operations.iter().filter(|operation| operation.request == Request::Get);
    let got = gets.filter_map(|operation| Some((operation.started, operation.object()?)));
    let listed = history.listings().flat_map(|listing| listing.objects.iter().map(|object| (listing.started, object)));
    let count = |object: &Object| object.counter.map(|counter| counter.count);
    let stale = got.chain(listed).filter_map(|(started, read)| {
        let (acknowledged, written) = writes.get(&(read.kind, read.name.as_str()))?.range(..started).next_back()?;
        (read.revision < written.revision || count(read) < count(written)).then(|| {
            format!(
                "a read of {read} at {started} gave revision {}, which lacks the write acknowledged at {acknowledged} \
                 as revision {}",
                read.revision, written.revision
            )
        })
    });
    stale.collect()
}

/// Compare-and-swap lets one write alone bring a counter to each count, and never a write that was refused.
fn forked_counters(history: &History) -> Vec<String> {
    let mut violations = Vec::new();
    let mut winners = BTreeMap::new();
    for (object, counter) in history.sightings().filter_map(|object| Some((object, object.counter?))) {
        if let Some(other) = winners.insert((&object.name, counter.count), counter.write)
            && other != counter.write
        {
            let (count, write) = (counter.count, counter.write);
            violations.push(format!("writes {other} and {write} both brought {object} to {count}, so one was lost"));
        }
    }
    for operation in &history.operations {
        if let (Request::Write(Some(counter)), Outcome::Refused(why)) = (&operation.request, &operation.outcome)
            && winners.get(&(&operation.name, counter.count)) == Some(&counter.write)
        {
            violations.push(format!("write {} to {} took effect though refused: {why}", counter.write, operation.name));
        }
    }
    violations
}

/// What the workload made stays until it is deleted or loses an owner.
fn vanished(history: &History, lives: &Lives) -> Vec<String> {
    let deletions = history.deletions();
    let written: BTreeMap<_, _> =
        history.operations.iter().filter_map(|operation| Some((&operation.written()?.uid, operation))).collect();
    let vanished = written.into_iter().filter_map(|(uid, operation)| {
        let life = lives.get(uid).filter(|life| life.owners().is_empty() && !deletions.contains_key(life.uid()))?;
        let is_at_end = history.ending.as_ref()?.objects().any(|object| object.uid == *uid && !object.terminating);
        (!is_at_end).then(|| format!("{}, written at {}, is gone and nobody deleted it", life.first, operation.ended))
    });
    vanished.collect()
}

fn undeleted(history: &History) -> Vec<String> {
    let undeleted = history.operations.iter().filter_map(|operation| {
        let (Request::Delete { uid, .. }, Outcome::Done(_)) = (&operation.request, &operation.outcome) else {
            return None;
        };
        let object = history.ending.as_ref()?.objects().find(|object| object.uid == *uid && !object.terminating)?;
        Some(format!("{object} is still there, though its deletion was acknowledged at {}", operation.ended))
    });
    undeleted.collect()
}
