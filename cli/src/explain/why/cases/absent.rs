//! An object that does not exist: is it elsewhere, misspelt, or deleted?

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Event, Namespace};

use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code};
use crate::explain::why::facts::{Facts, Report, called, named};
use crate::explain::why::words;

pub fn explain(facts: &Facts, subject: &Subject) -> Cause {
    let (kind, namespace, name) = (&subject.kind, &subject.key.namespace, &subject.key.name);
    let place = if kind.namespaced { format!(" in the namespace {namespace}") } else { String::new() };
    let mut cause = Cause::new(Code::NotFound, subject, format!("It does not exist{place}."));
    let is_what_was_asked = facts.trail.lock().path.first() == Some(subject);

    let neighbours = facts.list_metadata(kind, namespace, "").unwrap_or_default();
    let nearest = neighbours.iter().filter_map(|it| Some((words::slips(it.name(), name)?, it.name()))).min();
    let mut meant = nearest.filter(|(_, near)| near != name).map(|(_, near)| Subject::new(kind, namespace, near));
    cause = cause.details(meant.iter().map(|near| format!("There is a {near}.")));
    if kind.namespaced {
        let twins = facts.list_metadata(kind, "", &called(name)).unwrap_or_default();
        if let Some(twin) = twins.first() {
            let places = words::list(twins.iter().map(|twin| twin.namespace()));
            cause = cause.detail(format!("There is one of that name in {places}."));
            meant = Some(Subject::new(kind, twin.namespace(), name));
        }
    }
    if !is_what_was_asked {
        return cause;
    }
    if kind.namespaced && neighbours.is_empty() && facts.metadata(&named::<Namespace>("", namespace)) == Some(None) {
        cause = cause.detail("Nor does that namespace.");
    }
    let last = last_heard(facts, subject);
    let trace = last.as_ref().and_then(|_| facts.ask_trace("See who deleted it, and how it ended.", subject));
    cause.details(last).fixes(trace).fixes(meant.map(|meant| facts.ask_why("If that is the one you meant:", &meant)))
}

/// Events outlast their objects.
fn last_heard(facts: &Facts, subject: &Subject) -> Option<String> {
    let name = called(&subject.key.name).replacen("metadata", "involvedObject", 1);
    let fields = format!("involvedObject.kind={},{name}", subject.kind.name);
    let events = facts.select::<Event>(&subject.key.namespace, "", &fields)?;
    let last = events.iter().map(|event| Report::of(event)).max_by_key(|report| report.time)?;
    let source = format!("It has been deleted. Its last event, {} ago", facts.age(last.time));
    Some(words::quote(&source, Some(last.message)))
}
