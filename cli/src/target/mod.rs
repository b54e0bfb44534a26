//! A running cluster as the commands act on it, whatever keeps it running.

mod compose;
mod fault;
mod supervised;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use coracle_component::client::Client;
use coracle_kubelet::image::Image;
use coracle_kubelet::oci::Holdings;
use http::Uri;
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

pub use compose::Compose;
pub use fault::Fault;
pub use supervised::{Supervised, component, node_state};

use crate::cluster::{FolderOption, Node, Runtime};

/// The cluster that `--dir` means.
pub fn find(folder: &FolderOption) -> Result<Arc<dyn Target>> {
    match folder.checkout() {
        Some(checkout) => Ok(Arc::new(Compose { checkout })),
        None => Ok(Arc::new(Supervised::open(folder)?)),
    }
}

/// The administrator's client for each apiserver, with that one's name. It is never empty.
pub async fn each_apiserver(cluster: &dyn Target, agent: &str) -> Result<Vec<(String, Client)>> {
    let (kubeconfig, mut clients) = (cluster.kubeconfig(), Vec::new());
    for (name, url) in cluster.replicated_apiservers().await? {
        clients.push((name, Client::at(&[url], &kubeconfig, agent).await?));
    }
    if clients.is_empty() {
        clients.push(("apiserver".to_owned(), Client::from_kubeconfig(&kubeconfig, agent).await?));
    }
    Ok(clients)
}

#[async_trait]
pub trait Target: Send + Sync {
    /// The administrator's.
    fn kubeconfig(&self) -> PathBuf;

    /// Fails if the cluster is not running.
    async fn overview(&self) -> Result<Overview>;

    /// The name and URL of each apiserver that is running, if there are several behind the kubeconfig's address.
    async fn replicated_apiservers(&self) -> Result<Vec<(String, Uri)>> {
        Ok(Vec::new())
    }

    /// Returns once the fault has begun. It ends by itself, even if this process does not live that long.
    async fn inflict(&self, fault: &Fault) -> Result<()>;

    /// Ends every fault now. Stopped nodes stay stopped.
    async fn lift_faults(&self) -> Result<()>;

    /// Has a running node stop its pods gracefully and take no more, as before a planned power cut.
    async fn stop_pods(&self, node: Node, grace_seconds: u32) -> Result<()>;

    /// Cuts the node's power, and returns once nothing runs on it.
    async fn stop_node(&self, node: Node) -> Result<()>;

    /// Powers the node on. It may not be Ready yet.
    async fn start_node(&self, node: Node) -> Result<()>;

    /// Gives every node the images in an `archive`, which was opened at `path`, and returns their names.
    async fn import_images(&self, archive: File, path: &Path) -> Result<Vec<String>>;

    /// Gives every node an image from its registry, and returns its full name.
    async fn pull_image(&self, name: &str, bar: &ProgressBar) -> Result<String>;

    async fn images(&self) -> Result<Vec<Image>>;

    /// What the kernel keeps for the node's pods. A simulated or stopped node should hold nothing.
    async fn holdings(&self, node: Node) -> Result<Holdings>;
}

/// What a cluster consists of at one moment.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// The API's URL.
    pub server: String,
    pub runtime: Runtime,
    pub supervisor_pid: Option<u32>,
    pub nodes: Vec<NodeState>,
    /// Those of a stopped node too. [`crate::health::check`] gives their health.
    #[serde(skip)]
    pub components: Vec<Component>,
}

#[derive(Serialize)]
pub struct NodeState {
    #[serde(rename = "name", serialize_with = "Node::serialize_name")]
    pub node: Node,
    pub stopped: bool,
    pub partitioned: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// Such as `scheduler` or `kubelet/node-1`.
    pub name: String,
    /// None while it is not running, and always under Compose.
    pub pid: Option<u32>,
    /// Where this process can ask for its health.
    pub health_address: Option<String>,
    pub restarts: u32,
    /// How its last process ended, such as `was killed by signal 9`.
    pub last_exit: Option<String>,
    pub paused: bool,
    /// Killed, and not to be started again yet.
    pub held_down: bool,
    /// Only of a replica. A node's components are cut off with their node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partitioned: bool,
}
