//! A position in the object under validation, at which errors are reported.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::syntax::Rule;
use super::{FieldError, Reason};

/// Beyond this many errors the rest go unreported, so that an answer stays in proportion to its request.
const MAX_ERRORS: usize = 1000;

/// Runs `validate` at the root of an object and returns what it reported.
pub fn collect(validate: impl FnOnce(Field)) -> Vec<FieldError> {
    let errors = RefCell::default();
    validate(Field { parent: None, step: Step::Child(""), errors: &errors });
    errors.into_inner()
}

/// The path is a chain through the call stack, so a valid object costs no allocation for it.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    parent: Option<&'a Field<'a>>,
    step: Step<'a>,
    errors: &'a RefCell<Vec<FieldError>>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Child(&'a str),
    Item(&'a str, usize),
    Key(&'a str),
}

impl Field<'_> {
    fn then<'a>(&'a self, step: Step<'a>) -> Field<'a> {
        Field { parent: Some(self), step, errors: self.errors }
    }

    /// The field `name` of this one. The name may be a dotted path.
    pub fn child<'a>(&'a self, name: &'a str) -> Field<'a> {
        self.then(Step::Child(name))
    }

    /// The entry `key` of this map.
    pub fn key<'a>(&'a self, key: &'a str) -> Field<'a> {
        self.then(Step::Key(key))
    }

    /// Each item of the list in the field `name`, with its position.
    pub fn each<'a, 'l, T>(&'a self, name: &'a str, list: &'l [T]) -> impl Iterator<Item = (Field<'a>, &'l T)> {
        list.iter().enumerate().map(move |(index, item)| (self.then(Step::Item(name, index)), item))
    }

    pub fn report(&self, error: impl FnOnce() -> FieldError) {
        let mut errors = self.errors.borrow_mut();
        if errors.len() < MAX_ERRORS {
            errors.push(error());
        }
    }

    /// Runs `validate`, and tells whether it found nothing wrong.
    pub fn passes(&self, validate: impl FnOnce()) -> bool {
        let before = self.errors.borrow().len();
        validate();
        self.errors.borrow().len() == before
    }

    pub fn required(&self, detail: impl Display) {
        self.report(|| FieldError::required(self, detail));
    }

    pub fn forbidden(&self, detail: impl Display) {
        self.report(|| FieldError::forbidden(self, detail));
    }

    pub fn invalid(&self, value: impl Serialize, detail: impl Display) {
        self.report(|| FieldError::invalid(self, value, detail));
    }

    /// Reports a value as invalid without showing it, because the fault lies between its parts.
    pub fn inconsistent(&self, detail: impl Display) {
        self.report(|| FieldError::new(self, Reason::Invalid, detail));
    }

    pub fn not_supported(&self, value: impl Serialize, supported: &[&str]) {
        self.report(|| FieldError::not_supported(self, value, supported));
    }

    pub fn duplicate(&self, value: impl Serialize) {
        self.duplicate_because(value, "");
    }

    /// Reports a duplicate without showing it.
    pub fn repeated(&self) {
        self.report(|| FieldError::new(self, Reason::Duplicate, ""));
    }

    pub fn duplicate_because(&self, value: impl Serialize, detail: &str) {
        self.report(|| FieldError::new(self, Reason::Duplicate, detail).showing(value));
    }

    pub fn not_found(&self, value: impl Serialize) {
        self.report(|| FieldError::new(self, Reason::NotFound, "").showing(value));
    }

    pub fn max_bytes(&self, length: usize, limit: usize) {
        if length > limit {
            self.report(|| FieldError::too_long(self, limit));
        }
    }

    pub fn max_items(&self, count: usize, limit: usize) {
        if count > limit {
            let detail = format!("must have at most {limit} items");
            self.report(|| FieldError::new(self, Reason::TooMany, detail).showing(count));
        }
    }

    /// Requires a value, and tells whether there is one.
    pub fn present(&self, value: &str) -> bool {
        if value.is_empty() {
            self.required("");
        }
        !value.is_empty()
    }

    /// Reports each way in which `value` breaks `rule`.
    pub fn follows(&self, value: &str, rule: Rule) {
        for problem in rule(value) {
            self.invalid(value, problem);
        }
    }

    pub fn present_and_follows(&self, value: &str, rule: Rule) {
        if self.present(value) {
            self.follows(value, rule);
        }
    }

    pub fn follows_if_set(&self, value: &Option<String>, rule: Rule) {
        if let Some(value) = value {
            self.follows(value, rule);
        }
    }

    pub fn one_of(&self, value: &str, supported: &[&str]) {
        if !supported.contains(&value) {
            self.not_supported(value, supported);
        }
    }

    pub fn present_and_one_of(&self, value: &str, supported: &[&str]) {
        if self.present(value) {
            self.one_of(value, supported);
        }
    }

    pub fn one_of_if_set(&self, value: &Option<String>, supported: &[&str]) {
        if let Some(value) = value {
            self.one_of(value, supported);
        }
    }

    pub fn non_negative(&self, value: Option<impl Into<i64>>) {
        if let Some(value @ ..0) = value.map(Into::into) {
            self.invalid(value, "must be greater than or equal to 0");
        }
    }

    pub fn within(&self, value: Option<impl Into<i64>>, range: RangeInclusive<i64>) {
        if let Some(value) = value.map(Into::into).filter(|value| !range.contains(value)) {
            self.invalid(value, format!("must be between {} and {}, inclusive", range.start(), range.end()));
        }
    }

    pub fn immutable<T: PartialEq + Serialize>(&self, value: T, old: T) {
        if value != old {
            self.invalid(value, "field is immutable");
        }
    }

    /// Adds `value` to `seen`, and reports it if it was there already.
    pub fn unique<T: Copy + Eq + Hash + Serialize>(&self, value: T, seen: &mut HashSet<T>) {
        if !seen.insert(value) {
            self.duplicate(value);
        }
    }
}

impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(parent) = self.parent else { return Ok(()) };
        let dot = if parent.parent.is_some() { "." } else { "" };
        match self.step {
            Step::Child(name) => write!(f, "{parent}{dot}{name}"),
            Step::Item(name, index) => write!(f, "{parent}{dot}{name}[{index}]"),
            Step::Key(key) => write!(f, "{parent}[{key}]"),
        }
    }
}
