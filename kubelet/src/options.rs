//! The kubelet's command line.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use coracle_api::duration;
use coracle_component::client::ConnectOptions;
use coracle_component::process::ProcessOptions;

use crate::pressure::Policy;

/// Runs the pods of one node.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "coracle-kubelet", version)]
pub struct Options {
    #[command(flatten)]
    pub(crate) process: ProcessOptions,
    #[command(flatten)]
    pub(crate) api: ConnectOptions,
    /// The node's name, by default the host's. With the simulated runtime, repeat it for many nodes
    #[arg(long, value_name = "NAME")]
    hostname_override: Vec<String>,
    /// The address at which the cluster reaches this node, by default --address
    #[arg(long, value_name = "IP")]
    node_ip: Option<IpAddr>,
    /// Labels to put on the node at each start
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = label)]
    pub(crate) node_labels: Vec<(String, String)>,
    /// Where to serve logs to the apiserver
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    pub(crate) address: IpAddr,
    /// The port to serve on, published in the node's status. 0 picks a free one
    #[arg(long, default_value_t = 10250)]
    pub(crate) port: u16,
    /// The certificate to serve with
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_cert_file: PathBuf,
    /// That certificate's key
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_private_key_file: PathBuf,
    /// The authority that signs callers' certificates. Only the group system:masters is served
    #[arg(long, value_name = "FILE")]
    pub(crate) client_ca_file: PathBuf,
    /// Where to keep containers and their logs
    #[arg(long, value_name = "FOLDER", default_value = "/var/lib/coracle/kubelet")]
    pub(crate) root_dir: PathBuf,
    /// A folder of static pods, or one file
    #[arg(long, value_name = "PATH")]
    pub(crate) pod_manifest_path: Option<PathBuf>,
    /// A Unix socket on which to hear that the node is about to shut down
    #[arg(long, value_name = "FILE")]
    pub(crate) shutdown_socket: Option<PathBuf>,
    /// What runs the containers
    #[arg(long, value_enum, default_value = "oci")]
    pub(crate) runtime: RuntimeChoice,
    /// The image store, which the nodes of a machine may share. By default, images in --root-dir
    #[arg(long, value_name = "FOLDER")]
    image_dir: Option<PathBuf>,
    /// The parent of the containers' cgroups
    #[arg(long, value_name = "PATH", default_value = "/coracle")]
    pub(crate) cgroup_root: PathBuf,
    /// Pull images from within this network namespace, such as /proc/1/ns/net
    #[arg(long, value_name = "PATH")]
    pub(crate) pull_network_namespace: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) dns: crate::dns::Settings,
    #[command(flatten)]
    pub(crate) timing: Timing,
    #[command(flatten)]
    pub(crate) policy: Policy,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Timing {
    /// How long the node's lease lasts. It is renewed, and the runtime and pressure are checked, four times in that time
    #[arg(long, value_name = "DURATION", default_value = "40s", value_parser = period)]
    pub node_lease_duration: Duration,
    /// How often the node's status is posted when it has not changed
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = period)]
    pub node_status_report_frequency: Duration,
    /// The first wait after a second crash or a failed pull. Each further failure doubles it
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub initial_container_restart_period: Duration,
    /// The longest such wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = period)]
    pub max_container_restart_period: Duration,
}

impl Timing {
    pub fn heartbeat_period(&self) -> Duration {
        self.node_lease_duration / 4
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum RuntimeChoice {
    /// Real containers, which need root
    Oci,
    /// No processes and no privileges
    Simulated,
}

impl Options {
    pub(crate) fn node_names(&self) -> Vec<String> {
        if self.hostname_override.is_empty() {
            return vec![rustix::system::uname().nodename().to_string_lossy().to_lowercase()];
        }
        let distinct: BTreeSet<_> = self.hostname_override.iter().map(|name| name.trim().to_lowercase()).collect();
        distinct.into_iter().collect()
    }

    pub(crate) fn image_dir(&self) -> PathBuf {
        self.image_dir.clone().unwrap_or_else(|| self.root_dir.join("images"))
    }

    pub(crate) fn node_ip(&self) -> anyhow::Result<IpAddr> {
        let known = self.node_ip.or(Some(self.address)).filter(|ip| !ip.is_unspecified());
        known.context("the node has no address: give --node-ip, or a particular --address")
    }
}

fn period(text: &str) -> Result<Duration, String> {
    let period = duration::parse(text).map_err(|error| error.to_string())?;
    let is_usable = period.subsec_nanos() == 0 && (1..=24 * 3600).contains(&period.as_secs());
    if is_usable { Ok(period) } else { Err("expected whole seconds, from 1s to 24h".to_owned()) }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
