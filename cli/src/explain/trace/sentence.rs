//! An entry as a short sentence, which goes after the name of its actor.

use coracle_apiserver::journal::{Change, Effect, Entry, Happening, Object};
use serde_json::Value;

use super::pod;
use super::text::clock;

/// How many changes a sentence spells out.
const MOST_CHANGES: usize = 3;
const LONGEST_VALUE: usize = 60;
/// The last [`rank`].
const ASIDE: u8 = 5;

pub fn action(entry: &Entry, changes: &[Change]) -> String {
    let (object, part) = (&entry.object, entry.subresource.as_deref().unwrap_or_default());
    let deleted = if part == "eviction" { "evicted" } else { "deleted" };
    let sentence = match &entry.effect {
        Effect::Created => format!("created {object}"),
        Effect::Marked => match new_value(changes, "metadata.deletionGracePeriodSeconds").and_then(Value::as_u64) {
            Some(seconds @ 1..) => format!("{deleted} {object}, which has {seconds}s to stop"),
            Some(0) if is_pod(object) => format!("{deleted} {object}, with no time to stop"),
            _ => format!("{deleted} {object}, which stays until its finalizers are done"),
        },
        Effect::Deleted => format!("{deleted} {object}"),
        Effect::Removed if matches!(&*entry.verb, "delete" | "create") => format!("removed {object}"),
        Effect::Removed => format!("took the last finalizer off {object}, which removed it"),
        Effect::Unchanged if entry.verb == "delete" => format!("deleted {object} again, which changed nothing"),
        Effect::Unchanged if part.is_empty() => format!("wrote {object} without changing it"),
        Effect::Unchanged => format!("wrote the {part} of {object} without changing it"),
        Effect::Event(event) if entry.late > 0 => format!("{}, as of {}s earlier", reported(object, event), entry.late),
        Effect::Event(event) => reported(object, event),
        Effect::Changed => changed(entry, part, changes),
    };
    match &entry.repeats {
        Some(repeats) => format!("{sentence} ({} times since {})", repeats.count, clock(repeats.since)),
        None => sentence,
    }
}

/// A component writes a status because something "changed". Said on every line, that would bury the other reasons.
pub fn reason(entry: &Entry) -> Option<String> {
    let is_report = entry.writer.component.is_some() && entry.subresource.as_deref() == Some("status");
    entry.reason.as_deref().filter(|reason| !(is_report && reason.ends_with(" changed"))).map(str::to_owned)
}

/// The controllers leave out some counts of replicas when they are 0, so from none to 0 is no news.
pub fn worth_telling(entry: &Entry, changes: &[Change]) -> Vec<Change> {
    let tell = |change: &Change| {
        let is_count = change.path.starts_with("status.") && change.path.ends_with("eplicas");
        if !is_count || entry.writer.component.is_none() {
            return Some(change.clone());
        }
        let [from, to] = [&change.from, &change.to].map(|count| if count.is_null() { 0.into() } else { count.clone() });
        (from != to).then(|| Change { path: change.path.clone(), from, to })
    };
    changes.iter().filter_map(tell).collect()
}

pub fn new_value<'a>(changes: &'a [Change], path: &str) -> Option<&'a Value> {
    changes.iter().find(|change| change.path == path).map(|change| &change.to)
}

/// A string without its quotes, unless it could be taken for something else.
pub fn show(value: &Value) -> String {
    let text = match value {
        Value::Null => "none".to_owned(),
        Value::String(text) if !text.is_empty() && text != "none" && !text.contains([' ', ',']) => text.clone(),
        other => other.to_string(),
    };
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn is_pod(object: &Object) -> bool {
    object.group.is_empty() && object.resource == "pods"
}

fn reported(object: &Object, Happening { warning, reason, message, .. }: &Happening) -> String {
    match message.strip_prefix("Stopping container ").filter(|_| reason == "Killing") {
        Some(container) => format!("began to stop container {container} of {object}"),
        None => format!("{} about {object}: {message} ({reason})", if *warning { "warned" } else { "said" }),
    }
}

fn changed(entry: &Entry, part: &str, changes: &[Change]) -> String {
    let object = &entry.object;
    if let Some(node) = new_value(changes, "spec.nodeName").filter(|_| part == "binding") {
        return format!("bound {object} to {}", show(node));
    }
    if let Some(sentence) = is_pod(object).then(|| pod::progress(object, changes)).flatten() {
        return sentence;
    }
    if let Some(clauses) = changes.iter().map(taint).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()) {
        return format!("changed the taints of {object}: {}", clauses.join(", "));
    }
    let scaling = changes.iter().find(|change| change.path == "spec.replicas");
    let is_aside = |change: &Change| change.path == "spec.replicas" || change.path.starts_with("metadata.annotations");
    if let Some(Change { from, to, .. }) = scaling.filter(|_| changes.iter().all(is_aside)) {
        return format!("scaled {object} from {} to {}", show(from), show(to));
    }
    match (part, changes) {
        (_, []) => format!("changed who manages the fields of {object}"),
        ("status", _) => format!("reported on {object}: {}", listed(changes, entry.more, "status.")),
        _ => format!("changed {object}: {}", listed(changes, entry.more, "")),
    }
}

fn taint(Change { path, to, .. }: &Change) -> Option<String> {
    let taint = path.strip_prefix("spec.taints[")?.strip_suffix("].effect")?;
    Some(format!("{} {taint}", if to.is_null() { "removed" } else { "added" }))
}

fn listed(changes: &[Change], more: usize, implied: &str) -> String {
    let mut ranked: Vec<_> = changes.iter().collect();
    ranked.sort_by_key(|change| rank(&change.path));
    // A condition's reason and message are left to the list of changes, unless they are all that there is.
    let is_aside = |change: &Change| rank(&change.path) == ASIDE;
    if !changes.iter().all(is_aside) {
        ranked.retain(|change| !is_aside(change));
    }
    let spell = |Change { path, from, to }: &&Change| {
        let path = path.strip_prefix(implied).unwrap_or(path);
        let condition = path.strip_prefix("conditions[").and_then(|rest| rest.strip_suffix("].status"));
        format!("{} {} → {}", condition.unwrap_or(path), show(from), show(to))
    };
    let spelled: Vec<_> = ranked.iter().take(MOST_CHANGES).map(spell).collect();
    match ranked.len().saturating_add(more) - spelled.len() {
        0 => spelled.join(", "),
        rest => format!("{}, and {rest} more", spelled.join(", ")),
    }
}

/// The lower, the sooner it is spelled out.
fn rank(path: &str) -> u8 {
    match path.strip_prefix("status.conditions[") {
        Some("Ready].status") => 0,
        Some(field) if field.ends_with("].status") => 1,
        Some(_) => ASIDE,
        None if path.starts_with("spec.") => 0,
        None if path == "status.readyReplicas" || path == "status.replicas" => 2,
        None if path.starts_with("metadata.") => 4,
        None => 3,
    }
}
