//! Reads of `metrics.k8s.io`. The store says which nodes or pods are meant, and their kubelets what they use.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use bytes::Bytes;
use coracle_api::usage::Summary;
use coracle_api::{NodeExt, ObjectExt, condition, time};
use futures::{StreamExt, stream};
use http::HeaderMap;
use jiff::Timestamp;
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use serde::{Deserialize, Serialize};

use super::Call;
use crate::error::{ApiError, Result, Subject};
use crate::store::{Key, Stored};

/// A kubelet that has not been asked of late spends a second of this on measuring.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_CALLS: usize = 256;

impl Call {
    pub(super) async fn get_usage(&self) -> Result<Response> {
        let (kind, name) = (&self.target.resource.kind, &self.target.name);
        let stored = self.server.store.get(&Key::new(&kind.plural, &self.target.namespace, name));
        let stored = stored.ok_or_else(|| ApiError::not_found(Subject::core(&kind.plural, name)))?;
        let measured = self.measure(&[stored]).await?.pop().ok_or_else(|| {
            let name = if kind.namespaced { &format!("{}/{name}", self.target.namespace) } else { name };
            ApiError::not_found(Subject { group: &kind.group, kind: &kind.singular, name })
        })?;
        self.renderer.object(&measured)
    }

    pub(super) async fn list_usage(&self) -> Result<Response> {
        let (filter, snapshot) = (self.filter()?, self.server.store.snapshot(&self.target.resource.kind.plural));
        let selected: Vec<_> = snapshot.select(&filter, None).cloned().collect();
        self.renderer.list(&ListMeta::default(), self.measure(&selected).await?)
    }

    /// The metrics of those of these nodes or pods that have any, in the same order.
    async fn measure(&self, subjects: &[Arc<Stored>]) -> Result<Vec<Bytes>> {
        let are_pods = self.target.resource.kind.namespaced;
        let host =
            |subject: &Stored| subject.field(if are_pods { "spec.nodeName" } else { "metadata.name" }).to_owned();
        let hosts: BTreeSet<_> = subjects.iter().map(|subject| host(subject)).collect();
        let calls = stream::iter(hosts).map(|host| self.ask(host)).buffer_unordered(MOST_CALLS);
        let answers: Vec<_> = calls.collect().await;

        let (mut nodes, mut pods) = (HashMap::new(), HashMap::new());
        for (host, summary) in answers.into_iter().flatten() {
            // A pod's predecessor of the same name may still be stopping on another node.
            pods.extend(summary.pods.into_iter().map(|pod| ((host.clone(), pod.key()), pod)));
            nodes.insert(host, summary.node);
        }
        let present = |subject: &Arc<Stored>| {
            if are_pods {
                let key = coracle_api::Key::new(subject.key.namespace(), subject.key.name());
                Some(encode(pods.remove(&(host(subject), key))?, subject))
            } else {
                Some(encode(nodes.remove(subject.key.name())?, subject))
            }
        };
        subjects.iter().filter_map(present).collect()
    }

    /// None if the node's kubelet does not answer, which must not cost the client what the others say.
    async fn ask(&self, name: String) -> Option<(String, Summary)> {
        let node = self.node(&name).ok()?;
        if condition::find(node.conditions(), "Ready").is_none_or(|ready| ready.status == "Unknown") {
            return None;
        }
        let call = async {
            let answer = self.server.kubelets.get(&node, &["usage", &name], &[], HeaderMap::new()).await?;
            answer.error_for_status().map_err(ApiError::internal)?.json().await.map_err(ApiError::internal)
        };
        match tokio::time::timeout(PATIENCE, call).await.unwrap_or_else(|late| Err(ApiError::timeout(late))) {
            Ok(summary) => Some((name, summary)),
            Err(error) => {
                tracing::debug!("leaving out the usage of {name}: {error}");
                None
            }
        }
    }
}

/// `metrics` as JSON, with the labels of its `subject`.
fn encode<K: Metadata<Ty = ObjectMeta> + Serialize>(mut metrics: K, subject: &Stored) -> Result<Bytes> {
    #[derive(Deserialize)]
    struct Outline {
        metadata: ObjectMeta,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Whole<K> {
        kind: &'static str,
        api_version: &'static str,
        #[serde(flatten)]
        metrics: K,
    }
    let metadata = metrics.metadata_mut();
    metadata.labels = serde_json::from_slice::<Outline>(subject.json())?.metadata.labels;
    metadata.creation_timestamp = Some(time::stamp(Timestamp::now()));
    Ok(serde_json::to_vec(&Whole { kind: K::KIND, api_version: K::API_VERSION, metrics })?.into())
}
