//! Whether an applied configuration fits its schema well enough to be merged. What it leads to is validated as usual.

use std::collections::HashSet;

use serde_json::Value;

use super::schema::{Expected, Schema};
use super::set::describe;

const MAX_PROBLEMS: usize = 100;
const MAX_REPORTED_PATH: usize = 512;

pub fn check(config: &Value, schema: Schema) -> Result<(), String> {
    let mut checker = Checker::default();
    checker.value(config, schema);
    match checker.problems.as_slice() {
        [] => Ok(()),
        [only] => Err(only.clone()),
        several => Err(format!("errors:\n  {}", several.join("\n  "))),
    }
}

/// The paths of the declared lists, maps and structs that merging `config` would replace whole.
pub fn atomic_parts(config: &Value, schema: Schema) -> Vec<String> {
    let mut checker = Checker::default();
    checker.atomic_parts(config, schema);
    checker.problems
}

#[derive(Default)]
struct Checker {
    path: String,
    problems: Vec<String>,
}

impl Checker {
    fn value(&mut self, value: &Value, schema: Schema) {
        match (schema.expected(), value) {
            (_, Value::Null)
            | (Expected::Boolean | Expected::Scalar | Expected::Anything, Value::Bool(_))
            | (Expected::Number | Expected::Scalar | Expected::Anything, Value::Number(_))
            | (Expected::String | Expected::Scalar | Expected::Anything, Value::String(_)) => {}
            (Expected::List | Expected::Anything, Value::Array(items)) => self.items(items, schema),
            (Expected::Map | Expected::Anything, Value::Object(fields)) => {
                for (name, value) in fields {
                    let inner = schema.declared(name).or_else(|| schema.undeclared());
                    self.within(&format!(".{name}"), |checker| match inner {
                        Some(inner) => checker.value(value, inner),
                        None => checker.note("field not declared in schema"),
                    });
                }
            }
            (expected, value) => self.note(&mismatch(expected, value)),
        }
    }

    fn items(&mut self, items: &[Value], schema: Schema) {
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            let mut step = format!("i:{index}");
            if schema.splits_lists() {
                step = schema.step(item);
                if let Some(why) = why_unkeyed(item, &step, &schema.keys()) {
                    return self.note(&format!("element {index}: associative list {why}"));
                }
                if !seen.insert(step.clone()) {
                    self.note(&format!("duplicate entries for key {}", describe(&step)));
                }
            }
            self.within(&describe(&step), |checker| checker.value(item, schema.item()));
        }
    }

    fn atomic_parts(&mut self, value: &Value, schema: Schema) {
        let is_atomic = (value.is_object() && !schema.splits_maps()) || (value.is_array() && !schema.splits_lists());
        if is_atomic && self.problems.len() < MAX_PROBLEMS {
            self.problems.push(format!("{:.MAX_REPORTED_PATH$}", self.path));
        }
        for (name, value) in value.as_object().into_iter().flatten() {
            if let Some(inner) = schema.declared(name) {
                self.within(&format!(".{name}"), |checker| checker.atomic_parts(value, inner));
            }
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.within(&format!("[{index}]"), |checker| checker.atomic_parts(item, schema.item()));
        }
    }

    fn within(&mut self, step: &str, check: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        self.path.push_str(step);
        check(self);
        self.path.truncate(length);
    }

    fn note(&mut self, problem: &str) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(format!("{:.MAX_REPORTED_PATH$}: {problem}", self.path));
        }
    }
}

fn why_unkeyed(item: &Value, step: &str, keys: &[&str]) -> Option<String> {
    Some(match item {
        Value::Null if keys.is_empty() => "without keys has an element that's an explicit null".into(),
        _ if keys.is_empty() => return None,
        Value::Null => "with keys may not have a null element".into(),
        Value::Object(_) if step != "k:{}" => return None,
        Value::Object(_) => format!(
            "with keys has an element that omits all key fields {keys:?} (and doesn't have default values for any key \
             fields)"
        ),
        _ => "with keys may not have non-map elements".into(),
    })
}

/// It names the value's type and not the value, which may be a secret.
fn mismatch(expected: Expected, value: &Value) -> String {
    let expected = match expected {
        Expected::Boolean => "boolean",
        Expected::Number => "numeric (int or float)",
        Expected::String => "string",
        Expected::List => "list",
        Expected::Map => "map",
        Expected::Scalar | Expected::Anything => "any scalar",
    };
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "map",
    };
    format!("expected {expected}, got {found}")
}
