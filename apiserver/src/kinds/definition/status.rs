//! The status that a definition should have: which names it is granted, and whether it is served.

use std::collections::HashSet;

use coracle_api::time;
use coracle_component::tls::{self, Trusted};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionCondition;

use super::types::{Definition, Names, Status};
use crate::kinds::zero::{Entries, Items};

pub(super) const APPROVAL: &str = "api-approved.kubernetes.io";

/// The names that are in use within a group.
#[derive(Default)]
pub struct Taken {
    resources: HashSet<String>,
    kinds: HashSet<String>,
}

impl<'a> FromIterator<&'a Names> for Taken {
    fn from_iter<I: IntoIterator<Item = &'a Names>>(granted: I) -> Self {
        let mut taken = Self::default();
        for names in granted {
            taken.resources.extend([&names.plural, &names.singular].into_iter().chain(&names.short_names).cloned());
            taken.kinds.extend([&names.kind, &names.list_kind].map(String::clone));
        }
        taken
    }
}

/// What the annotation says of a definition in one of Kubernetes' own groups.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Approval {
    Approved,
    Unapproved,
    Missing,
    Invalid,
}

impl Status {
    pub fn is(&self, condition: &str) -> bool {
        self.conditions.items().iter().any(|it| it.type_ == condition && it.status == "True")
    }

    pub fn set(&mut self, condition: &str, holds: bool, reason: &str, message: &str) {
        let mut new = CustomResourceDefinitionCondition {
            type_: condition.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: Some(reason.into()),
            message: Some(message.into()),
            last_transition_time: Some(time::stamp(Timestamp::now())),
            ..Default::default()
        };
        let conditions = self.conditions.get_or_insert_default();
        let Some(old) = conditions.iter_mut().find(|old| old.type_ == condition) else { return conditions.push(new) };
        if old.status == new.status {
            new.last_transition_time = old.last_transition_time.take();
        }
        *old = new;
    }
}

impl<S> Definition<S> {
    pub fn next_status(&self, taken: &Taken) -> Status {
        let mut status = self.status.clone();
        if let Some((approval, message)) = self.approval() {
            let reason = format!("{approval:?}Annotation");
            status.set("KubernetesAPIApprovalPolicyConformant", approval == Approval::Approved, &reason, &message);
        }
        match grant(&self.spec.names, &mut status.accepted_names, taken) {
            Some((reason, message)) => status.set("NamesAccepted", false, reason, &message),
            None => status.set("NamesAccepted", true, "NoConflicts", "no conflicts found"),
        }
        // Once established it stays so, under the names that it has.
        if status.is("Established") {
            return status;
        }
        if !status.is("NamesAccepted") {
            status.set("Established", false, "NotAccepted", "not all names are accepted");
        } else if self.has_bad_authority() {
            status.set("Established", false, "InvalidCABundle", "The conversion webhook CABundle is invalid");
        } else {
            status.set("Established", true, "InitialNamesAccepted", "the initial names have been accepted");
        }
        status
    }

    pub(super) fn has_bad_authority(&self) -> bool {
        let bundle = self.conversion_client().and_then(|client| client.ca_bundle.as_ref());
        bundle.is_some_and(|pem| tls::client(Trusted::Pem(&pem.0), None).is_err())
    }

    /// `None` for a group that needs no approval.
    pub(super) fn approval(&self) -> Option<(Approval, String)> {
        const SEE: &str = "see https://github.com/kubernetes/enhancements/pull/1111";
        let group = format!(".{}", self.spec.group);
        if !group.ends_with(".k8s.io") && !group.ends_with(".kubernetes.io") {
            return None;
        }
        let demand = format!("protected groups must have approval annotation {APPROVAL:?}");
        Some(match self.metadata.annotations.entries().get(APPROVAL).map_or("", String::as_str) {
            "" => (Approval::Missing, format!("{demand}, {SEE}")),
            text if text.starts_with("unapproved") => (Approval::Unapproved, format!("not approved: {text:?}")),
            text if reqwest::Url::parse(text).is_ok_and(|url| url.has_host()) => {
                (Approval::Approved, format!("approved in {text}"))
            }
            _ => (
                Approval::Invalid,
                format!("{demand} with either a URL or a reason starting with \"unapproved\", {SEE}"),
            ),
        })
    }
}

/// Grants each name that is free or already its own, and gives the reason and message of the last conflict.
fn grant(wanted: &Names, own: &mut Names, taken: &Taken) -> Option<(&'static str, String)> {
    fn one(wanted: &String, own: &mut String, taken: &HashSet<String>) -> Option<String> {
        if wanted != own && taken.contains(wanted) {
            return Some(format!("{wanted:?} is already in use"));
        }
        own.clone_from(wanted);
        None
    }
    let held: HashSet<_> = own.short_names.iter().collect();
    let clashes = wanted.short_names.iter().filter(|name| !held.contains(name) && taken.resources.contains(*name));
    let clashes: Vec<_> = clashes.map(|name| format!("{name:?} is already in use")).collect();
    let short_names = match clashes.as_slice() {
        [] => {
            own.short_names.clone_from(&wanted.short_names);
            None
        }
        [only] => Some(only.clone()),
        several => Some(format!("[{}]", several.join(", "))),
    };
    own.categories.clone_from(&wanted.categories);
    let conflicts = [
        ("PluralConflict", one(&wanted.plural, &mut own.plural, &taken.resources)),
        ("SingularConflict", one(&wanted.singular, &mut own.singular, &taken.resources)),
        ("ShortNamesConflict", short_names),
        ("KindConflict", one(&wanted.kind, &mut own.kind, &taken.kinds)),
        ("ListKindConflict", one(&wanted.list_kind, &mut own.list_kind, &taken.kinds)),
    ];
    conflicts.into_iter().rev().find_map(|(reason, message)| Some((reason, message?)))
}
