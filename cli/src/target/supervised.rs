//! A cluster that `coracle up` started, acted on through its supervisor.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use coracle_kubelet::image::{Image, Store};
use coracle_kubelet::oci::Holdings;
use coracle_proto::supervisor as proto;
use indicatif::ProgressBar;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Component, Fault, NodeState, Overview, Target};
use crate::cluster::{Folder, FolderOption, Node, Runtime, Settings};
use crate::network::Namespace;
use crate::supervisor::Remote;

pub struct Supervised {
    pub folder: Folder,
    /// As they were on opening.
    pub settings: Settings,
    dir_flag: String,
}

impl Supervised {
    pub fn open(option: &FolderOption) -> Result<Self> {
        let (folder, settings) = option.existing()?;
        Ok(Self { folder, settings, dir_flag: option.as_flag() })
    }

    pub async fn remote(&self) -> Result<Remote> {
        let remote = Remote::connect(&self.folder).await?;
        remote.with_context(|| format!("the cluster is not running; resume it with `coracle up{}`", self.dir_flag))
    }

    fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.folder.images())?)
    }
}

#[async_trait]
impl Target for Supervised {
    fn kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig()
    }

    async fn overview(&self) -> Result<Overview> {
        let state = self.remote().await?.state;
        Ok(Overview {
            server: self.settings.server(),
            runtime: self.settings.runtime,
            supervisor_pid: Some(state.pid),
            nodes: state.nodes.iter().map(node_state).collect::<Result<_>>()?,
            components: state.components.into_iter().map(component).collect(),
        })
    }

    async fn inflict(&self, fault: &Fault) -> Result<()> {
        self.remote().await?.inflict(fault).await
    }

    async fn lift_faults(&self) -> Result<()> {
        self.remote().await?.lift_faults().await
    }

    async fn stop_pods(&self, node: Node, grace_seconds: u32) -> Result<()> {
        coracle_kubelet::shutdown::request(&self.folder.shutdown_socket(node), grace_seconds).await
    }

    async fn stop_node(&self, node: Node) -> Result<()> {
        self.remote().await?.stop_node(node).await
    }

    async fn start_node(&self, node: Node) -> Result<()> {
        self.remote().await?.start_node(node).await
    }

    async fn import_images(&self, archive: File, path: &Path) -> Result<Vec<String>> {
        let (store, path) = (self.store()?, path.to_owned());
        let images = tokio::task::spawn_blocking(move || store.import_from(archive, &path)).await??;
        Ok(images.into_iter().map(|image| image.name).collect())
    }

    async fn pull_image(&self, name: &str, bar: &ProgressBar) -> Result<String> {
        let (store, name, bar) = (self.store()?, name.to_owned(), bar.clone());
        let show = move |done, needed| bar.update(|state| (state.set_len(needed), state.set_pos(done)).1);
        // It blocks on the disk.
        let pull = move || tokio::runtime::Handle::current().block_on(store.pull(&name, &show));
        Ok(tokio::task::spawn_blocking(pull).await??.name)
    }

    async fn images(&self) -> Result<Vec<Image>> {
        Ok(self.store()?.list()?)
    }

    async fn holdings(&self, node: Node) -> Result<Holdings> {
        let state = self.remote().await?.state;
        let listed = state.node(&node.to_string()).with_context(|| format!("the cluster has no {node}"))?;
        if self.settings.runtime == Runtime::Simulated {
            return Ok(Holdings::default());
        }
        // A stopped node has no network, and an empty one stands in for it.
        let namespace = match &listed.network_namespace {
            Some(path) => File::open(path).with_context(|| format!("cannot open the network namespace of {node}"))?,
            None => Namespace::create()?.into(),
        };
        let (root, cgroup) = (self.folder.node(node), self.folder.cgroup(node));
        let visitor = std::thread::spawn(move || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            coracle_kubelet::oci::holdings(&root, &cgroup)
        });
        let holdings = visitor.join().map_err(|_| anyhow!("the thread that inspects {node} panicked"))?;
        holdings.with_context(|| format!("cannot inspect {node}"))
    }
}

pub fn node_state(node: &proto::Node) -> Result<NodeState> {
    Ok(NodeState { node: node.name.parse()?, stopped: node.stopped, partitioned: node.partitioned })
}

pub fn component(component: proto::Component) -> Component {
    let proto::Component { name, pid, health_address, restarts, last_exit, paused, held_down, partitioned, .. } =
        component;
    Component { name, pid, health_address, restarts, last_exit, paused, held_down, partitioned }
}
