//! Measures what a node has left, and what each of its pods uses.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::EmptyDirVolumeSource;

use super::thresholds::{Signal, Supply};
use super::victims::Consumption;
use crate::node::{Node, STORAGE};
use crate::pod::View;
use crate::runtime::Footprint;
use crate::usage::{self, disk};
use crate::volume::VolumeFolder;

/// Where a node that runs real containers keeps things.
#[derive(Clone)]
pub struct Disks {
    pub root_dir: PathBuf,
    pub image_dir: PathBuf,
}

impl Disks {
    /// Whether stopping a pod can make room for images.
    pub fn are_one(&self) -> bool {
        let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
        device(&self.root_dir) == device(&self.image_dir)
    }

    /// None on a file system that keeps no such count.
    pub fn supply(&self, signal: Signal) -> Result<Option<Supply>> {
        let of_node = matches!(signal, Signal::NodeBytes | Signal::NodeInodes);
        let path = if of_node { &self.root_dir } else { &self.image_dir };
        let disk = rustix::fs::statvfs(path).with_context(|| format!("cannot measure {}", path.display()))?;
        let (free, all, unit) = match signal {
            Signal::NodeInodes | Signal::ImageInodes => (disk.f_ffree, disk.f_files, 1),
            _ => (disk.f_bavail, disk.f_blocks, disk.f_frsize),
        };
        let amount = |count: u64| i64::try_from(count.saturating_mul(unit)).unwrap_or(i64::MAX);
        Ok((all > 0).then(|| Supply { available: amount(free), capacity: amount(all) }))
    }
}

pub struct Survey<'a> {
    pub node: &'a Node,
    /// A simulated node has none.
    pub disks: Option<&'a Disks>,
    pub reserved_memory: i64,
}

impl Survey<'_> {
    pub async fn supplies(&self, signals: BTreeSet<Signal>, pods: &[Arc<View>]) -> Result<BTreeMap<Signal, Supply>> {
        let mut supplies = BTreeMap::new();
        for signal in signals {
            let supply = match signal {
                Signal::Memory => Some(self.memory(pods).await?),
                Signal::NodeBytes => self.storage(pods).await?,
                _ => self.real_supply(signal)?,
            };
            supplies.extend(supply.map(|supply| (signal, supply)));
        }
        Ok(supplies)
    }

    /// Only the node's own containers count, so that nothing else on a shared machine gets a pod evicted.
    async fn memory(&self, pods: &[Arc<View>]) -> Result<Supply> {
        let (capacity, used) = (self.node.machine.memory_bytes, usage::measure_node(self.node, pods).await?);
        let available = capacity.saturating_sub(self.reserved_memory).saturating_sub(used.memory_bytes).max(0);
        Ok(Supply { available, capacity })
    }

    /// A node with a declared size has what its pods leave of that, unless the real disk has less.
    async fn storage(&self, pods: &[Arc<View>]) -> Result<Option<Supply>> {
        let (machine, real) = (&self.node.machine, self.real_supply(Signal::NodeBytes)?);
        if self.disks.is_some() && !machine.declared.iter().any(|(name, _)| name == STORAGE) {
            return Ok(real);
        }
        let mut left = machine.storage_bytes;
        for view in pods {
            left = left.saturating_sub(self.consumption(Signal::NodeBytes, view).await.total());
            for exited in view.containers.iter().filter(|container| container.exit.is_some()) {
                left = left.saturating_sub(self.node.runtime.measure_files(&view.report.pod, exited).await.bytes);
            }
        }
        let available = real.map_or(left, |real| real.available.min(left)).max(0);
        Ok(Some(Supply { available, capacity: machine.storage_bytes }))
    }

    fn real_supply(&self, signal: Signal) -> Result<Option<Supply>> {
        self.disks.map_or(Ok(None), |disks| disks.supply(signal))
    }

    pub async fn consumption(&self, signal: Signal, view: &View) -> Consumption {
        let (runtime, pod) = (&self.node.runtime, &view.report.pod);
        let share = |files: Footprint| if signal.resource() == STORAGE { files.bytes } else { files.inodes };
        let mut consumption = Consumption { pod: pod.clone(), containers: Vec::new(), volumes: Vec::new() };
        for container in view.running() {
            let amount = match signal {
                Signal::Memory => runtime.measure_container(pod, container).await.map_or(0, |it| it.memory_bytes),
                _ => share(runtime.measure_files(pod, container).await),
            };
            consumption.containers.push((container.name.clone(), amount));
        }
        if let Some(folder) = self.node.pod_folder(pod.uid()).filter(|_| signal != Signal::Memory) {
            let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
            for volume in volumes.filter(|volume| volume.empty_dir.as_ref().is_some_and(is_on_disk)) {
                let path = VolumeFolder::of_pod(&folder).path(&volume.name);
                let files = tokio::task::spawn_blocking(move || disk::footprint(&path)).await.unwrap_or_default();
                consumption.volumes.push((volume.name.clone(), share(files)));
            }
        }
        consumption
    }
}

pub fn is_on_disk(volume: &EmptyDirVolumeSource) -> bool {
    volume.medium.as_deref().is_none_or(str::is_empty)
}
