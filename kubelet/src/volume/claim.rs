//! Follows a pod's claim to its PersistentVolume, and that to a path on the node.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use coracle_api::storage::{ClaimExt, Terms, VolumeExt};
use coracle_api::{Key, ObjectExt, PodExt};
use coracle_component::client::Filter;
use coracle_component::informer::Informer;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};

use super::{fs_group, host_path, provisioned};
use crate::node::Node;

#[derive(Clone, Debug)]
pub struct Claim {
    pub key: Key,
    pub is_ephemeral: bool,
    pub read_only: bool,
}

impl Claim {
    /// Makes the volume ready for `pod`, which knows it as `name`. An error is worded as a `FailedMount` event.
    /// On a simulated node there is no path.
    pub async fn provide(&self, node: &Node, pod: &Pod, name: &str, group: Option<u32>) -> Result<Option<PathBuf>> {
        let volume = self.volume(node, pod, name).await.with_context(|| {
            format!(
                "Unable to attach or mount volumes: unmounted volumes=[{name}], unattached volumes=[], \
                 failed to process volumes=[{name}]"
            )
        })?;
        let failed = |step: &str, error: anyhow::Error| {
            anyhow!("MountVolume.{step} failed for volume {:?} : {error:#}", volume.name())
        };
        if !volume.affinity().admits(&*node.object().await) {
            return Err(failed("NodeAffinity check", anyhow!("no matching NodeSelectorTerms")));
        }
        let spec = volume.spec.clone().unwrap_or_default();
        let own = provisioned::folder(node, &volume);
        let path = match (&spec.host_path, &spec.local) {
            (Some(host), _) => PathBuf::from(&host.path),
            (_, Some(local)) => own.clone().unwrap_or_else(|| local.path.clone().into()),
            _ => return Err(failed("SetUp", anyhow!("Coracle mounts only local and hostPath volumes"))),
        };
        if node.pods_folder.is_none() {
            return Ok(None);
        }
        if spec.local.is_some() && own.is_none() && !path.exists() {
            return Err(failed("NewMounter initialization", anyhow!("path {path:?} does not exist")));
        }
        // A pod that an earlier kubelet started has since made of its files what it wanted.
        let group = group.filter(|_| !self.read_only && !has_run(pod));
        let policy =
            pod.spec.as_ref().and_then(|spec| spec.security_context.as_ref()?.fs_group_change_policy.as_deref());
        let trusts_top = policy == Some("OnRootMismatch");
        let prepare = move || {
            if let Some(host) = &spec.host_path {
                return host_path::provide(host).map(|()| path);
            }
            own.as_deref().map(provisioned::create).transpose()?;
            ensure!(path.is_dir(), "{} is not a folder", path.display());
            group.map(|group| fs_group::hand_over(&path, group, trusts_top)).transpose()?;
            Ok(path)
        };
        tokio::task::spawn_blocking(prepare).await?.map(Some).map_err(|error| failed("SetUp", error))
    }

    async fn volume(&self, node: &Node, pod: &Pod, name: &str) -> Result<PersistentVolume> {
        let claim = self.bound_claim(node, pod).await.with_context(|| format!("error processing PVC {}", self.key))?;
        let key = Key::cluster(claim.volume_name().unwrap_or_default());
        let volume = node.client.get::<PersistentVolume>(&key).await?;
        let volume = volume.with_context(|| format!("persistentvolumes {:?} not found", key.name))?;
        let is_the_claims = volume.claim_ref().is_some_and(|named| named.uid == claim.metadata.uid);
        ensure!(is_the_claims, "PV {key} is not bound to PVC {}", self.key);
        ensure!(
            volume.volume_mode() != "Block",
            "volume {name} has volumeMode Block, but is specified in volumeMounts"
        );
        Ok(volume)
    }

    async fn bound_claim(&self, node: &Node, pod: &Pod) -> Result<PersistentVolumeClaim> {
        const FETCH: &str = "failed to fetch PVC from API server";
        let Some(claim) = node.client.get::<PersistentVolumeClaim>(&self.key).await.context(FETCH)? else {
            bail!("{FETCH}: persistentvolumeclaims {:?} not found", self.key.name);
        };
        ensure!(!claim.is_terminating() || has_run(pod), "PVC is being deleted");
        ensure!(claim.phase() == "Bound" && claim.volume_name().is_some(), "PVC is not bound");
        if self.is_ephemeral {
            claim.check_made_for(pod).map_err(anyhow::Error::msg)?;
        }
        Ok(claim)
    }

    /// Calls `changed` whenever the claim is seen bound, for as long as the result is kept.
    pub fn watch(&self, node: &Node, changed: impl Fn() + Send + 'static) -> Informer<PersistentVolumeClaim> {
        let name = self.key.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let filter = Filter { fields: format!("metadata.name={name}"), ..Filter::namespace(&*self.key.namespace) };
        let informer = Informer::<PersistentVolumeClaim>::start(&node.client, filter);
        informer.on_change(move |change| {
            if change.object().phase() == "Bound" {
                changed();
            }
        });
        informer
    }
}

fn has_run(pod: &Pod) -> bool {
    let mut statuses = pod.init_container_statuses().iter().chain(pod.container_statuses());
    statuses.any(|status| status.container_id.is_some() || status.restart_count > 0)
}
