//! `coracle node`

use std::io::Write;

use anyhow::{Context, Result, bail};
use coracle_api::duration;
use coracle_component::client::Client;
use k8s_openapi::api::core::v1::Node as NodeObject;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;

use super::up::Readiness;
use crate::cluster::{FolderOption, KubeletFlags, Node};
use crate::interrupts::Interrupts;
use crate::joining::Token;
use crate::output::say;
use crate::target::{self, Compose, Supervised, Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a node, by default under the lowest free number, and wait until it is Ready
    Add {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        flags: KubeletFlags,
    },
    /// Cut the power of a node, by default the last one that is running
    Stop {
        #[command(flatten)]
        options: Options,
        /// Shut down gracefully first, giving each pod at most this long to stop
        #[arg(long, value_name = "DURATION", value_parser = grace_seconds)]
        grace: Option<u32>,
    },
    /// Start a node, by default the first one that is stopped, and wait until it is Ready
    Start(Options),
    /// Delete a node, by default the last one, with its Node object and its files
    Remove(Options),
    /// Print the containers, mounts, cgroups and addresses that a node really holds, as JSON
    Inspect {
        /// Such as node-1
        name: Node,
        #[command(flatten)]
        folder: FolderOption,
    },
}

#[derive(clap::Args)]
pub struct Options {
    /// Such as node-1
    name: Option<Node>,
    #[command(flatten)]
    folder: FolderOption,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Add { options: Options { name, folder }, flags } => {
            add(&Supervised::open(&folder)?, name, flags).await
        }
        Command::Stop { options: Options { name, folder }, grace } => stop(&*target::find(&folder)?, name, grace).await,
        Command::Start(Options { name, folder }) => match folder.checkout() {
            Some(checkout) => start_container(&Compose { checkout }, name).await,
            None => start(&Supervised::open(&folder)?, name).await,
        },
        Command::Remove(Options { name, folder }) => remove(&Supervised::open(&folder)?, name).await,
        Command::Inspect { name, folder } => {
            let holdings = target::find(&folder)?.holdings(name).await?;
            Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(&holdings)?)?)
        }
    }
}

async fn add(cluster: &Supervised, name: Option<Node>, flags: KubeletFlags) -> Result<()> {
    let readiness = Readiness::new(&cluster.folder, &cluster.settings)?;
    let node = cluster.remote().await?.add_node(name, flags).await?;
    readiness.of_node(node).wait(cluster.remote().await?, |component| component.last_exit.is_some()).await?;
    say(format_args!("Added {node}."));
    Ok(())
}

/// As on a real machine, the power goes whether or not the shutdown went well.
async fn stop(cluster: &dyn Target, name: Option<Node>, grace_seconds: Option<u32>) -> Result<()> {
    let nodes = cluster.overview().await?.nodes;
    let running: Vec<_> = nodes.into_iter().filter(|state| !state.stopped).map(|state| state.node).collect();
    let node = name.or(running.iter().max().copied()).context("no node is running")?;
    let shutdown = match grace_seconds.filter(|_| running.contains(&node)) {
        Some(seconds) => shut_down(cluster, node, seconds).await,
        None => Ok(()),
    };
    cluster.stop_node(node).await?;
    shutdown.with_context(|| format!("{node} is stopped, but not gracefully"))?;
    say(format_args!("Stopped {node}."));
    Ok(())
}

async fn shut_down(cluster: &dyn Target, node: Node, grace_seconds: u32) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    say(format_args!("Stopping the pods of {node}. Ctrl-C cuts the power at once."));
    tokio::select! {
        outcome = cluster.stop_pods(node, grace_seconds) => outcome,
        () = interrupts.next() => bail!("the shutdown was interrupted"),
    }
}

fn grace_seconds(text: &str) -> Result<u32> {
    let grace = duration::parse(text)?;
    let seconds = u32::try_from(grace.as_secs()).ok().filter(|seconds| (1..=24 * 3600).contains(seconds));
    seconds.filter(|_| grace.subsec_nanos() == 0).context("expected whole seconds, from 1s to 24h")
}

async fn start(cluster: &Supervised, name: Option<Node>) -> Result<()> {
    let stopped = &cluster.settings.stopped_nodes;
    let node = name.or(stopped.first().copied()).context("no node is stopped")?;
    let readiness = Readiness::new(&cluster.folder, &cluster.settings)?.of_node(node);
    cluster.start_node(node).await?;
    // On a node that was running already, an exit may be long past.
    let is_fresh = stopped.contains(&node);
    readiness.wait(cluster.remote().await?, |component| is_fresh && component.last_exit.is_some()).await?;
    say(format_args!("Started {node}."));
    Ok(())
}

async fn start_container(cluster: &Compose, name: Option<Node>) -> Result<()> {
    let stopped = cluster.overview().await?.nodes.into_iter().find(|state| state.stopped);
    let node = name.or(stopped.map(|state| state.node)).context("no node is stopped")?;
    cluster.start_node(node).await?;
    cluster.until_serving(node).await?;
    say(format_args!("Started {node}."));
    Ok(())
}

/// The node is forgotten last, so that a removal that failed half-way can be run again.
async fn remove(cluster: &Supervised, name: Option<Node>) -> Result<()> {
    cluster.settings.check_not_joined()?;
    let node = name.or(cluster.settings.nodes.iter().max().copied()).context("the cluster has no nodes")?;
    let client = Client::from_kubeconfig(&cluster.kubeconfig(), "coracle").await?.because("the node was removed");
    if cluster.settings.remote_nodes.contains_key(&node) {
        Token::revoke(&client, node).await?;
    } else {
        cluster.stop_node(node).await?;
    }
    match client.delete::<NodeObject>(&node.key(), &DeleteOptions::default()).await {
        Err(error) if error.code() == Some(404) => {}
        other => other.with_context(|| format!("{node} is stopped, but its Node could not be deleted; try again"))?,
    }
    cluster.remote().await?.remove_node(node).await?;
    say(format_args!("Removed {node}."));
    Ok(())
}
