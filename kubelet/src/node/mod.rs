//! A node: what its pods' workers share, and its presence in the API.

mod checks;
mod lease;
mod machine;
mod registration;
mod status;

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use anyhow::Context;
use coracle_api::ObjectExt;
use coracle_component::client::Client;
use coracle_component::events::{Recorder, Severity};
use coracle_component::informer::Informer;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node as NodeObject, ObjectReference};
use tokio::sync::watch;

pub use self::checks::Checks;
pub use self::machine::{Machine, STORAGE};
use crate::oci::files;
use crate::options::Timing;
use crate::pressure::Pressure;
use crate::runtime::Runtime;
use crate::start::ServiceLinks;
use crate::volume::{VolumeFolder, Watches};

pub struct Node {
    pub name: String,
    pub ip: IpAddr,
    pub port: u16,
    pub labels: Vec<(String, String)>,
    pub timing: Timing,
    pub dns: crate::dns::Settings,
    pub checks: Arc<Checks>,
    pub machine: Arc<Machine>,
    pub runtime: Arc<dyn Runtime>,
    /// Whether the runtime can give pods their addresses.
    pub network: watch::Sender<bool>,
    /// The node as the API last had it. None until it is registered.
    pub latest: watch::Sender<Option<Arc<NodeObject>>>,
    pub shutting_down: watch::Sender<bool>,
    /// What it is short of, or was until lately.
    pub pressure: watch::Sender<BTreeSet<Pressure>>,
    /// Where the files that are mounted into pods live. A simulated node has none.
    pub pods_folder: Option<PathBuf>,
    /// Where provisioned volumes live or, on a simulated node, would.
    pub volumes_folder: PathBuf,
    pub client: Client,
    /// Has connections of its own, so that no heartbeat waits behind the pods' writes.
    pub lease_client: Client,
    pub watches: Watches,
    pub service_links: ServiceLinks,
    pub recorder: Recorder,
}

impl Node {
    pub async fn network_ready(&self) {
        // The sender lives as long as `self`, so the wait cannot fail.
        self.network.subscribe().wait_for(|ready| *ready).await.ok();
    }

    /// Waits until the node is registered.
    pub async fn object(&self) -> Arc<NodeObject> {
        let mut latest = self.latest.subscribe();
        // The sender lives as long as `self`, so the wait cannot fail.
        latest.wait_for(Option::is_some).await.ok().and_then(|object| object.clone()).unwrap_or_default()
    }

    /// The node as the API has it or, until it has answered, as the kubelet would register it.
    pub fn best_guess(&self) -> Arc<NodeObject> {
        self.latest.borrow().clone().unwrap_or_else(|| Arc::new(self.with_own_capacity(registration::fresh(self))))
    }

    /// `object`, whose status may be an earlier kubelet's, with the room that this one offers.
    pub fn with_own_capacity(&self, mut object: NodeObject) -> NodeObject {
        object.status.get_or_insert_default().allocatable.get_or_insert_default().extend(self.machine.allocatable());
        object
    }

    pub fn record(&self, severity: Severity, reason: &str, message: String) {
        // `kubectl describe node` looks for a kubelet's events with the name in place of the UID.
        let (name, uid) = (Some(self.name.clone()), Some(self.name.clone()));
        let subject = ObjectReference { kind: Some("Node".into()), name, uid, ..ObjectReference::default() };
        self.recorder.record(subject, severity, reason, message);
    }

    pub fn pod_folder(&self, uid: &str) -> Option<PathBuf> {
        self.pods_folder.as_ref().map(|folder| folder.join(uid))
    }

    /// The UIDs of the pods that have a folder.
    pub fn pods_with_files(&self) -> anyhow::Result<Vec<String>> {
        let Some(folder) = self.pods_folder.as_ref().filter(|folder| folder.exists()) else { return Ok(Vec::new()) };
        let list =
            || fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect();
        let names: io::Result<_> = list();
        names.with_context(|| format!("cannot list {}", folder.display()))
    }

    pub async fn remove_pod(&self, uid: &str) -> anyhow::Result<()> {
        self.runtime.remove_pod(uid).await?;
        let Some(folder) = self.pod_folder(uid) else { return Ok(()) };
        let remove = move || VolumeFolder::of_pod(&folder).remove().and_then(|()| files::remove_tree(&folder));
        tokio::task::spawn_blocking(remove).await?
    }
}

/// Registers the nodes and keeps their statuses and leases current.
pub async fn keep_registered(nodes: &[Arc<Node>], informer: Informer<NodeObject>) -> anyhow::Result<()> {
    let (mut objects, mut keepers) = (HashMap::new(), Vec::new());
    for node in nodes {
        let (object, watched) = watch::channel(None);
        objects.insert(node.name.clone(), object);
        keepers.push(registration::keep(node, watched));
    }
    informer.on_change(move |change| {
        if let Some(object) = objects.get(change.object().name()) {
            object.send_replace(change.after().cloned());
        }
    });
    try_join_all(keepers).await.map(drop)
}
