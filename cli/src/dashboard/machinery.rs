//! What keeps the cluster's processes running, as far as the dashboard can reach it.

use anyhow::{Context, Result, bail};
use base64::prelude::*;

use crate::cluster::{Folder, FolderOption, Node};
use crate::container::Service;
use crate::explain::Connection;
use crate::supervisor::Remote;
use crate::target::{self, Compose, Fault, Supervised, Target};

const FOREIGN: &str = "only a cluster that Coracle runs on this machine can have its processes stopped from here";

pub enum Machinery {
    Supervised(Box<Supervised>),
    /// A Compose cluster, from its host.
    Compose(Compose),
    /// A Compose cluster, from a container that sees each of the others' control sockets, but not Docker.
    Containers(Vec<(Service, Folder)>),
    /// Only the API is known.
    Foreign,
}

impl Machinery {
    /// That of the first folder whose cluster has the client's authority, so that no button breaks some other cluster.
    /// The connection is told of that folder too, so that `why` sees the same processes.
    pub fn behind(connection: &mut Connection, folders: Vec<FolderOption>) -> Self {
        let authority = BASE64_STANDARD.encode(connection.client.authorities());
        let open = |folder: &FolderOption| match folder.checkout() {
            Some(checkout) => Some(Self::Compose(Compose { checkout })),
            None => Supervised::open(folder).ok().map(|cluster| Self::Supervised(cluster.into())),
        };
        let is_the_clients = |candidate: &Self| {
            let kubeconfig = candidate.target().ok().and_then(|it| std::fs::read_to_string(it.kubeconfig()).ok());
            !authority.is_empty() && kubeconfig.is_some_and(|text| text.contains(&authority))
        };
        let found = folders.iter().find_map(|folder| Some((folder, open(folder).filter(is_the_clients)?)));
        let Some((folder, machinery)) = found else { return Self::Foreign };
        if connection.origin.local.is_none() {
            (connection.origin.local, connection.origin.folder_flag) = (target::find(folder).ok(), folder.as_flag());
        }
        machinery
    }

    /// Which of its buttons the page offers.
    pub fn control(&self) -> &'static str {
        match self {
            Self::Supervised(_) | Self::Compose(_) => "all",
            Self::Containers(_) => "processes",
            Self::Foreign => "none",
        }
    }

    pub async fn inflict_on(&self, component: &str, fault: &Fault) -> Result<()> {
        let Self::Containers(containers) = self else { return self.target()?.inflict(fault).await };
        let found = containers.iter().find(|(service, _)| Some(*service) == Service::of_component(component));
        let (service, folder) = found.with_context(|| format!("there is no component {component:?}"))?;
        let remote = Remote::connect(folder).await?;
        let down = || format!("the container of {service} is down; `docker compose start {service}` starts it");
        remote.with_context(down)?.inflict(fault).await
    }

    pub async fn set_power(&self, node: Node, on: bool) -> Result<()> {
        match (self, on) {
            (Self::Containers(_), _) => {
                bail!("that takes Docker; run `docker compose {} {node}`", if on { "start" } else { "kill" })
            }
            (_, true) => self.target()?.start_node(node).await,
            (_, false) => self.target()?.stop_node(node).await,
        }
    }

    fn target(&self) -> Result<&dyn Target> {
        match self {
            Self::Supervised(cluster) => Ok(&**cluster),
            Self::Compose(cluster) => Ok(cluster),
            Self::Containers(_) | Self::Foreign => bail!(FOREIGN),
        }
    }
}
