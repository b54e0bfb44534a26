//! The store's edge for custom resources: a request sees its own version, and the store the definition's choice.

use std::sync::Arc;

use bytes::Bytes;

use super::Call;
use super::body::Body;
use super::route::Verb;
use crate::codec::{Decoded, Format, StrictError};
use crate::custom::Instance;
use crate::error::{ApiError, Result};
use crate::kinds::zero::Text;
use crate::kinds::{Object, definition};
use crate::patch::PatchType;
use crate::schema::Type;
use crate::store::{Key, Stored};

/// A hold on [`Server::definition_gate`](crate::server::Server::definition_gate), to be kept until the store has answered.
pub(super) type Passage<'a> = Option<Box<dyn Send + Sync + 'a>>;

impl Call {
    /// The stored object in the request's version.
    pub(super) async fn fetch(&self, key: &Key) -> Result<Arc<Stored>> {
        let mut current = self.current(key)?;
        if let Some(custom) = &self.target.resource.custom {
            custom.present(&self.server, std::slice::from_mut(&mut current)).await?;
        }
        Ok(current)
    }

    /// What to store in place of `object`, if that is a custom one.
    pub(super) async fn for_store(&self, object: &dyn Object, is_new: bool) -> Result<(Option<Instance>, Passage<'_>)> {
        let (server, resource) = (&self.server, &self.target.resource);
        let Some(custom) = &resource.custom else { return Ok((None, self.close_definitions().await)) };
        let mut value = custom.family.convert_for_store(server, object.to_value()?).await?;

        let passage = server.definition_gate.read().await;
        server
            .store
            .get(&Key::new(definition::RESOURCE, "", &custom.family.name))
            .inspect(|it| self.presume_unchanged(it));
        let newest = server
            .registry
            .catalog(&server.store)
            .entry(&custom.family.name)
            .map(|it| (it.family.clone(), it.is_terminating));
        let (family, is_terminating) =
            newest.filter(|(it, _)| it.uid == custom.family.uid).ok_or_else(ApiError::no_such_path)?;
        if is_new && is_terminating {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(ApiError::forbidden(resource.subject(object.meta().name.text()), why));
        }
        family.coerce(&mut value).map_err(ApiError::too_large)?;
        Ok((Some(Instance::new(value)?), Some(Box::new(passage))))
    }

    /// If the request is for a definition, holds back the writes of custom objects.
    async fn close_definitions(&self) -> Passage<'_> {
        if !self.is_for_definitions() {
            return None;
        }
        Some(Box::new(self.server.definition_gate.write().await))
    }

    pub(super) fn is_for_definitions(&self) -> bool {
        self.target.resource.storage.name == definition::RESOURCE
    }

    /// What has just been stored, in the request's version.
    pub(super) async fn written(&self, json: Option<Bytes>) -> Result<Option<Bytes>> {
        match (json, &self.target.resource.custom) {
            (Some(json), Some(custom)) => custom.present_written(&self.server, json).await.map(Some),
            (json, _) => Ok(json),
        }
    }

    /// Drops and reports what a custom resource's schema does not know, as decoding has done by the field table.
    pub(super) fn pruned(&self, mut decoded: Decoded, of: &Type) -> Decoded {
        if let Some(custom) = self.target.resource.custom.as_ref().filter(|_| of.open) {
            decoded
                .strict_errors
                .extend(custom.version.prune(&mut decoded.value).into_iter().map(StrictError::Unknown));
        }
        decoded
    }

    /// Protobuf and strategic merge both need a field table.
    pub(super) fn check_media_type(&self, verb: Verb, body: &Body) -> Result<()> {
        let accepted = match verb {
            _ if self.target.resource.custom.is_none() => return Ok(()),
            Verb::Create | Verb::Update(_) if !matches!(body.format(), Ok(Format::Json | Format::Yaml)) => {
                "application/json, application/yaml"
            }
            Verb::Patch(_) | Verb::PatchScale
                if PatchType::from_content_type(&body.content_type) == Some(PatchType::Strategic) =>
            {
                "application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml"
            }
            _ => return Ok(()),
        };
        let problem = "the body of the request was in an unknown format";
        Err(ApiError::unsupported_media_type(format!("{problem} - accepted media types include: {accepted}")))
    }
}
