//! Validates a schema itself: the keywords that it may use, how they combine, and its defaults.

use std::collections::HashSet;

use serde_json::Value;

use super::structure::{self, each_restriction, require_type};
use super::{
    EMBEDDED, KEEPS_UNKNOWN, LIST_KEYS, LIST_TYPE, MAP_TYPE, Node, Patterns, RESOURCE_FIELDS, RULES, check_embedded,
    check_values, prune,
};
use crate::cel::rules;
use crate::validation::{self, Field};

const UNSUPPORTED: [&str; 6] = ["id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref"];
const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
/// With a status subresource the status is validated alone, so the root may not tie it to other fields.
const ROOT_KEYWORDS: &str = "Description Type Format Title Maximum ExclusiveMaximum Minimum ExclusiveMinimum MaxLength \
    MinLength Pattern MaxItems MinItems UniqueItems MultipleOf Required Items Properties ExternalDocs Example \
    XPreserveUnknownFields XValidations";

/// Whether a part of the schema describes the `apiVersion`, `kind` or `metadata` of a resource.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    is_in_metadata: bool,
    /// Why there may be no default here.
    no_defaults: Option<&'a str>,
}

pub fn validate(schema: Node, has_status: bool, at: Field) {
    if has_status {
        validate_root(schema, at);
    }
    if schema.flag("nullable") {
        at.child("nullable").forbidden("nullable cannot be true at the root");
    }
    let mut is_readable = true;
    schema.walk(&mut |part| {
        is_readable &= !UNSUPPORTED.iter().any(|keyword| part.has(keyword))
            && !part.items().0.is_array()
            && part.0[KEEPS_UNKNOWN] != false
            && !part.has("$schema");
    });
    let mut has_valid_defaults = false;
    if is_readable {
        let mut errors = validation::collect(|root| structure::validate(schema, root.child(&at.to_string())));
        errors.sort_by_cached_key(ToString::to_string);
        let is_structural = errors.is_empty();
        has_valid_defaults = is_structural && at.passes(|| validate_defaults(schema, true, &Patterns::default(), at));
        errors.into_iter().for_each(|error| at.report(|| error));
    }
    let is_sound = at.passes(|| validate_part(schema, true, Context::default(), at));
    if is_sound && !is_readable {
        at.invalid("", "OpenAPIV3Schema 'schema' is not supported");
    } else if is_sound && has_valid_defaults {
        rules::check(schema.0, at);
    }
}

fn validate_root(schema: Node, at: Field) {
    const WHEN: &str = "at the root of the schema if the status subresource is enabled";
    let is_allowed = |keyword: &str| {
        [KEEPS_UNKNOWN, RULES].contains(&keyword) || ROOT_KEYWORDS.split(' ').any(|it| it.eq_ignore_ascii_case(keyword))
    };
    if !matches!(schema.text("type"), "" | "object") {
        at.child("type").invalid(schema.text("type"), format!("only \"object\" is allowed as the type {WHEN}"));
    } else if !schema.keywords().all(is_allowed) {
        at.inconsistent(format!("only [{ROOT_KEYWORDS}] fields are allowed {WHEN}"));
    }
}

fn validate_part(schema: Node, is_root: bool, context: Context, at: Field) {
    validate_keywords(schema, context, at);
    if let Some(entries) = schema.part("additionalProperties") {
        let no_defaults = context.is_in_metadata.then_some("inside additionalProperties applying to object metadata");
        let context = Context { no_defaults: no_defaults.or(context.no_defaults), ..context };
        validate_part(entries, false, context, at.child("additionalProperties"));
    }
    for (name, property) in schema.properties() {
        let is_metadata = (is_root || schema.flag(EMBEDDED)) && RESOURCE_FIELDS.contains(&name);
        let why = (is_metadata && is_root).then(|| format!("in top-level {name}"));
        let context = Context {
            is_in_metadata: context.is_in_metadata || is_metadata,
            no_defaults: why.as_deref().or(context.no_defaults),
        };
        validate_part(property, false, context, at.child("properties").key(name));
    }
    each_restriction(schema, at, &|restriction, at| validate_part(restriction, false, context, at));
    if let Some(items) = schema.part("items") {
        validate_part(items, false, context, at.child("items"));
    }
    if schema.0[KEEPS_UNKNOWN] == false {
        at.child(KEEPS_UNKNOWN).invalid(false, "must be true or undefined");
    }
    if let Some(map_type) = schema.0[MAP_TYPE].as_str() {
        require_type(schema, "object", &format!("if {MAP_TYPE} is specified"), at);
        at.child(MAP_TYPE).one_of(map_type, &["atomic", "granular"]);
    }
    validate_list_type(schema, at);
}

fn validate_keywords(schema: Node, context: Context, at: Field) {
    if schema.has("type") {
        at.child("type").one_of(schema.text("type"), &TYPES);
    }
    if let Some(why) = context.no_defaults.filter(|_| schema.has("default")) {
        at.child("default").forbidden(format!("must not be set {why}"));
    }
    for keyword in UNSUPPORTED.into_iter().filter(|keyword| schema.has(keyword)) {
        at.child(keyword).forbidden(format!("{keyword} is not supported"));
    }
    let has_entries = schema.has("additionalProperties") && schema.0["additionalProperties"] != true;
    let faults = [
        (schema.text("type") == "null", "type", "type cannot be set to null, use nullable as an alternative"),
        (schema.items().0.is_array(), "items", "items must be a schema object and not an array"),
        (context.is_in_metadata && schema.flag(EMBEDDED), EMBEDDED, "must not be used inside of resource meta"),
        (
            schema.flag("uniqueItems"),
            "uniqueItems",
            "uniqueItems cannot be set to true since the runtime complexity becomes quadratic",
        ),
        (
            has_entries && schema.has("properties"),
            "additionalProperties",
            "additionalProperties and properties are mutual exclusive",
        ),
    ];
    for (_, keyword, why) in faults.into_iter().filter(|(is_at_fault, ..)| *is_at_fault) {
        at.child(keyword).forbidden(why);
    }
}

fn validate_list_type(schema: Node, at: Field) {
    let (list_type, items) = (schema.0[LIST_TYPE].as_str(), schema.items());
    if let Some(list_type) = list_type {
        require_type(schema, "array", &format!("if {LIST_TYPE} is specified"), at);
        at.child(LIST_TYPE).one_of(list_type, &["atomic", "set", "map"]);
    }
    let why = "must be map if x-kubernetes-list-map-keys is non-empty";
    match list_type {
        Some("map") => validate_list_keys(schema, at),
        Some(other) if schema.has(LIST_KEYS) => at.child(LIST_TYPE).invalid(other, why),
        None if schema.has(LIST_KEYS) => at.child(LIST_TYPE).required(why),
        _ => {}
    }
    let divisible_by = match items.text("type") {
        "array" => Some(LIST_TYPE).filter(|_| !matches!(items.text(LIST_TYPE), "" | "atomic")),
        "object" => Some(MAP_TYPE).filter(|_| items.text(MAP_TYPE) != "atomic"),
        _ => None,
    };
    if let (Some("set"), Some(keyword)) = (list_type, divisible_by) {
        let why = format!("must be atomic as item of a list with {LIST_TYPE}=set");
        at.child("items").child(keyword).invalid(&items.0[LIST_TYPE], why);
    }
    if let Some(list_type @ ("set" | "map")) = list_type.filter(|_| items.flag("nullable")) {
        at.child("items.nullable").forbidden(format!("cannot be nullable when {LIST_TYPE} is {list_type}"));
    }
}

fn validate_list_keys(schema: Node, at: Field) {
    const WHEN: &str = "if parent array's x-kubernetes-list-type is map";
    let (keys, mut seen) = (schema.list(LIST_KEYS), HashSet::new());
    if keys.is_empty() {
        at.child(LIST_KEYS).required(format!("must not be empty if {LIST_TYPE} is map"));
    }
    let Some(items) = schema.part("items") else {
        return at.child("items").required(format!("must have a schema if {LIST_TYPE} is map"));
    };
    if items.text("type") != "object" {
        return at.child("items.type").invalid(items.text("type"), format!("must be object {WHEN}"));
    }
    let (properties, required) = (at.child("items.properties"), items.names("required").collect::<HashSet<_>>());
    for name in schema.names(LIST_KEYS) {
        if !seen.insert(name) {
            at.child(LIST_KEYS).invalid(keys, "must not contain duplicate entries");
        }
        let Some(key) = items.property(name) else {
            at.child(LIST_KEYS).invalid(keys, "entries must all be names of item properties");
            continue;
        };
        let (at, since) = (properties.key(name), format!("this property is in {LIST_KEYS}, so it"));
        if matches!(key.text("type"), "array" | "object") {
            at.child("type").invalid("object", format!("must be a scalar type {WHEN}"));
        }
        if !key.has("default") && !required.contains(name) {
            at.child("default").required(format!("{since} must have a default or be a required property"));
        }
        if key.flag("nullable") {
            at.child("nullable").forbidden(format!("{since} cannot be nullable"));
        }
    }
}

/// Each default must be a value that its own schema would take as it is.
fn validate_defaults(schema: Node, is_pruned: bool, patterns: &Patterns, at: Field) {
    if let Some(default) = schema.0.get("default") {
        let at = at.child("default");
        // What is unknown in metadata is dropped when the default is used.
        let is_unknown = |path: &String| !path.starts_with("metadata.") && !path.contains(".metadata.");
        if is_pruned && prune(schema, &mut Value::clone(default), false).iter().any(is_unknown) {
            at.invalid(default, "must not have unknown fields");
        }
        if at.passes(|| check_embedded(schema, default, at)) {
            let errors = check_values(schema, patterns, &at.to_string(), default, None);
            errors.into_iter().for_each(|error| at.report(|| error));
        }
    }
    if let Some(items) = schema.part("items") {
        validate_defaults(items, is_pruned, patterns, at.child("items"));
    }
    for (name, property) in schema.properties() {
        let is_pruned = is_pruned && !(schema.flag(EMBEDDED) && name == "metadata");
        validate_defaults(property, is_pruned, patterns, at.child("properties").key(name));
    }
}
