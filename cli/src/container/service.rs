//! What one container runs, under the name that it has in its Compose file.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::cluster::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    /// Such as `etcd-1`.
    Replica(Role, u8),
    /// Such as `scheduler`.
    Sole(Role),
    Node(Node),
}

/// The parts of a control plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Etcd,
    Apiserver,
    Balancer,
    ControllerManager,
    Scheduler,
}

impl Role {
    const ALL: [Self; 5] = [Self::Etcd, Self::Apiserver, Self::Balancer, Self::ControllerManager, Self::Scheduler];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::Apiserver => "apiserver",
            Self::Balancer => "balancer",
            Self::ControllerManager => "controller-manager",
            Self::Scheduler => "scheduler",
        }
    }
}

impl Service {
    /// The one that would run a component such as `scheduler` or `kubelet/node-1`.
    pub fn of_component(name: &str) -> Option<Self> {
        name.rsplit('/').next()?.parse().ok()
    }

    /// As `status` names them.
    pub fn components(self) -> Vec<String> {
        match self {
            Self::Node(node) => vec![format!("kubelet/{node}"), format!("proxy/{node}")],
            _ => vec![self.to_string()],
        }
    }

    pub fn node(self) -> Option<Node> {
        match self {
            Self::Node(node) => Some(node),
            _ => None,
        }
    }

    pub fn role(self) -> Option<Role> {
        match self {
            Self::Replica(role, _) | Self::Sole(role) => Some(role),
            Self::Node(_) => None,
        }
    }

    /// The others' containers have no right to change their links.
    pub fn can_be_partitioned(self) -> bool {
        !matches!(self, Self::Sole(_))
    }
}

impl fmt::Display for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Replica(role, number) => write!(formatter, "{}-{number}", role.name()),
            Self::Sole(role) => formatter.write_str(role.name()),
            Self::Node(node) => node.fmt(formatter),
        }
    }
}

impl FromStr for Service {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let replicas = |role| (1..=9).map(move |number| Self::Replica(role, number)).chain([Self::Sole(role)]);
        let control_plane = Role::ALL.into_iter().flat_map(replicas).find(|service| service.to_string() == name);
        let service = control_plane.map_or_else(|| name.parse().map(Self::Node), Ok);
        service.with_context(|| format!("{name:?} is neither a part of the control plane nor a node"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_component_leads_back_to_its_service() {
        let control_plane = Role::ALL.into_iter().flat_map(|role| [Service::Sole(role), Service::Replica(role, 2)]);
        for service in control_plane.chain(Node::all().map(Service::Node)) {
            assert!(service.components().iter().all(|name| Service::of_component(name) == Some(service)));
        }
        assert_eq!(Service::of_component("kubelet"), None);
    }
}
