//! `coracle chaos partition`

use std::time::Duration;

use anyhow::Result;

use crate::cluster::FolderOption;
use crate::container::Service;
use crate::target::Fault;

#[derive(clap::Args)]
pub struct Options {
    /// Such as node-1, or a replica of docker-compose.ha.yml such as etcd-1
    #[arg(value_name = "NODE")]
    machine: Service,
    /// How long it stays cut off
    #[arg(long = "for", value_name = "DURATION", value_parser = Fault::parse_duration)]
    duration: Duration,
    #[command(flatten)]
    folder: FolderOption,
}

pub async fn run(Options { machine, duration, folder }: Options) -> Result<()> {
    super::inflict(&folder, Fault::Partition { machine, duration }).await
}
