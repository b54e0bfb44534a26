//! Runs the filters for one pod on every node and places nothing, for those who want to know why a pod waits.

use std::borrow::Cow;
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;

use crate::filter::Candidate;
use crate::named_nodes;
use crate::snapshot::{Host, Snapshot};
use crate::storage::Storage;
use crate::tenant::Tenant;
use crate::trial::Attempt;

/// All that the filters look at. Storage matters only to a pod with claims, and namespaces to a `namespaceSelector`.
#[derive(Default)]
pub struct Cluster<'a> {
    pub nodes: &'a [Arc<Node>],
    pub pods: &'a [Arc<Pod>],
    pub namespaces: &'a [Arc<Namespace>],
    pub claims: &'a [Arc<PersistentVolumeClaim>],
    pub volumes: &'a [Arc<PersistentVolume>],
    pub classes: &'a [Arc<StorageClass>],
}

pub struct NodeVerdict {
    pub node: Arc<Node>,
    /// Those of the first filter to object, worded as in a `FailedScheduling` event. None if the pod fits.
    pub reasons: Vec<Cow<'static, str>>,
}

/// A verdict for each node that the scheduler would try, in order of name, or the reason why it would try none.
pub fn dry_run(pod: &Pod, cluster: &Cluster) -> Result<Vec<NodeVerdict>, String> {
    let (snapshot, mut storage) = (snapshot(cluster), Storage::default());
    for claim in cluster.claims {
        storage.set_claim(claim.key(), Some(claim.clone()));
    }
    for volume in cluster.volumes {
        storage.set_volume(volume.name(), Some(volume.clone()));
    }
    for class in cluster.classes {
        storage.set_class(class.name(), Some(class.clone()));
    }
    let (candidate, needs) = (Candidate::new(Arc::new(pod.clone()), Tenant::new(pod)), storage.needs(pod, &snapshot)?);
    let (attempt, named) = (Attempt::new(&candidate, &snapshot, &needs), named_nodes::of(pod));
    let verdict = |host: &Host| NodeVerdict {
        node: host.node.clone(),
        reasons: attempt.on(host).check().err().map(|objection| objection.reasons).unwrap_or_default(),
    };
    let tried = snapshot.hosts().filter(|host| named.as_ref().is_none_or(|names| names.contains(host.name())));
    Ok(tried.map(verdict).collect())
}

fn snapshot(cluster: &Cluster) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.namespaces.extend(cluster.namespaces.iter().map(|it| (it.name().to_owned(), it.labels().clone())));
    for node in cluster.nodes {
        snapshot.set_node(node.clone());
    }
    for pod in cluster.pods.iter().filter(|pod| !pod.is_finished()) {
        let nominated = pod.status.as_ref().and_then(|status| status.nominated_node_name.as_deref());
        match (pod.node_name(), nominated) {
            (Some(node), _) => snapshot.place(node, &Tenant::new(pod)),
            (None, Some(node)) => snapshot.nominees.insert(node, Tenant::new(pod)),
            (None, None) => None,
        };
    }
    snapshot
}
