//! The scheduler gives each pod that has no node the best one it fits on.
//!
//! `state` makes the decisions, over a `snapshot` of the cluster and its `storage`. A `trial` runs the filters for one
//! node, `score` ranks those that pass, and when none does `preemption` looks for pods to remove. `driver` feeds it
//! changes from the API and writes its decisions back.
//!
//! This library is internal to Coracle and changes without notice.

mod cohorts;
mod demand;
mod driver;
mod dry_run;
mod explanation;
mod filter;
mod multimap;
mod named_nodes;
mod pod_affinity;
mod preemption;
mod score;
mod selection;
mod sighting;
mod snapshot;
mod spread;
mod state;
mod storage;
mod tenant;
#[cfg(test)]
mod tests;
mod trial;

use std::process::ExitCode;

use coracle_component::client::ConnectOptions;
use coracle_component::leader::{self, ElectionOptions};
use coracle_component::process::{self, ProcessOptions, Threads};

pub use crate::dry_run::{Cluster, NodeVerdict, dry_run};

/// Places pods on nodes.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "coracle-scheduler", version)]
pub struct Options {
    #[command(flatten)]
    pub api: ConnectOptions,
    #[command(flatten)]
    pub election: ElectionOptions,
    #[command(flatten)]
    pub process: ProcessOptions,
}

pub fn main(options: Options) -> ExitCode {
    process::run(&options.process, Threads::One, async |process| {
        leader::run(&options.election, "scheduler", &options.api, &process, driver::run).await
    })
}
