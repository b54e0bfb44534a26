//! Where a kind's objects are found, and which of them are wanted.

use std::borrow::Cow;

use coracle_api::Key;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// Whatever a name holds, it stays one path segment or one query value.
pub(super) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A kind's place in the API, known at compile time or found through discovery.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    /// `v1`, or a group and version such as `apps/v1`.
    pub api_version: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

impl Resource {
    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self { api_version: Cow::Borrowed(K::API_VERSION), plural: Cow::Borrowed(K::URL_PATH_SEGMENT) }
    }

    /// An empty `namespace` gives every namespace, or a cluster-scoped kind.
    pub fn collection_path(&self, namespace: &str) -> String {
        let Self { api_version, plural } = self;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!("/{root}/{api_version}/namespaces/{}/{plural}", utf8_percent_encode(namespace, ESCAPED)),
        }
    }

    pub fn object_path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(&key.namespace), utf8_percent_encode(&key.name, ESCAPED))
    }

    pub fn subresource_path(&self, key: &Key, subresource: &str) -> String {
        format!("{}/{subresource}", self.object_path(key))
    }
}

/// Narrows a list or a watch. Each part that is empty admits everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub namespace: String,
    pub labels: String,
    pub fields: String,
}

impl Filter {
    pub fn namespace(namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }

    /// Admits only the object `key`.
    pub fn named(key: &Key) -> Self {
        let name = key.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self { namespace: key.namespace.clone(), ..Self::fields(format!("metadata.name={name}")) }
    }

    pub fn fields(selector: impl Into<String>) -> Self {
        Self { fields: selector.into(), ..Self::default() }
    }
}

/// An object of any kind, with only its metadata.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartialObject {
    #[serde(default)]
    pub metadata: ObjectMeta,
}

impl k8s_openapi::Resource for PartialObject {
    const API_VERSION: &'static str = "meta.k8s.io/v1";
    const GROUP: &'static str = "meta.k8s.io";
    const KIND: &'static str = "PartialObjectMetadata";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "";
    type Scope = k8s_openapi::SubResourceScope;
}

impl k8s_openapi::Metadata for PartialObject {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let path = Resource::of::<Deployment>().object_path(&Key::new("team", "../a?b"));
        assert_eq!(path, "/apis/apps/v1/namespaces/team/deployments/..%2Fa%3Fb");
        assert_eq!(Resource::of::<Node>().subresource_path(&Key::cluster("n"), "status"), "/api/v1/nodes/n/status");
    }
}
