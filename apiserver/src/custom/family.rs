//! All the versions of one custom resource, as one state of its definition has them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::conversion::Webhook;
use super::priority;
use super::version::Version;
use crate::error::{ApiError, Result};
use crate::kinds::definition::{self, Definition};
use crate::kinds::zero::Text;
use crate::kinds::{Kind, Subresource};
use crate::registry::Resource;
use crate::server::Server;
use crate::store::{Encoded, Revision, Stored};
use crate::{codec, schema};

/// How many objects go to a conversion webhook at once.
const BATCH: usize = 100;

/// A stored definition, with its schemas left unparsed.
pub type Outline<'a> = Definition<Option<&'a RawValue>>;

pub struct Family {
    /// The definition's, which is also the first part of its objects' keys.
    pub name: String,
    pub uid: String,
    pub generation: Option<i64>,
    /// Cancelled when the definition has changed or gone, which ends the watches.
    pub retired: CancellationToken,
    /// Whether the removal of its objects has begun.
    pub is_being_emptied: AtomicBool,
    /// Objects written after this revision were pruned and defaulted by these schemas.
    since: Revision,
    versions: Vec<Arc<Version>>,
    stored_as: Arc<Version>,
    webhook: Option<Webhook>,
}

/// What the row of a custom resource has that others lack.
pub struct Custom {
    pub family: Arc<Family>,
    pub version: Arc<Version>,
    pub list_kind: String,
    pub deprecation: Option<String>,
}

impl Family {
    /// The family with a row for each version, served or not. `definition` has been read from `json`.
    pub fn new(definition: &Outline, json: &Bytes) -> Option<(Arc<Self>, Vec<Arc<Resource>>)> {
        let (meta, spec, kind) = (&definition.metadata, &definition.spec, &definition.names().kind);
        let compile = |version: &definition::Version<Option<&RawValue>>| {
            let source = json.slice_ref(version.schema.map_or("", RawValue::get).as_bytes());
            Arc::new(Version::new(definition, kind, version, source))
        };
        let versions: Vec<_> = spec.versions.iter().map(compile).collect();
        let family = Arc::new(Self {
            name: meta.name.text().to_owned(),
            uid: meta.uid.text().to_owned(),
            generation: meta.generation,
            retired: CancellationToken::new(),
            is_being_emptied: AtomicBool::new(false),
            since: meta.resource_version.text().parse().ok()?,
            stored_as: versions.get(spec.versions.iter().position(|version| version.storage)?)?.clone(),
            versions,
            webhook: spec.conversion.as_ref().and_then(|conversion| Webhook::new(conversion.webhook.as_ref()?)),
        });
        let rows =
            spec.versions.iter().zip(&family.versions).map(|(defined, it)| row(definition, defined, &family, it));
        let rows = rows.collect();
        Some((family, rows))
    }

    /// Prunes and defaults an object by the schema of the version that it is in.
    pub fn coerce(&self, object: &mut Value) -> serde_json::Result<()> {
        let version = self.versions.iter().find(|version| object["apiVersion"] == version.api_version);
        version.map_or(Ok(()), |version| version.coerce(object))
    }

    /// Turns each object into one of version `to`.
    pub async fn convert(&self, server: &Server, objects: &mut [Value], to: &Version) -> Result<()> {
        let mut foreign: Vec<_> = objects.iter_mut().filter(|object| object["apiVersion"] != to.api_version).collect();
        if let Some(webhook) = self.webhook.as_ref().filter(|_| !foreign.is_empty()) {
            foreign.iter_mut().for_each(|object| coracle_model::ownership::packed::unpack(object));
            webhook.convert(server, &mut foreign, &to.api_version).await?;
        }
        for object in foreign {
            object["apiVersion"] = to.api_version.as_str().into();
            to.prune(object);
        }
        Ok(())
    }

    pub async fn convert_for_store(&self, server: &Server, mut object: Value) -> Result<Value> {
        self.convert(server, std::slice::from_mut(&mut object), &self.stored_as).await?;
        Ok(object)
    }
}

impl Custom {
    /// Replaces each stored object by what this version's clients see of it. That costs nothing if it was written in
    /// this version and since the definition last changed.
    pub async fn present(&self, server: &Server, objects: &mut [Arc<Stored>]) -> Result<()> {
        let opening = self.opening();
        let is_ready = |it: &Stored| it.revision > self.family.since && it.json().starts_with(opening.as_bytes());
        let mut stale: Vec<_> = objects.iter_mut().filter(|stored| !is_ready(stored)).collect();
        for batch in stale.chunks_mut(BATCH) {
            let jsons = batch.iter().map(|stored| stored.json().clone()).collect();
            for (stored, json) in batch.iter_mut().zip(self.present_all(server, jsons).await?) {
                let (key, attributes) = (stored.key.clone(), stored.attributes.clone());
                **stored = Arc::new(Stored { key, encoded: Encoded::new(json)?, attributes, ..***stored });
            }
        }
        Ok(())
    }

    /// The same for an object that has just been written, or that a dry run would have written.
    pub async fn present_written(&self, server: &Server, json: Bytes) -> Result<Bytes> {
        if json.starts_with(self.opening().as_bytes()) {
            return Ok(json);
        }
        self.present_all(server, vec![json]).await?.pop().ok_or_else(|| ApiError::internal("nothing was converted"))
    }

    /// How the JSON of this version's objects begins.
    fn opening(&self) -> String {
        format!(r#"{{"kind":"{}","apiVersion":"{}","#, self.version.kind, self.version.api_version)
    }

    async fn present_all(&self, server: &Server, stored: Vec<Bytes>) -> Result<Vec<Bytes>> {
        let mut objects = Vec::new();
        for json in stored {
            let mut object: Value = serde_json::from_slice(&json)?;
            object["kind"] = self.version.kind.as_str().into();
            if let Err(error) = self.family.coerce(&mut object) {
                tracing::warn!(%error, "one of the {} is served without all its defaults", self.family.name);
            }
            objects.push(object);
        }
        self.family.convert(server, &mut objects, &self.version).await?;
        let of = schema::custom(&self.version.api_version, &self.version.kind);
        Ok(objects.iter().map(|object| codec::encode(object, of).into()).collect())
    }
}

fn row<S>(
    definition: &Definition<S>,
    defined: &definition::Version<S>,
    family: &Arc<Family>,
    version: &Arc<Version>,
) -> Arc<Resource> {
    let names = definition.names();
    let subresources = [(Subresource::Status, version.has_status), (Subresource::Scale, version.scale.is_some())];
    let selectable = defined.selectable_fields.iter().map(|field| field.json_path.trim_start_matches('.').to_owned());
    let kind = Kind {
        group: definition.spec.group.clone(),
        version: defined.name.clone(),
        kind: names.kind.clone(),
        plural: definition.spec.names.plural.clone(),
        singular: names.singular.clone(),
        short_names: names.short_names.clone(),
        categories: names.categories.clone(),
        namespaced: definition.is_namespaced(),
        subresources: subresources.into_iter().filter_map(|(part, is_served)| is_served.then_some(part)).collect(),
        selectable_fields: selectable.collect(),
        columns: version.columns.headings(),
        strategy: version.clone(),
        ..definition::blank_row()
    };
    let deprecation = defined.deprecated.then(|| deprecation(definition, defined));
    let (family, version, list_kind) = (family.clone(), version.clone(), names.list_kind.clone());
    Arc::new(Resource::custom(kind, Custom { family, version, list_kind, deprecation }))
}

fn deprecation<S>(definition: &Definition<S>, old: &definition::Version<S>) -> String {
    let (group, kind) = (&definition.spec.group, &definition.spec.names.kind);
    let current = definition.spec.versions.iter().filter(|version| version.served && !version.deprecated);
    let best =
        current.min_by_key(|version| priority(&version.name)).filter(|it| priority(&it.name) < priority(&old.name));
    let advice = best.map(|best| format!("; use {group}/{} {kind}", best.name)).unwrap_or_default();
    old.deprecation_warning.clone().unwrap_or_else(|| format!("{group}/{} {kind} is deprecated{advice}", old.name))
}
