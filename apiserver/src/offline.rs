//! The steps of a create that need no cluster: decode, default, prepare and validate.
//! `coracle check` runs them on files.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use k8s_openapi::api::core::v1::Service;
use serde_json::Value;

pub use crate::admission::limit_range::fill_in as apply_limit_ranges;
use crate::codec::{self, DecodeError, Decoded, StrictError};
use crate::custom::Family;
use crate::kinds::service::families;
use crate::kinds::zero::{Text, fill};
use crate::kinds::{self, Object};
use crate::registry::{Registry, Resource};
pub use crate::rest::MAX_BODY_BYTES;
use crate::rest::{check_addressable, generate_name};
use crate::schema::Type;
use crate::validation::{self, FieldError};

/// The built-in kinds, and those that have been defined.
pub struct Kinds {
    /// By kind, and then by `apiVersion`.
    served: BTreeMap<String, BTreeMap<String, Served>>,
}

/// One kind in one version.
pub struct Served(Arc<Resource>);

/// What any cluster would make of an object.
#[derive(Default)]
pub struct Judgement {
    /// With its defaults and its namespace, in the version in which it is stored.
    pub object: Value,
    pub unknown_fields: Vec<String>,
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
}

impl Kinds {
    pub fn built_in() -> anyhow::Result<Self> {
        let mut kinds = Self { served: BTreeMap::new() };
        let registry = Registry::new(&kinds::built_in())?;
        registry.built_in().for_each(|resource| kinds.add(resource));
        Ok(kinds)
    }

    /// Adds the versions that a valid CustomResourceDefinition serves. As in a cluster, none hides a built-in kind.
    pub fn define(&mut self, mut definition: Value) -> serde_json::Result<()> {
        definition["metadata"]["resourceVersion"] = "1".into();
        let json = Bytes::from(serde_json::to_vec(&definition)?);
        let outline = serde_json::from_slice(&json)?;
        let rows = Family::new(&outline, &json).map(|(_, rows)| rows).unwrap_or_default();
        for (_, row) in outline.spec.versions.iter().zip(&rows).filter(|(version, _)| version.served) {
            if self.find(&row.api_version, &row.kind.kind).is_none_or(Served::is_custom) {
                self.add(row);
            }
        }
        Ok(())
    }

    fn add(&mut self, resource: &Arc<Resource>) {
        let versions = self.served.entry(resource.kind.kind.clone()).or_default();
        versions.insert(resource.api_version.clone(), Served(resource.clone()));
    }

    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Served> {
        self.served.get(kind)?.get(api_version)
    }

    /// Each `apiVersion` that has a kind of this name.
    pub fn versions(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.served.get(kind).into_iter().flat_map(BTreeMap::keys).map(String::as_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.served.keys().map(String::as_str)
    }
}

impl Served {
    pub fn is_namespaced(&self) -> bool {
        self.0.kind.namespaced
    }

    pub fn is_custom(&self) -> bool {
        self.0.custom.is_some()
    }

    pub fn schema(&self) -> &'static Type {
        self.0.schema
    }

    /// Judges `written` as a create in `namespace`. It fails if the object cannot be decoded.
    pub fn judge(&self, written: Value, namespace: &str) -> Result<Judgement, DecodeError> {
        let (resource, strategy) = (&self.0, &self.0.kind.strategy);
        if resource.kind.measured || resource.kind.answered {
            // Such an object is a reading or a question, which no create would store.
            return Ok(Judgement { object: written, ..Judgement::default() });
        }
        let unusable = |error: serde_json::Error| DecodeError::Json(error.to_string());
        let Decoded { mut value, strict_errors } = codec::normalize(written, resource.schema)?;
        let dropped = strict_errors.into_iter().map(|(StrictError::Unknown(path) | StrictError::Duplicate(path))| path);
        let unknown_fields =
            dropped.chain(resource.custom.iter().flat_map(|it| it.version.prune(&mut value))).collect();

        let mut object = strategy.decode(value).map_err(unusable)?;
        object.meta_mut().namespace = self.is_namespaced().then(|| namespace.to_owned());
        let defaulted = object.to_value().map_err(unusable)?;

        let metadata = object.meta_mut();
        // One that was exported from a cluster keeps its UID, to which a Job's selector refers.
        fill(&mut metadata.uid, uuid::Uuid::nil());
        metadata.name = metadata.name.take().or_else(|| metadata.generate_name.as_deref().map(generate_name));
        strategy.prepare_create(&mut *object);
        let mut errors = settle_families(&mut *object);
        if errors.is_empty() {
            errors = strategy.validate_create(&*object);
        }
        if errors.is_empty() {
            errors.extend(check_addressable(object.meta().name.text()));
        }

        let mut warnings = if errors.is_empty() { strategy.warnings(&*object, None) } else { Vec::new() };
        warnings.retain(|warning| !kinds::compatibility::is_own(warning));
        warnings.extend(resource.deprecation().map(str::to_owned));
        Ok(Judgement { object: defaulted, unknown_fields, errors, warnings })
    }
}

/// The part of allocation that holds wherever a Service goes, which may be a cluster with IPv6.
fn settle_families(object: &mut dyn Object) -> Vec<FieldError> {
    let Some(spec) = object.downcast_mut::<Service>().and_then(|service| service.spec.as_mut()) else {
        return Vec::new();
    };
    validation::collect(|at| {
        families::settle_anywhere(spec, None, at.child("spec"));
    })
}
