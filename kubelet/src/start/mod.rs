//! Starting a sandbox or a container: everything between the pod's spec and the call to the runtime.

mod downward;
mod env;
mod hosts;
mod image;
mod inputs;
mod limits;
mod mounts;
mod service_links;
mod spec;
mod sysctls;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Pod;
use tokio_util::sync::CancellationToken;

pub use self::downward::Downward;
use self::env::Env;
pub use self::env::expand_with_literals;
pub use self::inputs::{Inputs, Kind as SourceKind, Source};
pub use self::limits::cgroup_resources;
pub use self::mounts::is_recursively_read_only;
pub use self::service_links::ServiceLinks;
pub use self::sysctls::sysctls;
use crate::dns;
use crate::node::Node;
use crate::pod::events::Events;
use crate::pod::member::{Member, member, target_of};
use crate::pod::state::Outcome;
use crate::pod::termination_message::MessageFile;
use crate::runtime::{Container, ContainerSpec, ExitReason, Mount, SandboxSpec};
use crate::volume::{Provided, VolumeFolder};

/// Why a container is waiting, in the words of its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureReason {
    InvalidImageName,
    ImageInspectError,
    ErrImageNeverPull,
    ErrImagePull,
    CreateContainerConfigError,
    CreateContainerError,
}

impl FailureReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidImageName => "InvalidImageName",
            Self::ImageInspectError => "ImageInspectError",
            Self::ErrImageNeverPull => "ErrImageNeverPull",
            Self::ErrImagePull => "ErrImagePull",
            Self::CreateContainerConfigError => "CreateContainerConfigError",
            Self::CreateContainerError => "CreateContainerError",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StartFailure {
    pub reason: FailureReason,
    pub message: String,
    /// The image that was tried. Another one need not wait for this one's back-off.
    pub image: String,
}

impl StartFailure {
    fn new(reason: FailureReason, member: Member, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), image: member.image().to_owned() }
    }
}

pub struct Starter {
    pub node: Arc<Node>,
    pub pod: Arc<Pod>,
    pub pod_ip: IpAddr,
    pub inputs: Arc<Inputs>,
    pub volumes: Provided,
    /// Cuts short the waiting and the fetching, but never a call that makes something on the node.
    pub ending: CancellationToken,
}

impl Starter {
    pub async fn start_sandbox(self, attempt: u32) -> Outcome {
        let events = Events::of_pod(&self.node.recorder, &self.pod);
        let prerequisites = async {
            self.volumes.all_of(&self.pod).await;
            if self.pod.spec.as_ref().is_none_or(|spec| spec.host_network != Some(true)) {
                self.node.network_ready().await;
            }
        };
        if self.ending.run_until_cancelled(prerequisites).await.is_none() {
            return Outcome::Abandoned;
        }
        if attempt > 0 {
            events.normal("SandboxChanged", "Pod sandbox changed, it will be killed and re-created.");
        }
        match async { self.node.runtime.start_sandbox(&self.sandbox_spec(attempt, &events)?).await }.await {
            Ok(sandbox) => Outcome::SandboxStarted(sandbox),
            Err(error) => {
                tracing::warn!("cannot start the sandbox of pod {}: {error:#}", self.pod.key());
                events.warning("FailedCreatePodSandBox", format!("Failed to create pod sandbox: {error:#}"));
                Outcome::SandboxFailed
            }
        }
    }

    fn sandbox_spec(&self, attempt: u32, events: &Events) -> anyhow::Result<SandboxSpec> {
        let mut spec = spec::sandbox(&self.pod, attempt, &self.node.dns.cluster_domain).map_err(anyhow::Error::msg)?;
        // Nothing on a simulated node would read the file.
        if self.node.pods_folder.is_some() {
            spec.resolv_conf = dns::provide(&self.node, &self.pod, events)?;
        }
        Ok(spec)
    }

    /// `target` is the last run of the container that an ephemeral one is aimed at.
    pub async fn start_container(self, name: String, attempt: u32, target: Option<Container>) -> Outcome {
        let Some(member) = member(&self.pod, &name) else { return Outcome::Abandoned };
        let events = Events::of_container(&self.node.recorder, &self.pod, &name);
        let started = match self.ending.run_until_cancelled(self.prepare(member, attempt, &events)).await {
            None => return Outcome::Abandoned,
            Some(Err(failure)) => Err(failure),
            Some(Ok(_)) if target.is_none() && target_of(&self.pod, &name).is_some() => {
                let message = "the target container has not started";
                Err(StartFailure::new(FailureReason::CreateContainerConfigError, member, message))
            }
            Some(Ok(spec)) => (self.node.runtime.start_container(&ContainerSpec { target, ..spec }).await)
                .map_err(|error| StartFailure::new(FailureReason::CreateContainerError, member, format!("{error:#}"))),
        };
        match started {
            Ok(container) => {
                events.normal("Created", format!("Created container: {name}"));
                match container.exit.as_ref().filter(|exit| exit.reason == ExitReason::StartError) {
                    Some(exit) => {
                        events.warning("Failed", format!("Error: {}", exit.message.as_deref().unwrap_or_default()))
                    }
                    None => events.normal("Started", format!("Started container {name}")),
                }
                Outcome::Started(container)
            }
            Err(failure) => {
                // Not the message, which may quote a variable that came from a Secret.
                tracing::info!("cannot start container {name} of pod {}: {}", self.pod.key(), failure.reason.as_str());
                let summary = match failure.reason {
                    FailureReason::CreateContainerConfigError | FailureReason::CreateContainerError => &failure.message,
                    // An event of its own has given the details.
                    about_the_image => about_the_image.as_str(),
                };
                events.warning("Failed", format!("Error: {summary}"));
                Outcome::StartFailed(failure)
            }
        }
    }

    async fn prepare(&self, member: Member<'_>, attempt: u32, events: &Events) -> Result<ContainerSpec, StartFailure> {
        let (node, pod) = (&self.node, &*self.pod);
        let misconfigured = |message| StartFailure::new(FailureReason::CreateContainerConfigError, member, message);
        self.volumes.all_of(pod).await;
        let image = image::ensure(self, member, events).await?;
        let sources = self.inputs.fetch(&node.client, pod.namespace(), member.spec).await.map_err(misconfigured)?;
        let links = node.service_links.of(pod).await;
        let downward = Downward { pod, pod_ip: self.pod_ip, node_ip: node.ip, machine: &node.machine };
        let mut env = env::resolve(member.spec, links, &sources, &downward).map_err(misconfigured)?;
        let mounts = self.mounts(member, attempt, &mut env).await.map_err(misconfigured)?;
        let mut spec = spec::container(pod, member, &image, env, &node.machine).map_err(misconfigured)?;
        (spec.attempt, spec.mounts) = (attempt, mounts);
        let delay = node.runtime.scripted_start_delay(&spec);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        Ok(spec)
    }

    /// The container's volumes, `/etc/hosts` and termination message. On a simulated node there are none.
    async fn mounts(&self, member: Member<'_>, attempt: u32, env: &mut Env) -> Result<Vec<Mount>, String> {
        let Some(folder) = self.node.pod_folder(self.pod.uid()) else { return Ok(Vec::new()) };
        let planned = mounts::plan(&self.pod, member.spec, &VolumeFolder::of_pod(&folder), &self.volumes.now(), env)?;
        let name = member.name().to_owned();
        let prepared = tokio::task::spawn_blocking(move || mounts::prepare(planned, &name)).await;
        let mut mounts = prepared.map_err(|error| error.to_string())??;
        if mounts.iter().all(|mount| mounts::destination(mount) != Path::new(hosts::PATH)) {
            let hosts = hosts::provide(&folder, &self.pod, self.pod_ip, &self.node.dns.cluster_domain);
            mounts.push(hosts.map_err(|error| format!("cannot provide /etc/hosts: {error}"))?);
        }
        if let Some(path) = member.spec.termination_message_path.as_deref().filter(|path| !path.is_empty()) {
            let message = MessageFile::of(&folder, member.name(), attempt).provide(path);
            mounts.push(message.map_err(|error| format!("cannot provide {path}: {error}"))?);
        }
        Ok(mounts)
    }
}
