//! The two kinds that this controller serves. A ReplicationController is planned as the ReplicaSet that it amounts to.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{ReplicaSet, ReplicaSetCondition, ReplicaSetSpec, ReplicaSetStatus};
use k8s_openapi::api::core::v1::{ReplicationController, ReplicationControllerCondition, ReplicationControllerStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::kind::Object;
use crate::ownership::Labels;

pub trait Replicator: Object {
    type Selector: Labels;
    const EVENT_SOURCE: &str;
    /// Whether its status has `terminatingReplicas`.
    const COUNTS_TERMINATING: bool;

    fn selector(&self) -> &Self::Selector;
    fn as_replica_set(&self) -> Cow<'_, ReplicaSet>;
    fn with_status(&self, status: ReplicaSetStatus) -> Self;
}

impl Replicator for ReplicaSet {
    type Selector = LabelSelector;
    const EVENT_SOURCE: &str = "replicaset-controller";
    const COUNTS_TERMINATING: bool = true;

    fn selector(&self) -> &LabelSelector {
        &self.spec.selector
    }

    fn as_replica_set(&self) -> Cow<'_, ReplicaSet> {
        Cow::Borrowed(self)
    }

    fn with_status(&self, status: ReplicaSetStatus) -> Self {
        Self { metadata: self.metadata.clone(), spec: self.spec.clone(), status: Some(status) }
    }
}

impl Replicator for ReplicationController {
    type Selector = Option<BTreeMap<String, String>>;
    const EVENT_SOURCE: &str = "replication-controller";
    const COUNTS_TERMINATING: bool = false;

    fn selector(&self) -> &Self::Selector {
        self.spec.as_ref().map_or(&None, |spec| &spec.selector)
    }

    fn as_replica_set(&self) -> Cow<'_, ReplicaSet> {
        let spec = self.spec.clone().unwrap_or_default();
        let spec = ReplicaSetSpec {
            selector: spec.selector.as_selector().into_owned(),
            replicas: spec.replicas,
            min_ready_seconds: spec.min_ready_seconds,
            template: spec.template,
        };
        let condition = |it: ReplicationControllerCondition| ReplicaSetCondition {
            type_: Some(it.type_),
            status: Some(it.status),
            reason: it.reason,
            message: it.message,
            last_transition_time: it.last_transition_time,
        };
        let status = self.status.clone().map(|status| ReplicaSetStatus {
            replicas: status.replicas,
            fully_labeled_replicas: status.fully_labeled_replicas,
            ready_replicas: status.ready_replicas,
            available_replicas: status.available_replicas,
            terminating_replicas: None,
            observed_generation: status.observed_generation,
            conditions: status.conditions.map(|all| all.into_iter().map(condition).collect()),
        });
        Cow::Owned(ReplicaSet { metadata: self.metadata.clone(), spec, status })
    }

    fn with_status(&self, status: ReplicaSetStatus) -> Self {
        let condition = |it: ReplicaSetCondition| ReplicationControllerCondition {
            type_: it.type_.unwrap_or_default(),
            status: it.status.unwrap_or_default(),
            reason: it.reason,
            message: it.message,
            last_transition_time: it.last_transition_time,
        };
        let status = ReplicationControllerStatus {
            replicas: status.replicas,
            fully_labeled_replicas: status.fully_labeled_replicas,
            ready_replicas: status.ready_replicas,
            available_replicas: status.available_replicas,
            observed_generation: status.observed_generation,
            conditions: status.conditions.map(|all| all.into_iter().map(condition).collect()),
        };
        Self { metadata: self.metadata.clone(), spec: self.spec.clone(), status: Some(status) }
    }
}
