//! Why a body was refused, and what was dropped from one that was not.

use super::MAX_DEPTH;

/// All of these are the client's mistake. Upstream answers 400 to a body, prefixing the message with
/// `Pod in version "v1" cannot be handled as a Pod: `, and 422 to a patch that leads to one.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("json parse error: {0}")]
    Json(String),
    #[error("error converting YAML to JSON: yaml: {0}")]
    Yaml(String),
    #[error("invalid protobuf: {0}")]
    Protobuf(&'static str),
    #[error("no kind {kind:?} is registered for version {api_version:?}")]
    UnknownKind { api_version: String, kind: String },
    #[error("exceeded max depth: lists and maps may be nested {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("json: cannot unmarshal {found} into Go {place} of type {expected}")]
    WrongType { found: String, place: String, expected: String },
    /// A quantity, a time or base64 that does not parse.
    #[error("{cause} (in field {path:?})")]
    BadValue { path: String, cause: String },
}

/// Upstream joins these with `, ` after `strict decoding error: `, or sends each as a warning.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StrictError {
    #[error("unknown field {0:?}")]
    Unknown(String),
    #[error("duplicate field {0:?}")]
    Duplicate(String),
}
