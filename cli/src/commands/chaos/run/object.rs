//! An object at one revision, cut down to what the checks ask about.

use std::fmt;

use coracle_component::client::Resource;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, ReplicationController, Secret};
use serde::Serialize;

pub type Revision = u64;

/// The kinds that the workload makes, directly or through controllers. Each is watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    #[default]
    ConfigMap,
    Secret,
    Pod,
    ReplicaSet,
    Deployment,
    ReplicationController,
    DaemonSet,
    StatefulSet,
    PersistentVolumeClaim,
    Job,
    CronJob,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::ConfigMap,
        Self::Secret,
        Self::Pod,
        Self::ReplicaSet,
        Self::Deployment,
        Self::ReplicationController,
        Self::DaemonSet,
        Self::StatefulSet,
        Self::PersistentVolumeClaim,
        Self::Job,
        Self::CronJob,
    ];

    pub fn resource(self) -> Resource {
        match self {
            Self::ConfigMap => Resource::of::<ConfigMap>(),
            Self::Secret => Resource::of::<Secret>(),
            Self::Pod => Resource::of::<Pod>(),
            Self::ReplicaSet => Resource::of::<ReplicaSet>(),
            Self::Deployment => Resource::of::<Deployment>(),
            Self::ReplicationController => Resource::of::<ReplicationController>(),
            Self::DaemonSet => Resource::of::<DaemonSet>(),
            Self::StatefulSet => Resource::of::<StatefulSet>(),
            Self::PersistentVolumeClaim => Resource::of::<PersistentVolumeClaim>(),
            Self::Job => Resource::of::<Job>(),
            Self::CronJob => Resource::of::<CronJob>(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub revision: Revision,
    pub terminating: bool,
    pub finalizers: Vec<String>,
    pub owners: Vec<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter: Option<Counter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<CronState>,
    /// The nodes that a DaemonSet's template allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eligible_nodes: Option<Vec<String>>,
    /// The label that a rollout changes, on a pod or in a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What a claim is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Owner {
    pub uid: String,
    pub blocking: bool,
    pub controller: bool,
}

/// What a counter's ConfigMap holds: how often it has been incremented, and the serial number of the last write.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Counter {
    pub count: u64,
    pub write: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scale {
    pub replicas: usize,
    pub generation: i64,
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PodState {
    pub node: Option<String>,
    pub address: Option<String>,
    pub ready: bool,
    pub finished: bool,
    /// The UID by which the node knows a static pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror_of: Option<String>,
    /// The node that a DaemonSet made it for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meant_for: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct JobState {
    pub completions: usize,
    pub parallelism: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub complete: bool,
    /// The time of the CronJob's run that it is. Times are in UTC, so they sort as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CronState {
    pub active: usize,
    pub last_due: Option<String>,
}

impl Object {
    pub fn controller(&self) -> Option<&str> {
        self.owners.iter().find(|owner| owner.controller).map(|owner| owner.uid.as_str())
    }

    pub fn node(&self) -> Option<&str> {
        self.pod.as_ref()?.node.as_deref()
    }

    pub fn meant_for(&self) -> Option<&str> {
        self.pod.as_ref()?.meant_for.as_deref()
    }

    pub fn claim(&self) -> Option<&str> {
        self.pod.as_ref()?.claim.as_deref()
    }

    pub fn due(&self) -> Option<&str> {
        self.job.as_ref()?.due.as_deref()
    }

    pub fn is_complete(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.complete)
    }

    pub fn uid_on_node(&self) -> &String {
        self.pod.as_ref().and_then(|pod| pod.mirror_of.as_ref()).unwrap_or(&self.uid)
    }

    pub fn is_ready(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.ready)
    }

    /// Whether it is a pod that counts as a replica.
    pub fn is_active(&self) -> bool {
        !self.terminating && self.pod.as_ref().is_some_and(|pod| !pod.finished)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?} {}", self.kind, self.name)
    }
}
