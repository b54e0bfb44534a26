//! What `coracle status` says.

use std::net::SocketAddr;

use serde::Deserialize;

/// The processes of a cluster at one moment.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Every component, running or not.
    pub components: Vec<Component>,
}

/// One component of a cluster.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Component {
    /// Such as `scheduler` or `kubelet/node-1`.
    pub name: String,
    /// Its process, while it has one.
    pub pid: Option<u32>,
    /// Its gRPC health, such as `SERVING`.
    pub health: String,
    /// Where it serves `grpc.health.v1`, once it does.
    pub health_address: Option<SocketAddr>,
    /// How often it has been started again.
    pub restarts: u32,
}

impl Status {
    /// The component of that name.
    pub fn component(&self, name: &str) -> Option<&Component> {
        self.components.iter().find(|component| component.name == name)
    }
}
