//! A node as one DaemonSet sees it: whether it should have a pod, and the pods that it has.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::placement::{self, Fit, Placement};
use crate::history::REVISION_LABEL;

pub struct Post<'a> {
    pub node: &'a str,
    pub fit: Fit,
    /// Those that are bound come first, then the oldest.
    pub pods: Vec<&'a Pod>,
}

/// The nodes that should have a pod or do have one, and then the pods that wait for a node which does not exist.
/// Pods that are bound to such a node are left to the pod garbage collector.
pub fn survey<'a>(placement: &Placement, nodes: &'a [Arc<Node>], pods: &[&'a Pod]) -> (Vec<Post<'a>>, Vec<&'a Pod>) {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    // A pod that has stopped and is being deleted no longer occupies its node.
    for &pod in pods.iter().filter(|pod| !(pod.is_finished() && pod.is_terminating())) {
        if let Some(node) = placement::node_of(pod) {
            by_node.entry(node).or_default().push(pod);
        }
    }
    let post = |node: &'a Arc<Node>| {
        let (fit, mut pods) = (placement.fit(node), by_node.remove(node.name()).unwrap_or_default());
        pods.sort_by_key(|&pod| (pod.node_name().is_none(), pod.created(), pod.name()));
        (fit == Fit::Wanted || !pods.is_empty()).then(|| Post { node: node.name(), fit, pods })
    };
    let posts = nodes.iter().filter_map(post).collect();
    (posts, by_node.into_values().flatten().filter(|pod| pod.node_name().is_none() && !pod.is_terminating()).collect())
}

/// What a pod is measured against.
pub struct Standard<'a> {
    /// That of the latest revision.
    pub hash: &'a str,
    pub min_ready_seconds: i32,
    pub now: Timestamp,
}

impl Standard<'_> {
    pub fn is_updated(&self, pod: &Pod) -> bool {
        pod.label(REVISION_LABEL) == Some(self.hash)
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        pod.is_available(self.min_ready_seconds, self.now)
    }
}

impl<'a> Post<'a> {
    pub fn active(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().copied().filter(|pod| pod.is_active())
    }

    pub fn has_failed_pod(&self) -> bool {
        self.pods.iter().any(|pod| pod.phase() == "Failed")
    }

    /// Its first active pod of an earlier revision, and its first of the latest.
    pub fn old_and_new(&self, standard: &Standard) -> (Option<&'a Pod>, Option<&'a Pod>) {
        (self.active().find(|pod| !standard.is_updated(pod)), self.active().find(|pod| standard.is_updated(pod)))
    }
}

/// What is to change, each with its reason.
#[derive(Default)]
pub struct Changes<'a> {
    /// The nodes that get a pod.
    pub create: Vec<(&'a str, &'static str)>,
    pub delete: Vec<(&'a Pod, &'static str)>,
}
