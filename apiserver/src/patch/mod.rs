//! The three patches that need no record of field ownership: JSON patch, merge patch and strategic merge patch.

mod list;
mod operations;
mod strategic;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

use self::operations::{MAX_OPERATIONS, Operations};
use crate::codec::{self, Decoded, StrictError};
use crate::schema::Type;

/// The fourth type of patch, which [`coracle_model::ownership`] carries out.
pub const APPLY_MEDIA_TYPE: &str = "application/apply-patch+yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchType {
    Json,
    Merge,
    Strategic,
}

impl PatchType {
    pub const ALL: [Self; 3] = [Self::Json, Self::Merge, Self::Strategic];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json-patch+json",
            Self::Merge => "application/merge-patch+json",
            Self::Strategic => "application/strategic-merge-patch+json",
        }
    }

    pub fn from_content_type(content_type: &str) -> Option<Self> {
        let essence = content_type.split(';').next().unwrap_or_default().trim();
        Self::ALL.into_iter().find(|candidate| essence.eq_ignore_ascii_case(candidate.media_type()))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchError {
    /// The body is not a patch of its type: 400.
    #[error("{0}")]
    Malformed(String),
    /// 413.
    #[error("The allowed maximum operations in a JSON patch is {MAX_OPERATIONS}, got {0}")]
    TooManyOperations(usize),
    /// The patch does not fit the object: 422.
    #[error("{0}")]
    Rejected(String),
}

/// A parsed patch. It can be applied again when a write loses a race.
#[derive(Debug)]
pub struct Patch {
    body: Body,
    /// Keys that the patch repeats. They go before the strict errors of the patched object.
    pub strict_errors: Vec<StrictError>,
}

#[derive(Debug)]
enum Body {
    Json(Operations),
    Merge(Value),
    Strategic(Map<String, Value>),
}

impl Patch {
    pub fn parse(patch_type: PatchType, body: &[u8]) -> Result<Self, PatchError> {
        let parsed = match patch_type {
            PatchType::Json | PatchType::Merge => codec::parse_json(body),
            PatchType::Strategic => codec::parse_json_leniently(body),
        };
        let Decoded { value, strict_errors } =
            parsed.map_err(|error| PatchError::Malformed(format!("error decoding patch: {error}")))?;
        let body = match (patch_type, value) {
            (PatchType::Json, value) => Body::Json(Operations::parse(value)?),
            (PatchType::Merge, value @ Value::Object(_)) => Body::Merge(value),
            (PatchType::Strategic, Value::Object(map)) => Body::Strategic(map),
            _ => return Err(PatchError::Malformed("error decoding patch: it must be a JSON object".into())),
        };
        Ok(Self { body, strict_errors })
    }

    /// Whether it has to be given the object's `managedFields`, which take long to read.
    pub fn may_touch_entries(&self) -> bool {
        let metadata = match &self.body {
            Body::Json(operations) => return operations.may_touch("/metadata/managedFields"),
            Body::Merge(patch) => patch.get("metadata"),
            Body::Strategic(patch) => patch.get("metadata"),
        };
        metadata.and_then(Value::as_object).is_some_and(|it| it.keys().any(|key| key.ends_with("managedFields")))
    }

    /// Patches `object`, which is the stored JSON as clients see it, not its normal form: a JSON patch may point into
    /// `resources: {}`. The result is unchecked until it has been through [`codec::normalize`].
    pub fn apply(&self, mut object: Value, of: &'static Type) -> Result<Value, PatchError> {
        match &self.body {
            Body::Json(operations) => operations.apply(&mut object)?,
            Body::Merge(patch) => json_patch::merge(&mut object, patch),
            Body::Strategic(patch) => strategic::apply(&mut object, patch, of)?,
        }
        Ok(object)
    }
}
