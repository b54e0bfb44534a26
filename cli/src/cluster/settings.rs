//! `cluster.json`: what a second `up` must know to resume the same cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use coracle_apiserver::{EtcdOptions, StoreOptions};
use coracle_component::private_file;
use coracle_controller_manager::Controllers;
use serde::{Deserialize, Serialize};

use super::{Folder, KubeletFlags, Node, Timing, renewal};
use crate::network::Subnet;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    format: u32,
    pub runtime: Runtime,
    pub nodes: Vec<Node>,
    /// Those of `nodes` that have no power.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stopped_nodes: BTreeSet<Node>,
    /// What `node add` was given, which for that node overrides what `up` was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_flags: BTreeMap<Node, KubeletFlags>,
    pub api_port: u16,
    /// The node network that it had last time, and takes again if that is free.
    pub subnet: Option<Subnet>,
    /// The machine lacked `nft` at the last start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_proxies: bool,
    /// Where `--listen` has opened the API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listen: Option<Ipv4Addr>,
    #[serde(default, skip_serializing_if = "EtcdOptions::is_unset")]
    pub etcd: EtcdOptions,
    /// The nodes that other machines were invited to run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub remote_nodes: BTreeMap<Node, RemoteNode>,
    /// Set if the folder holds just one node, of a cluster whose control plane is on another machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joined: Option<Joined>,
    #[serde(flatten)]
    pub tuning: Tuning,
}

/// Both are unknown until a machine has joined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RemoteNode {
    /// The public key of the machine that last used a token for the node.
    pub key: Option<String>,
    pub address: Option<Ipv4Addr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    pub node: Node,
    pub server: SocketAddrV4,
    /// The network of the cluster's nodes, at the other end of the tunnel.
    pub subnet: Subnet,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Oci,
    Simulated,
}

/// The flags of `up` that are passed on to a component. Each holds until a later `up` changes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(rename_all = "camelCase")]
pub struct Tuning {
    /// How soon failures are noticed and acted on [default: upstream]
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    /// How long events are kept [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = checked_duration)]
    pub event_ttl: Option<String>,
    /// How long the components' certificates last; they are renewed half way [default: 8760h]
    #[arg(long, value_name = "DURATION", value_parser = checked_lifetime)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_lifetime: Option<String>,
    /// The controllers to run, such as '*,-garbagecollector' [default: *]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, value_parser = checked_controllers)]
    pub controllers: Option<String>,
    /// How long the proxies take to act on a change to a Service or its endpoints [default: 0]
    #[arg(long, value_name = "DURATION", value_parser = checked_delay)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagation_delay: Option<String>,
    /// The resolvers and search domains for names outside the cluster [default: /etc/resolv.conf]
    #[arg(long, value_name = "FILE", value_parser = readable_file)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolv_conf: Option<PathBuf>,
    #[command(flatten)]
    #[serde(default, skip_serializing_if = "KubeletFlags::is_empty")]
    pub kubelet_flags: KubeletFlags,
}

impl Settings {
    pub fn new(runtime: Runtime, api_port: u16) -> Self {
        Self {
            format: FORMAT,
            runtime,
            nodes: Vec::new(),
            stopped_nodes: BTreeSet::new(),
            node_flags: BTreeMap::new(),
            api_port,
            subnet: None,
            without_proxies: false,
            listen: None,
            etcd: EtcdOptions::default(),
            remote_nodes: BTreeMap::new(),
            joined: None,
            tuning: Tuning::default(),
        }
    }

    /// `None` if the folder is not a cluster's.
    pub fn load(folder: &Folder) -> Result<Option<Self>> {
        let path = folder.settings();
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map_err(Into::into).and_then(|text| Self::parse(&text)).map(Some),
        }
        .with_context(|| format!("cannot read a cluster's settings from {}", path.display()))
    }

    fn parse(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let Header { format } = serde_json::from_slice(text)?;
        if format != FORMAT {
            bail!("they have format {format} and this Coracle reads format {FORMAT}; use a newer one");
        }
        Ok(serde_json::from_slice(text)?)
    }

    pub fn save(&self, folder: &Folder) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        Ok(private_file::write(&folder.settings(), text)?)
    }

    /// Adds nodes, under the lowest free numbers, until there are `count`.
    pub fn grow_to(&mut self, count: u8) {
        let added: Vec<_> = self.free_nodes().take(usize::from(count).saturating_sub(self.nodes.len())).collect();
        self.nodes.extend(added);
    }

    /// The names that are not taken, lowest first.
    pub fn free_nodes(&self) -> impl Iterator<Item = Node> {
        Node::all().filter(|node| !self.nodes.contains(node) && !self.remote_nodes.contains_key(node))
    }

    pub fn running_nodes(&self) -> impl Iterator<Item = Node> {
        self.nodes.iter().copied().filter(|node| !self.stopped_nodes.contains(node))
    }

    pub fn kubelet_flags(&self, node: Node) -> KubeletFlags {
        self.node_flags.get(&node).unwrap_or(&KubeletFlags::default()).or(&self.tuning.kubelet_flags)
    }

    /// Fails if any kubelet, present or to come, would refuse its flags.
    pub fn check_kubelet_flags(&self) -> Result<()> {
        self.tuning.kubelet_flags.check()?;
        let check = |node: &Node| self.kubelet_flags(*node).check().with_context(|| format!("with {node}'s own flags"));
        self.node_flags.keys().try_for_each(check)
    }

    pub fn server(&self) -> String {
        let own = SocketAddrV4::new(Ipv4Addr::LOCALHOST, self.api_port);
        format!("https://{}", self.joined.map_or(own, |joined| joined.server))
    }

    pub fn store(&self, folder: &Folder) -> StoreOptions {
        let data_dir = self.etcd.is_unset().then(|| folder.data());
        StoreOptions { data_dir, etcd: self.etcd.clone(), etcd_compaction_interval: Duration::ZERO }
    }

    /// For what only the machine with the control plane can do.
    pub fn check_not_joined(&self) -> Result<()> {
        match self.joined {
            Some(Joined { node, server, .. }) => {
                bail!("this machine only runs {node}; do that on {}, which has the control plane", server.ip())
            }
            None => Ok(()),
        }
    }
}

impl Tuning {
    pub fn runs_controller(&self, name: &str) -> bool {
        self.controllers.as_ref().is_none_or(|list| list.parse().is_ok_and(|chosen: Controllers| chosen.runs(name)))
    }

    pub fn certificate_lifetime(&self) -> Duration {
        let chosen = self.certificate_lifetime.as_deref().and_then(|text| renewal::parse_lifetime(text).ok());
        chosen.unwrap_or(renewal::DEFAULT_LIFETIME)
    }

    /// These flags, with `earlier` for the ones that were not given.
    pub fn or(&self, earlier: &Self) -> Self {
        Self {
            timing: self.timing.or(earlier.timing),
            event_ttl: self.event_ttl.clone().or_else(|| earlier.event_ttl.clone()),
            certificate_lifetime: self.certificate_lifetime.clone().or_else(|| earlier.certificate_lifetime.clone()),
            controllers: self.controllers.clone().or_else(|| earlier.controllers.clone()),
            propagation_delay: self.propagation_delay.clone().or_else(|| earlier.propagation_delay.clone()),
            resolv_conf: self.resolv_conf.clone().or_else(|| earlier.resolv_conf.clone()),
            kubelet_flags: self.kubelet_flags.or(&earlier.kubelet_flags),
        }
    }
}

fn checked_duration(text: &str) -> Result<String, coracle_api::duration::InvalidDuration> {
    coracle_api::duration::parse(text).map(|_| text.to_owned())
}

/// Absolute, but with its links kept: a resolv.conf is often one, and may be pointed elsewhere.
fn readable_file(text: &str) -> std::io::Result<PathBuf> {
    std::fs::File::open(text)?.read(&mut [0]).and_then(|_| std::path::absolute(text))
}

fn checked_lifetime(text: &str) -> Result<String, String> {
    renewal::parse_lifetime(text).map(|_| text.to_owned())
}

fn checked_delay(text: &str) -> Result<String, String> {
    coracle_proxy::parse_delay(text).map(|_| text.to_owned())
}

fn checked_controllers(text: &str) -> Result<String, <Controllers as FromStr>::Err> {
    Controllers::from_str(text).map(|_| text.to_owned())
}

impl fmt::Display for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Oci => "oci",
            Self::Simulated => "simulated",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable() {
        let text = br#"{"format":1,"runtime":"oci","nodes":[1,3],"apiPort":20001,"subnet":"10.213.4.0",
                        "eventTtl":"5m","controllers":null}"#;
        let settings = Settings::parse(text).unwrap();
        assert_eq!(settings.server(), "https://127.0.0.1:20001");
        assert_eq!(settings.tuning.event_ttl.as_deref(), Some("5m"));
        assert_eq!(
            serde_json::to_value(&settings).unwrap(),
            serde_json::from_slice::<serde_json::Value>(text).unwrap()
        );
    }

    #[test]
    fn a_newer_format_is_refused_by_number() {
        let error = Settings::parse(br#"{"format":2,"shape":"unknown"}"#).unwrap_err();
        assert!(error.to_string().contains("format 2"), "{error}");
    }

    #[test]
    fn new_nodes_fill_gaps_and_take_zones_in_turn() {
        let mut settings = Settings::new(Runtime::Simulated, 1);
        settings.nodes = vec!["node-2".parse().unwrap()];
        settings.grow_to(4);
        let nodes: Vec<_> = settings.nodes.iter().map(|node| format!("{node}{}", node.zone())).collect();
        assert_eq!(nodes, ["node-2b", "node-1a", "node-3c", "node-4a"]);
    }
}
