//! The options that lists and watches share: which objects, and from which revision.

use coracle_api::selector::{FieldRequirement, FieldSelector};

use super::Call;
use super::query::Query;
use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::registry::Resource;
use crate::store::Filter;
use crate::validation::FieldError;

const MATCH: &str = "resourceVersionMatch";

impl Call {
    pub(super) fn filter(&self) -> Result<Filter> {
        let selector = |name| self.query.text(name).unwrap_or_default();
        let labels = selector("labelSelector").parse().map_err(ApiError::bad_request)?;
        let fields: FieldSelector = selector("fieldSelector").parse().map_err(ApiError::bad_request)?;

        let translate = |wanted: &FieldRequirement| {
            Ok(FieldRequirement { field: stored_field(&self.target.resource, &wanted.field)?, ..wanted.clone() })
        };
        let name = Some(self.target.name.clone()).filter(|name| !name.is_empty());
        let named = name.map(|value| Ok(FieldRequirement { field: "metadata.name".into(), equal: true, value }));
        let fields = fields.requirements().iter().map(translate).chain(named).collect::<Result<_>>()?;
        let namespace = Some(self.target.namespace.clone()).filter(|namespace| !namespace.is_empty());
        Ok(Filter { namespace, labels, fields })
    }
}

/// The name under which the store knows one of `resource`'s selectable fields.
fn stored_field(resource: &Resource, field: &str) -> Result<String> {
    let kind = &resource.kind;
    let renamed = kind.view.and_then(|view| view.stored_fields.iter().find(|(name, _)| *name == field));
    if let Some((_, stored)) = renamed {
        Ok((*stored).to_owned())
    } else if field == "metadata.name"
        || (field == "metadata.namespace" && (kind.namespaced || resource.custom.is_none()))
        || (kind.view.is_none() && kind.selectable_fields.iter().any(|known| known == field))
    {
        Ok(field.to_owned())
    } else if kind.selectable_fields.is_empty() && resource.custom.is_none() {
        let known = r#"only "metadata.name", "metadata.namespace""#;
        Err(ApiError::bad_request(format!("{field:?} is not a known field selector: {known}")))
    } else {
        Err(ApiError::bad_request(format!("field label not supported: {field}")))
    }
}

pub fn check_list_options(query: &Query) -> Result<()> {
    let mut errors = Vec::new();
    if let Some(rule) = query.text(MATCH) {
        let version = query.text("resourceVersion");
        if version.is_none() {
            errors.push(FieldError::forbidden(
                MATCH,
                "resourceVersionMatch is forbidden unless resourceVersion is provided",
            ));
        }
        errors.extend(check_no_continue(query));
        if !matches!(rule, "Exact" | "NotOlderThan") {
            errors.push(FieldError::not_supported(MATCH, rule, &["Exact", "NotOlderThan", ""]));
        }
        if rule == "Exact" && version == Some("0") {
            errors.push(FieldError::forbidden(
                MATCH,
                r#"resourceVersionMatch "exact" is forbidden for resourceVersion "0""#,
            ));
        }
    }
    if query.flag("sendInitialEvents").is_some() {
        errors.push(FieldError::forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list"));
    }
    ensure_valid(Subject::options("ListOptions"), &errors)
}

pub fn check_watch_options(query: &Query) -> Result<()> {
    let mut errors = Vec::new();
    let (streaming, rule) = (query.flag("sendInitialEvents").is_some(), query.text(MATCH));
    if streaming && rule != Some("NotOlderThan") {
        errors.push(FieldError::forbidden(
            MATCH,
            "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
        ));
    }
    if let Some(rule) = rule {
        if !streaming {
            let why = "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided";
            errors.push(FieldError::forbidden(MATCH, why));
        }
        if rule != "NotOlderThan" {
            errors.push(FieldError::not_supported(MATCH, rule, &["NotOlderThan"]));
        }
        errors.extend(check_no_continue(query));
    }
    ensure_valid(Subject::options("ListOptions"), &errors)
}

fn check_no_continue(query: &Query) -> Option<FieldError> {
    query
        .text("continue")
        .map(|_| FieldError::forbidden(MATCH, "resourceVersionMatch is forbidden when continue is provided"))
}
