//! The network of a cluster with real containers. The nodes and the host meet on a bridge in a
//! namespace of its own, the hub, where neither the host's firewall nor another cluster can interfere.
//!
//! ```text
//! host    coracle0ad500 10.213.0.1 ──┐
//! node-1  eth0          10.213.0.2 ──┼── bridge, in the hub
//! node-2  eth0          10.213.0.3 ──┘
//! ```

mod egress;
mod namespace;
mod subnet;
mod tunnel;
mod uplink;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::{LinkBridge, LinkUnspec, LinkVeth};
use rustix::io::Errno;

pub use namespace::Namespace;
use subnet::Routed;
pub use subnet::Subnet;
pub use uplink::Uplink;

use crate::cluster::Node;

/// The hub's links are numbered from here. The kernel may take a second to report the carrier of a
/// veth whose two ends have the same index, and numbers this high keep them apart.
const BRIDGE_INDEX: u32 = 1 << 30;
const NODE_LINK: &str = "eth0";
/// The controller-manager's default `--cluster-cidr`.
const PODS: (Ipv4Addr, u8) = (Ipv4Addr::new(10, 244, 0, 0), 16);
/// The apiserver's default `--service-cluster-ip-range`.
const SERVICES: (Ipv4Addr, u8) = (Ipv4Addr::new(10, 96, 0, 0), 12);
const EVERYWHERE: (Ipv4Addr, u8) = (Ipv4Addr::UNSPECIFIED, 0);

pub struct Network {
    pub subnet: Subnet,
    hub: Namespace,
    host: Namespace,
    has_egress: bool,
}

impl Network {
    /// Creates the hub and links the host to it. `cluster` marks that link for [`disconnect_host`].
    /// The nodes will have routes into the subnet to `avoid`, though the host has none.
    pub async fn create(cluster: &str, preferred: Option<Subnet>, avoid: Option<Subnet>) -> Result<Self> {
        let (hub, host) = (Namespace::create()?, Namespace::current()?);
        let bridge = LinkBridge::new("bridge").index(BRIDGE_INDEX).up().build();
        hub.add_link(bridge).await.context("cannot create a bridge")?;
        let subnet = claim_subnet(&hub, &host, preferred, avoid).await?;
        let index = host.bring_up(&subnet.link_name()).await?;
        host.set_alias(index, cluster).await?;
        host.add_address(index, subnet.host()).await?;
        let complain = |error: &anyhow::Error| tracing::warn!("pods will not reach the outside: {error:#}");
        let has_egress = host.has_default_route().await? && egress::open(cluster, subnet).inspect_err(complain).is_ok();
        Ok(Self { subnet, hub, host, has_egress })
    }

    /// A new namespace that has the node's address.
    pub async fn connect(&self, node: Node) -> Result<Namespace> {
        let namespace = Namespace::create()?;
        plug(&self.hub, &node.to_string(), node.number(), &namespace, NODE_LINK).await?;
        let own = hardware_address(self.subnet.node(node));
        namespace.set_link(LinkUnspec::new_with_name(NODE_LINK).address(own).build()).await?;
        namespace.bring_up("lo").await?;
        let index = namespace.bring_up(NODE_LINK).await?;
        namespace.add_address(index, self.subnet.node(node)).await?;
        // The node's own connections to a Service need some route before the proxy's rules can turn them aside.
        namespace.add_route(if self.has_egress { EVERYWHERE } else { SERVICES }, self.subnet.host()).await?;
        Ok(namespace)
    }

    pub async fn disconnect(&self, node: Node) -> Result<()> {
        self.hub.delete_link(port_index(node.number())).await
    }

    /// Off the bridge, the node's link stays up, and whatever is sent over it is lost without a word.
    pub async fn set_partitioned(&self, node: Node, partitioned: bool) -> Result<()> {
        let port = LinkUnspec::new_with_index(port_index(node.number()));
        self.hub.set_link(if partitioned { port.nocontroller() } else { port.controller(BRIDGE_INDEX) }.build()).await
    }

    pub fn host_namespace(&self) -> PathBuf {
        self.host.path()
    }
}

/// How the host's `routes` are in a cluster's way, if they are.
pub fn clash(routes: &[Routed]) -> Option<String> {
    if Subnet::free(routes, None).next().is_none() {
        return Some("this machine has routes into every range that nodes can use".to_owned());
    }
    [("pods", PODS), ("Services", SERVICES)].into_iter().find_map(|(whose, range @ (network, length))| {
        let Routed { address, prefix } = routes.iter().find(|route| route.leads_into(range))?;
        Some(format!("this machine's route to {address}/{prefix} overlaps {network}/{length}, which {whose} use, so pods cannot reach that part"))
    })
}

/// The link would also go with the hub, but only some time after the supervisor has ended.
pub async fn disconnect_host(cluster: &str) -> Result<()> {
    Namespace::current()?.delete_links(cluster).await.context("cannot delete the host's link to the cluster")?;
    egress::close(cluster).context("cannot delete the host's rules for the cluster")
}

async fn claim_subnet(
    hub: &Namespace,
    host: &Namespace,
    preferred: Option<Subnet>,
    avoid: Option<Subnet>,
) -> Result<Subnet> {
    let routes = host.routes().await.context("cannot list the host's routes")?;
    for subnet in Subnet::free(&routes, preferred).filter(|subnet| Some(*subnet) != avoid) {
        match plug(hub, "host", 0, host, &subnet.link_name()).await {
            Ok(()) => return Ok(subnet),
            Err(error) if namespace::is_errno(&error, Errno::EXIST) => {}
            Err(error) => return Err(error).context("cannot link the host to the cluster"),
        }
    }
    bail!("the host has routes into every address range that nodes can use; try --runtime simulated")
}

/// Adds a veth from a port of the bridge to a link, still down, in the `far` namespace.
async fn plug(hub: &Namespace, port: &str, number: u8, far: &Namespace, link: &str) -> Result<(), rtnetlink::Error> {
    let far_end = LinkUnspec::new_with_name(link).setns_by_fd(far.descriptor()).build();
    let veth = LinkVeth::new(port, link).set_info_data(InfoData::Veth(InfoVeth::Peer(far_end)));
    hub.add_link(veth.index(port_index(number)).controller(BRIDGE_INDEX).up().build()).await
}

/// Always the same, since neighbours remember it from before a power cut.
fn hardware_address(address: Ipv4Addr) -> Vec<u8> {
    [2, 0].into_iter().chain(address.octets()).collect()
}

fn port_index(number: u8) -> u32 {
    BRIDGE_INDEX + 1 + u32::from(number)
}
