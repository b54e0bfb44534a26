//! The folders of the volumes that Coracle provisions: `<root-dir>/volumes/<name>`.
//!
//! The path is worked out from the volume's name and never read from its spec. So whatever an object says, nothing
//! outside that folder is removed, and a copy of a cluster keeps to its own data.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_api::storage::{FOLDER_FINALIZER, HOSTNAME, Terms, VolumeExt};
use coracle_api::{Key, ObjectExt};
use coracle_component::client::{Client, Filter, Patch};
use coracle_component::informer::Informer;
use coracle_component::private_file;
use coracle_component::queue::Queue;
use k8s_openapi::api::core::v1::PersistentVolume;
use serde_json::json;

use crate::node::Node;
use crate::oci::files;

/// The volume's folder, if it was provisioned for this node.
pub fn folder(node: &Node, volume: &PersistentVolume) -> Option<PathBuf> {
    (volume.folder_node() == Some(&node.name)).then(|| node.volumes_folder.join(volume.name()))
}

/// Makes a folder that any user can write in. One that exists is left as its pods have it.
pub fn create(folder: &Path) -> Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.exists()) else { return Ok(()) };
    private_file::create_dir(parent)?;
    let create = || {
        let draft = tempfile::Builder::new().prefix(".draft").tempdir_in(parent)?;
        fs::set_permissions(draft.path(), Permissions::from_mode(0o777))?;
        // Another pod's keeper may have got there first, and its container may already be inside.
        let (cwd, flags) = (rustix::fs::CWD, rustix::fs::RenameFlags::NOREPLACE);
        match rustix::fs::renameat_with(cwd, draft.path(), cwd, folder, flags) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        // What a container syncs must not be lost for want of the folders above it.
        parent.ancestors().take(2).try_for_each(|above| File::open(above)?.sync_all())
    };
    create().with_context(|| format!("cannot create {}", folder.display()))
}

/// Removes the folder of each deleted volume whose policy is `Delete`, and then lets the volume go. Never returns.
pub async fn reclaim(client: &Client, nodes: &[Arc<Node>]) {
    let labels = match nodes {
        [node] => format!("{HOSTNAME}={}", node.name),
        _ => HOSTNAME.to_owned(),
    };
    let volumes = Informer::<PersistentVolume>::start(client, Filter { labels, ..Filter::default() });
    let queue = Queue::default();
    let due = queue.clone();
    volumes.on_change(move |change| change.after().iter().filter(|it| is_due(it)).for_each(|it| due.add(it.key())));
    let work = |key: Key| {
        let volume = volumes.get(&key).filter(|volume| is_due(volume));
        let node =
            volume.as_ref().and_then(|it| nodes.iter().find(|node| it.folder_node() == Some(&node.name))).cloned();
        async move {
            let Some((node, volume)) = node.zip(volume) else { return Ok(()) };
            remove(&node, &volume).await
        }
    };
    queue.run("deleted-volumes", 4, work).await;
}

fn is_due(volume: &PersistentVolume) -> bool {
    volume.is_terminating()
        && volume.has_finalizer(FOLDER_FINALIZER)
        && volume.reclaim_policy() == "Delete"
        && volume.phase() != "Bound"
}

async fn remove(node: &Node, volume: &PersistentVolume) -> Result<()> {
    if let Some(folder) = folder(node, volume).filter(|_| node.pods_folder.is_some()) {
        let removed = tokio::task::spawn_blocking(move || files::remove_tree(&folder)).await?;
        removed.inspect_err(|error| node.recorder.warning(volume, "VolumeFailedDelete", format!("{error:#}")))?;
    }
    let others = Vec::from_iter(volume.finalizers().iter().filter(|held| *held != FOLDER_FINALIZER));
    let patch = json!({"metadata": {"resourceVersion": volume.metadata.resource_version, "finalizers": others}});
    match node
        .client
        .because("its folder is removed")
        .patch::<PersistentVolume>(&volume.key(), &Patch::Merge(patch))
        .await
    {
        // The change that caused a conflict queues the volume again.
        Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error.into()),
        _ => Ok(()),
    }
}
