//! The dashboard as a service. It reaches the other containers' supervisors through their sockets, and not Docker.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result};
use coracle_component::backoff::Backoff;
use coracle_component::client::Client;
use tokio::net::{TcpListener, TcpStream};

use super::Service;
use crate::cluster::credentials::{self, Identity};
use crate::cluster::{Folder, FolderOption};
use crate::dashboard::{Dashboard, Machinery};
use crate::explain::Connection;
use crate::interrupts::Interrupts;
use crate::output::{notice, say};

/// Inside the container. docker-compose.yml publishes it on the host's loopback.
const PORT: u16 = 6480;
/// The `run` folder of each other service is mounted in here, under the service's name.
const SERVICES: &str = "/services";

pub async fn run(folder: FolderOption) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    tokio::select! {
        outcome = serve(Folder::create(&folder.path()?)?) => outcome,
        () = interrupts.next() => Ok(()),
    }
}

async fn serve(folder: Folder) -> Result<()> {
    let token = credentials::dashboard_token(&folder)?;
    let client = Client::from_kubeconfig(&Identity::Dashboard.kubeconfig(&folder), "coracle").await?;
    let (mut backoff, mut reported) = (Backoff::reconnecting(), String::new());
    // The services start in any order.
    let dashboard = loop {
        let machinery = Machinery::Containers(services()?);
        let connecting = Connection::new(client.clone(), "default", Default::default());
        let start = async { Dashboard::start(connecting.await?, "", machinery).await };
        match start.await {
            Ok(dashboard) => break dashboard,
            Err(error) if reported == error.to_string() => {}
            Err(error) => {
                notice(format_args!("Waiting for the apiserver: {error:#}"));
                reported = error.to_string();
            }
        }
        backoff.wait().await;
    };
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await.context("cannot listen")?;
    say("The dashboard is up. Its address, with the token, is in the checkout: cat dashboard.url");
    dashboard.serve(listener, token).await
}

/// It listens only once it has reached the apiserver.
pub async fn check_health() -> Result<()> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)).await.map(drop).context("the dashboard is not listening")
}

fn services() -> Result<Vec<(Service, Folder)>> {
    let open = |entry: std::io::Result<fs::DirEntry>| {
        let name = entry?.file_name();
        Ok((name.to_string_lossy().parse()?, Folder::create(&Path::new(SERVICES).join(name))?))
    };
    fs::read_dir(SERVICES).with_context(|| format!("cannot read {SERVICES}"))?.map(open).collect()
}
