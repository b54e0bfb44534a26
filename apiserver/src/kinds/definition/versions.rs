//! Validates a definition's versions, with their schemas, subresources, columns and selectable fields.

use std::collections::HashSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;
use serde_json::Value;

use super::validation::validate_label;
use crate::custom::schema::{self, Node};
use crate::validation::Field;

type Version = super::Version<Value>;

const MAX_SELECTABLE_FIELDS: usize = 8;
const COLUMN_TYPES: &str = "boolean,date,integer,number,string";
const COLUMN_FORMATS: &str = "byte,date,date-time,double,float,int32,int64,password";

/// `at` is the spec. What all versions agree on is validated once, and reported there.
pub(super) fn validate(versions: &[Version], at: Field) {
    for (at, version) in at.each("versions", versions) {
        if !root(version).0.is_object() {
            at.child("schema.openAPIV3Schema").required("");
        }
        validate_label(&version.name, at.child("name"));
        validate_deprecation(version, at.child("deprecationWarning"));
    }
    let names: Vec<_> = versions.iter().map(|version| &version.name).collect();
    if HashSet::<_>::from_iter(&names).len() < names.len() {
        at.child("versions").invalid(&names, "must contain unique version names");
    }
    if versions.iter().filter(|version| version.storage).count() != 1 {
        at.child("versions").invalid(&names, "must have exactly one version marked as storage version");
    }
    if let Some(first) = names.first().filter(|name| !name.is_empty()) {
        validate_label(first, at.child("version"));
    }

    let has_status = |version: &Version| version.subresources.as_ref().is_some_and(|it| it.status.is_some());
    each_distinct(
        versions,
        |version| &version.schema,
        at,
        |version, is_shared, at| {
            let has_status = if is_shared { versions.iter().any(has_status) } else { has_status(version) };
            let field = if is_shared { "validation.openAPIV3Schema" } else { "schema.openAPIV3Schema" };
            if root(version).0.is_object() {
                schema::validate(root(version), has_status, at.child(field));
            }
        },
    );
    each_distinct(versions, |version| &version.subresources, at, |version, _, at| validate_scale(version, at));
    each_distinct(
        versions,
        |version| &version.additional_printer_columns,
        at,
        |version, _, at| {
            let columns = at.each("additionalPrinterColumns", &version.additional_printer_columns);
            columns.for_each(|(at, column)| validate_column(column, at));
        },
    );
    each_distinct(versions, |it| (&it.selectable_fields, &it.schema), at, |it, _, at| validate_selectable(it, at));
}

fn root(version: &Version) -> Node<'_> {
    Node(&version.schema["openAPIV3Schema"])
}

fn each_distinct<'a, T: PartialEq>(
    versions: &'a [Version],
    aspect: impl Fn(&'a Version) -> T,
    at: Field,
    validate: impl Fn(&Version, bool, Field),
) {
    match versions.split_first() {
        Some((first, rest)) if rest.iter().all(|other| aspect(other) == aspect(first)) => validate(first, true, at),
        _ => at.each("versions", versions).for_each(|(at, version)| validate(version, false, at)),
    }
}

fn validate_deprecation(version: &Version, at: Field) {
    let Some(warning) = &version.deprecation_warning else { return };
    if !version.deprecated {
        return at.invalid(warning, "can only be set for deprecated versions");
    }
    match warning.len() {
        0 => at.invalid(warning, "must not be an empty string"),
        257.. => at.invalid(warning, "must be <= 256 characters long"),
        _ => {}
    }
    if let Some(index) = warning.find(char::is_control) {
        let why =
            format!("must only contain printable UTF-8 characters; non-printable character found at index {index}");
        at.invalid(warning, why);
    }
}

/// Tells whether it is a path at all.
fn validate_path(path: &str, at: Field) -> bool {
    if at.present(path) && !path.starts_with('.') {
        at.invalid(path, "must be a simple json path starting with .");
    }
    path.starts_with('.')
}

fn validate_scale(version: &Version, at: Field) {
    let Some(scale) = version.subresources.as_ref().and_then(|it| it.scale.as_ref()) else { return };
    let paths = [
        ("specReplicasPath", Some(&scale.spec_replicas_path), ".spec"),
        ("statusReplicasPath", Some(&scale.status_replicas_path), ".status"),
        (
            "labelSelectorPath",
            scale.label_selector_path.as_ref().filter(|it| !it.is_empty()),
            "either .spec or .status",
        ),
    ];
    let at = at.child("subresources.scale");
    for (field, path, place) in paths {
        let Some(path) = path.filter(|path| validate_path(path, at.child(field))) else { continue };
        if !place.split(' ').any(|parent| path.starts_with(&format!("{parent}."))) {
            at.child(field).invalid(path, format!("should be a json path under {place}"));
        }
    }
}

fn validate_column(column: &CustomResourceColumnDefinition, at: Field) {
    at.child("name").present(&column.name);
    for (field, value, choices) in
        [("type", Some(&column.type_), COLUMN_TYPES), ("format", column.format.as_ref(), COLUMN_FORMATS)]
    {
        match value.filter(|value| !choices.split(',').any(|choice| choice == *value)) {
            Some(value) if value.is_empty() => at.child(field).required(format!("must be one of {choices}")),
            Some(value) => at.child(field).invalid(value, format!("must be one of {choices}")),
            None => {}
        }
    }
    validate_path(&column.json_path, at.child("JSONPath"));
}

fn validate_selectable(version: &Version, at: Field) {
    let mut seen = HashSet::new();
    for (at, field) in at.each("selectableFields", &version.selectable_fields) {
        let (path, at) = (field.json_path.as_str(), at.child("jsonPath"));
        if !at.present(path) {
            continue;
        }
        let found = match path.strip_prefix('.') {
            _ if path.contains('[') => Err("array notation is not allowed".to_owned()),
            None => Err(format!("expected [ or . but got: {}", path.split('.').next().unwrap_or_default())),
            Some(steps) => {
                steps.split('.').try_fold(root(version), Node::field).ok_or("does not refer to a valid field".into())
            }
        };
        let Ok(found) = found.inspect_err(|why| at.invalid(path, format!("is an invalid path: {why}"))) else {
            continue;
        };
        if path.split('.').nth(1) == Some("metadata") {
            at.invalid(path, "must not point to fields in metadata");
        }
        if !matches!(found.text("type"), "string" | "boolean" | "integer") {
            let why = "must point to a field of type string, boolean or integer. Enum string fields and strings with \
                       formats are allowed.";
            at.invalid(path, why);
        }
        at.unique(path, &mut seen);
    }
    at.child("selectableFields").max_items(seen.len(), MAX_SELECTABLE_FIELDS);
}
