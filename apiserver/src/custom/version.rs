//! One version of a custom resource, and the [`Strategy`] that its schema and subresources make.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v1::{Scale, ScaleSpec, ScaleStatus};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceSubresourceScale;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::Instance;
use super::columns::Columns;
use super::schema::{self, Node, Patterns};
use crate::cel::rules::Rules;
use crate::kinds::definition::{self, Definition};
use crate::kinds::zero::{Items, Text};
use crate::kinds::{Object, Part, Strategy};
use crate::validation::{self, Field, FieldError, metadata, syntax};

pub struct Version {
    pub api_version: String,
    pub kind: String,
    pub has_status: bool,
    pub scale: Option<CustomResourceSubresourceScale>,
    pub columns: Columns,
    namespaced: bool,
    /// The JSON that holds the schema: a part of the stored definition, which is parsed when it is first needed.
    source: Bytes,
    schema: OnceLock<Value>,
    patterns: Patterns,
    rules: OnceLock<Rules>,
    /// Whether an update has ever kept a value that breaks a rule. Until then, rules have no warnings to give.
    has_ratcheted: AtomicBool,
}

impl Version {
    pub fn new<S>(definition: &Definition<S>, kind: &str, version: &definition::Version<S>, source: Bytes) -> Self {
        let subresources = version.subresources.clone().unwrap_or_default();
        Self {
            api_version: format!("{}/{}", definition.spec.group, version.name),
            kind: kind.to_owned(),
            has_status: subresources.status.is_some(),
            scale: subresources.scale,
            columns: Columns::new(&version.additional_printer_columns),
            namespaced: definition.is_namespaced(),
            source,
            schema: OnceLock::new(),
            patterns: Patterns::default(),
            rules: OnceLock::new(),
            has_ratcheted: AtomicBool::default(),
        }
    }

    /// Its `openAPIV3Schema`.
    pub fn schema(&self) -> &Value {
        self.schema.get_or_init(|| self.read_schema())
    }

    /// The same, without keeping it in memory.
    pub fn read_schema(&self) -> Value {
        let mut holder: Value = serde_json::from_slice(&self.source).unwrap_or_default();
        holder.get_mut("openAPIV3Schema").map(Value::take).unwrap_or_default()
    }

    /// Drops what the schema does not know from a whole object, and names it.
    pub fn prune(&self, object: &mut Value) -> Vec<String> {
        schema::prune(Node(self.schema()), object, true)
    }

    /// Prunes a whole object, and fills in its defaults.
    pub fn coerce(&self, object: &mut Value) -> serde_json::Result<()> {
        self.prune(object);
        self.fill_defaults(object)
    }

    pub fn fill_defaults(&self, object: &mut Value) -> serde_json::Result<()> {
        schema::fill_defaults(Node(self.schema()), object).map_err(serde::de::Error::custom)
    }

    fn rules(&self) -> &Rules {
        self.rules.get_or_init(|| Rules::new(self.schema()))
    }

    fn validate(&self, part: Part, object: &Instance, old: Option<&Instance>) -> Vec<FieldError> {
        let (schema, whole, old_whole) = (Node(self.schema()), object.whole(), old.map(Instance::whole));
        let identity = [("kind", &self.kind), ("apiVersion", &self.api_version)];
        if let Some((field, wanted)) = identity.into_iter().find(|(field, wanted)| whole[field] != **wanted) {
            return vec![FieldError::invalid(field, &whole[field], format!("must be {wanted}"))];
        }
        let value_errors = match (part, schema.field("status").zip(whole.get("status"))) {
            (Part::Status, None) => Vec::new(),
            (Part::Status, Some((schema, status))) => {
                schema::check_values(schema, &self.patterns, "status", status, old.and_then(|old| old.at("status")))
            }
            _ => schema::check_values(schema, &self.patterns, "", &whole, old_whole.as_ref()),
        };
        let mut errors = validation::collect(|at| {
            match old {
                None => {
                    metadata::validate(&object.metadata, self.namespaced, syntax::dns_subdomain, at.child("metadata"))
                }
                Some(old) => metadata::validate_update(&object.metadata, &old.metadata, at.child("metadata")),
            }
            value_errors.into_iter().for_each(|error| at.report(|| error));
            self.validate_scale(part, object, at);
            if part == Part::Main {
                schema::check_embedded(schema, &whole, at);
            }
            // An object that had repetitions before its lists were given a type may keep them.
            let repetitions = |value| validation::collect(|at| schema::check_lists(schema, value, at));
            let found = repetitions(&whole);
            if !found.is_empty() && old_whole.as_ref().is_none_or(|old| repetitions(old).is_empty()) {
                found.into_iter().for_each(|error| at.report(|| error));
            }
        });
        if !self.rules().validate(&whole, old_whole.as_ref(), &mut errors).is_empty() {
            self.has_ratcheted.store(true, Ordering::Relaxed);
        }
        errors
    }

    fn validate_scale(&self, part: Part, object: &Instance, at: Field) {
        let Some(scale) = &self.scale else { return };
        let desired = Some(&scale.spec_replicas_path).filter(|_| part == Part::Main);
        for path in desired.into_iter().chain([&scale.status_replicas_path]) {
            match object.at(path).map(|value| (value, value.as_i64())) {
                Some((value, None)) => {
                    at.child(path).invalid(0, format!("{path} accessor error: {value} is not an integer"))
                }
                Some((value, Some(..0))) => at.child(path).invalid(value, "should be a non-negative integer"),
                Some((value, Some(count))) if count > i32::MAX.into() => {
                    at.child(path).invalid(value, format!("should be less than or equal to {}", i32::MAX));
                }
                _ => {}
            }
        }
        if let Some(path) = scale.label_selector_path.as_ref().filter(|path| !path.is_empty())
            && let Some(value) = object.at(path).filter(|value| !value.is_string())
        {
            at.child(path).invalid("", format!("{path} accessor error: {value} is not a string"));
        }
    }
}

const FOREIGN: &str = "a strategy is given only the objects that it decoded";

fn own(object: &dyn Object) -> &Instance {
    object.downcast_ref().expect(FOREIGN)
}

fn own_mut(object: &mut dyn Object) -> &mut Instance {
    object.downcast_mut().expect(FOREIGN)
}

impl Strategy for Version {
    fn decode(&self, mut value: Value) -> serde_json::Result<Box<dyn Object>> {
        self.coerce(&mut value)?;
        Ok(Box::new(Instance::new(value)?))
    }

    /// With no defaults: those of the stored version apply, and have been filled in on the way from the store.
    fn load(&self, json: &[u8]) -> serde_json::Result<Box<dyn Object>> {
        Ok(Box::new(Instance::new(serde_json::from_slice(json)?)?))
    }

    fn prepare_create(&self, object: &mut dyn Object) {
        let object = own_mut(object);
        object.metadata.generation = Some(1);
        if self.has_status {
            object.set("status", None);
        }
    }

    fn prepare_update(&self, part: Part, object: &mut dyn Object, old: &dyn Object) {
        let (object, old) = (own_mut(object), own(old));
        if part == Part::Status {
            let (status, managed_fields) = (object.at("status").cloned(), object.metadata.managed_fields.take());
            object.clone_from(old);
            object.metadata.managed_fields = managed_fields;
            return object.set("status", status);
        }
        if self.has_status {
            object.set("status", old.at("status").cloned());
        }
        let step = i64::from(object.content != old.content);
        object.metadata.generation = Some(old.metadata.generation.unwrap_or(0).saturating_add(step));
    }

    fn validate_create(&self, object: &dyn Object) -> Vec<FieldError> {
        self.validate(Part::Main, own(object), None)
    }

    fn validate_update(&self, part: Part, object: &dyn Object, old: &dyn Object) -> Vec<FieldError> {
        self.validate(part, own(object), Some(own(old)))
    }

    fn warnings(&self, object: &dyn Object, old: Option<&dyn Object>) -> Vec<String> {
        let is_new = |name: &&String| old.is_none_or(|old| !old.meta().finalizers.items().contains(name));
        let bare =
            object.meta().finalizers.items().iter().filter(|name| !metadata::finalizer_has_domain(name).is_empty());
        let advise = |name: &String| {
            let path = if name.contains('.') { " including a path (/)" } else { "" };
            format!(
                "metadata.finalizers: {name:?}: prefer a domain-qualified finalizer name{path} to avoid accidental \
                 conflicts with other finalizer writers"
            )
        };
        let kept = old.filter(|_| self.has_ratcheted.load(Ordering::Relaxed));
        let kept =
            kept.map(|old| self.rules().validate(&own(object).whole(), Some(&own(old).whole()), &mut Vec::new()));
        bare.take(100).filter(is_new).map(advise).chain(kept.into_iter().flatten()).collect()
    }

    fn grace_period(&self, _: &dyn Object, _: Option<i64>) -> Option<i64> {
        None
    }

    fn begin_deletion(&self, _: &mut dyn Object) {}

    fn holds_deletion(&self, _: &dyn Object) -> bool {
        false
    }

    /// None is kept in the store, since a definition may change them at any time. See `rest::lens`.
    fn field_values(&self, _: &dyn Object) -> Vec<String> {
        Vec::new()
    }

    fn cells(&self, object: &dyn Object, now: Timestamp) -> Vec<Value> {
        self.columns.cells(&own(object).whole(), now)
    }

    fn scale(&self, object: &dyn Object) -> Option<Scale> {
        let (paths, object) = (self.scale.as_ref()?, own(object));
        let count = |path| i32::try_from(object.at(path)?.as_i64()?).ok();
        let ObjectMeta { name, namespace, uid, resource_version, creation_timestamp, .. } = object.metadata.clone();
        Some(Scale {
            metadata: ObjectMeta { name, namespace, uid, resource_version, creation_timestamp, ..Default::default() },
            spec: Some(ScaleSpec { replicas: count(&paths.spec_replicas_path) }),
            status: Some(ScaleStatus {
                replicas: count(&paths.status_replicas_path).unwrap_or(0),
                selector: object.at(paths.label_selector_path.text()).and_then(Value::as_str).map(String::from),
            }),
        })
    }

    fn set_replicas(&self, object: &mut dyn Object, replicas: i32) {
        if let Some(paths) = &self.scale {
            own_mut(object).set(&paths.spec_replicas_path, Some(replicas.into()));
        }
    }
}
