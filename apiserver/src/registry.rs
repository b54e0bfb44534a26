//! The served resources: each kind's row, joined to its field table and to its place in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use coracle_model::ownership::packed;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::Value;

use crate::codec::{self, Format};
use crate::custom::{Catalog, Custom, Instance};
use crate::error::{ApiError, Result, Subject};
use crate::kinds::{Kind, Object, Strategy};
use crate::schema::{self, Type};
use crate::server::Server;
use crate::store::{Attributes, Draft, Encoded, Key, Store, Stored};

pub struct Registry {
    /// The built-in ones.
    resources: Vec<Arc<Resource>>,
    catalog: Mutex<Catalog>,
}

pub struct Resource {
    pub kind: Kind,
    pub api_version: String,
    pub schema: &'static Type,
    pub storage: Storage,
    /// Set if a CustomResourceDefinition added it.
    pub custom: Option<Custom>,
}

/// How a resource's objects are kept. A view shares this with the kind that it presents.
pub struct Storage {
    /// The first part of the objects' keys: `pods` or `deployments.apps`.
    pub name: String,
    schema: &'static Type,
    strategy: Arc<dyn Strategy>,
    selectable_fields: Vec<String>,
}

impl Registry {
    pub fn new(kinds: &[Kind]) -> anyhow::Result<Self> {
        let schema_of = |kind: &Kind| {
            // Nothing but the metadata of a kind that the kubelets measure is ever decoded.
            let found = match kind.measured && !kind.group.is_empty() {
                true => schema::find("meta.k8s.io/v1", "PartialObjectMetadata"),
                false => schema::find(&kind.api_version(), &kind.kind),
            };
            found.with_context(|| format!("{} has no field table", kind.kind))
        };
        let resource = |kind: &Kind| {
            let stored = match kind.view {
                None => kind,
                Some(view) => (kinds.iter())
                    .find(|other| other.group == view.stored_group && other.plural == view.stored_plural)
                    .with_context(|| format!("{} is a view of a kind that is not served", kind.kind))?,
            };
            let storage = Storage {
                name: format!("{}.{}", stored.plural, stored.group).trim_end_matches('.').to_owned(),
                schema: schema_of(stored)?,
                strategy: stored.strategy.clone(),
                selectable_fields: stored.selectable_fields.clone(),
            };
            let (api_version, schema) = (kind.api_version(), schema_of(kind)?);
            Ok(Arc::new(Resource { kind: kind.clone(), api_version, schema, storage, custom: None }))
        };
        Ok(Self { resources: kinds.iter().map(resource).collect::<anyhow::Result<_>>()?, catalog: Mutex::default() })
    }

    /// The custom resources, as of every write that the store has published. Take what is needed and drop the guard.
    pub fn catalog(&self, store: &Store) -> MutexGuard<'_, Catalog> {
        let mut catalog = self.catalog.lock();
        catalog.follow(store);
        catalog
    }

    /// In the order of discovery.
    pub fn built_in(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.resources.iter()
    }

    pub fn is_built_in(&self, storage_name: &str) -> bool {
        self.built_in().any(|resource| resource.storage.name == storage_name)
    }

    /// Built-in and custom resources, in the order of discovery. The cost grows with the number of definitions.
    pub fn all(&self) -> Vec<Arc<Resource>> {
        self.built_in().cloned().chain(self.unshadowed(self.catalog.lock().all())).collect()
    }

    /// The same for one group.
    pub fn group(&self, group: &str) -> Vec<Arc<Resource>> {
        let built_in = self.built_in().filter(|resource| resource.kind.group == group).cloned();
        built_in.chain(self.unshadowed(self.catalog.lock().group(group))).collect()
    }

    /// A definition with the name of a built-in resource would share its objects, and so is not served.
    fn unshadowed(&self, custom: Vec<Arc<Resource>>) -> impl Iterator<Item = Arc<Resource>> {
        custom.into_iter().filter(|resource| !self.is_built_in(&resource.storage.name))
    }

    /// The built-in resources whose objects are in the store.
    pub fn stored(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.built_in().filter(|resource| !resource.kind.measured && !resource.kind.answered)
    }

    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Resource>> {
        let is_wanted = |resource: &&Arc<Resource>| resource.kind.plural == plural && resource.is_in(group, version);
        self.built_in().find(is_wanted).cloned().or_else(|| {
            let custom = self.catalog.lock().versions(group, plural).iter().find(is_wanted).cloned();
            custom.filter(|resource| !self.is_built_in(&resource.storage.name))
        })
    }

    /// The other groups and versions in which the same objects are served.
    pub fn equivalents(&self, resource: &Arc<Resource>) -> Vec<Arc<Resource>> {
        let is_twin = |other: &&Arc<Resource>| {
            other.storage.name == resource.storage.name && other.api_version != resource.api_version
        };
        let Kind { group, plural, .. } = &resource.kind;
        match resource.custom {
            Some(_) => self.catalog.lock().versions(group, plural).iter().filter(is_twin).cloned().collect(),
            None => self.built_in().filter(is_twin).cloned().collect(),
        }
    }

    /// What selectors see of a stored object. One that cannot be read is kept, and does not keep the rest from loading.
    pub fn describe(&self, key: &Key, json: &[u8]) -> Attributes {
        let mut storages = self.built_in().map(|resource| &resource.storage);
        let Some(storage) = storages.find(|storage| storage.name == key.resource()) else {
            return labels_only(json);
        };
        storage.load(json).map(|object| storage.attributes(&*object)).unwrap_or_else(|error| {
            tracing::error!(%key, %error, "cannot read a stored object, so no selector will match it");
            Attributes::default()
        })
    }
}

/// All that the store keeps beside a custom object.
fn labels_only(json: &[u8]) -> Attributes {
    #[derive(Default, Deserialize)]
    struct Outline {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    struct Metadata {
        #[serde(default)]
        labels: BTreeMap<String, String>,
    }
    let Outline { metadata } = serde_json::from_slice(json).unwrap_or_default();
    Attributes { labels: metadata.labels.into_iter().collect(), ..Attributes::default() }
}

impl Resource {
    pub fn custom(kind: Kind, custom: Custom) -> Self {
        let (api_version, name) = (kind.api_version(), custom.family.name.clone());
        let schema = schema::custom(&api_version, &kind.kind);
        let storage = Storage { name, schema, strategy: kind.strategy.clone(), selectable_fields: Vec::new() };
        Self { kind, api_version, schema, storage, custom: Some(custom) }
    }

    pub fn list_kind(&self) -> String {
        self.custom.as_ref().map_or_else(|| format!("{}List", self.kind.kind), |custom| custom.list_kind.clone())
    }

    /// What to tell a client about every request for it.
    pub fn deprecation(&self) -> Option<&str> {
        self.kind.deprecation.or_else(|| self.custom.as_ref()?.deprecation.as_deref())
    }

    pub fn is_in(&self, group: &str, version: &str) -> bool {
        self.kind.group == group && self.kind.version == version
    }

    pub fn key(&self, namespace: &str, name: &str) -> Key {
        Key::new(&self.storage.name, namespace, name)
    }

    /// Names an object as most errors do: `deployments.apps "web"`.
    pub fn subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject { group: &self.kind.group, kind: &self.kind.plural, name }
    }

    /// Names an object as validation errors do: `Deployment.apps "web"`. What they judge is the stored form.
    pub fn kind_subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        let group = self.kind.view.map_or(self.kind.group.as_str(), |view| view.stored_group);
        Subject { group, kind: &self.kind.kind, name }
    }

    /// Reads an object that a webhook has handled as one of this resource. Unknown fields are dropped.
    pub fn read(&self, object: Value) -> Result<Box<dyn Object>> {
        Ok(self.decode_unpruned(codec::normalize(object, self.schema).map_err(ApiError::internal)?.value)?)
    }

    /// What an apply or admission has made of an object, with its defaults. As upstream, a custom one is pruned only
    /// on its way to the store, so validation sees its nulls.
    pub fn decode_unpruned(&self, mut normal: Value) -> serde_json::Result<Box<dyn Object>> {
        let Some(custom) = &self.custom else { return self.kind.strategy.decode(normal) };
        custom.version.fill_defaults(&mut normal)?;
        Ok(Box::new(Instance::new(normal)?))
    }

    /// An object of this resource, with its defaults, as the clients of an equivalent one see it.
    pub async fn convert(&self, server: &Server, mut object: Value, to: &Self) -> Result<Value> {
        if let Some((from, to)) = self.custom.as_ref().zip(to.custom.as_ref()) {
            from.family.convert(server, std::slice::from_mut(&mut object), &to.version).await?;
            return Ok(object);
        }
        Ok(serde_json::from_slice(&to.present(&self.storage.encode(&*self.read(object)?)?)?)?)
    }

    /// Stored JSON as this resource's clients see it. Unless the resource is a view, those are the same bytes.
    pub fn present(&self, stored: &Bytes) -> Result<Bytes> {
        let Some(view) = self.kind.view else { return Ok(stored.clone()) };
        Ok(codec::encode(&(view.from_stored)(self.storage.normal_value(stored)?), self.schema).into())
    }
}

impl Storage {
    /// Reads a stored object to look at it. The direct way fails on what only Go writes, such as a required time as null.
    pub fn load(&self, json: &[u8]) -> Result<Box<dyn Object>> {
        with_packed_entries(json, |json| {
            self.strategy.load(json).or_else(|_| Ok(self.strategy.decode(self.normal_value(json)?)?))
        })
    }

    /// Reads a stored object the way a request's is read, so that the two can be compared.
    pub fn decode(&self, stored: &Stored) -> Result<Box<dyn Object>> {
        if self.schema.open {
            return self.load(stored.json());
        }
        with_packed_entries(stored.json(), |json| Ok(self.strategy.decode(self.normal_value(json)?)?))
    }

    /// Encodes `object`, which must have a resourceVersion for the store to overwrite.
    pub fn draft(&self, object: &dyn Object, expires: Option<Timestamp>) -> Result<Draft> {
        Ok(Draft { encoded: Encoded::new(self.encode(object)?)?, attributes: self.attributes(object), expires })
    }

    /// `object` exactly as it is, for an answer that stores nothing.
    pub fn encode(&self, object: &dyn Object) -> Result<Bytes> {
        Ok(object.encode(self.schema)?.into())
    }

    fn normal_value(&self, json: &[u8]) -> Result<Value> {
        Ok(codec::decode(json, Format::Json, self.schema).map_err(ApiError::internal)?.value)
    }

    fn attributes(&self, object: &dyn Object) -> Attributes {
        let fields = self.selectable_fields.iter().zip(self.strategy.field_values(object));
        Attributes {
            labels: object.meta().labels.iter().flatten().collect(),
            fields: fields.filter(|(_, value)| !value.is_empty()).collect(),
        }
    }
}

fn with_packed_entries(json: &[u8], read: impl FnOnce(&[u8]) -> Result<Box<dyn Object>>) -> Result<Box<dyn Object>> {
    let (rest, entries) = packed::split(json);
    let mut object = read(&rest)?;
    object.meta_mut().managed_fields = entries;
    Ok(object)
}
