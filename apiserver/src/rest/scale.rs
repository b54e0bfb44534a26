//! The `scale` subresource: an object's replica count, in one form for every kind that has one.

use axum::response::Response;
use k8s_openapi::Resource;
use k8s_openapi::api::autoscaling::v1::Scale;
use serde_json::Value;

use super::Call;
use super::body::{Body, schema_of};
use super::patch::patch_type;
use crate::codec;
use crate::custom::Instance;
use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::kinds::{Object, Part, scale};
use crate::patch::Patch;
use crate::store::Stored;

impl Call {
    pub(super) async fn get_scale(&self) -> Result<Response> {
        let (resource, current) = (&self.target.resource, self.fetch(&self.key()).await?);
        if let Some(paths) = resource.custom.as_ref().and_then(|custom| custom.version.scale.as_ref())
            && Instance::new(serde_json::from_slice(current.json())?)?.at(&paths.spec_replicas_path).is_none()
        {
            return Err(ApiError::internal(format!(
                "the spec replicas field {:?} does not exist",
                paths.spec_replicas_path
            )));
        }
        self.scale_response(current.json())
    }

    pub(super) fn scale_response(&self, stored: &[u8]) -> Result<Response> {
        self.renderer.subresource(&self.scale_of(&*self.target.resource.storage.load(stored)?)?, scale::COLUMNS)
    }

    pub(super) async fn update_scale(&self, body: &Body) -> Result<Response> {
        let wanted: Scale = self.decode_as(body)?;
        self.rescale(|_| Ok(wanted.clone())).await
    }

    pub(super) async fn patch_scale(&self, body: &Body) -> Result<Response> {
        let patch = Patch::parse(patch_type(body)?, &body.bytes)?;
        let schema = schema_of(Scale::API_VERSION, Scale::KIND)?;
        self.rescale(|old| self.apply(&patch, body, self.scale_of(old)?, schema, serde_json::from_value)).await
    }

    async fn rescale(&self, wanted: impl Fn(&dyn Object) -> Result<Scale>) -> Result<Response> {
        let change = |current: &Stored, old: &dyn Object| self.scaled(wanted(old)?, current, old);
        let _turn = self.server.store.turn(&self.key()).await;
        self.scale_response(&self.rewrite(Part::Main, change).await?)
    }

    /// What a write of the Scale `wanted` makes of `old`.
    pub(super) fn scaled(&self, mut wanted: Scale, current: &Stored, old: &dyn Object) -> Result<Box<dyn Object>> {
        self.place(&mut wanted.metadata)?;
        self.check_uid(&wanted.metadata, old.meta())?;
        self.check_revision(&wanted.metadata, current.revision)?;
        let subject = Subject { group: Scale::GROUP, kind: Scale::KIND, name: &self.target.name };
        ensure_valid(subject, &scale::validate(&wanted))?;
        let mut object = old.boxed_clone();
        self.strategy().set_replicas(&mut *object, scale::replicas(&wanted));
        Ok(object)
    }

    /// The Scale as clients see it.
    pub(super) fn scale_of(&self, object: &dyn Object) -> Result<Value> {
        let scale = self.strategy().scale(object).ok_or_else(ApiError::no_such_path)?;
        let json = codec::encode(&serde_json::to_value(scale)?, schema_of(Scale::API_VERSION, Scale::KIND)?);
        Ok(serde_json::from_slice(&json)?)
    }
}
