//! The pods of one node, each with a worker of its own.
//!
//! A worker feeds the pod's spec and its `state` to `plan`, carries out the steps, and turns the
//! state into a `status`, which `report` writes. Only the worker and the reporter do any I/O.

mod admission;
mod conditions;
mod disruption;
pub mod events;
pub mod member;
mod metrics;
mod plan;
pub mod recovery;
pub mod report;
mod resize;
mod restart;
mod run;
pub mod state;
mod status;
pub mod termination_message;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::usage::Summary;
use coracle_api::{ObjectExt, PodExt};
use coracle_component::informer::Change;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::admission::Tenants;
pub use self::disruption::Disruption;
pub use self::worker::View;
use self::worker::Worker;
use crate::node::Node;
use crate::runtime::{PodRecord, Runtime};
use crate::usage::Sampler;

/// The pod as the API has it, or last had it.
#[derive(Clone)]
struct Desired {
    pod: Arc<Pod>,
    removed: bool,
    /// Why the node wants it gone all the same.
    disruption: Option<Disruption>,
}

/// What a worker shows of its pod. It closes when nothing of the pod is left on the node.
pub type Views = watch::Receiver<Option<Arc<View>>>;

struct Handle {
    desired: watch::Sender<Desired>,
    view: Views,
}

pub struct Pods {
    /// Cancelled once every pod that the API had at the start has been observed.
    pub all_observed: CancellationToken,
    node: Arc<Node>,
    tenants: Arc<Tenants>,
    /// By UID: a pod and its successor of the same name are two pods, and may overlap.
    workers: Mutex<HashMap<String, Handle>>,
    /// What an earlier kubelet left, until a pod claims it.
    unclaimed: Mutex<HashMap<String, PodRecord>>,
    sampler: Sampler,
}

impl Pods {
    pub fn new(node: Arc<Node>) -> Self {
        metrics::register();
        Self {
            all_observed: CancellationToken::new(),
            node,
            tenants: Arc::default(),
            workers: Mutex::default(),
            unclaimed: Mutex::default(),
            sampler: Sampler::default(),
        }
    }

    /// Finds what is already on the node. Comes before any call to `observe`.
    pub async fn recover(&self) -> anyhow::Result<()> {
        let records = self.node.runtime.recover(&[]).await?;
        let folders =
            self.node.pods_with_files()?.into_iter().map(|pod_uid| PodRecord { pod_uid, ..Default::default() });
        self.unclaimed.lock().extend(folders.chain(records).map(|record| (record.pod_uid.clone(), record)));
        Ok(())
    }

    /// Takes in what the API says was running here. Comes before any of its pods is observed.
    pub async fn resume(&self, reported: &[Arc<Pod>]) -> anyhow::Result<()> {
        // A simulated node has no memory but the API.
        let records = if self.are_simulated() { self.node.runtime.recover(reported).await? } else { Vec::new() };
        let mut unclaimed = self.unclaimed.lock();
        unclaimed.extend(records.into_iter().map(|record| (record.pod_uid.clone(), record)));
        // A pod that an earlier kubelet admitted stays, however the node has changed, and before any newcomer.
        for pod in reported.iter().filter(|pod| !pod.is_finished()) {
            if unclaimed.contains_key(pod.uid()) || pod.status.as_ref().is_some_and(|it| it.start_time.is_some()) {
                self.tenants.add(&resize::as_reported(pod));
            }
        }
        Ok(())
    }

    pub fn observe(&self, change: &Change<Pod>) {
        let (pod, removed) = (member::enlist_ephemeral(change.object()), change.after().is_none());
        let (uid, mut workers) = (change.object().uid(), self.workers.lock());
        // This is when the scheduler takes the room to be free, so it must be before the next pod is observed.
        if removed || pod.is_finished() {
            self.tenants.remove(uid);
        }
        match workers.get(uid) {
            Some(worker) => worker.desired.send_modify(|desired| (desired.pod, desired.removed) = (pod, removed)),
            None => {
                let record = self.unclaimed.lock().remove(uid);
                if record.is_some() && pod.is_static() {
                    self.tenants.add(&pod);
                }
                let record = record.unwrap_or_default();
                workers.insert(uid.to_owned(), self.start_worker(Desired { pod, removed, disruption: None }, record));
            }
        }
        if removed {
            workers.remove(uid);
        }
    }

    /// Ends what an earlier kubelet left of the pods that were deleted while none was watching.
    pub fn end_orphans(&self, is_deleted: impl Fn(&str) -> bool) -> Vec<Views> {
        let end = |(uid, record): (String, PodRecord)| {
            tracing::info!("removing what is left of the deleted pod {uid}");
            let mut pod = Pod::default();
            pod.metadata.uid = Some(uid);
            self.start_worker(Desired { pod: Arc::new(pod), removed: true, disruption: None }, record).view
        };
        self.unclaimed.lock().extract_if(|uid, _| is_deleted(uid)).map(end).collect()
    }

    pub fn node(&self) -> &Arc<Node> {
        &self.node
    }

    pub fn runtime(&self) -> Arc<dyn Runtime> {
        self.node.runtime.clone()
    }

    pub fn are_simulated(&self) -> bool {
        self.node.pods_folder.is_none()
    }

    pub fn view(&self, uid: &str) -> Option<Views> {
        self.workers.lock().get(uid).map(|worker| worker.view.clone())
    }

    pub fn views(&self) -> Vec<Arc<View>> {
        self.workers.lock().values().filter_map(|worker| worker.view.borrow().clone()).collect()
    }

    pub async fn usage(&self) -> anyhow::Result<Summary> {
        self.sampler.summary(&self.node, &self.views()).await
    }

    fn start_worker(&self, desired: Desired, record: PodRecord) -> Handle {
        let (desired, shown) = (watch::Sender::new(desired), watch::Sender::new(None));
        let view = shown.subscribe();
        tokio::spawn(Worker::run(self.node.clone(), self.tenants.clone(), record, desired.subscribe(), shown));
        Handle { desired, view }
    }
}
