//! The services that hand out credentials: one at each start, and one whenever the certificates are half spent.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_component::private_file;

use super::{Common, Role};
use crate::cluster::credentials::{Credentials, Identity, dashboard_token};
use crate::cluster::{Folder, Node, renewal};
use crate::interrupts::Interrupts;
use crate::output::say;

const CHECKOUT: &str = "/checkout";
/// Each service's volume is mounted in here, under the service's name. Replicas share one.
const VOLUMES: &str = "/credentials";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    common: Common,
    /// Where the other containers reach the apiserver
    #[arg(long, value_name = "IP")]
    apiserver: Ipv4Addr,
    /// How long the components' certificates last
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = renewal::parse_lifetime)]
    certificate_lifetime: Duration,
    /// Where the dashboard is published, if there is one
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    dashboard_port: Option<u16>,
    /// Each node's name and address
    #[arg(value_name = "NODE=IP", value_parser = node_at)]
    nodes: Vec<(Node, Ipv4Addr)>,
}

/// Compose runs this again whenever it starts a service, so it must be harmless to a running cluster.
pub fn run(options: Options) -> Result<()> {
    let credentials = issue(&options)?;
    leave_in_checkout("kubeconfig", |path| credentials.issue_for_administrator(path))?;
    say("To use the cluster, run this in the checkout: export KUBECONFIG=$PWD/kubeconfig");
    if let Some(port) = options.dashboard_port {
        // In a file, since whatever a container prints is kept in Docker's log.
        let address = dashboard_token(&options.common.folder()?)?.address(port);
        leave_in_checkout("dashboard.url", |path| Ok(private_file::write(path, address + "\n")?))?;
        say("To watch it in a browser, open the address that this prints: cat dashboard.url");
    }
    Ok(())
}

/// Runs until its container is stopped.
pub async fn keep_renewing(options: Options) -> Result<()> {
    coracle_component::process::start_logging(tracing::Level::INFO.into());
    let (folder, mut interrupts) = (options.common.folder()?, Interrupts::catch()?);
    let certificate = Identity::Apiserver.certificate(&folder);
    tokio::select! {
        never = renewal::keep(&certificate, options.certificate_lifetime, async || issue(&options).map(drop)) => match never {},
        () = interrupts.next() => Ok(()),
    }
}

fn issue(options: &Options) -> Result<Credentials> {
    let Options { common, apiserver, certificate_lifetime, dashboard_port, nodes } = options;
    let folder = common.folder()?;
    // Two at once could leave one's certificate beside the other's key.
    let turn = File::open(folder.credential("")).and_then(|shared| shared.lock().map(|()| shared));
    let _turn = turn.context("cannot lock the credentials")?;
    let credentials = Credentials::open(&folder, common.api_port, *apiserver, *certificate_lifetime)?;
    credentials.issue_for_control_plane(*apiserver, &common.replicas.apiservers)?;
    hand_over(&folder, Role::Apiserver.name(), &[Identity::Apiserver])?;
    hand_over(&folder, Role::ControllerManager.name(), &[Identity::ControllerManager])?;
    hand_over(&folder, Role::Scheduler.name(), &[Identity::Scheduler])?;
    if !common.replicas.etcd.is_empty() {
        credentials.issue_for_etcd(&common.replicas.etcd)?;
        hand_over(&folder, Role::Etcd.name(), &[Identity::Etcd])?;
        hand_over(&folder, Role::Apiserver.name(), &[Identity::EtcdClient])?;
    }
    for &(node, address) in nodes {
        credentials.issue_for_node(node, address)?;
        hand_over(&folder, &node.to_string(), &[Identity::Kubelet(node), Identity::Proxy(node)])?;
    }
    if dashboard_port.is_some() {
        credentials.issue_for_dashboard()?;
        hand_over(&folder, "dashboard", &[Identity::Dashboard])?;
    }
    Ok(credentials)
}

/// Whoever owns the checkout is taken to be the one who ran Compose.
fn leave_in_checkout(name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let checkout = Path::new(CHECKOUT).metadata().context("cannot find the checkout")?;
    let path = Path::new(CHECKOUT).join(name);
    write(&path)?;
    lchown(&path, Some(checkout.uid()), Some(checkout.gid()))
        .with_context(|| format!("cannot give {name} to the checkout's owner"))
}

fn hand_over(folder: &Folder, service: &str, identities: &[Identity]) -> Result<()> {
    let files = identities.iter().flat_map(|identity| identity.files(folder));
    Ok(private_file::copy_into(&Path::new(VOLUMES).join(service), files)?)
}

fn node_at(text: &str) -> Result<(Node, Ipv4Addr), String> {
    let parsed = text.split_once('=').and_then(|(node, address)| node.parse().ok().zip(address.parse().ok()));
    parsed.ok_or_else(|| "expected a node and its address, such as node-1=10.212.0.101".to_owned())
}
