//! Names for kinds and objects that work without knowing their Rust types.

use std::borrow::Cow;
use std::fmt;

use coracle_api::{Key, ObjectExt};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};

use crate::client::{self, Resource};

/// A built-in API type.
pub trait Object: client::Object<Scope: Scope> {}

impl<K: client::Object<Scope: Scope>> Object for K {}

pub trait Scope {
    const NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const NAMESPACED: bool = false;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Kind {
    pub fn of<K: Object>() -> Self {
        Self {
            api_version: K::API_VERSION.into(),
            name: K::KIND.into(),
            plural: K::URL_PATH_SEGMENT.into(),
            namespaced: K::Scope::NAMESPACED,
        }
    }

    pub fn discovered(api_version: &str, resource: &APIResource) -> Self {
        Self {
            api_version: api_version.to_owned().into(),
            name: resource.kind.clone().into(),
            plural: resource.name.clone().into(),
            namespaced: resource.namespaced,
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// As `pods` or `jobs.batch`.
    pub fn qualified(&self) -> String {
        format!("{}.{}", self.plural, self.group()).trim_end_matches('.').to_owned()
    }

    /// Whether a reference means this kind. Every version of a kind holds the same objects.
    pub fn is(&self, api_version: &str, name: &str) -> bool {
        self.name == name && self.group() == group_of(api_version)
    }

    pub fn resource(&self) -> Resource {
        Resource { api_version: self.api_version.clone(), plural: self.plural.clone() }
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// One object, told apart by its UID from any other that has had or will have its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
}

impl Target {
    pub fn new(kind: Kind, object: &(impl ObjectExt + ?Sized)) -> Self {
        Self { kind, key: object.key(), uid: object.uid().to_owned() }
    }

    pub fn of<K: Object>(object: &K) -> Self {
        Self::new(Kind::of::<K>(), object)
    }

    pub fn path(&self) -> String {
        self.kind.resource().object_path(&self.key)
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.kind.api_version.to_string()),
            kind: Some(self.kind.name.to_string()),
            namespace: self.kind.namespaced.then(|| self.key.namespace.clone()),
            name: Some(self.key.name.clone()),
            uid: Some(self.uid.clone()),
            ..ObjectReference::default()
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.key)
    }
}
