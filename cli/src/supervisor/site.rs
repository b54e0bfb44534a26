//! Where a supervisor's components run.

use std::net::Ipv4Addr;

use anyhow::Result;

use crate::container::{Replicas, Service};
use crate::network::{Network, Uplink};

pub enum Site {
    /// A whole cluster with simulated nodes.
    Loopback,
    /// A whole cluster, with a network namespace for each node.
    Bridged(Network),
    /// One service of a Compose cluster.
    Container(Container),
}

pub struct Container {
    pub service: Service,
    /// Where the other containers reach this one, if they need to.
    pub address: Option<Ipv4Addr>,
    /// Only a node's or a replica's is ours to change.
    pub uplink: Option<Uplink>,
    pub replicas: Replicas,
}

impl Site {
    /// The network that the supervisor has made, if it has.
    pub fn network(&self) -> Option<&Network> {
        match self {
            Self::Bridged(network) => Some(network),
            _ => None,
        }
    }

    /// There, components are programs of their own, and Docker keeps their output.
    pub fn is_container(&self) -> bool {
        matches!(self, Self::Container(_))
    }

    pub fn container(&self) -> Option<&Container> {
        match self {
            Self::Container(container) => Some(container),
            _ => None,
        }
    }

    pub fn uplink(&self) -> Option<&Uplink> {
        self.container()?.uplink.as_ref()
    }

    /// Does nothing to a node that has no link.
    pub async fn set_partitioned(&self, machine: Service, partitioned: bool) -> Result<()> {
        match (self.network().zip(machine.node()), self.uplink()) {
            (Some((network, node)), _) => network.set_partitioned(node, partitioned).await,
            (_, Some(uplink)) => uplink.set_partitioned(partitioned).await,
            (None, None) => Ok(()),
        }
    }
}
