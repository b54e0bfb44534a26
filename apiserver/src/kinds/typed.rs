//! The rules of a built-in kind, written against its own type, and the [`Strategy`] made from them.

use jiff::Timestamp;
use k8s_openapi::Metadata;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::parts::{self, Differs, Status};
use super::table::Printer;
use super::zero::Items;
use super::{Object, Part, Strategy, compatibility};
use crate::validation::syntax::{self, Rule};
use crate::validation::{self, Field, FieldError, metadata};

/// A field that selectors may name, and how to read it.
pub type Selectable<K> = (&'static str, fn(&K) -> String);

/// See [`Strategy`] for the methods' meanings. Metadata is validated for every kind and needs no rule here.
pub trait Rules: Object + Metadata<Ty = ObjectMeta> + DeserializeOwned {
    const NAMESPACED: bool = true;
    const NAME: Rule = syntax::dns_subdomain;
    const FINALIZERS_NEED_DOMAIN: bool = true;
    /// For a kind that nothing in Coracle acts on: what happens instead, which whoever creates one is told.
    const STORED_ONLY: Option<&'static str> = None;
    /// For a kind with a `status` subresource. It applies before the kind's own `prepare_*`.
    const STATUS: Option<Status<Self>> = None;
    /// Whether a write to the status may also change labels, annotations, finalizers and owners.
    const STATUS_WRITES_METADATA: bool = true;
    /// For a kind whose generation starts at 1: what advances it. It applies after the kind's own `prepare_update`.
    const GENERATION: Option<Differs<Self>> = None;
    const FIELDS: &'static [Selectable<Self>] = &[];
    const COLUMNS: &'static [Printer<Self>];

    /// Must be idempotent, and must fill in the structs that are always encoded, such as `resources: {}`,
    /// so that an object compares equal to its stored copy.
    fn set_defaults(&mut self) {}

    fn prepare_create(&mut self) {}

    fn prepare_update(&mut self, _part: Part, _old: &Self) {}

    fn validate(&self, _at: Field) {}

    fn validate_update(&self, _part: Part, _old: &Self, at: Field) {
        self.validate(at);
    }

    fn warnings(&self, _old: Option<&Self>) -> Vec<String> {
        Vec::new()
    }

    fn grace_period(&self, _requested: Option<i64>) -> Option<i64> {
        None
    }

    fn begin_deletion(&mut self) {}

    fn holds_deletion(&self) -> bool {
        false
    }

    fn scale(&self) -> Option<Scale> {
        None
    }

    fn set_replicas(&mut self, _replicas: i32) {}
}

/// The strategy of a built-in kind. Its fields are what may differ between two rows that share a type.
pub struct Typed<K> {
    /// Rewrites what a client sent before it is read as a `K`.
    pub translate: fn(&mut Value),
    /// Further checks of an object, given the one it replaces.
    pub validate_more: fn(&K, Option<&K>, Field),
}

impl<K> Default for Typed<K> {
    fn default() -> Self {
        Self { translate: |_| {}, validate_more: |_, _, _| {} }
    }
}

const FOREIGN: &str = "a strategy is given only the objects that it decoded";

impl<K: Rules> Typed<K> {
    fn own(object: &dyn Object) -> &K {
        object.downcast_ref().expect(FOREIGN)
    }

    fn own_mut(object: &mut dyn Object) -> &mut K {
        object.downcast_mut().expect(FOREIGN)
    }

    fn defaulted(mut object: K) -> Box<dyn Object> {
        object.set_defaults();
        Box::new(object)
    }

    fn validate_finalizers(meta: &ObjectMeta, at: Field) {
        if K::FINALIZERS_NEED_DOMAIN {
            for (at, name) in at.each("metadata.finalizers", meta.finalizers.items()) {
                at.follows(name, metadata::finalizer_has_domain);
            }
        }
    }
}

impl<K: Rules> Strategy for Typed<K> {
    fn decode(&self, mut value: Value) -> serde_json::Result<Box<dyn Object>> {
        (self.translate)(&mut value);
        serde_json::from_value(value).map(Self::defaulted)
    }

    fn load(&self, json: &[u8]) -> serde_json::Result<Box<dyn Object>> {
        // Defaulting again means that a default added in a later release never looks like a client's change.
        serde_json::from_slice(json).map(Self::defaulted)
    }

    fn prepare_create(&self, object: &mut dyn Object) {
        let object = Self::own_mut(object);
        if let Some(status) = K::STATUS {
            (status.reset)(object);
        }
        if K::GENERATION.is_some() {
            object.metadata_mut().generation = Some(1);
        }
        object.prepare_create();
    }

    fn prepare_update(&self, part: Part, object: &mut dyn Object, old: &dyn Object) {
        object.meta_mut().generation = old.meta().generation;
        // They already record this write, and must outlast a rule that restores all of the metadata.
        let entries = object.meta_mut().managed_fields.take();
        let (new, old) = (Self::own_mut(object), Self::own(old));
        if let Some(status) = K::STATUS {
            (status.keep_other)(part, new, old);
        }
        if !K::STATUS_WRITES_METADATA {
            parts::keep_metadata(part, new.metadata_mut(), old.metadata());
        }
        new.prepare_update(part, old);
        if part != Part::Status && K::GENERATION.is_some_and(|differs| differs(new, old)) {
            advance_generation(new.metadata_mut());
        }
        object.meta_mut().managed_fields = entries;
    }

    fn validate_create(&self, object: &dyn Object) -> Vec<FieldError> {
        validation::collect(|at| {
            metadata::validate(object.meta(), K::NAMESPACED, K::NAME, at.child("metadata"));
            Self::validate_finalizers(object.meta(), at);
            Self::own(object).validate(at);
            (self.validate_more)(Self::own(object), None, at);
        })
    }

    fn validate_update(&self, part: Part, object: &dyn Object, old: &dyn Object) -> Vec<FieldError> {
        validation::collect(|at| {
            metadata::validate_update(object.meta(), old.meta(), at.child("metadata"));
            Self::validate_finalizers(object.meta(), at);
            Self::own(object).validate_update(part, Self::own(old), at);
            (self.validate_more)(Self::own(object), Some(Self::own(old)), at);
        })
    }

    fn warnings(&self, object: &dyn Object, old: Option<&dyn Object>) -> Vec<String> {
        let mut warnings = Self::own(object).warnings(old.map(Self::own));
        warnings.extend(
            K::STORED_ONLY.filter(|_| old.is_none()).map(|instead| compatibility::kind_warning(K::KIND, instead)),
        );
        warnings
    }

    fn grace_period(&self, object: &dyn Object, requested: Option<i64>) -> Option<i64> {
        Self::own(object).grace_period(requested)
    }

    fn begin_deletion(&self, object: &mut dyn Object) {
        Self::own_mut(object).begin_deletion();
    }

    fn holds_deletion(&self, object: &dyn Object) -> bool {
        Self::own(object).holds_deletion()
    }

    fn field_values(&self, object: &dyn Object) -> Vec<String> {
        K::FIELDS.iter().map(|(_, read)| read(Self::own(object))).collect()
    }

    fn cells(&self, object: &dyn Object, now: Timestamp) -> Vec<Value> {
        K::COLUMNS.iter().map(|column| (column.cell)(Self::own(object), now)).collect()
    }

    fn scale(&self, object: &dyn Object) -> Option<Scale> {
        Self::own(object).scale()
    }

    fn set_replicas(&self, object: &mut dyn Object, replicas: i32) {
        Self::own_mut(object).set_replicas(replicas);
    }
}

pub fn advance_generation(meta: &mut ObjectMeta) {
    meta.generation = Some(meta.generation.unwrap_or(0).saturating_add(1));
}
