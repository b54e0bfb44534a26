//! The namespace that a benchmark works in, and waiting for what happens there.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use coracle_api::{Key, ObjectExt, json};
use coracle_component::client::{Client, Error, Filter, List, PartialObject, Patch, Resource};
use coracle_component::informer::Informer;
use http::Method;
use k8s_openapi::api::core::v1::{Namespace, Node, ServiceAccount};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::AsyncBufReadExt;

/// On the nodes that a benchmark makes up, with its namespace as the value.
pub const NODE_LABEL: &str = "bench.coracle.dev/namespace";
const PATIENCE: Duration = Duration::from_secs(1800);

pub struct Site {
    pub client: Client,
    pub namespace: String,
}

/// A change, with no more of its object than `T` names.
#[derive(Deserialize)]
pub struct Change<T> {
    #[serde(rename = "type")]
    pub kind: String,
    pub object: T,
}

impl Site {
    pub async fn open(kubeconfig: Option<&Path>) -> Result<Self> {
        let client = Client::from_context(kubeconfig, None, "coracle-bench").await?;
        let wanted: Namespace = serde_json::from_value(json!({"metadata": {"generateName": "bench-"}}))?;
        let namespace = client.create(&wanted).await.context("cannot create a namespace")?.name().to_owned();
        let accounts = Informer::<ServiceAccount>::start(&client, Filter::named(&Key::new(&namespace, "default")));
        until(&accounts, "the default ServiceAccount", || !accounts.list().is_empty()).await?;
        Ok(Self { client, namespace })
    }

    /// Deletes everything that the benchmark made, and waits until it is gone.
    pub async fn close(self) -> Result<()> {
        let (key, own_nodes) = (Key::cluster(&self.namespace), format!("{NODE_LABEL}={}", self.namespace));
        let namespaces = Informer::<Namespace>::start(&self.client, Filter::named(&key));
        namespaces.synced().await;
        let nodes = self.client.request(Method::DELETE, Resource::of::<Node>().collection_path(""));
        nodes.query("labelSelector", &own_nodes).send_ignoring_reply().await?;
        self.client.delete::<Namespace>(&key, &Default::default()).await?;
        until(&namespaces, "the namespace to go", || namespaces.list().is_empty()).await
    }

    pub fn collection<K: k8s_openapi::Resource>(&self) -> String {
        Resource::of::<K>().collection_path(&self.namespace)
    }

    pub fn path<K: k8s_openapi::Resource>(&self, name: &str) -> String {
        Resource::of::<K>().object_path(&Key::new(&self.namespace, name))
    }

    pub async fn create<K: k8s_openapi::Resource>(&self, object: &Value) -> Result<(), Error> {
        self.client.request(Method::POST, self.collection::<K>()).json(object).send_ignoring_reply().await
    }

    pub async fn patch<K: k8s_openapi::Resource>(&self, name: &str, patch: Value) -> Result<(), Error> {
        let request = self.client.request(Method::PATCH, self.path::<K>(name));
        request.patch(&Patch::Merge(patch)).send_ignoring_reply().await
    }

    /// A `GET` or a `DELETE`.
    pub async fn call(&self, method: Method, path: String) -> Result<(), Error> {
        self.client.request(method, path).send_ignoring_reply().await
    }

    /// The cluster's present revision.
    pub async fn revision<K: k8s_openapi::Resource>(&self) -> Result<String> {
        let first = self.client.request(Method::GET, self.collection::<K>()).query("limit", "1");
        first.send::<List<PartialObject>>().await?.metadata.resource_version.context("a list has no resourceVersion")
    }

    /// The time from `action` until a watch of `K` has shown `count` different objects that `arrived` names.
    pub async fn time_until<K: k8s_openapi::Resource, T: DeserializeOwned>(
        &self,
        action: impl Future<Output = Result<(), Error>>,
        count: usize,
        arrived: impl Fn(Change<T>) -> Option<String>,
    ) -> Result<Duration> {
        let watch = async |revision: &str| {
            let request = self.client.request(Method::GET, self.collection::<K>()).query("watch", "true");
            request.query("resourceVersion", revision).stream().await.map(AsyncBufReadExt::lines)
        };
        let mut revision = self.revision::<K>().await?;
        let mut lines = watch(&revision).await?;
        let (began, mut seen) = (Instant::now(), HashSet::new());
        action.await?;
        while seen.len() < count {
            let Ok(line) = tokio::time::timeout(PATIENCE.saturating_sub(began.elapsed()), lines.next_line()).await
            else {
                bail!("gave up when {} of {count} {} had got there", seen.len(), K::URL_PATH_SEGMENT);
            };
            // Upstream ends a watch that falls a little behind.
            let Some(line) = line? else {
                lines = watch(&revision).await?;
                continue;
            };
            let unusable = || format!("the watch sent {line}");
            revision =
                json::read(line.as_bytes(), &["object", "metadata", "resourceVersion"]).with_context(unusable)?;
            seen.extend(arrived(serde_json::from_str(&line).with_context(unusable)?));
        }
        Ok(began.elapsed())
    }
}

/// Waits until `holds`, which is asked again after each change to `objects`.
pub async fn until<K: coracle_component::client::Object>(
    objects: &Informer<K>,
    what: &str,
    holds: impl Fn() -> bool,
) -> Result<()> {
    let wait = async {
        objects.synced().await;
        while let (revision, false) = (objects.revision(), holds()) {
            objects.reached(revision + 1).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.with_context(|| format!("gave up waiting for {what}"))
}
