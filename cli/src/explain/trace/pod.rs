//! What a change to a pod's status means: a container started or exited, or the pod became Ready.

use std::collections::BTreeMap;

use coracle_apiserver::journal::{Change, Object};

use super::sentence::{new_value, show};

/// The fields of one container's status that have a new value, by their paths within it.
type Fields<'a> = BTreeMap<&'a str, &'a Change>;

/// None if the changes are about nothing of the kind.
pub fn progress(pod: &Object, changes: &[Change]) -> Option<String> {
    let mut containers = BTreeMap::<_, Fields>::new();
    for change in changes.iter().filter(|change| !change.to.is_null()) {
        let within = change.path.strip_prefix("status.").and_then(|path| path.split_once("ontainerStatuses["));
        if let Some((name, field)) = within.and_then(|(_, rest)| rest.split_once("].")) {
            containers.entry(name).or_default().insert(field, change);
        }
    }
    let mut clauses = Vec::new();
    for (name, fields) in &containers {
        let which = if clauses.is_empty() { format!("container {name} of {pod}") } else { format!("container {name}") };
        clauses.extend(container(&which, fields));
    }

    let ready = changes.iter().find(|change| change.path == "status.conditions[Ready].status");
    let standing = match (ready.map(|it| (it.from == "True", it.to == "True")), new_value(changes, "status.phase")) {
        (Some((_, true)), _) => Some("is Ready"),
        (_, Some(phase)) if phase == "Failed" => Some("has failed"),
        (_, Some(phase)) if phase == "Succeeded" => Some("has succeeded"),
        (Some((true, _)), _) => Some("is no longer Ready"),
        _ => None,
    };
    match (clauses.join(" and "), standing) {
        (clauses, None) if !clauses.is_empty() => Some(clauses),
        (clauses, Some(standing)) if !clauses.is_empty() => Some(format!("{clauses}; the pod {standing}")),
        (_, Some(standing)) => Some(format!("reported that {pod} {standing}")),
        (_, None) => {
            let sandbox = new_value(changes, "status.conditions[PodReadyToStartContainers].status")?;
            Some(format!("{} the sandbox of {pod}", if sandbox == "True" { "set up" } else { "took down" }))
        }
    }
}

fn container(which: &str, fields: &Fields) -> Option<String> {
    let value = |field: &str| fields.get(field).map(|change| &change.to);
    let exit = |state: &str| {
        let code = value(&format!("{state}.terminated.exitCode"))?;
        let reason = value(&format!("{state}.terminated.reason"));
        let reason = reason.filter(|it| **it != "Completed" && **it != "Error").map(|it| format!(" ({})", show(it)));
        Some(format!("{code}{}", reason.unwrap_or_default()))
    };
    let restarts = value("restartCount").filter(|count| **count != 0);
    let (runs, waits) = (fields.get("state.running.startedAt"), value("state.waiting.reason"));
    Some(match (exit("state"), restarts, waits) {
        (Some(exit), ..) if exit.contains("ContainerStatusUnknown") => {
            format!("gave up on {which}, which was not running")
        }
        (Some(exit), ..) => format!("saw {which} exit with {exit}"),
        (_, Some(count), _) => {
            // A restart at once has no step for the exit, and what is the same as last time is no change.
            let is_at_once = runs.is_some_and(|start| !start.from.is_null());
            let after = match (exit("lastState"), value("lastState.terminated.reason")) {
                (Some(exit), _) => format!(" after an exit with {exit}"),
                (None, Some(reason)) => format!(" after an exit with the same code as last time ({})", show(reason)),
                (None, None) if is_at_once => " after the same exit as last time".to_owned(),
                (None, None) => String::new(),
            };
            format!("restarted {which} (restart {count}){after}")
        }
        _ if runs.is_some() => format!("started {which}"),
        (.., Some(reason)) if *reason == "ContainerCreating" => format!("began to prepare {which}"),
        (.., Some(reason)) => format!("held back {which} ({})", show(reason)),
        _ => return None,
    })
}
