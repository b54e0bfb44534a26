//! A request's query parameters, and the options that they give to writes.

use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::store::Revision;
use crate::validation::{self, FieldError, metadata};

#[derive(Clone, Default)]
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as none.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    /// As upstream, anything but `0` and `false` is true, even nothing.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.all(name).next().map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        let refuse = |text| ApiError::bad_request(format!("{name}: parsing {text:?}: invalid syntax"));
        self.text(name).map(|text| text.parse().map_err(|_| refuse(text))).transpose()
    }

    /// The `resourceVersion` parameter, unless it is absent or 0, both of which the newest state satisfies.
    pub fn revision(&self) -> Result<Option<Revision>> {
        let Some(text) = self.text("resourceVersion") else { return Ok(None) };
        let revision = text.parse().map_err(|_| {
            let error = FieldError::invalid("resourceVersion", text, "must be a whole number");
            ApiError::bad_request(format!("invalid resource version: {error}"))
        })?;
        Ok((revision != 0).then_some(revision))
    }
}

/// What to do about unknown and repeated fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldValidation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    pub dry_run: bool,
    pub field_validation: FieldValidation,
    /// Whether the write is a server-side apply.
    pub applies: bool,
}

impl WriteOptions {
    /// `kind` is what upstream calls this verb's options, such as `CreateOptions`.
    pub fn parse(query: &Query, kind: &str) -> Result<Self> {
        Self::read(query, kind, false)
    }

    pub fn parse_apply(query: &Query) -> Result<Self> {
        Self::read(query, "PatchOptions", true)
    }

    fn read(query: &Query, kind: &str, applies: bool) -> Result<Self> {
        let mut errors = validation::collect(|at| {
            if kind == "PatchOptions" && !applies && query.flag("force").is_some() {
                at.child("force").forbidden("may not be specified for non-apply patch");
            }
            match query.text("fieldManager") {
                Some(manager) => metadata::field_manager(manager, at.child("fieldManager")),
                None if applies => at.child("fieldManager").required("is required for apply patch"),
                None => {}
            }
        });
        let dry_run: Vec<_> = query.all("dryRun").collect();
        errors.extend(check_dry_run(&dry_run));
        let field_validation = match query.text("fieldValidation") {
            None | Some("Warn") => FieldValidation::Warn,
            Some("Ignore") => FieldValidation::Ignore,
            Some("Strict") => FieldValidation::Strict,
            Some(other) => {
                errors.push(FieldError::not_supported("fieldValidation", other, &["", "Ignore", "Strict", "Warn"]));
                FieldValidation::Strict
            }
        };
        ensure_valid(Subject::options(kind), &errors)?;
        Ok(Self { dry_run: !dry_run.is_empty(), field_validation, applies })
    }
}

pub fn check_dry_run(stages: &[impl AsRef<str> + serde::Serialize]) -> Option<FieldError> {
    stages.iter().any(|stage| stage.as_ref() != "All").then(|| FieldError::not_supported("dryRun", stages, &["All"]))
}
