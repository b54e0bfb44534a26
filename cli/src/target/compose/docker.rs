//! A checkout's containers, reached through the `docker` program. They are found by the labels that
//! every version of Compose sets, so Compose itself is not needed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::process::Command;

use crate::container::Service;

/// The Compose files label the services that run a component. `compose run` makes one-off copies.
const COMPONENTS: [&str; 2] = ["--filter=label=coracle.component", "--filter=label=com.docker.compose.oneoff=False"];

pub struct Container {
    pub service: Service,
    pub id: String,
    pub state: State,
    pub api_port: Option<u16>,
    network: NetworkSettings,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspection {
    id: String,
    state: State,
    config: Config,
    network_settings: NetworkSettings,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct State {
    /// True while it is paused, too.
    pub running: bool,
    pub paused: bool,
    pub exit_code: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    labels: HashMap<String, String>,
    env: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NetworkSettings {
    ports: Option<HashMap<String, Option<Vec<Binding>>>>,
    networks: HashMap<String, Attachment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Binding {
    host_ip: String,
    host_port: String,
}

#[derive(Deserialize)]
struct Attachment {
    #[serde(rename = "IPAddress")]
    address: String,
}

impl Container {
    /// Running or not, with the control plane first.
    pub async fn all_of(checkout: &Path) -> Result<Vec<Self>> {
        let ids = run(docker(["ps", "--all", "--quiet"].into_iter().chain(COMPONENTS))).await?;
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        // It fails if another checkout's container has gone meanwhile, but still describes the rest.
        let inspected = docker(["container", "inspect"].into_iter().chain(ids.lines())).output().await?;
        let mut found: Vec<Inspection> = serde_json::from_slice(&inspected.stdout)
            .with_context(|| format!("cannot inspect containers: {}", String::from_utf8_lossy(&inspected.stderr)))?;
        let (checkout, project) = (checkout.canonicalize()?, std::env::var("COMPOSE_PROJECT_NAME").ok());
        found.retain(|one| {
            Path::new(one.label("project.working_dir")).canonicalize().is_ok_and(|folder| folder == checkout)
                && project.as_ref().is_none_or(|project| project == one.label("project"))
        });
        let projects: BTreeSet<_> = found.iter().map(|one| one.label("project")).collect();
        ensure!(projects.len() <= 1, "this checkout has the projects {projects:?}; choose with COMPOSE_PROJECT_NAME");
        let mut containers = found.into_iter().map(Inspection::into_container).collect::<Result<Vec<_>>>()?;
        containers.sort_by_key(|container| container.service);
        Ok(containers)
    }

    /// Whether a command can be run in it.
    pub fn answers(&self) -> bool {
        self.state.running && !self.state.paused
    }

    /// Runs the container's own `coracle`, and returns what it printed.
    pub async fn coracle(&self, arguments: &[&str]) -> Result<String> {
        self.coracle_reading(Stdio::null(), arguments).await
    }

    pub async fn coracle_reading(&self, input: impl Into<Stdio>, arguments: &[&str]) -> Result<String> {
        let service = self.service;
        ensure!(self.state.running, "the container of {service} is down; `docker compose start {service}` starts it");
        let mut command = docker(["exec", "--interactive", &self.id, "coracle"].iter().chain(arguments));
        command.stdin(input);
        run(command).await.with_context(|| format!("in the container of {service}"))
    }

    /// Where the host reaches one of its ports: on loopback if that is published, or else directly.
    pub fn address_of(&self, port: u16) -> Option<String> {
        let bindings = self.network.ports.as_ref().and_then(|ports| ports.get(&format!("{port}/tcp"))?.as_ref());
        match bindings.and_then(|bindings| bindings.first()) {
            Some(Binding { host_ip, host_port }) => Some(format!("{host_ip}:{host_port}")),
            None => self.network.networks.values().next().map(|Attachment { address }| format!("{address}:{port}")),
        }
    }
}

impl Inspection {
    fn label(&self, name: &str) -> &str {
        self.config.labels.get(&format!("com.docker.compose.{name}")).map_or("", String::as_str)
    }

    fn into_container(self) -> Result<Container> {
        let service = self.label("service").parse()?;
        let api_port = self.config.env.iter().find_map(|it| it.strip_prefix("CORACLE_API_PORT=")?.parse().ok());
        Ok(Container { service, id: self.id, state: self.state, api_port, network: self.network_settings })
    }
}

pub fn docker(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new("docker");
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Returns what the command printed, or fails with what it complained of.
pub async fn run(mut command: Command) -> Result<String> {
    let output = command.output().await.context("cannot run docker")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.trim().trim_start_matches("error: ");
    ensure!(output.status.success() || !complaint.is_empty(), "docker ended with {}", output.status);
    ensure!(output.status.success(), "{complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
