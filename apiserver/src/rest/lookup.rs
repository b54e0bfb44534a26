//! The stored objects that bear on a request for another.

use k8s_openapi::api::core::v1::{LimitRange, Node, ServiceAccount};
use k8s_openapi::api::networking::v1::IngressClass;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;
use serde::de::DeserializeOwned;

use crate::admission::Lookup;
use crate::server::Server;
use crate::store::{Filter, Key, Stored};

const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";

impl Server {
    /// `namespace` is empty for a kind outside namespaces.
    pub fn read_all<K: DeserializeOwned>(&self, resource: &str, namespace: &str) -> Vec<K> {
        self.select(resource, &Filter::namespace(namespace))
    }

    pub fn select<K: DeserializeOwned>(&self, resource: &str, filter: &Filter) -> Vec<K> {
        self.store.snapshot(resource).select(filter, None).filter_map(|stored| decode(stored)).collect()
    }

    pub fn read<K: DeserializeOwned>(&self, key: &Key) -> Option<K> {
        decode(&*self.store.get(key)?)
    }
}

impl Lookup for Server {
    fn ingress_classes(&self) -> Vec<IngressClass> {
        self.read_all("ingressclasses.networking.k8s.io", "")
    }

    fn runtime_class(&self, name: &str) -> Option<RuntimeClass> {
        self.read(&Key::new("runtimeclasses.node.k8s.io", "", name))
    }

    fn storage_classes(&self) -> Vec<StorageClass> {
        self.read_all("storageclasses.storage.k8s.io", "")
    }

    fn service_account(&self, namespace: &str, name: &str) -> Option<ServiceAccount> {
        self.read(&Key::new("serviceaccounts", namespace, name))
    }

    fn limit_ranges(&self, namespace: &str) -> Vec<LimitRange> {
        self.read_all("limitranges", namespace)
    }

    fn node(&self, name: &str) -> Option<Node> {
        self.read(&Key::new("nodes", "", name))
    }

    fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        self.read(&Key::new(PRIORITY_CLASSES, "", name))
    }

    fn priority_classes(&self) -> Vec<PriorityClass> {
        self.read_all(PRIORITY_CLASSES, "")
    }
}

fn decode<K: DeserializeOwned>(stored: &Stored) -> Option<K> {
    let object = serde_json::from_slice(&coracle_api::managed_fields::without(stored.json()));
    object.inspect_err(|error| tracing::error!(%error, key = %stored.key, "cannot read a stored object")).ok()
}
