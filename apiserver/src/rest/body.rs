//! Request bodies: reading them within limits, and decoding them to objects.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;
use tokio_stream::StreamExt;

use super::Call;
use super::query::FieldValidation;
use crate::codec::{self, Decoded, Format, StrictError};
use crate::error::{ApiError, Result};
use crate::kinds::Object;
use crate::response;
use crate::schema::{self, Type};

pub const MAX_BODY_BYTES: usize = 3 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// A client that is still sending would see a broken connection instead of its 413, so the rest of an oversized
/// body is read and thrown away, within these bounds.
const DRAIN_BYTES: usize = 64 << 20;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Body {
    pub content_type: String,
    pub bytes: Bytes,
}

impl Body {
    pub async fn read(request: &Parts, body: axum::body::Body) -> Result<Self> {
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let read = async {
            while let Some(chunk) = chunks.try_next().await? {
                if bytes.len() + chunk.len() > MAX_BODY_BYTES {
                    return Ok::<_, axum::Error>(false);
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok(true)
        };
        let fits = timeout(READ_TIMEOUT, read)
            .await
            .map_err(|_| ApiError::timeout(format!("the request's body did not arrive within {READ_TIMEOUT:?}")))?
            .map_err(|error| ApiError::bad_request(format!("cannot read the request's body: {error}")))?;
        if fits {
            return Ok(Self { content_type: response::header(request, CONTENT_TYPE).to_owned(), bytes: bytes.into() });
        }
        let mut drained = 0;
        let drain = chunks.all(|chunk| {
            drained += chunk.as_ref().map_or(0, Bytes::len);
            chunk.is_ok() && drained < DRAIN_BYTES
        });
        // The answer is the same whether or not the client finishes in time.
        let _ = timeout(DRAIN_TIMEOUT, drain).await;
        Err(ApiError::too_large(format!("limit is {MAX_BODY_BYTES}")))
    }

    pub fn format(&self) -> Result<Format> {
        Format::from_content_type(&self.content_type).ok_or_else(|| {
            ApiError::unsupported_media_type(
                "the body of the request was in an unknown format - accepted media types include: \
                 application/json, application/yaml, application/vnd.kubernetes.protobuf",
            )
        })
    }
}

/// The field table's entry for a type that is not a served kind, such as Scale.
pub fn schema_of(api_version: &str, kind: &str) -> Result<&'static Type> {
    schema::find(api_version, kind).ok_or_else(|| ApiError::internal(format!("{kind} has no field table")))
}

impl Call {
    /// The body as an object of the request's kind, with its defaults.
    pub(super) fn decode_object(&self, body: &Body) -> Result<Box<dyn Object>> {
        let schema = self.target.resource.schema;
        self.strategy().decode(self.decode_value(body, schema)?).map_err(|error| unusable(schema, error))
    }

    pub(super) fn decode_as<K: k8s_openapi::Resource + DeserializeOwned>(&self, body: &Body) -> Result<K> {
        let schema = schema_of(K::API_VERSION, K::KIND)?;
        serde_json::from_value(self.decode_value(body, schema)?).map_err(|error| unusable(schema, error))
    }

    fn decode_value(&self, body: &Body, schema: &'static Type) -> Result<Value> {
        let decoded = codec::decode(&body.bytes, body.format()?, schema).map_err(|error| unusable(schema, error))?;
        let Decoded { value, strict_errors } = self.pruned(decoded, schema);
        check_type(&value, schema)?;
        self.judge_fields(strict_errors.iter()).map_err(|why| unusable(schema, why))?;
        Ok(value)
    }

    /// Applies `fieldValidation` to the fields that decoding dropped.
    pub(super) fn judge_fields<'a>(&self, dropped: impl Iterator<Item = &'a StrictError>) -> Result<(), String> {
        let dropped: Vec<_> = dropped.map(ToString::to_string).collect();
        match self.options.field_validation {
            FieldValidation::Strict if !dropped.is_empty() => {
                return Err(format!("strict decoding error: {}", dropped.join(", ")));
            }
            FieldValidation::Warn => self.warn(dropped),
            FieldValidation::Strict | FieldValidation::Ignore => {}
        }
        Ok(())
    }
}

/// An object may not contradict the URL. A built-in one may leave out its `kind` and `apiVersion`.
pub fn check_type(value: &Value, schema: &Type) -> Result<()> {
    let (kind, api_version) = (schema.short_name(), schema.api_version.unwrap_or_default());
    let sent = |field, default| value[field].as_str().filter(|text| !text.is_empty()).unwrap_or(default);
    match (sent("kind", kind), sent("apiVersion", if schema.open { "" } else { api_version })) {
        _ if schema.open && sent("kind", "").is_empty() => Err(unusable(schema, "Object 'Kind' is missing")),
        // Validation refuses a custom object of another kind.
        (sent_kind, sent_version) if sent_kind != kind && !schema.open => {
            Err(ApiError::bad_request(format!("{sent_kind} in version {sent_version:?} cannot be handled as a {kind}")))
        }
        (_, sent_version) if sent_version != api_version => Err(ApiError::bad_request(format!(
            "the API version in the data ({sent_version}) does not match the expected API version ({api_version})"
        ))),
        _ => Ok(()),
    }
}

fn unusable(schema: &Type, why: impl Display) -> ApiError {
    let kind = schema.short_name();
    let version = schema.api_version.and_then(|api_version| api_version.rsplit('/').next()).unwrap_or_default();
    ApiError::bad_request(format!("{kind} in version {version:?} cannot be handled as a {kind}: {why}"))
}
