//! Reads from a cluster the objects that the rules look at, and what is known of its nodes and its load.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use coracle_api::usage::PodMetrics;
use coracle_apiserver::offline::Kinds;
use coracle_component::client::{Error, Filter, List, PartialObject};
use coracle_component::kind::Kind;
use futures::future::join_all;
use http::Method;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Node, Pod, ReplicationController, ResourceQuota, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::Value;

use super::cluster::Cluster;
use super::manifest::{Manifest, Object};
use super::read;
use crate::explain::{Connection, Subject};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Live {
    pub connection: Connection,
    /// What could not be read, so that some rules had nothing to go by.
    pub gaps: Vec<String>,
}

impl Live {
    /// A misspelled namespace would otherwise look like a faultless one.
    pub async fn require_namespace(&self) -> Result<()> {
        let name = &self.connection.namespace;
        let found = self.connection.get::<PartialObject>(&Subject::new(&Kind::of::<Namespace>(), "", name)).await;
        ensure!(!matches!(found, Ok(None)), "there is no namespace {name:?}");
        Ok(())
    }

    /// Adds the cluster's definitions of the custom kinds among `manifests`.
    pub async fn define(&mut self, kinds: &mut Kinds, manifests: &[Manifest]) -> Result<()> {
        let unknown = manifests.iter().filter(|it| kinds.find(&it.api_version, &it.kind).is_none());
        let served = unknown.filter_map(|it| self.connection.kinds.find(&it.api_version, &it.kind));
        for name in served.map(Kind::qualified).collect::<BTreeSet<_>>() {
            let subject = Subject::new(&Kind::of::<CustomResourceDefinition>(), "", &name);
            let found = self.connection.get::<Value>(&subject).await;
            if let Some(definition) = self.unless_refused(&format!("the definition of {name}"), found)?.flatten() {
                kinds.define(definition).with_context(|| format!("cannot read the definition of {name}"))?;
            }
        }
        Ok(())
    }

    /// `is_background` if they are only what files are judged against.
    pub async fn read(&mut self, namespaces: &BTreeSet<String>, is_background: bool) -> Result<(Vec<Object>, Cluster)> {
        let (mut objects, mut usage) = (Vec::new(), Vec::new());
        let client = self.connection.client.clone();
        for namespace in namespaces {
            let kinds = reviewed_kinds();
            let list = |kind: &Kind| client.request(Method::GET, kind.resource().collection_path(namespace)).send();
            let lists: Vec<Result<List<Value>, Error>> = join_all(kinds.iter().map(list)).await;
            ensure!(is_background || lists.iter().any(Result::is_ok), "may not list anything in {namespace:?}");
            for (kind, list) in kinds.iter().zip(lists) {
                let items = self.unless_refused(&format!("{} in {namespace}", kind.plural), list)?;
                objects
                    .extend(items.into_iter().flat_map(|it| it.items).filter_map(|it| object(kind, it, is_background)));
            }
            match client.list::<PodMetrics>(&Filter::namespace(namespace)).await {
                Ok(list) => usage.extend(list.items),
                Err(error) => self.gaps.push(format!("cannot read usage in {namespace} from metrics.k8s.io: {error}")),
            }
        }

        let nodes = self.unless_refused("the nodes", client.list::<Node>(&Filter::default()).await)?;
        let unfinished = Filter::fields("status.phase!=Succeeded,status.phase!=Failed");
        let everyones = match nodes {
            Some(_) => self.unless_refused("the pods of all namespaces", client.list::<Pod>(&unfinished).await)?,
            None => None,
        };
        let cluster = match nodes.zip(everyones) {
            Some((nodes, pods)) => Cluster::new(pods.items, usage, Some(nodes.items)),
            None => {
                let pods = objects.iter().filter(|object| object.manifest.is("", "Pod"));
                Cluster::new(pods.filter_map(|pod| Pod::deserialize(&pod.value).ok()).collect(), usage, None)
            }
        };
        Ok((objects, cluster))
    }

    /// A user who may not read everything still gets the findings that need no more.
    fn unless_refused<T>(&mut self, what: &str, outcome: Result<T, Error>) -> Result<Option<T>> {
        match outcome {
            Err(error) if matches!(error.code(), Some(403 | 404)) => {
                self.gaps.push(format!("cannot read {what}: {error}"));
                Ok(None)
            }
            outcome => outcome.map(Some).with_context(|| format!("cannot read {what}")),
        }
    }
}

fn reviewed_kinds() -> [Kind; 13] {
    [
        Kind::of::<Deployment>(),
        Kind::of::<StatefulSet>(),
        Kind::of::<DaemonSet>(),
        Kind::of::<ReplicaSet>(),
        Kind::of::<ReplicationController>(),
        Kind::of::<CronJob>(),
        Kind::of::<Job>(),
        Kind::of::<Pod>(),
        Kind::of::<Service>(),
        Kind::of::<HorizontalPodAutoscaler>(),
        Kind::of::<PodDisruptionBudget>(),
        Kind::of::<ResourceQuota>(),
        Kind::of::<LimitRange>(),
    ]
}

/// None for one that is over or on its way out.
pub fn object(kind: &Kind, mut value: Value, is_background: bool) -> Option<Object> {
    // The items of a list do not say what they are.
    value.as_object_mut()?.extend(
        [("apiVersion", &kind.api_version), ("kind", &kind.name)].map(|(key, it)| (key.to_owned(), it.as_ref().into())),
    );
    let (metadata, status) = (&value["metadata"], &value["status"]);
    let is_over = status["phase"] == "Succeeded" || status["phase"] == "Failed" || status["completionTime"].is_string();
    if is_over || metadata["deletionTimestamp"].is_string() {
        return None;
    }
    let applied =
        metadata["annotations"][LAST_APPLIED].as_str().map(str::to_owned).or_else(|| applied_fields(metadata));
    let written = applied.and_then(|json| read::documents(json.as_bytes()).pop()?.ok());
    Some(Object { manifest: Rc::new(Manifest { written, is_background, ..Manifest::of(&value) }), value })
}

/// Of what a server-side apply set, the one field whose default cannot be told from a choice by its value.
fn applied_fields(metadata: &Value) -> Option<String> {
    let mut entries = metadata["managedFields"].as_array()?.iter().filter(|entry| entry["operation"] == "Apply");
    let sets_replicas = entries.any(|entry| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object());
    sets_replicas.then(|| r#"{"spec": {"replicas": {}}}"#.to_owned())
}
