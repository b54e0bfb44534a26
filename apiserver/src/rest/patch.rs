//! Patching an object: the patch is applied to the newest version, and the result goes the way of an update.

use axum::response::Response;
use coracle_api::managed_fields;
use serde_json::Value;

use super::Call;
use super::body::{Body, check_type};
use crate::codec::{self, Decoded};
use crate::error::{ApiError, Result, Subject};
use crate::kinds::{Object, Part};
use crate::patch::{APPLY_MEDIA_TYPE, Patch, PatchType};
use crate::schema::Type;
use crate::store::Stored;
use crate::validation::FieldError;

/// How much of a patch an error quotes.
const QUOTED_BYTES: usize = 512;

pub(super) fn patch_type(body: &Body) -> Result<PatchType> {
    PatchType::from_content_type(&body.content_type).ok_or_else(|| {
        let problem = "the body of the request was in an unknown format";
        let accepted = PatchType::ALL.map(PatchType::media_type).join(", ");
        ApiError::unsupported_media_type(format!(
            "{problem} - accepted media types include: {accepted}, {APPLY_MEDIA_TYPE}"
        ))
    })
}

impl Call {
    pub(super) async fn patch(&self, part: Part, body: &Body) -> Result<Response> {
        let resource = &self.target.resource;
        let patch = Patch::parse(patch_type(body)?, &body.bytes)?;
        let patched = |current: &Stored, old: &dyn Object| {
            let json = resource.present(current.json())?;
            let json = if patch.may_touch_entries() { json[..].into() } else { managed_fields::without(&json) };
            let visible = serde_json::from_slice(&json)?;
            let decode = |value| self.strategy().decode(value);
            let mut object = self.apply(&patch, body, visible, resource.schema, decode)?;
            self.place(object.meta_mut())?;
            // A patch is unconditional unless it names a resourceVersion, even if it removes the field.
            let version = &mut object.meta_mut().resource_version;
            *version = version.take().or_else(|| old.meta().resource_version.clone());
            Ok(object)
        };
        let _turn = self.server.store.turn(&self.key()).await;
        self.renderer.object(&self.rewrite(part, patched).await?)
    }

    /// Applies `patch` to `value`, and checks the result as a request's body would be checked.
    pub(super) fn apply<T>(
        &self,
        patch: &Patch,
        body: &Body,
        value: Value,
        schema: &'static Type,
        decode: impl Fn(Value) -> serde_json::Result<T>,
    ) -> Result<T> {
        let refuse = |why: String| {
            let quoted = String::from_utf8_lossy(body.bytes.get(..QUOTED_BYTES).unwrap_or(&body.bytes));
            ApiError::invalid(Subject::default(), &[FieldError::invalid("patch", quoted, why)])
        };
        let normal =
            codec::normalize(patch.apply(value, schema)?, schema).map_err(|error| refuse(error.to_string()))?;
        let Decoded { value, strict_errors } = self.pruned(normal, schema);
        check_type(&value, schema).map_err(|error| if schema.open { error } else { refuse(error.to_string()) })?;
        self.judge_fields(patch.strict_errors.iter().chain(&strict_errors)).map_err(refuse)?;
        decode(value).map_err(|error| refuse(error.to_string()))
    }
}
