//! Checks values against a schema's types, bounds, patterns and alternatives.
//!
//! An update is *ratcheted*: a part that it leaves as it was passes, even if the schema has since become stricter.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;

use serde::Serialize;
use serde_json::{Map, Number, Value};

use super::{INT_OR_STRING, LIST_TYPE, Node, Patterns, Trail, formats};
use crate::validation::{FieldError, Reason};

const MAX_ERRORS: usize = 1000;

/// `root` is the path of `value` in its object, and `old` is what it replaces.
pub fn check_values(
    schema: Node,
    patterns: &Patterns,
    root: &str,
    value: &Value,
    old: Option<&Value>,
) -> Vec<FieldError> {
    let mut checker = Checker { patterns, root, errors: Vec::new(), score: 0 };
    checker.check(schema, value, old, &mut Trail::default());
    checker.errors
}

struct Checker<'a> {
    patterns: &'a Patterns,
    root: &'a str,
    errors: Vec<FieldError>,
    /// Grows with each value that the schema had something to say about. Of alternatives that all fail, the one with
    /// the highest is taken to be the one that was meant.
    score: usize,
}

impl Checker<'_> {
    fn check(&mut self, schema: Node, value: &Value, old: Option<&Value>, at: &mut Trail) {
        if !schema.0.is_object() || old == Some(value) || self.errors.len() >= MAX_ERRORS {
            return;
        }
        self.score += 1 + usize::from(schema.has("format"));
        self.check_type(schema, value, at);
        if !value.is_null() {
            self.check_alternatives(schema, value, at);
        }
        match value {
            Value::String(text) => self.check_string(schema, text, at),
            Value::Number(number) => self.check_number(schema, number, at),
            Value::Array(items) => self.check_list(schema, items, old, at),
            Value::Object(fields) => self.check_object(schema, fields, old, at),
            Value::Null | Value::Bool(_) => {}
        }
        let choices = schema.list("enum");
        let is_choice =
            |choice: &Value| choice == value || choice.as_f64().is_some_and(|it| Some(it) == value.as_f64());
        if !choices.is_empty() && !choices.iter().any(is_choice) {
            let texts: Vec<_> =
                choices.iter().map(|it| it.as_str().map_or_else(|| it.to_string(), String::from)).collect();
            let texts: Vec<_> = texts.iter().map(String::as_str).collect();
            self.errors.push(FieldError::not_supported(self.field(at), value, &texts));
        }
    }

    fn check_type(&mut self, schema: Node, value: &Value, at: &Trail) {
        let wanted = if schema.flag(INT_OR_STRING) { "integer,string" } else { schema.text("type") };
        let (found, found_format) = match value {
            Value::Null => ("null", None),
            Value::String(_) => ("string", None),
            Value::Array(_) => ("array", None),
            Value::Bool(_) => ("boolean", Some("")),
            Value::Object(_) => ("object", Some("")),
            Value::Number(number) if number.is_i64() => ("integer", Some("int64")),
            Value::Number(_) => ("number", Some("float64")),
        };
        let fits = wanted.is_empty()
            || wanted.split(',').any(|wanted| wanted == found)
            || (wanted, found) == ("number", "integer")
            || (value.is_null() && schema.flag("nullable"));
        if !fits {
            let (wanted, found) = formats::recognized(schema).zip(found_format).unwrap_or((wanted, found));
            self.mistyped(at, wanted, found);
        }
    }

    fn check_alternatives(&mut self, schema: Node, value: &Value, at: &mut Trail) {
        for junctor in ["anyOf", "oneOf", "allOf"] {
            let alternatives = schema.list(junctor);
            let outcomes = alternatives.iter().map(|alternative| self.aside(Node(alternative), value, at));
            let (fitting, failures): (Vec<_>, Vec<_>) = outcomes.partition(|it| it.errors.is_empty());
            self.score += fitting.first().map_or(0, |it| it.score);
            let rule = match (junctor, fitting.len(), failures.len()) {
                (_, 0, 0) | ("anyOf", 1.., _) | ("oneOf", 1, _) | ("allOf", _, 0) => continue,
                ("anyOf", ..) => "at least one schema (anyOf)".to_owned(),
                ("oneOf", 0, _) => "one and only one schema (oneOf). Found none valid".to_owned(),
                ("oneOf", valid, _) => format!("one and only one schema (oneOf). Found {valid} valid alternatives"),
                (_, 0, _) => "all the schemas (allOf). None validated".to_owned(),
                _ => "all the schemas (allOf)".to_owned(),
            };
            self.unplaced(format!("{:?} must validate {rule}", at.0));
            if junctor == "allOf" {
                failures.into_iter().for_each(|failure| self.adopt(failure));
            } else if fitting.is_empty() {
                failures.into_iter().min_by_key(|it| Reverse(it.score)).into_iter().for_each(|best| self.adopt(best));
            }
        }
        if schema.part("not").is_some_and(|unwanted| self.aside(unwanted, value, at).errors.is_empty()) {
            self.unplaced(format!("{:?} must not validate the schema (not)", at.0));
        }
    }

    /// What is wrong with `value` by another schema.
    fn aside(&self, schema: Node, value: &Value, at: &mut Trail) -> Self {
        let mut checker = Checker { errors: Vec::new(), score: 0, ..*self };
        checker.check(schema, value, None, at);
        checker
    }

    fn adopt(&mut self, other: Self) {
        self.errors.extend(other.errors);
        self.score += other.score;
    }

    fn check_string(&mut self, schema: Node, text: &str, at: &Trail) {
        let pattern = schema.text("pattern");
        if let Some(most) = limit(schema, "maxLength").filter(|&most| text.chars().count() > most) {
            let detail = format!("may not be more than {most} byte{}", if most == 1 { "" } else { "s" });
            self.errors.push(FieldError::new(self.field(at), Reason::TooLong, detail));
        } else if let Some(least) = limit(schema, "minLength").filter(|&least| text.chars().count() < least) {
            self.invalid(at, text, format_args!("should be at least {least} chars long"));
        } else if !pattern.is_empty() && !self.patterns.is_match(pattern, text) {
            self.invalid(at, text, format_args!("should match '{pattern}'"));
        }
        if let Some(format) = formats::recognized(schema).filter(|_| !schema.flag(INT_OR_STRING))
            && formats::of_string(format).is_some_and(|is_valid| !is_valid(text))
        {
            self.mistyped(at, format, text);
        }
    }

    fn check_number(&mut self, schema: Node, number: &Number, at: &Trail) {
        let (own, format) = (number.as_f64().unwrap_or_default(), formats::recognized(schema));
        let is_in_range = match (schema.text("type"), format) {
            ("integer", Some("int32")) => number.as_i64().is_some_and(|whole| i32::try_from(whole).is_ok()),
            ("integer", _) => number.is_i64(),
            ("number", Some("float")) => own.abs() <= f32::MAX.into(),
            _ => true,
        };
        if !is_in_range {
            let format = format.map_or("(default format)".to_owned(), |format| format!("with format {format}"));
            self.unplaced(format!("Checked value must be of type {} {format} in {}", schema.text("type"), at.0));
        }
        if let Some(factor) = schema.0["multipleOf"].as_number().filter(|factor| !is_multiple(number, factor)) {
            self.invalid(at, number, format_args!("should be a multiple of {factor}"));
        }
        for (keyword, exclusive, side) in
            [("minimum", "exclusiveMinimum", "greater"), ("maximum", "exclusiveMaximum", "less")]
        {
            let Some(bound) = schema.0[keyword].as_number() else { continue };
            let order = match number.as_i64().zip(bound.as_i64()) {
                Some((own, bound)) => own.cmp(&bound),
                None => own.total_cmp(&bound.as_f64().unwrap_or_default()),
            };
            let is_beyond = if keyword == "minimum" { order.is_lt() } else { order.is_gt() };
            if is_beyond || (order.is_eq() && schema.flag(exclusive)) {
                let or_equal = if schema.flag(exclusive) { "" } else { " or equal to" };
                self.invalid(at, number, format_args!("should be {side} than{or_equal} {bound}"));
            }
        }
    }

    fn check_list(&mut self, schema: Node, items: &[Value], old: Option<&Value>, at: &mut Trail) {
        // Only by its key can an item be told to be the one that was there before.
        let old = old.and_then(Value::as_array).filter(|_| schema.text(LIST_TYPE) == "map");
        let by_key: Option<HashMap<_, _>> = old.map(|old| old.iter().map(|item| (schema.key_of(item), item)).collect());
        for (index, item) in items.iter().enumerate() {
            let old = by_key.as_ref().and_then(|by_key| by_key.get(&schema.key_of(item)).copied());
            at.item(index, |at| self.check(schema.items(), item, old, at));
        }
        self.check_size(schema, ["minItems", "maxItems"], items.len(), "items", at);
    }

    fn check_object(&mut self, schema: Node, fields: &Map<String, Value>, old: Option<&Value>, at: &mut Trail) {
        self.check_size(schema, ["minProperties", "maxProperties"], fields.len(), "properties", at);
        for (name, value) in fields {
            match schema.field(name) {
                Some(Node(Value::Bool(false))) if self.errors.len() < MAX_ERRORS => {
                    let detail = format!("{}.{name} in body is a forbidden property", at.0);
                    self.errors.push(FieldError::invalid(self.field(at), name, detail));
                }
                Some(field) => at.field(name, |at| self.check(field, value, old.and_then(|old| old.get(name)), at)),
                None => {}
            }
        }
        for name in schema.names("required").filter(|name| !fields.contains_key(*name)) {
            at.field(name, |at| self.errors.push(FieldError::required(self.field(at), "")));
        }
    }

    fn check_size(&mut self, schema: Node, [least, most]: [&str; 2], size: usize, what: &str, at: &Trail) {
        if let Some(least) = limit(schema, least).filter(|&least| size < least) {
            self.invalid(at, size, format_args!("should have at least {least} {what}"));
        } else if let Some(most) = limit(schema, most).filter(|&most| size > most) {
            let detail = format!("must have at most {most} item{}", if most == 1 { "" } else { "s" });
            self.errors.push(FieldError::new(self.field(at), Reason::TooMany, detail).showing(size));
        }
    }

    fn field(&self, at: &Trail) -> String {
        match (self.root, at.0.as_str()) {
            ("", "") => "<nil>".to_owned(),
            (only, "") | ("", only) => only.to_owned(),
            (root, rest) => format!("{root}.{rest}"),
        }
    }

    fn invalid(&mut self, at: &Trail, value: impl Serialize, rule: impl Display) {
        self.errors.push(FieldError::invalid(self.field(at), value, format!("{} in body {rule}", at.0)));
    }

    fn mistyped(&mut self, at: &Trail, wanted: &str, found: &str) {
        let detail = format!("{} in body must be of type {wanted}: {found:?}", at.0);
        self.errors.push(FieldError::new(self.field(at), Reason::TypeInvalid, detail).showing(found));
    }

    /// An error that upstream gives no field of its own.
    fn unplaced(&mut self, detail: String) {
        self.errors.push(FieldError::invalid(self.field(&Trail::default()), "", detail));
    }
}

fn limit(schema: Node, keyword: &str) -> Option<usize> {
    schema.0[keyword].as_i64().map(|limit| usize::try_from(limit).unwrap_or(0))
}

fn is_multiple(number: &Number, factor: &Number) -> bool {
    if let Some((number, factor)) = number.as_i64().zip(factor.as_i64()) {
        return factor > 0 && number % factor == 0;
    }
    // Within rounding, since 0.3 / 0.1 is not quite 3.
    let times = number.as_f64().unwrap_or_default() / factor.as_f64().unwrap_or_default();
    (times - times.round()).abs() <= 1e-9 * times.abs()
}
