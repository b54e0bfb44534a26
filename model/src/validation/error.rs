//! What is wrong with one field.

use std::collections::HashSet;
use std::fmt::{self, Display};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Required,
    Invalid,
    TypeInvalid,
    NotSupported,
    Forbidden,
    Duplicate,
    NotFound,
    TooLong,
    TooMany,
}

impl Reason {
    /// The `reason` of a cause in a Status.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Required => "FieldValueRequired",
            Self::Invalid => "FieldValueInvalid",
            Self::TypeInvalid => "FieldValueTypeInvalid",
            Self::NotSupported => "FieldValueNotSupported",
            Self::Forbidden => "FieldValueForbidden",
            Self::Duplicate => "FieldValueDuplicate",
            Self::NotFound => "FieldValueNotFound",
            Self::TooLong => "FieldValueTooLong",
            Self::TooMany => "FieldValueTooMany",
        }
    }

    fn phrase(self) -> &'static str {
        match self {
            Self::Required => "Required value",
            Self::Invalid | Self::TypeInvalid => "Invalid value",
            Self::NotSupported => "Unsupported value",
            Self::Forbidden => "Forbidden",
            Self::Duplicate => "Duplicate value",
            Self::NotFound => "Not found",
            Self::TooLong => "Too long",
            Self::TooMany => "Too many",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// A path such as `spec.containers[0].name`.
    pub field: String,
    pub reason: Reason,
    /// The offending value as JSON, for the reasons that show one.
    value: Option<String>,
    detail: String,
}

impl FieldError {
    pub fn new(field: impl Display, reason: Reason, detail: impl Display) -> Self {
        Self { field: field.to_string(), reason, value: None, detail: detail.to_string() }
    }

    pub fn showing(self, value: impl Serialize) -> Self {
        Self { value: serde_json::to_string(&value).ok(), ..self }
    }

    pub fn required(field: impl Display, detail: impl Display) -> Self {
        Self::new(field, Reason::Required, detail)
    }

    pub fn forbidden(field: impl Display, detail: impl Display) -> Self {
        Self::new(field, Reason::Forbidden, detail)
    }

    pub fn too_long(field: impl Display, limit: usize) -> Self {
        Self::new(field, Reason::TooLong, format!("may not be more than {limit} bytes"))
    }

    pub fn invalid(field: impl Display, value: impl Serialize, detail: impl Display) -> Self {
        Self::new(field, Reason::Invalid, detail).showing(value)
    }

    pub fn not_supported(field: impl Display, value: impl Serialize, supported: &[&str]) -> Self {
        let quoted: Vec<_> = supported.iter().map(|choice| format!("{choice:?}")).collect();
        Self::new(field, Reason::NotSupported, format!("supported values: {}", quoted.join(", "))).showing(value)
    }

    /// The `message` of a cause in a Status: everything but the field.
    pub fn message(&self) -> String {
        let detail = Some(self.detail.as_str()).filter(|detail| !detail.is_empty());
        let parts: Vec<_> = [Some(self.reason.phrase()), self.value.as_deref(), detail].into_iter().flatten().collect();
        parts.join(": ")
    }
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message())
    }
}

/// The errors as one sentence: a single one as it is, several in brackets, and none of them twice.
pub fn summary(errors: &[FieldError]) -> String {
    let mut seen = HashSet::new();
    let distinct: Vec<_> = errors.iter().map(ToString::to_string).filter(|text| seen.insert(text.clone())).collect();
    match distinct.as_slice() {
        [only] => only.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}
