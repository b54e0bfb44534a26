//! Whether a schema is *structural*: it gives each field's type outside `allOf`, `anyOf`, `oneOf` and `not`, which only
//! restrict values. Pruning and defaulting rely on that.

use serde_json::json;

use super::{EMBEDDED, INT_OR_STRING, JUNCTORS, KEEPS_UNKNOWN, LIST_KEYS, LIST_TYPE, MAP_TYPE, Node, RULES, pattern};
use crate::validation::Field;

const ROOT: &str = "at the root";
const FIELD: &str = "for specified object fields";
const ITEM: &str = "for specified array items";

/// What a restriction may not say, and what the keyword must be instead.
const STRUCTURAL_KEYWORDS: [(&str, &str); 13] = [
    ("type", "empty"),
    ("additionalProperties", "undefined"),
    ("default", "undefined"),
    ("title", "empty"),
    ("description", "empty"),
    ("nullable", "false"),
    (KEEPS_UNKNOWN, "false"),
    (EMBEDDED, "false"),
    (INT_OR_STRING, "false"),
    (LIST_KEYS, "empty"),
    (LIST_TYPE, "undefined"),
    (MAP_TYPE, "undefined"),
    (RULES, "empty"),
];

pub(super) fn validate(schema: Node, at: Field) {
    validate_part(schema, ROOT, at);
    each_restriction(schema, at, &|restriction, there| validate_covers(Some(schema), at, restriction, there));
    if let Some(metadata) = schema.property("metadata")
        && (metadata.keywords().any(|it| !matches!(it, "type" | "default" | "properties" | "example" | "externalDocs"))
            || metadata.properties().any(|(name, _)| !matches!(name, "name" | "generateName")))
    {
        let why = "must not specify anything other than name and generateName, but metadata is implicitly specified";
        at.child("properties[metadata]").forbidden(why);
    }
}

fn validate_part(schema: Node, place: &str, at: Field) {
    let (own_type, is_embedded) = (schema.text("type"), schema.flag(EMBEDDED));
    match schema.part("items") {
        Some(items) => validate_part(items, ITEM, at.child("items")),
        None if own_type == "array" => at.child("items").required("must be specified"),
        None => {}
    }
    for (name, property) in schema.properties() {
        validate_part(property, FIELD, at.child("properties").key(name));
    }
    if let Some(entries) = schema.part("additionalProperties") {
        validate_part(entries, FIELD, at.child("additionalProperties"));
    }
    for keyword in [KEEPS_UNKNOWN, EMBEDDED].into_iter().filter(|it| schema.flag(INT_OR_STRING) && schema.flag(it)) {
        at.child(keyword).invalid(true, format!("must be false if {INT_OR_STRING} is true"));
    }
    validate_restrictions(schema, true, at);

    if is_embedded {
        require_type(schema, "object", &format!("if {EMBEDDED} is true"), at);
    } else if own_type.is_empty() && !schema.flag(INT_OR_STRING) && !schema.flag(KEEPS_UNKNOWN) {
        at.child("type").required(format!("must not be empty {place}"));
    }
    if place == ROOT && !matches!(own_type, "" | "object") {
        at.child("type").invalid(own_type, "must be object at the root");
    }
    if place == ROOT || is_embedded {
        validate_resource(schema, place, at);
    }
}

fn validate_resource(schema: Node, place: &str, at: Field) {
    if schema.has("additionalProperties") {
        let when = if place == ROOT { ROOT.to_owned() } else { format!("if {EMBEDDED} is set") };
        at.child("additionalProperties").forbidden(format!("must not be used {when}"));
    }
    for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if let Some(found) = schema.property(name).map(|it| it.text("type")).filter(|found| *found != wanted) {
            at.child("properties").key(name).child("type").invalid(found, format!("must be {wanted}"));
        }
    }
    if schema.flag(EMBEDDED) && !schema.flag(KEEPS_UNKNOWN) && !schema.has("properties") {
        at.child("properties").required(format!("must not be empty if {EMBEDDED} is true without {KEEPS_UNKNOWN}"));
    }
}

pub(super) fn require_type(schema: Node, wanted: &str, when: &str, at: Field) {
    match schema.text("type") {
        found if found == wanted => {}
        "" => at.child("type").required(format!("must be {wanted} {when}")),
        found => at.child("type").invalid(found, format!("must be {wanted} {when}")),
    }
}

pub(super) fn each_restriction(schema: Node, at: Field, visit: &dyn Fn(Node, Field)) {
    for junctor in JUNCTORS {
        at.each(junctor, schema.list(junctor)).for_each(|(at, restriction)| visit(Node(restriction), at));
    }
    schema.part("not").into_iter().for_each(|restriction| visit(restriction, at.child("not")));
}

/// The one way to name types within a restriction is to spell out int-or-string, in `anyOf` or in the first `allOf`.
fn validate_restrictions(schema: Node, may_spell_out: bool, at: Field) {
    let spells_out =
        |schema: Node| may_spell_out && schema.0["anyOf"] == json!([{"type": "integer"}, {"type": "string"}]);
    for junctor in
        JUNCTORS.into_iter().filter(|&junctor| !(junctor == "anyOf" && schema.has(junctor) && spells_out(schema)))
    {
        for (index, (at, restriction)) in at.each(junctor, schema.list(junctor)).enumerate() {
            validate_restriction(
                Node(restriction),
                (junctor, index) == ("allOf", 0) && spells_out(Node(restriction)),
                at,
            );
        }
    }
    if let Some(restriction) = schema.part("not") {
        validate_restriction(restriction, false, at.child("not"));
    }
    if let Some(Err(why)) = schema.0["pattern"].as_str().map(pattern::compile) {
        let why = format!("must be a valid regular expression, but isn't: {why}");
        at.child("pattern").invalid(schema.text("pattern"), why);
    }
}

fn validate_restriction(restriction: Node, may_spell_out: bool, at: Field) {
    validate_restrictions(restriction, may_spell_out, at);
    if let Some(items) = restriction.part("items") {
        validate_restriction(items, false, at.child("items"));
    }
    for (name, property) in restriction.properties() {
        validate_restriction(property, false, at.child("properties").key(name));
    }
    for (keyword, instead) in STRUCTURAL_KEYWORDS.into_iter().filter(|(keyword, _)| restriction.has(keyword)) {
        at.child(keyword).forbidden(format!("must be {instead} to be structural"));
    }
    if restriction.property("metadata").is_some() {
        at.child("properties[metadata]").forbidden("must not be specified in a nested context");
    }
}

/// A restriction of the whole object may speak only of fields that the schema has.
fn validate_covers(schema: Option<Node>, at: Field, restriction: Node, there: Field) {
    let Some(schema) = schema else { return at.required(format!("because it is defined in {there}")) };
    each_restriction(restriction, there, &|inner, there| validate_covers(Some(schema), at, inner, there));
    if let Some(items) = restriction.part("items") {
        validate_covers(schema.part("items"), at.child("items"), items, there.child("items"));
    }
    let (at, there) = (at.child("properties"), there.child("properties"));
    for (name, property) in restriction.properties() {
        validate_covers(schema.property(name), at.key(name), property, there.key(name));
    }
}
