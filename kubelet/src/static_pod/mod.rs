//! Static pods: those that the kubelet reads from files, and runs whether or not there is an apiserver.
//!
//! `folder` says which pods the files ask for. Each name then has a task, which hands its pod to the node's workers
//! and keeps a `mirror` of it in the API. A mirror only shows the pod: nothing done to it reaches the containers.

mod folder;
mod manifest;
mod mirror;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Key, ObjectExt, time};
use coracle_component::informer::Change;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::folder::{Folder, Wanted};
pub use self::manifest::is_static_uid;
use crate::pod::{Pods, Views};

/// How long the pods of files that changed while no kubelet ran may hold up their successors.
const ORPHANS_PATIENCE: Duration = Duration::from_secs(5);

/// What goes by one name.
#[derive(Default)]
struct Slot {
    wanted: Option<Arc<Pod>>,
    mirror: Option<Arc<Pod>>,
}

pub struct StaticPods {
    pods: Arc<Pods>,
    slots: Mutex<HashMap<Key, watch::Sender<Slot>>>,
    /// Until the files have been read, a mirror without a pod is not known to be stale.
    files_read: CancellationToken,
}

impl StaticPods {
    pub fn new(pods: Arc<Pods>) -> Arc<Self> {
        Arc::new(Self { pods, slots: Mutex::default(), files_read: CancellationToken::new() })
    }

    /// Runs the pods at `path` for as long as it is polled. Comes after [`Pods::recover`].
    pub async fn follow(self: &Arc<Self>, path: Option<PathBuf>) -> anyhow::Result<()> {
        let Some(path) = path else {
            self.want(Wanted::new()).await;
            return std::future::pending().await;
        };
        let mut folder = Folder::new(path, &self.pods.node().name);
        loop {
            let watcher;
            (watcher, folder) = tokio::task::spawn_blocking(move || (folder.read(), folder)).await?;
            self.want(folder.wanted()).await;
            watcher.changed().await;
        }
    }

    pub fn observe_mirror(self: &Arc<Self>, change: &Change<Pod>) {
        self.edit(change.object().key(), |slot| slot.mirror = change.after().cloned());
    }

    async fn want(self: &Arc<Self>, wanted: Wanted) {
        if !self.files_read.is_cancelled() {
            let orphans = self.pods.end_orphans(|uid| is_static_uid(uid) && wanted.values().all(|it| it.uid() != uid));
            tokio::time::timeout(ORPHANS_PATIENCE, join_all(orphans.into_iter().map(until_gone))).await.ok();
        }
        for (_, slot) in self.slots.lock().iter().filter(|(key, _)| !wanted.contains_key(key)) {
            slot.send_if_modified(|slot| slot.wanted.take().is_some());
        }
        for (key, pod) in wanted {
            self.edit(key, |slot| slot.wanted = Some(pod));
        }
        self.files_read.cancel();
    }

    fn edit(self: &Arc<Self>, key: Key, change: impl FnOnce(&mut Slot)) {
        let mut slots = self.slots.lock();
        let slot = slots.entry(key).or_insert_with_key(|key| {
            let (slot, watched) = watch::channel(Slot::default());
            tokio::spawn(self.clone().tend(key.clone(), watched));
            slot
        });
        slot.send_modify(change);
    }

    /// Runs one version of the pod after another, never two at once, until the name has neither a pod nor a mirror.
    async fn tend(self: Arc<Self>, key: Key, mut slot: watch::Receiver<Slot>) {
        self.files_read.cancelled().await;
        let node = self.pods.node();
        while !self.vacate(&key) {
            let wanted = slot.borrow().wanted.clone();
            let Some(pod) = wanted else {
                let mirroring = mirror::keep(node, None, slot.clone());
                tokio::select! {
                    () = mirroring => {}
                    _ = slot.wait_for(|slot| slot.wanted.is_some() || slot.mirror.is_none()) => {}
                }
                continue;
            };
            self.pods.observe(&Change::Added(pod.clone()));
            let Some(views) = self.pods.view(pod.uid()) else { continue };
            tokio::select! {
                () = mirror::keep(node, Some(views.clone()), slot.clone()) => {}
                () = self.retire_when_unwanted(pod, views, slot.clone()) => {}
            }
        }
    }

    async fn retire_when_unwanted(&self, pod: Arc<Pod>, mut views: Views, mut slot: watch::Receiver<Slot>) {
        // The sender outlives the slot's task, and the worker its pod, so neither wait can fail.
        slot.wait_for(|slot| slot.wanted.as_ref().is_none_or(|wanted| wanted.uid() != pod.uid())).await.ok();
        tracing::info!("stopping the static pod {}, whose file has changed or gone", pod.key());
        // To remove it at once would be a forced deletion, which has no grace period.
        let mut terminating = Pod::clone(&pod);
        terminating.metadata.deletion_timestamp = Some(time::stamp(Timestamp::now()));
        let terminating = Arc::new(terminating);
        self.pods.observe(&Change::Updated { old: pod, new: terminating.clone() });
        views.wait_for(|view| view.as_ref().is_some_and(|view| view.has_ended)).await.ok();
        self.pods.observe(&Change::Deleted(terminating));
        until_gone(views).await;
    }

    /// Forgets the name if nothing goes by it.
    fn vacate(&self, key: &Key) -> bool {
        let mut slots = self.slots.lock();
        let is_used =
            slots.get(key).map(watch::Sender::borrow).is_some_and(|it| it.wanted.is_some() || it.mirror.is_some());
        if !is_used {
            slots.remove(key);
        }
        !is_used
    }
}

/// Waits until nothing of a removed pod is left on the node, which is when its worker ends.
async fn until_gone(mut views: Views) {
    while views.changed().await.is_ok() {}
}
