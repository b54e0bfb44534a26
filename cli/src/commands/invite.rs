//! `coracle invite`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use coracle_api::duration;
use coracle_component::client::Client;
use coracle_component::pki;
use jiff::Timestamp;

use crate::cluster::{FolderOption, Node};
use crate::joining::{Terms, Token};
use crate::network::Namespace;
use crate::output::{notice, say};
use crate::target::{Supervised, Target};

#[derive(clap::Args)]
pub struct Options {
    /// The node that the machine will be, or was before [default: the lowest free number]
    name: Option<Node>,
    /// How long the token can be used
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = short_lived)]
    ttl: Duration,
    #[command(flatten)]
    folder: FolderOption,
}

fn short_lived(text: &str) -> Result<Duration> {
    let ttl = duration::parse(text)?;
    ensure!(!ttl.is_zero() && ttl <= Duration::from_secs(24 * 3600), "it must be above 0 and at most 24h");
    Ok(ttl)
}

/// Only the command goes to standard output, for a script to run.
pub async fn run(Options { name, ttl, folder }: Options) -> Result<()> {
    let cluster = Supervised::open(&folder)?;
    let (settings, mut remote) = (&cluster.settings, cluster.remote().await?);
    settings.check_not_joined()?;
    let terms = Terms::of(&cluster.folder, settings)?;
    let mut addresses = Namespace::current()?.addresses_behind(settings.listen).await?;
    addresses.retain(|address| !address.is_loopback() && *address != terms.subnet.host());
    let (address, others) = addresses.split_first().context(
        "no other machine can reach the API; stop the cluster, and start it with `coracle up --listen ADDRESS`",
    )?;

    let node = remote.invite(name).await?;
    let client = Client::from_kubeconfig(&cluster.kubeconfig(), "coracle").await?.because("a machine was invited");
    terms.publish(&client).await?;
    let token = Token::issue(&client, node, Timestamp::now() + ttl).await?;
    notice(format_args!("To make another machine {node}, run this there as root within {}:\n", duration::format(ttl)));
    let (port, fingerprint) = (settings.api_port, pki::fingerprint(&terms.authority)?);
    say(format_args!("coracle join {address}:{port} --token {token} --fingerprint {fingerprint}"));
    if !others.is_empty() {
        notice(format_args!("\nIf it cannot reach {address}, use one of {others:?}."));
    }
    Ok(())
}
