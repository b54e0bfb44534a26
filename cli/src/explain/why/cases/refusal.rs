//! A controller whose pods or Jobs the apiserver will not accept: a quota, a webhook, a policy or a missing account.

use std::collections::BTreeMap;

use coracle_api::ObjectExt;
use coracle_api::quantity::Quantity;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::{Pod, ResourceQuota, Service, ServiceAccount};
use serde_json::json;

use super::{absent, follow};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code};
use crate::explain::why::facts::{Facts, named, subject_of};
use crate::explain::why::words::{self, between};
use crate::output::shell_word;

/// The refusal that `creator`'s status has `recorded`, or else its last, unless one of `pods` has been made since.
pub fn latest(
    facts: &Facts,
    workload: &Subject,
    creator: &dyn ObjectExt,
    recorded: Option<&str>,
    pods: &[&Pod],
    missing: i32,
) -> Option<Cause> {
    let said = recorded.or_else(|| {
        let last = facts.events(creator).into_iter().find(|event| event.reason == "FailedCreate")?;
        pods.iter().all(|pod| pod.created() <= last.time).then_some(last.message)
    })?;
    Some(explain(facts, workload, said, missing))
}

/// `missing` is how many more objects the workload needs.
pub fn explain(facts: &Facts, workload: &Subject, said: &str, missing: i32) -> Cause {
    let namespace = &workload.key.namespace;
    if let Some(cause) = quota(facts, namespace, said, missing) {
        return cause;
    }
    let what = if workload.kind.name == "CronJob" { "Jobs" } else { "pods" };
    let refused = Cause::new(Code::CreationRefused, workload, format!("The apiserver refuses its {what}."));
    if let Some(name) = between(said, "serviceaccount \"", "\" not found") {
        let create = format!("create serviceaccount {} -n {}", shell_word(name), shell_word(namespace));
        let account = absent::explain(facts, &named::<ServiceAccount>(namespace, name));
        return refused.because([account.fixes((!name.starts_with('-')).then(|| facts.kubectl("Create it.", create)))]);
    }
    let refused = refused.detail(words::quote("It says", Some(said)));
    match between(said, "failed calling webhook \"", "\"").and_then(|name| webhook(facts, name)) {
        Some(cause) => refused.because([cause]),
        None => refused.fix(facts.act("Change the pod template so that it is accepted.", "edit", workload, "")),
    }
}

fn quota(facts: &Facts, namespace: &str, said: &str, missing: i32) -> Option<Cause> {
    let subject = named::<ResourceQuota>(namespace, between(said, "exceeded quota: ", ",")?);
    let amounts = |label| -> BTreeMap<&str, Quantity> {
        let pairs = between(said, label, ", ").unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
        pairs.filter_map(|(name, amount)| Some((name, amount.trim().parse().ok()?))).collect()
    };
    let (requested, used, limited) = (amounts("requested: "), amounts("used: "), amounts("limited: "));
    let (mut details, mut enough) = (Vec::new(), BTreeMap::new());
    for (name, each) in requested {
        let (used, limit) = (*used.get(name)?, limited.get(name)?);
        details.push(format!("{name}: {used} of {limit} is used, and one more needs {each}."));
        enough.insert(name, (used + times(each, missing.max(1))).to_string());
    }
    let description = "Free some of the quota, or raise it to what is needed.";
    let raise = facts.merge(description, &subject, json!({"spec": {"hard": enough}}));
    Some(
        Cause::new(Code::QuotaExceeded, &subject, "It is used up, so nothing more is created.")
            .details(details)
            .fix(raise),
    )
}

/// By doubling, since a quantity keeps its unit only through addition.
fn times(amount: Quantity, factor: i32) -> Quantity {
    match factor {
        ..=1 => amount,
        _ if factor % 2 == 0 => times(amount + amount, factor / 2),
        _ => amount + times(amount, factor - 1),
    }
}

fn webhook(facts: &Facts, name: &str) -> Option<Cause> {
    let mutating = facts.all::<MutatingWebhookConfiguration>("").unwrap_or_default().iter().find_map(|all| {
        Some((subject_of(&**all), &all.webhooks.iter().flatten().find(|it| it.name == name)?.client_config))
    });
    let validating = facts.all::<ValidatingWebhookConfiguration>("").unwrap_or_default().iter().find_map(|all| {
        Some((subject_of(&**all), &all.webhooks.iter().flatten().find(|it| it.name == name)?.client_config))
    });
    let (subject, client) = mutating.or(validating)?;
    let service = client.service.iter().flat_map(|it| follow(facts, &named::<Service>(&it.namespace, &it.name)));
    let patch = json!({"webhooks": [{"name": name, "failurePolicy": "Ignore"}]});
    let description = "If the webhook cannot be brought back, let requests through while it is down.";
    let ignore = facts.act(description, "patch", &subject, &format!("-p {}", shell_word(patch.to_string())));
    let cause = Cause::new(Code::WebhookUnavailable, &subject, format!("Its webhook {name} does not answer."));
    Some(cause.because(service).fix(ignore.losing("They then go without its checks and changes.")))
}
