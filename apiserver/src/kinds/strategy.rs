//! What the request path asks of a kind, in the order in which it asks.

use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v1::Scale;
use serde_json::Value;

use super::Object;
use crate::validation::FieldError;

/// The part of an object that an update may change, which the URL decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Everything that has no subresource of its own.
    Main,
    Status,
    /// A namespace's `spec.finalizers`.
    Finalizers,
    /// A pod's `spec.ephemeralContainers`.
    EphemeralContainers,
    /// The `resources` of a pod's containers.
    Resize,
    /// A CertificateSigningRequest's `status.conditions`.
    Approval,
}

/// Every object given to a strategy must have come from its own `decode` or `load`.
///
/// The caller owns the identity and life cycle in the metadata: the namespace, generated name, UID,
/// resourceVersion, creationTimestamp and both deletion fields are in place before `prepare_*`.
/// The strategy owns the generation.
pub trait Strategy: Send + Sync {
    /// Builds an object from what a client sent, once normalised, and fills in its defaults.
    fn decode(&self, value: Value) -> serde_json::Result<Box<dyn Object>>;

    /// Reads an object from the JSON in the store.
    fn load(&self, json: &[u8]) -> serde_json::Result<Box<dyn Object>>;

    /// Clears what a client may not set, and sets what the server owns.
    fn prepare_create(&self, object: &mut dyn Object);

    /// Restores from `old` whatever lies outside `part`, and advances the generation if the spec changed.
    fn prepare_update(&self, part: Part, object: &mut dyn Object, old: &dyn Object);

    /// Everything that is wrong with a new object, its metadata included.
    fn validate_create(&self, object: &dyn Object) -> Vec<FieldError>;

    /// Everything that is wrong with a change, its metadata included.
    fn validate_update(&self, part: Part, object: &dyn Object, old: &dyn Object) -> Vec<FieldError>;

    /// What to tell the client about a valid create (no `old`) or update of [`Part::Main`].
    fn warnings(&self, object: &dyn Object, old: Option<&dyn Object>) -> Vec<String>;

    /// The seconds that a delete leaves the object to stop, or `None` if its kind is never deleted gracefully.
    fn grace_period(&self, object: &dyn Object, requested: Option<i64>) -> Option<i64>;

    /// Records in the object what follows from the deletionTimestamp that it has just been given.
    fn begin_deletion(&self, object: &mut dyn Object);

    /// Whether something other than `metadata.finalizers` and a grace period keeps a deleted object in the store.
    fn holds_deletion(&self, object: &dyn Object) -> bool;

    /// The value of each of the row's selectable fields.
    fn field_values(&self, object: &dyn Object) -> Vec<String>;

    /// The cell under each of the row's columns.
    fn cells(&self, object: &dyn Object, now: Timestamp) -> Vec<Value>;

    /// The object's `scale` subresource, if its kind has one.
    fn scale(&self, object: &dyn Object) -> Option<Scale>;

    /// Applies a write to the `scale` subresource; an update of [`Part::Main`] follows.
    fn set_replicas(&self, object: &mut dyn Object, replicas: i32);
}
