//! A container's first process. When it dies, so does everything else in the container.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};

use super::{Common, Role, Service, kernel, stand_in};
use crate::cluster::{Runtime, Settings, Tuning, leftovers};
use crate::network::Uplink;
use crate::supervisor::{self, Container};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    common: Common,
    /// Such as scheduler or node-1
    service: Service,
    /// Where the other containers reach this node, apiserver or replica
    #[arg(long, value_name = "IP")]
    address: Option<Ipv4Addr>,
    #[command(flatten)]
    tuning: Tuning,
}

pub async fn run(Options { common, service, address, tuning }: Options) -> Result<()> {
    coracle_component::process::start_logging(tracing::Level::INFO.into());
    let folder = common.folder()?;
    let mut settings = Settings::new(Runtime::Oci, common.api_port);
    (settings.nodes, settings.tuning) = (service.node().into_iter().collect(), tuning);
    settings.etcd = common.replicas.etcd_options(&folder);
    settings.save(&folder)?;
    if let Some(node) = service.node() {
        kernel::open_up()?;
        // The last run may have ended in a power cut.
        leftovers::power_off(&folder, node).await?;
        coracle_component::private_file::create_dir(&folder.manifests(node))?;
    }
    let uplink = match service.can_be_partitioned() {
        true => Some(Uplink::open(address.with_context(|| format!("{service} needs --address"))?).await?),
        false => None,
    };
    let container = Container { service, address, uplink, replicas: common.replicas };
    tokio::select! {
        outcome = supervisor::run_in_container(folder, settings, container) => outcome,
        Err(error) = stand_in::serve_health(), if matches!(service.role(), Some(Role::Etcd | Role::Balancer)) => Err(error),
    }
}
