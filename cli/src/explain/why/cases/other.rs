//! Any other kind, custom resources included: by its finalizers, its conditions and what it owns.

use coracle_api::ObjectExt;
use coracle_component::client::PartialObject;
use k8s_openapi::api::core::v1::Service;
use serde::Deserialize;
use serde_json::Value;

use super::{absent, deletion, dependents, follow};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, named};
use crate::explain::why::{fix, words};

/// By convention, conditions that are true when all is well, and endings of those that are true when it is not.
const GOOD: [&str; 9] =
    ["Ready", "Available", "Established", "NamesAccepted", "Accepted", "Programmed", "Synced", "Healthy", "Reconciled"];
const BAD: [&str; 7] = ["Degraded", "Stalled", "Failed", "Failure", "Error", "Denied", "Invalid"];
const BAD_PHASES: [&str; 3] = ["Failed", "Error", "Degraded"];
/// They have no status, and a Secret's values are not ours to fetch.
const INERT: [&str; 4] = ["Secret", "ConfigMap", "ServiceAccount", "ControllerRevision"];

pub fn examine(facts: &Facts, subject: &Subject) -> Option<Finding> {
    let found = match is_inert(subject) {
        true => facts.metadata(subject)?.map(|object| (object.clone(), &Value::Null)),
        false => facts.json(subject)?.map(|json| (PartialObject::deserialize(json).unwrap_or_default(), json)),
    };
    let Some((object, json)) = found else { return Some(absent::explain(facts, subject).into()) };
    if object.is_terminating() {
        return Some(deletion::examine(facts, subject, &object));
    }

    let mut deeper = backing_service(subject, json).map(|service| follow(facts, &service)).unwrap_or_default();
    if fix::is_custom(subject) {
        let mut owned = dependents::find(facts, subject, &|it| it.owners().iter().any(|it| it.uid == object.uid()));
        owned.retain(|(subject, object)| !is_inert(subject) || object.is_terminating());
        deeper.extend(dependents::troubles(facts, &owned));
    }
    let status = &json["status"];
    let conditions = status["conditions"].as_array().map(Vec::as_slice).unwrap_or_default();
    let failing: Vec<_> = conditions.iter().filter(|condition| is_failing(condition)).collect();
    let bad_phase = status["phase"].as_str().filter(|phase| BAD_PHASES.contains(phase));
    let is_behind = status["observedGeneration"].as_i64().is_some_and(|seen| seen < object.generation());

    let cause = if !failing.is_empty() {
        let states = failing.iter().map(|it| format!("{}={}", text(it, "type"), text(it, "status")));
        let reasons = failing.iter().map(|it| {
            let label = it["reason"].as_str().filter(|reason| !reason.is_empty()).unwrap_or(text(it, "type"));
            words::quote(label, Some(it["message"].as_str().unwrap_or("no message")))
        });
        Cause::new(Code::ConditionFailing, subject, format!("Its status says {}.", words::list(states)))
            .details(reasons)
    } else if let Some(phase) = bad_phase {
        Cause::new(Code::ConditionFailing, subject, format!("Its phase is {phase}."))
            .detail(words::quote("Its status says", status["message"].as_str()))
    } else if is_behind {
        Cause::new(Code::NotObserved, subject, "Its controller has not acted on the latest change to it.")
    } else if !deeper.is_empty() {
        Cause::new(Code::DependentsUnhealthy, subject, "Something that it owns is in trouble.")
    } else {
        return Some(Finding::Fine(summary(subject, status, conditions)));
    };
    let warning = facts.events(&object).into_iter().find(|event| event.is_warning);
    let look = deeper.is_empty().then(|| facts.act("See all that it reports.", "describe", subject, "").reading());
    let cause = cause.detail(words::quote("Its last warning", warning.map(|event| event.message)));
    Some(cause.because(deeper).fixes(look).into())
}

fn is_inert(subject: &Subject) -> bool {
    !fix::is_custom(subject) && INERT.contains(&&*subject.kind.name)
}

fn text<'a>(condition: &'a Value, field: &str) -> &'a str {
    condition[field].as_str().unwrap_or_default()
}

fn is_failing(condition: &Value) -> bool {
    let (type_, holds) = (text(condition, "type"), text(condition, "status") == "True");
    if holds { BAD.iter().any(|ending| type_.ends_with(ending)) } else { GOOD.contains(&type_) }
}

fn backing_service(subject: &Subject, json: &Value) -> Option<Subject> {
    let service = Some(&json["spec"]["service"]).filter(|_| subject.kind.group() == "apiregistration.k8s.io")?;
    Some(named::<Service>(service["namespace"].as_str()?, service["name"].as_str()?))
}

fn summary(subject: &Subject, status: &Value, conditions: &[Value]) -> String {
    let holding = conditions.iter().filter(|it| text(it, "status") == "True").map(|it| text(it, "type"));
    match (words::list(holding).as_str(), status["phase"].as_str()) {
        ("", Some(phase)) => format!("Its phase is {phase}."),
        ("", None) if fix::is_custom(subject) && status.is_null() => {
            "It exists, but has no status. If it should have, see whether its operator is running.".to_owned()
        }
        ("", None) => "It exists, and reports no trouble.".to_owned(),
        (holding, _) => format!("Its status says {holding}."),
    }
}
