//! Coracle's gRPC definitions, generated from the files under `coracle/` and `etcd/`.
//!
//! The services are stable; this crate is internal.

pub mod component {
    tonic::include_proto!("coracle.component.v1");

    /// What gRPC reflection serves.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("component");
}

pub mod etcd {
    tonic::include_proto!("etcdserverpb");
}

pub mod supervisor {
    tonic::include_proto!("coracle.supervisor.v1");

    impl WatchResponse {
        pub fn component(&self, name: &str) -> Option<&Component> {
            self.components.iter().find(|component| component.name == name)
        }

        pub fn node(&self, name: &str) -> Option<&Node> {
            self.nodes.iter().find(|node| node.name == name)
        }

        pub fn node_of(&self, component: &Component) -> Option<&Node> {
            self.node(component.node.as_ref()?)
        }
    }
}
