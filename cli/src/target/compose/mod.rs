//! A cluster that `docker compose up` started. Most of what is asked of it is passed on to the `coracle`
//! inside one of its containers.

mod docker;

use std::fs::File;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use coracle_kubelet::image::Image;
use coracle_kubelet::oci::Holdings;
use futures::future::join_all;
use http::Uri;
use indicatif::ProgressBar;
use tokio::process::Command;
use tokio::time::sleep;

use super::{Component, Fault, NodeState, Overview, Target};
use crate::cluster::{Node, Runtime};
use crate::container::{Report, Role, Service};
use docker::{Container, docker};

const NOT_RUNNING: &str = "the cluster is not running; start it with `docker compose up`";
const PATIENCE: Duration = Duration::from_secs(120);
/// Docker's own healthcheck would take seconds to notice.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub struct Compose {
    pub checkout: PathBuf,
}

impl Compose {
    /// Each component's name, and a command that prints its container's log on standard error.
    pub async fn logs(&self, follow: bool) -> Result<Vec<(String, Command)>> {
        let log = |container: Container| {
            let command = docker(["logs", &format!("--follow={follow}"), &container.id]);
            (container.service.components().join(","), command)
        };
        Ok(self.containers().await?.into_iter().map(log).collect())
    }

    /// A kubelet serves once it has reported its node Ready.
    pub async fn until_serving(&self, node: Node) -> Result<()> {
        self.until_succeeds(node, "health").await.with_context(|| format!("{node} did not become healthy"))
    }

    async fn until_succeeds(&self, node: Node, subcommand: &str) -> Result<()> {
        let began = Instant::now();
        loop {
            let container = self.container_of(node).await?;
            match container.coracle(&["container", subcommand]).await {
                Err(_) if container.state.running && began.elapsed() < PATIENCE => sleep(ASK_AGAIN_AFTER).await,
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn containers(&self) -> Result<Vec<Container>> {
        let containers = Container::all_of(&self.checkout).await?;
        ensure!(!containers.is_empty(), NOT_RUNNING);
        Ok(containers)
    }

    async fn container_of(&self, node: Node) -> Result<Container> {
        self.container_at(Service::Node(node)).await
    }

    async fn container_at(&self, service: Service) -> Result<Container> {
        let found = self.containers().await?.into_iter().find(|container| container.service == service);
        found.with_context(|| format!("the cluster has no {service}"))
    }

    async fn container_running(&self, component: &str) -> Result<Container> {
        let (containers, service) = (self.containers().await?, Service::of_component(component));
        let names: Vec<_> = containers.iter().flat_map(|container| container.service.components()).collect();
        let found = containers.into_iter().find(|container| Some(container.service) == service);
        found.with_context(|| format!("there is no component {component:?}; the cluster has {}", names.join(", ")))
    }

    /// The nodes share their images, so any of them will do.
    async fn any_node(&self) -> Result<Container> {
        let mut containers = self.containers().await?.into_iter();
        containers.find(|one| one.service.node().is_some() && one.answers()).context("no node is running")
    }
}

#[async_trait]
impl Target for Compose {
    fn kubeconfig(&self) -> PathBuf {
        self.checkout.join("kubeconfig")
    }

    async fn overview(&self) -> Result<Overview> {
        let containers = self.containers().await?;
        let reports = join_all(containers.iter().map(report)).await;
        let server = reports.iter().flatten().next().context(NOT_RUNNING)?.server.clone();
        let (mut nodes, mut components) = (Vec::new(), Vec::new());
        for (container, report) in containers.iter().zip(reports) {
            let (stopped, partitioned) = (!container.state.running, report.as_ref().is_ok_and(|it| it.partitioned));
            nodes.extend(container.service.node().map(|node| NodeState { node, stopped, partitioned }));
            match report {
                Ok(report) => components.extend(report.components.into_iter().map(|it| from_the_host(container, it))),
                Err(reason) => components.extend(silent_components(container, &reason)),
            }
        }
        Ok(Overview { server, runtime: Runtime::Oci, supervisor_pid: None, nodes, components })
    }

    async fn replicated_apiservers(&self) -> Result<Vec<(String, Uri)>> {
        let mut containers = self.containers().await?;
        containers.retain(|it| it.state.running && matches!(it.service, Service::Replica(Role::Apiserver, _)));
        let url = |it: &Container| format!("https://{}", it.address_of(it.api_port?)?).parse().ok();
        Ok(containers.iter().filter_map(|it| Some((it.service.to_string(), url(it)?))).collect())
    }

    async fn inflict(&self, fault: &Fault) -> Result<()> {
        let (verb, victim, container) = match fault {
            Fault::Kill { component, .. } => ("kill", component.clone(), self.container_running(component).await?),
            Fault::Pause { component, .. } => ("pause", component.clone(), self.container_running(component).await?),
            Fault::Partition { machine, .. } => ("partition", machine.to_string(), self.container_at(*machine).await?),
        };
        let duration = format!("--for={}ms", fault.duration().as_millis());
        container.coracle(&["chaos", verb, &duration, "--", &victim]).await.map(drop)
    }

    async fn lift_faults(&self) -> Result<()> {
        let containers = self.containers().await?;
        let lifts = containers.iter().filter(|one| one.answers()).map(|one| one.coracle(&["container", "lift"]));
        join_all(lifts).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    async fn stop_pods(&self, node: Node, grace_seconds: u32) -> Result<()> {
        let arguments = ["container", "stop-pods", &node.to_string(), &grace_seconds.to_string()];
        self.container_of(node).await?.coracle(&arguments).await.map(drop)
    }

    async fn stop_node(&self, node: Node) -> Result<()> {
        let container = self.container_of(node).await?;
        if container.state.running {
            docker::run(docker(["kill", &container.id])).await?;
        }
        Ok(())
    }

    async fn start_node(&self, node: Node) -> Result<()> {
        docker::run(docker(["start", &self.container_of(node).await?.id])).await?;
        self.until_succeeds(node, "report").await.with_context(|| format!("{node} did not start"))
    }

    async fn import_images(&self, archive: File, path: &Path) -> Result<Vec<String>> {
        let name = path.to_string_lossy();
        let names = self.any_node().await?.coracle_reading(archive, &["container", "import", "--", &name]).await?;
        Ok(serde_json::from_str(&names)?)
    }

    async fn pull_image(&self, name: &str, _: &ProgressBar) -> Result<String> {
        let said = self.any_node().await?.coracle(&["image", "pull", "--", name]).await?;
        Ok(said.split_whitespace().last().unwrap_or(name).to_owned())
    }

    async fn images(&self) -> Result<Vec<Image>> {
        Ok(serde_json::from_str(&self.any_node().await?.coracle(&["container", "images"]).await?)?)
    }

    async fn holdings(&self, node: Node) -> Result<Holdings> {
        let container = self.container_of(node).await?;
        if !container.state.running {
            // Its mounts, cgroups and network went with the container.
            return Ok(Holdings::default());
        }
        Ok(serde_json::from_str(&container.coracle(&["node", "inspect", &node.to_string()]).await?)?)
    }
}

/// The error is fit to show as its components' last exit.
async fn report(container: &Container) -> Result<Report> {
    ensure!(container.state.running, "went down with its container, whose code was {}", container.state.exit_code);
    let printed = container.coracle(&["container", "report"]).await.context("could not be asked")?;
    Ok(serde_json::from_str(&printed)?)
}

/// A container's process IDs would name other processes on the host, so none is given.
fn from_the_host(container: &Container, component: Component) -> Component {
    let inside = component.health_address.as_ref().and_then(|address| address.parse::<SocketAddr>().ok());
    Component { pid: None, health_address: inside.and_then(|inside| container.address_of(inside.port())), ..component }
}

fn silent_components(container: &Container, reason: &anyhow::Error) -> Vec<Component> {
    let component = |name| Component {
        name,
        last_exit: (!container.state.paused).then(|| format!("{reason:#}")),
        paused: container.state.paused,
        held_down: !container.state.running,
        ..Component::default()
    };
    container.service.components().into_iter().map(component).collect()
}
