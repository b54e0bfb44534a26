//! Refuses a rule that is out of bounds or could never strike, since a test would then pass for the wrong reason.

use std::time::Duration;

use coracle_api::duration;

use super::{Effect, Rule};
use crate::error::{Result, Subject, ensure_valid};
use crate::registry::{Registry, Resource};
use crate::validation::FieldError;

const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);
const MAX_DELAY: Duration = Duration::from_secs(300);

/// Returns `rule` with its kinds spelt as the store spells them.
pub(super) fn validate(mut rule: Rule, registry: &Registry) -> Result<Rule> {
    let mut errors = Vec::from_iter(check_duration("duration", rule.duration, MAX_DURATION));
    match rule.effect {
        Effect::Error { code: code @ (..400 | 600..) } => {
            errors.push(FieldError::invalid("effect.code", code, "must be between 400 and 599, inclusive"));
        }
        Effect::Latency { delay } => errors.extend(check_duration("effect.delay", delay, MAX_DELAY)),
        _ => {}
    }
    if rule.probability <= 0.0 || rule.probability > 1.0 {
        errors.push(FieldError::invalid("probability", rule.probability, "must be above 0 and at most 1"));
    }
    for verb in rule.verbs.iter().filter(|verb| !rule.effect.applies_to(**verb)) {
        errors.push(FieldError::invalid("verbs", verb, format!("{} does not apply to this verb", rule.effect)));
    }
    for kind in &mut rule.kinds {
        match stored_name(kind, registry) {
            Some(name) => *kind = name,
            None => errors.push(FieldError::invalid("kinds", kind, "the server has no such kind or subresource")),
        }
    }
    ensure_valid(Subject::core("Rule", ""), &errors)?;
    Ok(rule)
}

fn check_duration(field: &str, value: Duration, most: Duration) -> Option<FieldError> {
    let bounds = format!("must be above 0 and at most {}", duration::format(most));
    (value.is_zero() || value > most).then(|| FieldError::invalid(field, duration::format(value), bounds))
}

/// `deployments.apps/scale` for `deploy/scale`, `Deployment.apps/scale` and so on.
fn stored_name(text: &str, registry: &Registry) -> Option<String> {
    let text = text.to_lowercase();
    let (kind, part) = text.split_once('/').map_or((text.as_str(), None), |(kind, part)| (kind, Some(part)));
    let resource = registry.all().into_iter().find(|resource| is_called(resource, kind))?;
    let Resource { kind, storage, .. } = &*resource;
    match part {
        None => Some(storage.name.clone()),
        Some(part) => {
            kind.subresources.iter().any(|known| known.name() == part).then(|| format!("{}/{part}", storage.name))
        }
    }
}

fn is_called(Resource { kind, .. }: &Resource, text: &str) -> bool {
    let (name, group) = text.split_once('.').unwrap_or((text, &kind.group));
    group == kind.group && [&kind.plural, &kind.singular].into_iter().chain(&kind.short_names).any(|own| own == name)
}
