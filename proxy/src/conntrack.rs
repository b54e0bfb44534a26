//! Makes the kernel forget UDP flows that lead to the wrong place.
//!
//! Rules see only a flow's first packet. TCP notices that its peer has gone and connects again, but a UDP client that
//! keeps sending from one port would keep its flow, and its dead endpoint, for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::SocketAddrV4;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::rule::{Frontend, Protocol};

/// The endpoints that the flows to some frontends may lead to.
pub type Destinations = BTreeMap<Frontend, BTreeSet<SocketAddrV4>>;

/// Apart from the updates, so that it holds none of them up.
pub async fn run(mut changes: UnboundedReceiver<Destinations>) {
    let mut batch = Vec::new();
    while changes.recv_many(&mut batch, usize::MAX).await > 0 {
        let latest: Destinations = batch.drain(..).flatten().collect();
        if !latest.is_empty()
            && let Err(error) = clear(&latest).await
        {
            tracing::warn!("UDP clients may go on sending to endpoints that have left: {error:#}");
        }
    }
}

async fn clear(destinations: &Destinations) -> Result<()> {
    for (frontend, endpoint) in stale(&conntrack("--dump").await?, destinations) {
        let (address, port) = (frontend.address, frontend.port);
        let reply = format!("--reply-src {} --reply-port-src {}", endpoint.ip(), endpoint.port());
        conntrack(&format!("--delete --orig-dst {address} --orig-port-dst {port} {reply}")).await?;
    }
    Ok(())
}

/// The flows in a listing that do not lead to one of their frontend's endpoints.
pub fn stale(listing: &str, destinations: &Destinations) -> BTreeSet<(Frontend, SocketAddrV4)> {
    let flows = listing.lines().filter_map(flow);
    flows.filter(|(frontend, endpoint)| destinations.get(frontend).is_some_and(|all| !all.contains(endpoint))).collect()
}

/// A line has each field twice: for the client's packets, and then for the replies.
fn flow(line: &str) -> Option<(Frontend, SocketAddrV4)> {
    let field = |name: &str, turn| line.split_whitespace().filter_map(|word| word.strip_prefix(name)).nth(turn);
    let (address, port) = (field("dst=", 0)?.parse().ok()?, field("dport=", 0)?.parse().ok()?);
    let endpoint = SocketAddrV4::new(field("src=", 1)?.parse().ok()?, field("sport=", 1)?.parse().ok()?);
    Some((Frontend { address, protocol: Protocol::Udp, port }, endpoint))
}

async fn conntrack(line: &str) -> Result<String> {
    let mut words = line.split(' ');
    let mut command = Command::new("conntrack");
    // The options for ports are known only after the protocol.
    command.args(words.next()).args(["--family", "ipv4", "--proto", "udp"]).args(words).kill_on_drop(true);
    let output = match command.output().await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("the program `conntrack` is not on PATH; install the package conntrack, or conntrack-tools")
        }
        other => other.context("cannot run conntrack")?,
    };
    let complaint = String::from_utf8_lossy(&output.stderr);
    // It counts as a failure that a flow has expired meanwhile.
    ensure!(output.status.success() || complaint.contains(" 0 flow entries"), "conntrack failed: {}", complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
