//! Keeping an object's `managedFields` through a write. The rules are in [`coracle_model::ownership`].

use std::sync::{Arc, OnceLock};

use coracle_api::time;
use coracle_model::ownership::{MAX_LEVELS, Owners, Schema, Scope, Versions, Write, manager_from_agent};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::Value;

use super::Call;
use crate::error::{ApiError, Result};
use crate::kinds::zero::Items;
use crate::kinds::{Object, Subresource};
use crate::registry::Resource;
use crate::{codec, schema};

const SERVER_MANAGER: &str = "kube-apiserver";
const SCALE_VERSION: &str = "autoscaling/v1";

/// Who is writing, and the versions of what they write: those of the resource, or the one of its Scale.
pub(super) struct Writer<'a> {
    call: &'a Call,
    manager: String,
    /// Few objects have managers in a second version.
    equivalents: OnceLock<Vec<Arc<Resource>>>,
}

impl Call {
    /// Gives the request's manager the fields in which `object` differs from `old`. What admission and the strategy
    /// change after this belongs to nobody. No write is refused because it cannot be recorded.
    pub(super) async fn record_manager(&self, object: &mut dyn Object, old: Option<&dyn Object>) {
        if self.options.applies {
            return;
        }
        let sent = object.meta_mut().managed_fields.take();
        let recorded = match old {
            Some(old) if self.is_for_scale() => self.record_scaling(object, old).await,
            _ => self.record_change(sent, object, old).await,
        };
        object.meta_mut().managed_fields = recorded.map(Owners::into_entries).unwrap_or_else(|error| {
            tracing::warn!(%error, key = %self.key(), "cannot update managedFields, so they stay as they were");
            old.and_then(|old| old.meta().managed_fields.clone())
        });
    }

    async fn record_change(
        &self,
        sent: Option<Vec<ManagedFieldsEntry>>,
        object: &dyn Object,
        old: Option<&dyn Object>,
    ) -> Result<Owners> {
        // A client that knows nothing of the entries, and so sends none, must not clear them.
        let sent = match sent.filter(|_| self.target.subresource.is_none()).items() {
            entries if is_reset(entries) => Some(Owners::default()),
            entries => Owners::sent(entries).ok().filter(|owners| !owners.is_empty()),
        };
        let mut owners = sent.or_else(|| old.map(|old| owners_of(old.meta()))).unwrap_or_default();
        // An object that has no entries gets none until it is applied.
        if old.is_none() || !owners.is_empty() {
            let (old, new) = (old.map(|old| self.comparable(old)).transpose()?, self.comparable(object)?);
            self.writer().write().update(&mut owners, old.as_ref(), &new).await.map_err(ApiError::internal)?;
        }
        Ok(owners)
    }

    async fn record_scaling(&self, object: &dyn Object, old: &dyn Object) -> Result<Owners> {
        let (mut owners, replicas) = (owners_of(old.meta()), self.replicas_path());
        let mut of_scale = owners.of_scale(&replicas);
        if !of_scale.is_empty() {
            let (old, new) = (self.scale_of(old)?, self.scale_of(object)?);
            self.writer().write().update(&mut of_scale, Some(&old), &new).await.map_err(ApiError::internal)?;
            owners.follow_scale(of_scale, &replicas, &self.target.resource.api_version);
        }
        Ok(owners)
    }

    /// Takes the entries that mutating webhooks left in `metadata`, unless they have spoilt them.
    pub(super) fn accept_mutated_entries(&self, metadata: &mut ObjectMeta, before: Option<Vec<ManagedFieldsEntry>>) {
        metadata.managed_fields.take_if(|entries| is_reset(entries));
        metadata.managed_fields =
            Owners::sent(metadata.managed_fields.items()).map(Owners::into_entries).unwrap_or_else(|why| {
                self.warn(vec![format!(
                ".metadata.managedFields was in an invalid state after admission; this could be caused by an outdated \
                 mutating admission controller; please fix your requests: {why}"
            )]);
                before
            });
    }

    pub(super) fn writer(&self) -> Writer<'_> {
        let by_agent = || self.agent.as_deref().map_or(SERVER_MANAGER.into(), manager_from_agent);
        let manager = self.query.text("fieldManager").map_or_else(by_agent, str::to_owned);
        Writer { call: self, manager, equivalents: OnceLock::new() }
    }

    pub(super) fn is_for_scale(&self) -> bool {
        self.target.subresource == Some(Subresource::Scale)
    }

    /// The field that the `scale` subresource writes.
    pub(super) fn replicas_path(&self) -> Vec<String> {
        let custom = self.target.resource.custom.as_ref().and_then(|custom| custom.version.scale.as_ref());
        let path = custom.map_or(".spec.replicas", |scale| &scale.spec_replicas_path);
        path.split('.').filter(|name| !name.is_empty()).take(MAX_LEVELS).map(str::to_owned).collect()
    }

    /// The object as the client would see it, without its entries.
    pub(super) fn comparable(&self, object: &dyn Object) -> Result<Value> {
        let resource = &self.target.resource;
        let mut value = object.to_value()?;
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        if let Some(view) = resource.kind.view {
            value = codec::normalize((view.from_stored)(value), resource.schema).map_err(ApiError::internal)?.value;
        }
        codec::complete(&mut value, resource.schema);
        Ok(value)
    }
}

fn is_reset(entries: &[ManagedFieldsEntry]) -> bool {
    entries == [ManagedFieldsEntry::default()]
}

pub(super) fn owners_of(metadata: &ObjectMeta) -> Owners {
    Owners::stored(metadata.managed_fields.items())
}

impl Writer<'_> {
    pub fn write(&self) -> Write<'_, Self> {
        let target = &self.call.target;
        Write {
            manager: &self.manager,
            api_version: if self.call.is_for_scale() { SCALE_VERSION } else { &target.resource.api_version },
            subresource: target.subresource.map_or("", Subresource::name),
            scope: scope(&target.resource, target.subresource),
            now: time::stamp(Timestamp::now()),
            versions: self,
        }
    }

    fn resource(&self, api_version: &str) -> Option<&Arc<Resource>> {
        let own = &self.call.target.resource;
        if own.api_version == api_version {
            return Some(own);
        }
        let equivalents = self.equivalents.get_or_init(|| self.call.server.registry.equivalents(own));
        // As upstream, a write of an event through one of its two groups drops the managers of the other.
        equivalents.iter().find(|other| other.api_version == api_version && other.kind.group == own.kind.group)
    }
}

impl Versions for Writer<'_> {
    fn schema(&self, api_version: &str) -> Option<Schema<'_>> {
        if self.call.is_for_scale() {
            return schema::find(SCALE_VERSION, "Scale").map(Schema::built_in);
        }
        let resource = self.resource(api_version)?;
        Some(
            resource
                .custom
                .as_ref()
                .map_or(Schema::built_in(resource.schema), |it| Schema::custom(it.version.schema())),
        )
    }

    async fn convert(&self, object: &Value, to: &str) -> Result<Value, String> {
        let find = |version| self.resource(version).ok_or_else(|| format!("{version:?} is not served"));
        let (from, to) = (find(object["apiVersion"].as_str().unwrap_or_default())?, find(to)?);
        from.convert(&self.call.server, object.clone(), to).await.map_err(|error| error.to_string())
    }
}

/// What the kind's strategy keeps of a write to `subresource`.
fn scope(resource: &Resource, subresource: Option<Subresource>) -> Scope {
    let kind = &resource.kind;
    match (subresource, kind.group.as_str(), kind.kind.as_str()) {
        (Some(Subresource::Scale), ..) => Scope::ALL,
        (Some(Subresource::Status), "", "Pod") => {
            Scope::all_but(&["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"])
        }
        (Some(Subresource::Status), "apps", "Deployment") => Scope::all_but(&["spec", "metadata.labels"]),
        (Some(Subresource::Status), ..) if resource.custom.is_some() => Scope::all_but(&["spec", "metadata"]),
        (Some(Subresource::Status), ..) => Scope::all_but(&["spec"]),
        (Some(Subresource::Approval), ..) => Scope::all_but(&["spec", "status.certificate"]),
        _ if kind.subresources.contains(&Subresource::Status) => Scope::all_but(&["status"]),
        _ => Scope::ALL,
    }
}
