//! The runtime for real containers. There is no daemon: each container has a [`shim`] process,
//! and all other state is in files, so a new kubelet carries on where a killed one stopped.
//!
//! The modules beneath this one block; this one moves their work off the async threads.

mod addresses;
mod capabilities;
mod cgroup;
mod container;
mod executable;
pub(crate) mod files;
mod handover;
mod holdings;
mod machine;
mod meter;
mod network;
mod node;
mod pause;
mod remains;
mod resize;
mod sandbox;
mod session;
mod shim;
mod spec;
mod stop_signal;
pub(crate) mod sys;
#[cfg(test)]
mod tests;
mod unified;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use tokio::net::TcpStream;

use crate::image::{self, Puller};
use crate::runtime::{
    Container, ContainerSpec, ExecSpec, Exit, Footprint, Image, Login, PodRecord, Reading, Resources, Result, Runtime,
    Sandbox, SandboxSpec, Session, Signal,
};
pub use holdings::{Held, HeldContainer, Holdings, holdings};
pub use machine::{check_cgroups, check_machine, check_overlayfs, check_privileges};
use node::Node;
pub use node::power_off;
pub use shim::run_shim_if_invoked;

const RETRY_PERIOD: Duration = Duration::from_secs(1);

/// Where a node keeps things, and how it reaches registries.
#[derive(Clone, Debug)]
pub struct Config {
    pub root_dir: PathBuf,
    pub image_dir: PathBuf,
    /// The parent of the containers' cgroups, from the root of each hierarchy.
    pub cgroup_root: PathBuf,
    pub pull_network_namespace: Option<PathBuf>,
}

/// Runs containers with libcontainer.
pub struct Oci {
    node: Arc<Node>,
    puller: Puller,
}

impl Oci {
    pub async fn open(config: Config) -> Result<Self> {
        let namespace = config.pull_network_namespace.clone();
        let node = tokio::task::spawn_blocking(move || Node::open(&config)).await??;
        Ok(Self { puller: Puller::new(node.images.clone(), namespace), node: Arc::new(node) })
    }

    /// The work runs to its end even if the future is dropped.
    async fn blocking<A, T>(&self, argument: &A, work: fn(&Node, &A) -> Result<T>) -> Result<T>
    where
        A: ToOwned<Owned: Send + 'static> + ?Sized + 'static,
        T: Send + 'static,
    {
        let (node, argument) = (self.node.clone(), argument.to_owned());
        tokio::task::spawn_blocking(move || work(&node, std::borrow::Borrow::borrow(&argument))).await?
    }

    /// Removes an exited container's writable layer, which may be too large to keep its exit or restart waiting.
    fn shed_later(&self, container: &Container) {
        if let Ok(dir) = self.node.container(container) {
            tokio::task::spawn_blocking(move || dir.shed().unwrap_or_else(|error| tracing::warn!("{error:#}")));
        }
    }

    async fn try_wait(&self, container: &Container) -> Result<Exit> {
        let shim = self.blocking(container, |node, container| node.container(container)?.shim()).await?;
        if let Some(shim) = shim {
            sys::process_end(shim).await.context("cannot wait for the container's shim")?;
        }
        self.blocking(container, |node, container| node.container(container)?.exit()).await
    }
}

#[async_trait]
impl Runtime for Oci {
    fn name(&self) -> &'static str {
        "coracle"
    }

    fn needs_pod_range(&self) -> bool {
        true
    }

    async fn set_pod_range(&self, cidr: &str) -> Result<()> {
        self.blocking(cidr, Node::set_pod_range).await
    }

    async fn check(&self) -> Result<()> {
        // Two system calls that read no disk are not worth waking a thread for.
        self.node.check()
    }

    async fn recover(&self, _reported: &[Arc<Pod>]) -> Result<Vec<PodRecord>> {
        let records = self.blocking(&(), |node, ()| node.recover()).await?;
        let containers = records.iter().flat_map(|record| &record.containers);
        containers.filter(|container| container.exit.is_some()).for_each(|container| self.shed_later(container));
        Ok(records)
    }

    async fn image(&self, name: &str) -> Result<Option<Image>> {
        self.blocking(name, |node, name| node.images.get(name)?.map(|image| describe(node, &image)).transpose()).await
    }

    async fn pull_image(&self, name: &str, login: Option<&Login>) -> Result<Image> {
        self.blocking(&self.puller.pull(name, login).await?, describe).await
    }

    async fn start_sandbox(&self, spec: &SandboxSpec) -> Result<Sandbox> {
        self.blocking(spec, Node::start_sandbox).await
    }

    async fn stop_sandbox(&self, pod_uid: &str) -> Result<()> {
        self.blocking(pod_uid, Node::stop_sandbox).await
    }

    async fn remove_pod(&self, pod_uid: &str) -> Result<()> {
        self.blocking(pod_uid, Node::remove_pod).await
    }

    async fn start_container(&self, spec: &ContainerSpec) -> Result<Container> {
        let container = self.blocking(spec, Node::start_container).await?;
        if container.exit.is_some() {
            self.shed_later(&container);
        }
        Ok(container)
    }

    async fn wait_container(&self, container: &Container) -> Exit {
        // Reporting an exit that has not happened would start a second copy beside the first.
        loop {
            match self.try_wait(container).await {
                Ok(exit) => {
                    self.shed_later(container);
                    return exit;
                }
                Err(error) => tracing::warn!(container = container.id, "cannot watch a container: {error:#}"),
            }
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    }

    async fn resize_container(&self, container: &Container, resources: &Resources) -> Result<()> {
        let request = (container.clone(), resources.clone());
        self.blocking(&request, |node, (container, resources)| node.resize_container(container, resources)).await
    }

    async fn signal_container(&self, container: &Container, signal: Signal) -> Result<()> {
        let request = (container.clone(), signal);
        self.blocking(&request, |node, (container, signal)| node.container(container)?.signal(*signal)).await
    }

    async fn remove_container(&self, container: &Container) -> Result<()> {
        self.blocking(container, |node, container| node.container(container)?.remove()).await
    }

    async fn exec(&self, container: &Container, spec: &ExecSpec) -> Result<Session> {
        session::exec(self.blocking(container, Node::exec).await?, spec).await
    }

    async fn attach(&self, container: &Container, stdin: bool) -> Result<Session> {
        let socket = self.blocking(container, |node, container| node.container(container)?.attach()).await?;
        session::attach(socket, stdin).await
    }

    async fn measure_container(&self, _pod: &Pod, container: &Container) -> Option<Reading> {
        let reading = self.blocking(container, |node, container| node.container(container)?.measure()).await;
        // The files of a group that is being removed fail in several ways.
        reading.inspect_err(|error| tracing::debug!(container = container.id, "{error:#}")).ok()?
    }

    fn measure_node(&self) -> Result<Option<Reading>> {
        self.node.measure()
    }

    async fn measure_files(&self, _pod: &Pod, container: &Container) -> Footprint {
        // The one possible failure is a name that no folder can have.
        self.blocking(container, |node, container| Ok(node.container(container)?.footprint())).await.unwrap_or_default()
    }

    async fn strip_container(&self, container: &Container) -> Result<()> {
        self.blocking(container, |node, container| node.container(container)?.strip()).await
    }

    async fn collect_images(&self, bytes: u64, unused_for: Duration) -> Result<Vec<String>> {
        self.blocking(&(bytes, unused_for), |node, &(bytes, age)| Ok(node.images.collect(bytes, age)?)).await
    }

    async fn connect(&self, pod_uid: &str, port: u16) -> Result<TcpStream> {
        let mut failures = Vec::new();
        for (socket, address) in self.blocking(pod_uid, Node::loopback_sockets).await? {
            match socket.connect((address, port).into()).await {
                Ok(stream) => return Ok(stream),
                Err(error) => failures.push(format!("{address}: {}", error.kind())),
            }
        }
        bail!("failed to connect to localhost:{port} inside the pod: {}", failures.join(", "))
    }
}

fn describe(node: &Node, image: &image::Image) -> Result<Image> {
    let user = node.images.defaults(image)?.user;
    Ok(Image { name: image.name.clone(), id: image.pinned_name(), size_bytes: image.size, user })
}
