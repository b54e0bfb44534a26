//! `coracle chaos`

mod api;
mod kill;
mod lift;
mod partition;
mod pause;
mod run;

use anyhow::Result;

use crate::cluster::FolderOption;
use crate::output::say;
use crate::target::{self, Fault};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Kill a component with SIGKILL
    Kill(kill::Options),
    /// Freeze a component for a time
    Pause(pause::Options),
    /// Drop the traffic of a node or a replica for a time, while it keeps running
    Partition(partition::Options),
    /// Make the apiserver fail, delay or break off chosen requests
    #[command(subcommand)]
    Api(api::Command),
    /// End every kill, pause and partition now
    Lift(lift::Options),
    /// Drive a workload under random faults, and check that every guarantee held
    Run(run::Options),
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Kill(options) => kill::run(options).await,
        Command::Pause(options) => pause::run(options).await,
        Command::Partition(options) => partition::run(options).await,
        Command::Api(command) => api::run(command).await,
        Command::Lift(options) => lift::run(options).await,
        Command::Run(options) => run::run(options).await,
    }
}

async fn inflict(folder: &FolderOption, fault: Fault) -> Result<()> {
    target::find(folder)?.inflict(&fault).await?;
    say(format_args!("{fault}."));
    Ok(())
}
