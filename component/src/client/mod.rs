//! The API client: typed verbs over kube's transport, with each write's reason in a header.
//!
//! Nothing is retried here. Only the caller knows whether a write may safely be made twice. The exception is a
//! request whose account's token was refused, or that reached no server, which can have done nothing.

mod account;
mod connect;
mod error;
mod request;
mod resource;
mod servers;

use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use http::{HeaderValue, Method};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ListMeta, ObjectMeta, Preconditions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use account::Account;
pub use connect::ConnectOptions;
pub use error::Error;
pub use request::{Patch, Request};
pub use resource::{Filter, PartialObject, Resource};
use servers::Servers;

/// Each request in flight holds a connection, so a burst waits here rather than opening thousands.
const MOST_IN_FLIGHT: usize = 64;

/// What an object can be read as. It need not keep everything.
pub trait Readable: k8s_openapi::Metadata<Ty = ObjectMeta> + DeserializeOwned + Send + Sync + 'static {}

impl<K: k8s_openapi::Metadata<Ty = ObjectMeta> + DeserializeOwned + Send + Sync + 'static> Readable for K {}

/// Any of k8s-openapi's types that has metadata.
pub trait Object: Readable + Serialize + Clone {}

impl<K: Readable + Serialize + Clone> Object for K {}

#[derive(Debug, Deserialize)]
pub struct List<K> {
    #[serde(default)]
    pub metadata: ListMeta,
    /// Go writes an empty list as null.
    #[serde(default = "Vec::new", deserialize_with = "null_as_empty", bound = "K: Deserialize<'de>")]
    pub items: Vec<K>,
}

fn null_as_empty<'de, D: serde::Deserializer<'de>, K: Deserialize<'de>>(from: D) -> Result<Vec<K>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Client {
    transport: Servers,
    /// Connections without the kubeconfig's credentials, since a server prefers a certificate to any token.
    anonymous: Servers,
    account: Option<Arc<Account>>,
    in_flight: Arc<Semaphore>,
    reason: Option<HeaderValue>,
    server: Arc<str>,
    authorities: Arc<str>,
    /// For a leader, the moment from which it may start no write unless it has renewed its lease.
    mandate: Option<watch::Receiver<Instant>>,
}

impl Client {
    /// Any tower service can stand behind a `kube::Client`, an in-process router included.
    pub fn new(transport: kube::Client) -> Self {
        Self::of(Servers::new([transport].into()))
    }

    fn of(transport: Servers) -> Self {
        Self {
            anonymous: transport.clone(),
            account: None,
            transport,
            in_flight: Arc::new(Semaphore::new(MOST_IN_FLIGHT)),
            reason: None,
            server: "".into(),
            authorities: "".into(),
            mandate: None,
        }
    }

    /// A client whose requests say why they are made.
    #[must_use]
    pub fn because(&self, reason: &str) -> Self {
        Self { reason: Some(request::header_text(reason)), ..self.clone() }
    }

    /// The apiserver's URL, as the kubeconfig gives it.
    pub(crate) fn server(&self) -> &str {
        &self.server
    }

    /// That of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.transport.default_namespace()
    }

    /// What the kubeconfig checks the apiserver's certificate against, in PEM.
    pub fn authorities(&self) -> &str {
        &self.authorities
    }

    /// A client whose writes wait while `mandate` is in the past, and fail once its sender is gone.
    pub(crate) fn writing_until(self, mandate: watch::Receiver<Instant>) -> Self {
        Self { mandate: Some(mandate), ..self }
    }

    /// Any request, for what the verbs below do not cover. `Resource` makes the paths.
    pub fn request(&self, method: Method, path: String) -> Request<'_> {
        Request::new(self, method, path)
    }

    /// Reads from the server, not from a cache.
    pub async fn get<K: Object>(&self, key: &Key) -> Result<Option<K>, Error> {
        self.request(Method::GET, Resource::of::<K>().object_path(key)).send_optional().await
    }

    pub async fn list<K: Object>(&self, filter: &Filter) -> Result<List<K>, Error> {
        self.request(Method::GET, Resource::of::<K>().collection_path(&filter.namespace)).selecting(filter).send().await
    }

    pub async fn create<K: Object>(&self, object: &K) -> Result<K, Error> {
        self.request(Method::POST, Resource::of::<K>().collection_path(object.namespace())).json(object).send().await
    }

    /// Fails with a conflict unless the object's resourceVersion is still the stored one.
    pub async fn update<K: Object>(&self, object: &K) -> Result<K, Error> {
        self.request(Method::PUT, Resource::of::<K>().object_path(&object.key())).json(object).send().await
    }

    pub async fn update_status<K: Object>(&self, object: &K) -> Result<K, Error> {
        let path = Resource::of::<K>().subresource_path(&object.key(), "status");
        self.request(Method::PUT, path).json(object).send().await
    }

    pub async fn patch<K: Object>(&self, key: &Key, patch: &Patch) -> Result<K, Error> {
        self.request(Method::PATCH, Resource::of::<K>().object_path(key)).patch(patch).send().await
    }

    pub async fn patch_status<K: Object>(&self, key: &Key, patch: &Patch) -> Result<K, Error> {
        self.request(Method::PATCH, Resource::of::<K>().subresource_path(key, "status")).patch(patch).send().await
    }

    pub async fn delete<K: Object>(&self, key: &Key, options: &DeleteOptions) -> Result<(), Error> {
        self.request(Method::DELETE, Resource::of::<K>().object_path(key)).json(options).send_ignoring_reply().await
    }
}

/// Options that delete the object with this UID, and not a later one of the same name.
pub fn only_uid(uid: &str) -> DeleteOptions {
    let preconditions = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
    DeleteOptions { preconditions: Some(preconditions), ..DeleteOptions::default() }
}
