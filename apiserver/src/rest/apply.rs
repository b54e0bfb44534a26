//! Server-side apply: the configuration is merged into the newest version, and the result goes the way of an update,
//! or of a create if there is no such object.

use axum::response::Response;
use coracle_model::ownership::{ApplyError, Owners};
use http::StatusCode;
use serde_json::Value;

use super::Call;
use super::body::{Body, schema_of};
use super::managers::owners_of;
use crate::codec::{self, Decoded};
use crate::error::{ApiError, Result};
use crate::kinds::{Object, Part};
use crate::patch::APPLY_MEDIA_TYPE;
use crate::schema::Type;

pub(super) fn is_apply(body: &Body) -> bool {
    body.content_type.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case(APPLY_MEDIA_TYPE)
}

impl Call {
    pub(super) async fn serve_apply(&self, part: Part, body: &Body) -> Result<Response> {
        let (config, key) = (self.read_config(body)?, self.key());
        let _turn = self.server.store.turn(&key).await;
        loop {
            let current = self.server.store.get(&key);
            let outcome = match &current {
                Some(_) if self.is_for_scale() => self.apply_to_scale(&config).await,
                Some(_) => self.apply_to_object(&config, part).await,
                None if self.target.subresource.is_none() => self.apply_to_nothing(&config).await,
                None => Err(ApiError::not_found(self.subject())),
            };
            // A POST does not wait for its turn.
            let has_raced = self.server.store.get(&key).map(|it| it.revision) != current.map(|it| it.revision);
            if !(has_raced && outcome.as_ref().is_err_and(|error| error.code == StatusCode::CONFLICT)) {
                return outcome;
            }
        }
    }

    async fn apply_to_nothing(&self, config: &Value) -> Result<Response> {
        let mut object = self.applied_object(config, None).await?;
        let metadata = object.meta_mut();
        if let Some(uid) = &metadata.uid {
            let why =
                format!("uid mismatch: the provided object specified uid {uid}, and no existing object was found");
            return Err(ApiError::conflict(self.subject(), why));
        }
        metadata.resource_version = None;
        self.create(object).await
    }

    async fn apply_to_object(&self, config: &Value, part: Part) -> Result<Response> {
        let current = &self.fetch(&self.key()).await?;
        let old = self.target.resource.storage.decode(current)?;
        let mut object = self.applied_object(config, Some(&*old)).await?;
        object.meta_mut().resource_version.get_or_insert_with(|| current.revision.to_string());
        self.renderer.object(&self.rewrite(part, |_, _| Ok(object.boxed_clone())).await?)
    }

    async fn apply_to_scale(&self, config: &Value) -> Result<Response> {
        let current = &self.fetch(&self.key()).await?;
        let old = self.target.resource.storage.decode(current)?;
        let (mut owners, replicas) = (owners_of(old.meta()), self.replicas_path());
        let (scale, of_scale) =
            self.merge_config(config, Some(&self.scale_of(&*old)?), owners.of_scale(&replicas)).await?;
        let mut object = self.scaled(serde_json::from_value(scale).map_err(unreadable)?, current, &*old)?;
        owners.follow_scale(of_scale, &replicas, &self.target.resource.api_version);
        object.meta_mut().managed_fields = owners.into_entries();
        self.scale_response(&self.rewrite(Part::Main, |_, _| Ok(object.boxed_clone())).await?)
    }

    async fn applied_object(&self, config: &Value, old: Option<&dyn Object>) -> Result<Box<dyn Object>> {
        let live = old.map(|old| self.comparable(old)).transpose()?;
        let owners = old.map(|old| owners_of(old.meta())).unwrap_or_default();
        let (merged, owners) = self.merge_config(config, live.as_ref(), owners).await?;
        let mut object = self.target.resource.decode_unpruned(merged).map_err(unreadable)?;
        if object.meta().name.is_none() {
            let name = &self.target.name;
            return Err(ApiError::bad_request(format!(
                "the name of the object ({name} based on URL) was undeterminable: name must be provided"
            )));
        }
        self.place(object.meta_mut())?;
        object.meta_mut().managed_fields = owners.into_entries();
        Ok(object)
    }

    /// Gives a normal value, and its owners.
    async fn merge_config(&self, config: &Value, live: Option<&Value>, owners: Owners) -> Result<(Value, Owners)> {
        let (writer, force) = (self.writer(), self.query.flag("force") == Some(true));
        let (merged, owners) =
            writer.write().apply(owners, live, config, force).await.map_err(|error| match error {
                ApplyError::Conflicts(conflicts) => conflicts.into(),
                ApplyError::Mistyped(why) => {
                    let [namespace, name] = ["namespace", "name"].map(|field| text(&config["metadata"][field]));
                    let subject = format!("{namespace}/{name}; {}", type_of(config));
                    ApiError::unclassified(format!("failed to create typed patch object ({subject}): {why}"))
                }
                ApplyError::Unconvertible(why) => unreadable(why),
            })?;
        Ok((codec::normalize(merged, self.applied_type()?).map_err(unreadable)?.value, owners))
    }

    fn applied_type(&self) -> Result<&'static Type> {
        if self.is_for_scale() { schema_of("autoscaling/v1", "Scale") } else { Ok(self.target.resource.schema) }
    }

    /// The body as it was written: to an apply, a zero or an empty map is not the same as nothing.
    fn read_config(&self, body: &Body) -> Result<Value> {
        let refuse = |why: &dyn std::fmt::Display| ApiError::bad_request(format!("error decoding YAML: {why}"));
        let Decoded { value, strict_errors } = codec::parse_yaml(&body.bytes).map_err(|error| refuse(&error))?;
        if !value.is_object() && !value.is_null() {
            return Err(refuse(&"the document must be a map"));
        }
        let expected = self.applied_type()?;
        if value["kind"] != expected.short_name() || value["apiVersion"].as_str() != expected.api_version {
            return Err(ApiError::bad_request(format!("invalid object type: {}", type_of(&value))));
        }
        if !value["metadata"]["managedFields"].is_null() {
            return Err(ApiError::bad_request("metadata.managedFields must be nil"));
        }
        self.judge_fields(strict_errors.iter())
            .map_err(|why| ApiError::bad_request(format!("error strict decoding YAML: {why}")))?;
        Ok(value)
    }
}

fn unreadable(why: impl std::fmt::Display) -> ApiError {
    ApiError::unclassified(format!("failed to convert new object to proper version: {why}"))
}

/// As upstream writes it: `apps/v1, Kind=Deployment` or `/v1, Kind=Pod`.
fn type_of(config: &Value) -> String {
    let api_version = text(&config["apiVersion"]);
    format!("{}{api_version}, Kind={}", if api_version.contains('/') { "" } else { "/" }, text(&config["kind"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
