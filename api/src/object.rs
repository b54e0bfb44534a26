//! Any object's metadata, with the `Option`s unwrapped.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

static NONE: BTreeMap<String, String> = BTreeMap::new();

/// Names an object within its kind. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    /// The key of the object that has this metadata.
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// Reads metadata the way Go does: what is absent is empty or zero.
pub trait ObjectExt {
    fn object_meta(&self) -> &ObjectMeta;

    fn name(&self) -> &str {
        self.object_meta().name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.object_meta().namespace.as_deref().unwrap_or_default()
    }

    fn key(&self) -> Key {
        Key::of(self.object_meta())
    }

    fn uid(&self) -> &str {
        self.object_meta().uid.as_deref().unwrap_or_default()
    }

    /// The resourceVersion as a number, which orders the writes to one kind.
    fn revision(&self) -> u64 {
        self.object_meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
    }

    fn generation(&self) -> i64 {
        self.object_meta().generation.unwrap_or(0)
    }

    fn created(&self) -> Timestamp {
        self.object_meta().creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }

    fn labels(&self) -> &BTreeMap<String, String> {
        self.object_meta().labels.as_ref().unwrap_or(&NONE)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn annotations(&self) -> &BTreeMap<String, String> {
        self.object_meta().annotations.as_ref().unwrap_or(&NONE)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn finalizers(&self) -> &[String] {
        self.object_meta().finalizers.as_deref().unwrap_or_default()
    }

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers().iter().any(|held| held == finalizer)
    }

    /// Whether deletion has been asked for and the object still waits on a finalizer or a grace period.
    fn is_terminating(&self) -> bool {
        self.object_meta().deletion_timestamp.is_some()
    }

    fn owners(&self) -> &[OwnerReference] {
        self.object_meta().owner_references.as_deref().unwrap_or_default()
    }

    /// The one owner that manages this object, if any does.
    fn controller(&self) -> Option<&OwnerReference> {
        self.owners().iter().find(|owner| owner.controller == Some(true))
    }
}

impl<K: Metadata<Ty = ObjectMeta>> ObjectExt for K {
    fn object_meta(&self) -> &ObjectMeta {
        self.metadata()
    }
}
