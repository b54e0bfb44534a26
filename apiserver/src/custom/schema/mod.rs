//! The OpenAPI schema of one version of a custom resource, and what it does to objects.

mod coerce;
mod extensions;
pub mod formats;
pub mod pattern;
mod structure;
#[cfg(test)]
mod tests;
mod usage;
mod values;

use std::fmt::Write;

use serde_json::Value;

pub use self::coerce::{fill_defaults, prune};
pub use self::extensions::{check_embedded, check_lists};
pub use self::pattern::Patterns;
pub use self::usage::validate;
pub use self::values::check_values;

pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const RULES: &str = "x-kubernetes-validations";
/// What every resource has, whatever its schema says.
const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];
const JUNCTORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A schema or a part of one, as a definition has it. Anything but a JSON object says nothing about its value.
#[derive(Clone, Copy)]
pub struct Node<'a>(pub &'a Value);

impl<'a> Node<'a> {
    pub fn text(self, keyword: &str) -> &'a str {
        self.0[keyword].as_str().unwrap_or_default()
    }

    fn flag(self, keyword: &str) -> bool {
        self.0[keyword] == true
    }

    fn has(self, keyword: &str) -> bool {
        self.0.get(keyword).is_some()
    }

    fn list(self, keyword: &str) -> &'a [Value] {
        self.0[keyword].as_array().map_or(&[], Vec::as_slice)
    }

    fn names(self, keyword: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.list(keyword).iter().filter_map(Value::as_str)
    }

    fn keywords(self) -> impl Iterator<Item = &'a str> {
        self.0.as_object().into_iter().flat_map(|keywords| keywords.keys()).map(String::as_str)
    }

    /// The schema under a keyword such as `items`, if there is one.
    fn part(self, keyword: &str) -> Option<Self> {
        self.0.get(keyword).filter(|part| part.is_object()).map(Self)
    }

    pub fn items(self) -> Self {
        Self(&self.0["items"])
    }

    fn properties(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.0["properties"].as_object().into_iter().flatten().map(|(name, schema)| (name.as_str(), Self(schema)))
    }

    fn property(self, name: &str) -> Option<Self> {
        self.0["properties"].get(name).map(Self)
    }

    /// The schema of the field `name` of an object, unless that field is unknown.
    pub fn field(self, name: &str) -> Option<Self> {
        self.property(name).or_else(|| self.0.get("additionalProperties").map(Self))
    }

    /// What tells an item of this list from the others, if it is a list of type `map`.
    fn key_of(self, item: &Value) -> Value {
        self.names(LIST_KEYS).filter_map(|name| Some((name, item.get(name)?.clone()))).collect()
    }

    /// Calls `visit` with this schema and each within it.
    pub fn walk(self, visit: &mut impl FnMut(Self)) {
        visit(self);
        let single = ["items", "additionalProperties", "not"].into_iter().filter_map(|keyword| self.part(keyword));
        let alternatives = JUNCTORS.into_iter().flat_map(|junctor| self.list(junctor)).map(Self);
        for part in self.properties().map(|(_, schema)| schema).chain(single).chain(alternatives) {
            part.walk(visit);
        }
    }
}

/// Where in an object a walk is: `spec.ports[0]`. One buffer serves the whole walk.
#[derive(Default)]
struct Trail(String);

impl Trail {
    fn field<T>(&mut self, name: &str, visit: impl FnOnce(&mut Self) -> T) -> T {
        let dot = if self.0.is_empty() { "" } else { "." };
        self.step(format_args!("{dot}{name}"), visit)
    }

    fn item<T>(&mut self, index: usize, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.step(format_args!("[{index}]"), visit)
    }

    fn step<T>(&mut self, step: std::fmt::Arguments, visit: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.0.len();
        self.0.write_fmt(step).expect("a String takes any write");
        let outcome = visit(self);
        self.0.truncate(length);
        outcome
    }
}
