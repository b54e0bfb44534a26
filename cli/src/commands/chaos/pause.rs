//! `coracle chaos pause`

use std::time::Duration;

use anyhow::Result;

use crate::cluster::FolderOption;
use crate::target::Fault;

#[derive(clap::Args)]
pub struct Options {
    /// As `coracle status` names it, such as scheduler or kubelet/node-1
    component: String,
    /// How long it stays frozen
    #[arg(long = "for", value_name = "DURATION", value_parser = Fault::parse_duration)]
    duration: Duration,
    #[command(flatten)]
    folder: FolderOption,
}

pub async fn run(Options { component, duration, folder }: Options) -> Result<()> {
    super::inflict(&folder, Fault::Pause { component, duration }).await
}
