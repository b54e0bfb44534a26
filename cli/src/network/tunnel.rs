//! The link between a cluster's bridge and a node on another machine: Ethernet in UDP, by VXLAN.
//!
//! ```text
//! bridge, in the hub ── node-4 ══ UDP, on the API's port ══ coracle-tunnel 10.213.0.5, in node-4's namespace
//! ```

use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::{Context, Result};
use rtnetlink::{LinkMessageBuilder, LinkUnspec, LinkVxlan};
use rustix::io::Errno;
use tokio::time::{Instant, sleep};

use super::namespace::is_errno;
use super::{BRIDGE_INDEX, Namespace, Network, hardware_address, port_index};
use crate::cluster::{Joined, Node};

const NODE_LINK: &str = "coracle-tunnel";
/// That of every other link, so that pods need not know. The machines fragment the UDP packets as they must.
const MTU: u32 = 1500;
/// An earlier tunnel goes with its namespace, which the kernel clears away in its own time and without a word.
const TIME_TO_VANISH: Duration = Duration::from_secs(10);

impl Network {
    /// Gives the node a port on the bridge, as if it ran here.
    pub async fn open_tunnel_to(&self, node: Node, machine: SocketAddrV4) -> Result<()> {
        let index = port_index(node.number());
        self.disconnect(node).await?;
        self.dig(|| tunnel(&node.to_string(), node, machine, &self.hub).index(index)).await?;
        self.hub.set_link(LinkUnspec::new_with_index(index).controller(BRIDGE_INDEX).up().build()).await
    }

    /// Gives the node's namespace a second link, with its address in the cluster that it has joined.
    pub async fn open_tunnel_from(&self, namespace: &Namespace, Joined { node, server, subnet }: Joined) -> Result<()> {
        let address = subnet.node(node);
        self.dig(|| tunnel(NODE_LINK, node, server, namespace).address(hardware_address(address))).await?;
        namespace.add_address(namespace.bring_up(NODE_LINK).await?, address).await
    }

    /// A tunnel's socket stays in the namespace that the request comes from, wherever its link is put.
    async fn dig(&self, link: impl Fn() -> LinkMessageBuilder<LinkVxlan>) -> Result<()> {
        let deadline = Instant::now() + TIME_TO_VANISH;
        loop {
            match self.host.add_link(link().build()).await {
                Err(error) if is_errno(&error, Errno::EXIST) && Instant::now() < deadline => {
                    sleep(Duration::from_millis(20)).await;
                }
                outcome => return outcome.context("cannot create a VXLAN link, which takes the kernel's vxlan module"),
            }
        }
    }
}

fn tunnel(name: &str, node: Node, far_end: SocketAddrV4, inside: &Namespace) -> LinkMessageBuilder<LinkVxlan> {
    let link = LinkVxlan::new(name, node.number().into()).remote(*far_end.ip()).port(far_end.port()).learning(false);
    link.mtu(MTU).setns_by_fd(inside.descriptor())
}
