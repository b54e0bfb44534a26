//! Validates a definition's names, conversion and status. Errors have upstream's paths, which are those of an older API.

use std::collections::HashSet;

use coracle_api::ObjectExt;

use super::status::{APPROVAL, Approval};
use super::types::{Conversion, Definition, Names};
use super::versions;
use crate::kinds::webhook_configuration::{validate_client, validate_review_versions};
use crate::validation::{Field, syntax};

pub(super) fn validate(definition: &Definition, old: Option<&Definition>, at: Field) {
    let (spec, here) = (&definition.spec, at.child("spec"));
    let name = definition.name();
    if old.is_none() && !name.is_empty() && name != format!("{}.{}", spec.names.plural, spec.group) {
        at.child("metadata.name").invalid(name, r#"must be spec.names.plural+"."+spec.group"#);
    }
    if here.child("group").present(&spec.group) {
        match syntax::dns_subdomain(&spec.group).join(",") {
            problems if !problems.is_empty() => here.child("group").invalid(&spec.group, problems),
            _ if !spec.group.contains('.') => {
                here.child("group").invalid(&spec.group, "should be a domain with at least one dot")
            }
            _ => {}
        }
    }
    here.child("scope").present_and_one_of(&spec.scope, &["Cluster", "Namespaced"]);
    versions::validate(&spec.versions, here);

    let Names { plural, singular, kind, list_kind, .. } = &spec.names;
    for (field, name) in [("plural", plural), ("singular", singular), ("kind", kind), ("listKind", list_kind)] {
        here.child("names").child(field).present(name);
    }
    validate_names(&spec.names, here.child("names"));
    if let Some(conversion) = &spec.conversion {
        validate_conversion(conversion, here.child("conversion"));
    }
    if let Some(old) = old {
        validate_change(definition, old, here);
    }
    validate_stored_versions(definition, at.child("status"));
    validate_approval(definition, old, at.child("metadata.annotations").key(APPROVAL));
    if spec.preserve_unknown_fields {
        let why =
            "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead";
        here.child("preserveUnknownFields").invalid(true, why);
    }
}

fn validate_change(definition: &Definition, old: &Definition, at: Field) {
    let (spec, before) = (&definition.spec, &old.spec);
    if old.status.is("Established") || old.is_accepted() {
        at.child("scope").immutable(&spec.scope, &before.scope);
        at.child("names.kind").immutable(&spec.names.kind, &before.names.kind);
    }
    at.child("group").immutable(&spec.group, &before.group);
    at.child("names.plural").immutable(&spec.names.plural, &before.names.plural);
    // A new definition may have a placeholder, for an injector to replace.
    if old.status.is("Established") && definition.has_bad_authority() && !old.has_bad_authority() {
        let why = "unable to load root certificates: unable to parse bytes as PEM block";
        at.child("conversion.webhookClientConfig.caBundle").inconsistent(why);
    }
}

pub(super) fn validate_names(names: &Names, at: Field) {
    for (field, name) in [("plural", &names.plural), ("singular", &names.singular)] {
        if !name.is_empty() {
            validate_label(name, at.child(field));
        }
    }
    for (field, kind) in [("kind", &names.kind), ("listKind", &names.list_kind)] {
        if !kind.is_empty() {
            validate_kind(kind, at.child(field));
        }
    }
    at.each("shortNames", &names.short_names).for_each(|(at, name)| validate_label(name, at));
    if !names.kind.is_empty() && names.kind == names.list_kind {
        at.child("listKind").invalid(&names.kind, "kind and listKind may not be the same");
    }
    at.each("categories", &names.categories).for_each(|(at, name)| validate_label(name, at));
}

pub(super) fn validate_label(name: &str, at: Field) {
    label_problems(name).into_iter().for_each(|why| at.invalid(name, why));
}

pub fn validate_kind(kind: &str, at: Field) {
    if let Some(why) = label_problems(&kind.to_ascii_lowercase()) {
        at.invalid(kind, format!("may have mixed case, but should otherwise match: {why}"));
    }
}

/// By RFC 1035, where a label begins with a letter.
fn label_problems(name: &str) -> Option<String> {
    const SHAPE: &str = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an \
        alphabetic character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for \
        validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
    let is_shapely = name.starts_with(|c: char| c.is_ascii_lowercase())
        && syntax::is_word(name, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    let problems = [(name.len() > 63).then_some("must be no more than 63 characters"), (!is_shapely).then_some(SHAPE)];
    Some(Vec::from_iter(problems.into_iter().flatten()).join(",")).filter(|problems| !problems.is_empty())
}

fn validate_conversion(conversion: &Conversion, at: Field) {
    at.child("strategy").present_and_one_of(&conversion.strategy, &["None", "Webhook"]);
    let webhook = conversion.webhook.clone().unwrap_or_default();
    let (client, versions) = (at.child("webhookClientConfig"), &webhook.conversion_review_versions);
    if conversion.strategy != "Webhook" {
        let set =
            [(client, webhook.client_config.is_some()), (at.child("conversionReviewVersions"), !versions.is_empty())];
        for (at, _) in set.into_iter().filter(|(_, is_set)| *is_set) {
            at.forbidden("should not be set when strategy is not set to Webhook");
        }
        return;
    }
    match &webhook.client_config {
        Some(config) => validate_client(config, client),
        None => client.required("required when strategy is set to Webhook"),
    }
    if versions.is_empty() {
        return at.child("conversionReviewVersions").required("");
    }
    validate_review_versions("conversionReviewVersions", versions, at);
}

fn validate_stored_versions(definition: &Definition, at: Field) {
    let (stored, versions) = (&definition.status.stored_versions, &definition.spec.versions);
    if stored.is_empty() {
        return at.child("storedVersions").invalid((), "must have at least one stored version");
    }
    let stored_names: HashSet<_> = stored.iter().collect();
    for version in versions.iter().filter(|version| version.storage && !stored_names.contains(&version.name)) {
        at.child("storedVersions").invalid(stored, format!("must have the storage version {}", version.name));
    }
    let defined: HashSet<_> = versions.iter().map(|version| &version.name).collect();
    for (at, name) in at.each("storedVersions", stored).filter(|(_, name)| !defined.contains(name)) {
        let why = format!(
            "missing from spec.versions; {name} was previously a storage version, and must remain in spec.versions \
             until a storage migration ensures no data remains persisted in {name} and removes {name} from \
             status.storedVersions"
        );
        at.invalid(name, why);
    }
}

fn validate_approval(definition: &Definition, old: Option<&Definition>, at: Field) {
    let before = old.and_then(Definition::approval).map(|(approval, _)| approval);
    match definition.approval().filter(|(approval, _)| Some(*approval) != before) {
        Some((Approval::Missing, why)) => at.required(why),
        Some((Approval::Invalid, why)) => at.invalid(definition.annotation(APPROVAL), why),
        _ => {}
    }
}
