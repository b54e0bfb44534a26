//! Picks the form of an answer from a request's `Accept` header.

use crate::error::{ApiError, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accepted {
    pub form: Form,
    pub yaml: bool,
    /// The `apiVersion` of a Table or of partial metadata.
    pub meta_version: &'static str,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Whole,
    Table,
    Metadata,
    MetadataList,
}

impl Accepted {
    /// The client's most preferred media range that can be served. Protobuf cannot, and every client offers JSON too.
    pub fn negotiate(header: &str) -> Result<Self> {
        if header.trim().is_empty() {
            return Ok(Self::default());
        }
        let offers = header.split(',').filter_map(Self::parse);
        let best = offers.reduce(|best, other| if other.1 > best.1 { other } else { best });
        best.map(|(accepted, _)| accepted).ok_or_else(|| {
            ApiError::not_acceptable("only the following media types are accepted: application/json, application/yaml")
        })
    }

    /// A media range that can be served, with its quality.
    fn parse(range: &str) -> Option<(Self, f32)> {
        let mut parts = range.split(';').map(str::trim);
        let yaml = match parts.next()?.to_ascii_lowercase().as_str() {
            "application/json" | "application/*" | "*/*" => false,
            "application/yaml" => true,
            _ => return None,
        };
        let parameter = |name: &str| parts.clone().find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
        let quality = parameter("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0);
        let form = match parameter("as") {
            None => return Some((Self { yaml, ..Self::default() }, quality)),
            Some("Table") => Form::Table,
            Some("PartialObjectMetadata") => Form::Metadata,
            Some("PartialObjectMetadataList") => Form::MetadataList,
            Some(_) => return None,
        };
        let meta_version = match (parameter("g")?, parameter("v")?) {
            ("meta.k8s.io", "v1") => "meta.k8s.io/v1",
            ("meta.k8s.io", "v1beta1") => "meta.k8s.io/v1beta1",
            _ => return None,
        };
        Some((Self { form, yaml, meta_version }, quality))
    }
}
