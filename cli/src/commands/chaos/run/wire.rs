//! Reads an object of any of the run's kinds into an [`Object`].

use coracle_api::MIRROR_ANNOTATION;
use coracle_api::job::{COMPLETE, SCHEDULED_ANNOTATION};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::object::{Counter, CronState, JobState, Kind, Object, Owner, PodState, Scale};

const NODE_TERM: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0";

/// An object of any of the kinds, as the apiserver sends it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wire {
    metadata: ObjectMeta,
    data: Data,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
struct Data {
    count: Option<String>,
    write: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<usize>,
    completions: usize,
    parallelism: usize,
    template: Value,
    node_name: Option<String>,
    affinity: Value,
    volumes: Value,
    volume_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    conditions: Vec<Condition>,
    succeeded: usize,
    failed: usize,
    /// A number for a Job, and a list for a CronJob.
    active: Value,
    last_schedule_time: Option<String>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Wire {
    pub fn into_object(self, kind: Kind) -> Object {
        let Self { metadata, data, spec, status } = self;
        let number = |text: Option<String>| text?.parse().ok();
        let owners = metadata.owner_references.into_iter().flatten().map(|owner| Owner {
            uid: owner.uid,
            blocking: owner.block_owner_deletion == Some(true),
            controller: owner.controller == Some(true),
        });
        let is = |wanted: &str| status.conditions.iter().any(|it| it.r#type == wanted && it.status == "True");
        let (mut labels, mut annotations) =
            (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        Object {
            kind,
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            revision: number(metadata.resource_version).unwrap_or_default(),
            terminating: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            owners: owners.collect(),
            counter: number(data.count).zip(number(data.write)).map(|(count, write)| Counter { count, write }),
            scale: spec.replicas.map(|replicas| Scale {
                replicas,
                generation: metadata.generation.unwrap_or_default(),
                observed_generation: status.observed_generation,
            }),
            pod: (kind == Kind::Pod).then(|| PodState {
                node: spec.node_name,
                address: status.pod_ip,
                ready: is("Ready"),
                finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
                mirror_of: annotations.remove(MIRROR_ANNOTATION),
                meant_for: read(&spec.affinity, &format!("{NODE_TERM}/matchFields/0/values/0")),
                claim: read(&spec.volumes, "/0/persistentVolumeClaim/claimName"),
            }),
            job: (kind == Kind::Job).then(|| JobState {
                completions: spec.completions,
                parallelism: spec.parallelism,
                succeeded: status.succeeded,
                failed: status.failed,
                complete: is(COMPLETE),
                due: annotations.remove(SCHEDULED_ANNOTATION),
            }),
            cron: (kind == Kind::CronJob).then(|| CronState {
                active: status.active.as_array().map_or(0, Vec::len),
                last_due: status.last_schedule_time,
            }),
            eligible_nodes: read(&spec.template, &format!("/spec/affinity{NODE_TERM}/matchExpressions/0/values")),
            version: labels.remove("version").or_else(|| read(&spec.template, "/metadata/labels/version")),
            volume: spec.volume_name,
        }
    }
}

fn read<T: DeserializeOwned>(value: &Value, pointer: &str) -> Option<T> {
    T::deserialize(value.pointer(pointer)?).ok()
}
