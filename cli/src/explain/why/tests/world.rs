//! A cluster made of YAML, which answers the cases' queries as an apiserver would.

use std::collections::BTreeMap;

use coracle_api::selector::{FieldSelector, Selector};
use coracle_component::client::Error;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, Status};
use serde_json::{Value, json};

use crate::explain::Subject;
use crate::explain::kinds::Kinds;
use crate::explain::origin::Origin;
use crate::explain::why::answer::Explanation;
use crate::explain::why::cases::{self, component};
use crate::explain::why::facts::{Facts, Query};
use crate::target::Overview;

/// Half past an hour.
const NOW: i64 = 1_800_001_800;
/// A star marks a cluster-scoped kind.
const KINDS: [(&str, &str); 13] = [
    ("v1", "Pod Service ConfigMap Secret ServiceAccount Event ResourceQuota ReplicationController"),
    ("v1", "PersistentVolumeClaim *PersistentVolume *Node *Namespace"),
    ("apps/v1", "Deployment ReplicaSet StatefulSet DaemonSet"),
    ("batch/v1", "Job CronJob"),
    ("policy/v1", "PodDisruptionBudget"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("coordination.k8s.io/v1", "Lease"),
    ("discovery.k8s.io/v1", "EndpointSlice"),
    ("storage.k8s.io/v1", "*StorageClass"),
    ("apiregistration.k8s.io/v1", "*APIService"),
    ("admissionregistration.k8s.io/v1", "*ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io/v1", "*CustomResourceDefinition"),
    ("example.com/v1", "Widget"),
];

pub struct World {
    pub kinds: Kinds,
    pub origin: Origin,
    pub objects: Value,
    /// By container.
    pub logs: BTreeMap<&'static str, &'static str>,
    /// The kinds that may not be read.
    pub forbidden: Vec<&'static str>,
    pub overview: Option<fn() -> Overview>,
}

pub fn refusal(code: i32) -> Error {
    Error::Status(Box::new(Status { code: Some(code), ..Status::default() }))
}

impl World {
    pub fn healthy() -> Self {
        let mut kinds = Kinds::default();
        for (version, names) in KINDS {
            let resource = |name: &str| APIResource {
                kind: name.trim_start_matches('*').to_owned(),
                name: name.trim_start_matches('*').to_lowercase() + "s",
                namespaced: !name.starts_with('*'),
                verbs: vec!["list".into(), "delete".into()],
                ..APIResource::default()
            };
            kinds.add(version, names.split(' ').map(resource).collect());
        }
        let (origin, logs, forbidden) = Default::default();
        Self { kinds, origin, objects: json!({}), logs, forbidden, overview: None }
            .with(&[include_str!("healthy.yaml")])
    }

    pub fn with(mut self, changes: &[&str]) -> Self {
        for change in changes {
            merge(&mut self.objects, serde_saphyr::from_str(change).unwrap_or_else(|error| panic!("{error}")));
        }
        self
    }

    pub fn why(&self, asked: &str) -> anyhow::Result<Explanation> {
        self.why_counting(asked).0
    }

    /// Also gives the requests that it took.
    pub fn why_counting(&self, asked: &str) -> (anyhow::Result<Explanation>, Vec<Query>) {
        let mut facts = Facts::new(&self.kinds, &self.origin, Timestamp::from_second(NOW).unwrap());
        facts.overview = self.overview.map(|make| make());
        let objects = Vec::from_iter(self.objects.as_object().unwrap().iter().map(|(id, it)| self.complete(id, it)));
        let mut queries = Vec::new();
        loop {
            let finding = match component::Component::named(asked) {
                Some(component) => component::examine(&facts, component),
                None => cases::examine(&facts, &self.subject(asked)),
            };
            let (wishes, unread) = facts.end_run();
            if wishes.is_empty() {
                assert!(unread.iter().all(|it| it.reason == "forbidden"), "{unread:?}");
                return (Explanation::new(asked.to_owned(), "default", finding, unread), queries);
            }
            for wish in wishes {
                let reply = self.reply(&objects, &wish.query);
                queries.push(wish.query.clone());
                facts.learn(wish, reply);
            }
        }
    }

    fn subject(&self, id: &str) -> Subject {
        let (kind, name) = id.split_once('/').unwrap();
        Subject::new(self.kinds.named(kind).unwrap(), "default", name)
    }

    /// An event's `about` is the ID of its object.
    fn complete(&self, id: &str, given: &Value) -> Value {
        let Subject { kind, key } = self.subject(id);
        let metadata = json!({"name": key.name, "namespace": key.namespace, "uid": id, "creationTimestamp": "T-7000"});
        let mut object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
        let reference = |id: &str| {
            let Subject { kind, key } = self.subject(id);
            json!({"apiVersion": kind.api_version, "kind": kind.name, "name": key.name, "uid": id, "controller": true, "blockOwnerDeletion": true})
        };
        if let Some(owner) = given["owner"].as_str() {
            object["metadata"]["ownerReferences"] = json!([reference(owner)]);
        }
        if let Some(about) = given["about"].as_str() {
            (object["involvedObject"], object["lastTimestamp"]) = (reference(about), "T-5".into());
        }
        merge(&mut object, given.clone());
        date(&mut object);
        object
    }

    fn reply(&self, objects: &[Value], query: &Query) -> Result<String, Error> {
        let of_kind = |name: &str, namespace: &str| {
            let is_in = |it: &Value| namespace.is_empty() || it["metadata"]["namespace"] == namespace;
            let found = Vec::from_iter(objects.iter().filter(|it| it["kind"] == name && is_in(it)));
            if self.forbidden.contains(&name) { Err(refusal(403)) } else { Ok(found) }
        };
        let cut = |object: &Value, is_cut: bool| {
            if is_cut { json!({"metadata": object["metadata"]}) } else { object.clone() }
        };
        match query {
            Query::Log { container, .. } => {
                Ok(self.logs.get(container.as_str()).copied().unwrap_or_default().to_owned())
            }
            Query::Object { subject: Subject { kind, key }, metadata_only } => {
                let found =
                    of_kind(&kind.name, &key.namespace)?.into_iter().find(|it| it["metadata"]["name"] == *key.name);
                Ok(cut(found.ok_or(refusal(404))?, *metadata_only).to_string())
            }
            Query::List { kind, namespace, labels, fields, metadata_only } => {
                let (labels, fields): (Selector, FieldSelector) = (labels.parse().unwrap(), fields.parse().unwrap());
                let mut items = of_kind(&kind.name, namespace)?;
                items.retain(|it| labels.matches_with(|key| it["metadata"]["labels"][key].as_str()));
                items.retain(|it| {
                    fields
                        .matches_with(|path| path.split('.').fold(*it, |it, key| &it[key]).as_str().unwrap_or_default())
                });
                Ok(json!({"items": Vec::from_iter(items.into_iter().map(|it| cut(it, *metadata_only)))}).to_string())
            }
        }
    }
}

/// Null removes, and lists merge item by item.
fn merge(base: &mut Value, change: Value) {
    match (base, change) {
        (Value::Object(base), Value::Object(change)) => {
            for (key, value) in change {
                match value {
                    Value::Null => drop(base.remove(&key)),
                    value => merge(base.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (Value::Array(base), Value::Array(change)) => {
            base.resize(change.len(), Value::Null);
            base.iter_mut().zip(change).for_each(|(base, change)| merge(base, change));
        }
        (base, change) => *base = change,
    }
}

fn date(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(date),
        Value::Array(items) => items.iter_mut().for_each(date),
        Value::String(text) => {
            if let Some(offset) = text.strip_prefix('T').and_then(|offset| offset.parse::<i64>().ok()) {
                *text = Timestamp::from_second(NOW + offset).unwrap().to_string();
            }
        }
        _ => {}
    }
}
