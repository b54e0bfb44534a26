//! The hidden subcommands that run inside the containers of the Compose files.
//!
//! Each container has an ordinary cluster folder, with volumes for its parts, and a supervisor that runs
//! only that container's service. The ordinary commands therefore work there too.

mod dashboard;
mod init;
mod kernel;
mod replicas;
mod service;
mod setup;
mod stand_in;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use coracle_kubelet::image::Store;
use serde::{Deserialize, Serialize};
use tonic_health::pb::health_check_response::ServingStatus;

pub use replicas::Replicas;
pub use service::{Role, Service};

use crate::cluster::{Folder, FolderOption, Node};
use crate::health;
use crate::supervisor::Remote;
use crate::target::{Component, Supervised, Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hand out credentials, and leave a kubeconfig in the checkout
    Setup(setup::Options),
    /// Hand out new certificates whenever they are half spent
    Renew(setup::Options),
    /// Keep a service running, as its container's first process
    Init(init::Options),
    /// Fail unless every component in this container is SERVING
    Health(FolderOption),
    /// Serve the dashboard
    Dashboard(FolderOption),
    /// Fail unless the dashboard is up
    DashboardHealth,
    /// Print what runs in this container, as JSON
    Report(FolderOption),
    /// End the faults in this container, which has none while it is still starting
    Lift(FolderOption),
    /// Print the node's images, as JSON
    Images(FolderOption),
    /// Have the node's kubelet stop its pods, since the container is about to be killed
    StopPods {
        node: Node,
        grace_seconds: u32,
        #[command(flatten)]
        folder: FolderOption,
    },
    /// Import the archive on standard input, and print its images' names as JSON
    Import {
        /// What the archive is called on the host
        name: PathBuf,
        #[command(flatten)]
        folder: FolderOption,
    },
}

/// What every service must agree on.
#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    folder: FolderOption,
    /// The apiserver's port, which is published under the same number
    #[arg(long, env = "CORACLE_API_PORT", value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    api_port: u16,
    #[command(flatten)]
    replicas: Replicas,
}

/// One container's share of an overview.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub server: String,
    pub partitioned: bool,
    pub components: Vec<Component>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Setup(options) => setup::run(options),
        Command::Renew(options) => setup::keep_renewing(options).await,
        Command::Init(options) => init::run(options).await,
        Command::Health(folder) => check_health(report(&folder).await?).await,
        Command::Dashboard(folder) => dashboard::run(folder).await,
        Command::DashboardHealth => dashboard::check_health().await,
        Command::Report(folder) => print_json(report(&folder).await?),
        Command::Lift(folder) => match Remote::connect(&Folder::create(&folder.path()?)?).await? {
            Some(mut remote) => remote.lift_faults().await,
            None => Ok(()),
        },
        Command::Images(folder) => print_json(Supervised::open(&folder)?.images().await?),
        Command::StopPods { node, grace_seconds, folder } => {
            Supervised::open(&folder)?.stop_pods(node, grace_seconds).await
        }
        Command::Import { name, folder } => {
            let input = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
            let images = Store::open(&folder.existing()?.0.images())?.import_from(input, &name)?;
            print_json(images.into_iter().map(|image| image.name).collect::<Vec<_>>())
        }
    }
}

impl Common {
    fn folder(&self) -> Result<Folder> {
        let folder = Folder::create(&self.folder.path()?)?;
        folder.create_subfolders().map(|()| folder)
    }
}

async fn report(folder: &FolderOption) -> Result<Report> {
    let overview = Supervised::open(folder)?.overview().await?;
    let partitioned = overview.nodes.iter().any(|node| node.partitioned);
    Ok(Report { server: overview.server, partitioned, components: overview.components })
}

async fn check_health(report: Report) -> Result<()> {
    for Component { name, health_address, .. } in report.components {
        let status = health::check(health_address.as_deref()).await;
        ensure!(status == ServingStatus::Serving, "{name} is {}", status.as_str_name());
    }
    Ok(())
}

fn print_json(value: impl Serialize) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&value)?)?)
}
