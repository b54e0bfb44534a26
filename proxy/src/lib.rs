//! The proxy carries one node's share of Service traffic, by telling the kernel what to do with it.
//!
//! `service` and `host_port` turn objects into `rule`s. `table` works out what a change of rules means for nftables,
//! in the terms of `layout`. `driver` feeds it changes from the API and hands the outcome to `nft` and `conntrack`.
//! `pod_routes` leads to the pods of other nodes, and `dns` answers for names.
//!
//! This library is internal to Coracle and changes without notice.

mod conntrack;
mod dns;
mod driver;
mod host_port;
mod layout;
mod nft;
mod pod_routes;
mod rule;
mod service;
mod table;
#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use coracle_api::duration;
use coracle_component::client::ConnectOptions;
use coracle_component::informer::Informers;
use coracle_component::process::{self, ProcessOptions, Threads};
use ipnet::Ipv4Net;

const LONGEST_DELAY: Duration = Duration::from_secs(3600);

/// Carries Service traffic on one node.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "coracle-proxy", version)]
pub struct Options {
    #[command(flatten)]
    pub api: ConnectOptions,
    #[command(flatten)]
    pub site: Site,
    /// Act this much later on each change to a Service or its endpoints, as a large cluster does
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = parse_delay)]
    pub propagation_delay: Duration,
    #[command(flatten)]
    dns: dns::Settings,
    #[command(flatten)]
    pub process: ProcessOptions,
}

/// The proxy's node, and the ranges of its cluster.
#[derive(Clone, Debug, clap::Args)]
pub struct Site {
    /// The node's name
    #[arg(long = "hostname-override", value_name = "NAME")]
    pub node: String,
    /// The node's address, where node ports and host ports are open
    #[arg(long = "bind-address", value_name = "IP")]
    pub address: Ipv4Addr,
    /// The range of all pods' addresses
    #[arg(long = "cluster-cidr", value_name = "RANGE", default_value = "10.244.0.0/16")]
    pub pods: Ipv4Net,
    /// The range of cluster IPs
    #[arg(long = "service-cluster-ip-range", value_name = "RANGE", default_value = "10.96.0.0/12")]
    pub services: Ipv4Net,
}

pub fn main(options: Options) -> ExitCode {
    process::run(&options.process, Threads::One, async |process| {
        nft::check_installed().await?;
        let client = options.api.client("coracle-proxy").await?;
        let (informers, health) = (Informers::new(client.clone()), &process.health);
        let (rules, routes) = (health.check("rules"), health.check("routes"));
        // The rules and routes stay when the proxy ends, and so traffic goes on.
        tokio::select! {
            () = driver::run(&options, &client, &informers, health.check("caches"), rules) => Ok(()),
            outcome = pod_routes::run(&options.site, informers.get(), routes) => outcome,
            outcome = dns::serve(&options.dns, &informers, health) => outcome,
            () = process.shutdown.cancelled() => Ok(()),
        }
    })
}

/// Reads the value of `--propagation-delay`.
pub fn parse_delay(text: &str) -> Result<Duration, String> {
    match duration::parse(text) {
        Ok(delay) if delay <= LONGEST_DELAY => Ok(delay),
        Ok(_) => Err(format!("the longest delay is {}", duration::format(LONGEST_DELAY))),
        Err(error) => Err(error.to_string()),
    }
}
