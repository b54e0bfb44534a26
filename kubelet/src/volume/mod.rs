//! A pod's volumes: made before its containers start, kept current while they run, and removed when it ends.
//!
//! The `keeper` task does that for one pod. It turns what the `watches` have seen into files by
//! `projection`, and writes them in the `layout` that lets a reader see one version at a time.
//! A `token` is asked for and renewed by a task of its own.
//! A `claim` leads to files that outlive the pod, such as a `provisioned` folder.

mod claim;
mod folder;
mod fs_group;
mod host_path;
mod keeper;
mod kind;
mod layout;
mod projection;
pub mod provisioned;
pub mod sub_path;
#[cfg(test)]
mod tests;
mod token;
mod watches;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Pod;
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub use self::folder::{PODS, VolumeFolder, power_off};
use self::keeper::Keeper;
pub use self::kind::Kind;
pub use self::watches::Watches;
use crate::node::Node;

/// The volumes that are ready, by name, each with its path if it is a claim's.
pub type Ready = BTreeMap<String, Option<PathBuf>>;

/// A worker's hold on its pod's volumes. A pod that mounts none has no keeper.
#[derive(Default)]
pub struct Volumes {
    /// None once the pod has ended.
    wanted: watch::Sender<Option<Arc<Pod>>>,
    provided: watch::Sender<Ready>,
    keeper: Option<JoinHandle<()>>,
}

impl Volumes {
    /// Follows the pod's changes, and removes its volumes once no container of it will run again.
    pub fn observe(&mut self, node: &Arc<Node>, pod: &Arc<Pod>, has_ended: bool) {
        if self.keeper.is_none() && kind::mounted(pod).next().is_none() {
            return;
        }
        self.wanted.send_if_modified(|wanted| {
            let earlier = std::mem::replace(wanted, (!has_ended).then(|| pod.clone()));
            earlier.is_some_and(|earlier| has_ended || differs(&earlier, pod))
        });
        self.keeper.get_or_insert_with(|| {
            tokio::spawn(Keeper::new(node.clone(), pod.uid(), self.provided.clone()).run(self.wanted.subscribe()))
        });
    }

    pub fn provided(&self) -> Provided {
        Provided(self.provided.subscribe())
    }

    /// Waits for the keeper's last write, which would otherwise race with the removal of the pod's folder.
    pub async fn close(&mut self) {
        self.wanted.send_replace(None);
        if let Some(keeper) = self.keeper.take() {
            keeper.await.unwrap_or_else(|error| tracing::error!("the keeper of a pod's volumes failed: {error}"));
        }
    }
}

/// Whether the change could show in a volume. Most changes are to the status, and cannot.
fn differs(old: &Arc<Pod>, new: &Arc<Pod>) -> bool {
    !Arc::ptr_eq(old, new)
        && (old.labels(), old.annotations(), &old.spec) != (new.labels(), new.annotations(), &new.spec)
}

/// The volumes that containers can mount. One stays so even if its ConfigMap, or the apiserver, goes away.
#[derive(Clone)]
pub struct Provided(watch::Receiver<Ready>);

impl Provided {
    pub fn now(&self) -> Ready {
        self.0.borrow().clone()
    }

    pub async fn all_of(&self, pod: &Pod) {
        let is_complete = |ready: &Ready| kind::mounted(pod).all(|(name, _)| ready.contains_key(name));
        // The sender is the worker's, and the worker outlives all who wait.
        self.0.clone().wait_for(is_complete).await.ok();
    }
}
