//! Replacing an object, which is also where every patch ends up.

use axum::response::Response;
use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::body::Body;
use super::quota::Charge;
use super::{Call, deletion};
use crate::admission::resize;
use crate::error::{ApiError, Result, ensure_valid};
use crate::kinds::{Object, Part};
use crate::store::{Revision, Stored};
use crate::validation::FieldError;

pub(super) const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

impl Call {
    pub(super) async fn update(&self, part: Part, body: &Body) -> Result<Response> {
        let mut object = self.decode_object(body)?;
        self.place(object.meta_mut())?;
        let kind = &self.target.resource.kind;
        let key = self.key();
        let _turn = self.server.store.turn(&key).await;
        if part == Part::Main && kind.create_on_update && self.server.store.get(&key).is_none() {
            self.check_uid(object.meta(), &ObjectMeta::default())?;
            object.meta_mut().resource_version = None;
            return self.create(object).await;
        }
        let replacement = |_: &Stored, old: &dyn Object| {
            self.check_uid(object.meta(), old.meta())?;
            Ok(object.boxed_clone())
        };
        self.renderer.object(&self.rewrite(part, replacement).await?)
    }

    /// Replaces the object by what `change` makes of it, starting again whenever another write gets there first.
    /// The caller holds the object's turn.
    pub(super) async fn rewrite(
        &self,
        part: Part,
        change: impl Fn(&Stored, &dyn Object) -> Result<Box<dyn Object>>,
    ) -> Result<Bytes> {
        let (resource, strategy, key) = (&self.target.resource, self.strategy(), self.key());
        loop {
            let current = self.fetch(&key).await?;
            let old = resource.storage.decode(&current)?;
            let mut object = change(&current, &*old)?;
            self.check_revision(object.meta(), current.revision)?;
            inherit(object.meta_mut(), old.meta());
            self.drop_repeated_owners(object.meta_mut());
            self.guard(Some(&*object), Some(&*old))?;
            self.record_manager(&mut *object, Some(&*old)).await;

            let admit = |object: &mut dyn Object| match part {
                Part::Main => (self.server.admission.update(object, &*old, &*self.server))
                    .map_err(|why| ApiError::forbidden(self.subject(), why)),
                _ => Ok(()),
            };
            admit(&mut *object)?;
            self.mutate(&mut object, Some(&*old), admit).await?;
            self.guard_grants(&*object, Some(&*old))?;
            inherit(object.meta_mut(), old.meta());
            strategy.prepare_update(part, &mut *object, &*old);
            let _reserved = if part == Part::Main { self.allocate(&mut *object, Some(&*old))? } else { None };
            ensure_valid(resource.kind_subject(key.name()), &strategy.validate_update(part, &*object, &*old))?;
            if part == Part::Main {
                self.warn(strategy.warnings(&*object, Some(&*old)));
            } else if let (Part::Resize, Some(pod), Some(old)) = (part, object.downcast_ref(), old.downcast_ref()) {
                resize::admit(pod, old, self.subject(), &*self.server)?;
            }
            let changes_spec = matches!(part, Part::Main | Part::Resize);
            if changes_spec {
                (self.server.admission.check(&*object, Some((part, &*old)), &*self.server))
                    .map_err(|why| ApiError::forbidden(self.subject(), why))?;
            }
            self.vet(&*object, Some(&*old)).await?;
            let charge = if changes_spec { self.charge(&*object, Some(&*old)).await? } else { Charge::default() };

            if deletion::is_released(strategy, &*object) {
                if self.commit_removal(&current).await?.is_some() {
                    return resource.storage.encode(&*object);
                }
            } else if let Some(json) = self.commit_change(&current, &*object).await? {
                self.settle(charge).await;
                return Ok(json);
            }
        }
    }

    /// A UID in what a client sends says which incarnation of the name it means.
    pub(super) fn check_uid(&self, sent: &ObjectMeta, stored: &ObjectMeta) -> Result<()> {
        let actual = stored.uid.as_deref().unwrap_or_default();
        match &sent.uid {
            Some(uid) if uid != actual => {
                let why = format!("Precondition failed: UID in precondition: {uid}, UID in object meta: {actual}");
                Err(ApiError::conflict(self.subject(), why))
            }
            _ => Ok(()),
        }
    }

    /// Optimistic concurrency: a resourceVersion in what a client sends must be the current one.
    pub(super) fn check_revision(&self, sent: &ObjectMeta, current: Revision) -> Result<()> {
        let invalid = |error| Err(ApiError::invalid(self.subject(), &[error]));
        let version = sent.resource_version.as_deref().unwrap_or("0");
        match version.parse::<Revision>() {
            Ok(0) if self.target.resource.kind.unconditional_update => Ok(()),
            Ok(0) => invalid(FieldError::invalid("metadata.resourceVersion", 0, "must be specified for an update")),
            Ok(revision) if revision == current => Ok(()),
            Ok(_) => Err(ApiError::conflict(self.subject(), MODIFIED)),
            Err(_) => invalid(FieldError::invalid("metadata.resourceVersion", version, "must be a whole number")),
        }
    }
}

/// Carries over the metadata that the server owns. Validation refuses whatever else the client changed of it.
fn inherit(metadata: &mut ObjectMeta, old: &ObjectMeta) {
    metadata.resource_version = old.resource_version.clone();
    metadata.creation_timestamp = old.creation_timestamp.clone();
    metadata.self_link = None;
    metadata.uid = metadata.uid.take().or_else(|| old.uid.clone());
    metadata.deletion_timestamp = old.deletion_timestamp.clone().or(metadata.deletion_timestamp.take());
    metadata.deletion_grace_period_seconds =
        metadata.deletion_grace_period_seconds.or(old.deletion_grace_period_seconds);
}
