//! Measures whichever cluster a kubeconfig names. docs/performance.md describes each figure.

mod churn;
mod control_plane;
mod figure;
mod floors;
mod idle;
mod load;
mod manifests;
mod outage;
mod pods;
mod processes;
mod scale;
mod site;
mod watches;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::site::Site;

/// Measures any Kubernetes cluster, in a namespace of its own that it deletes afterwards
#[derive(Parser)]
#[command(name = "coracle-bench", version)]
struct Options {
    /// By default, the one that kubectl would use
    #[arg(long, value_name = "FILE", global = true)]
    kubeconfig: Option<PathBuf>,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Time a command that starts a cluster, and weigh the processes that it leaves running
    Idle(idle::Options),
    /// Time what no cluster on this machine can beat
    Floors(floors::Options),
    #[command(flatten)]
    InCluster(InCluster),
}

#[derive(clap::Subcommand)]
enum InCluster {
    /// Place, list, delete, get and create pods, on nodes that have no kubelet
    ControlPlane(control_plane::Options),
    /// Start and replace nginx pods on the cluster's own nodes
    Pods(pods::Options),
    /// Bring up very many pods on the cluster's own nodes, and roll them
    Scale(scale::Options),
    /// Time writes beside thousands of open watches, and stall one
    Watches(watches::Options),
    /// Update the same objects again and again, and follow memory and disk
    Churn(churn::Options),
    /// Run a command that breaks something, and time how long writes and new pods are held up
    Outage(outage::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Options { kubeconfig, benchmark } = Options::parse();
    let benchmark = match benchmark {
        Benchmark::Idle(options) => return idle::run(&options),
        Benchmark::Floors(options) => return floors::run(&options),
        Benchmark::InCluster(benchmark) => benchmark,
    };
    let site = Site::open(kubeconfig.as_deref()).await?;
    let outcome = tokio::select! {
        outcome = benchmark.run(&site) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    outcome.and(site.close().await)
}

impl InCluster {
    async fn run(&self, site: &Site) -> Result<()> {
        match self {
            Self::ControlPlane(options) => control_plane::run(site, options).await,
            Self::Pods(options) => pods::run(site, options).await,
            Self::Scale(options) => scale::run(site, options).await,
            Self::Watches(options) => watches::run(site, options).await,
            Self::Churn(options) => churn::run(site, options).await,
            Self::Outage(options) => outage::run(site, options).await,
        }
    }
}
