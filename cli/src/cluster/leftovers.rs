//! Removes what a cluster's components leave on the machine once they have ended.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};
use futures::future::join_all;

use super::credentials::Identity;
use super::lock::RunLock;
use super::log::Log;
use super::{Folder, Node, Runtime, Settings};
use crate::network;

/// Removes containers, mounts, cgroups and the host's link and rules. Doing so twice is harmless.
pub async fn sweep(folder: &Folder, settings: &Settings, _exclusive: &RunLock) -> Result<()> {
    if settings.runtime == Runtime::Simulated {
        return Ok(());
    }
    let nodes = settings.nodes.iter().map(|&node| power_off(folder, node));
    let (nodes, link) = tokio::join!(join_all(nodes), network::disconnect_host(folder.id()));
    nodes.into_iter().collect::<Result<()>>()?;
    link
}

/// Removes the containers, mounts and cgroups of a real node whose kubelet has ended.
pub async fn power_off(folder: &Folder, node: Node) -> Result<()> {
    let (root, cgroup) = (folder.node(node), folder.cgroup(node));
    let powered_off = tokio::task::spawn_blocking(move || coracle_kubelet::oci::power_off(&root, &cgroup));
    powered_off.await?.with_context(|| format!("cannot remove the containers of {node}"))
}

/// Deletes a stopped node's folder and credentials, and the logs of its components.
pub fn delete_files(folder: &Folder, node: Node, components: impl Iterator<Item = String>) -> Result<()> {
    let identity = Identity::Kubelet(node);
    let own = [folder.node(node), identity.certificate(folder), identity.key(folder), identity.kubeconfig(folder)];
    let logs = components.map(|name| Log::of(folder, &name)).flat_map(|log| [log.previous_path(), log.path]);
    own.into_iter().chain([Identity::Proxy(node).kubeconfig(folder)]).chain(logs).try_for_each(|path| {
        match if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.with_context(|| format!("cannot delete {}", path.display())),
        }
    })
}
