//! The nodes that other machines run. Here each has only a name that is kept for it, and a tunnel.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result};

use super::Machines;
use crate::cluster::Node;
use crate::joining::application::{Application, Purpose};

impl Machines {
    /// Keeps the `wanted` name, or the first that is free, for another machine.
    pub fn invite(&mut self, wanted: Option<Node>) -> Result<Node> {
        let node = self.choose_name(wanted)?;
        self.change_settings(|settings| _ = settings.remote_nodes.entry(node).or_default())?;
        self.shared.invited.notify_one();
        Ok(node)
    }

    /// The node belongs to the machine with this `key`. The tunnel moves there once that has a certificate to ask with.
    pub async fn admit(&mut self, Application { node, purpose, machine }: Application, key: String) -> Result<()> {
        let mut remote = self.settings.remote_nodes.get(&node).with_context(|| format!("{node} was removed"))?.clone();
        remote.key = Some(key);
        if purpose == Purpose::Serving && remote.address.replace(machine) != Some(machine) {
            self.open_tunnel(node, machine).await?;
        }
        self.change_settings(|settings| settings.remote_nodes.extend([(node, remote)]))
    }

    pub(super) async fn open_tunnel(&self, node: Node, machine: Ipv4Addr) -> Result<()> {
        let network = self.shared.site.network().context("simulated nodes have no network")?;
        let opened = network.open_tunnel_to(node, SocketAddrV4::new(machine, self.settings.api_port)).await;
        opened.with_context(|| format!("cannot connect {node} at {machine}"))
    }
}
