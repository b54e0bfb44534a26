//! Request bodies to values, and values to response bodies, by the field table.
//!
//! A decoded value is *normal*: it holds only known fields of the right types, with quantities and times in canonical
//! form, and without anything that Go could not tell from "unset" (nulls, empty lists and maps, zeros and empty structs
//! that are not pointers). k8s-openapi's types deserialize every normal value. [`encode`] puts back what Go always
//! writes, such as `resources: {}`, so a stored object must go through [`decode`] before it is compared with a new one.

mod complete;
mod error;
mod json;
mod path;
mod protobuf;
mod reader;
mod scalar;
#[cfg(test)]
mod tests;
mod typed;
mod unset;
mod wire;
mod yaml;

use serde_json::Value;

pub use self::complete::complete;
pub use self::error::{DecodeError, StrictError};
use self::path::Path;
use self::reader::Reader;
use crate::schema::{Shape, Type};

/// How many lists and maps may enclose a value. It leaves room to wrap an object in a list or a watch event within the
/// 128 levels that JSON parsers commonly allow.
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
    Protobuf,
}

impl Format {
    /// The format that a `Content-Type` names. An empty one means JSON: `kubectl scale` sends none.
    pub fn from_content_type(content_type: &str) -> Option<Self> {
        let essence = content_type.split(';').next().unwrap_or_default().trim();
        [
            ("application/json", Self::Json),
            ("application/vnd.kubernetes.protobuf", Self::Protobuf),
            ("application/yaml", Self::Yaml),
            ("", Self::Json),
        ]
        .into_iter()
        .find_map(|(name, format)| essence.eq_ignore_ascii_case(name).then_some(format))
    }
}

#[derive(Debug)]
pub struct Decoded {
    pub value: Value,
    /// What was dropped on the way. `fieldValidation` decides whether these are errors, warnings or nothing.
    pub strict_errors: Vec<StrictError>,
}

/// Decodes a body to a normal value, which is always a JSON object. `apiVersion` and `kind` are left as the client sent
/// them, or absent, for the caller to check.
pub fn decode(body: &[u8], format: Format, expected: &'static Type) -> Result<Decoded, DecodeError> {
    match format {
        Format::Json => json::read(body, Shape::Struct(expected)),
        Format::Yaml => yaml::read(body, Shape::Struct(expected)),
        Format::Protobuf => Ok(Decoded { value: protobuf::read(body, expected)?, strict_errors: Vec::new() }),
    }
}

/// Parses JSON of any shape, reporting duplicate keys.
pub fn parse_json(body: &[u8]) -> Result<Decoded, DecodeError> {
    json::read(body, Shape::Any)
}

/// Like [`parse_json`], but `3.0` becomes `3`.
pub fn parse_json_leniently(body: &[u8]) -> Result<Decoded, DecodeError> {
    json::read_leniently(body, Shape::Any)
}

/// Parses YAML of any shape, reporting duplicate keys.
pub fn parse_yaml(body: &[u8]) -> Result<Decoded, DecodeError> {
    yaml::read(body, Shape::Any)
}

/// Makes a value normal, as decoding its JSON would. This is for the result of a patch.
pub fn normalize(value: Value, expected: &'static Type) -> Result<Decoded, DecodeError> {
    let mut reader = Reader::default();
    let outcome = reader.read(value, Shape::Struct(expected), &Path::ROOT);
    reader.finish(outcome.map_err(|error| DecodeError::Json(error.to_string())))
}

/// The JSON that upstream would write for an object, normal or not. Objects that Go would find equal give equal bytes.
pub fn encode(value: &Value, of: &'static Type) -> Vec<u8> {
    json::write(value, of)
}

/// What [`encode`] gives for `object` as a value, without building that.
pub fn encode_typed(object: &impl serde::Serialize, of: &'static Type) -> serde_json::Result<Vec<u8>> {
    let json = typed::write(object, of)?;
    debug_assert_eq!(str::from_utf8(&json), str::from_utf8(&encode(&serde_json::to_value(object)?, of)));
    Ok(json)
}

/// A JSON response as YAML.
pub fn json_to_yaml(json: &[u8]) -> std::io::Result<Vec<u8>> {
    yaml::write(&serde_json::from_slice(json)?)
}
