//! Where the copies of a replicated control plane are. In docker-compose.yml there are none.

use std::net::Ipv4Addr;

use coracle_apiserver::EtcdOptions;

use crate::cluster::Folder;
use crate::cluster::credentials::{self, Identity};

#[derive(Clone, clap::Args)]
pub struct Replicas {
    /// etcd-1, etcd-2 and so on
    #[arg(long, env = "CORACLE_ETCD", value_name = "IP,...", value_delimiter = ',')]
    pub etcd: Vec<Ipv4Addr>,
    /// apiserver-1, apiserver-2 and so on
    #[arg(long, env = "CORACLE_APISERVERS", value_name = "IP,...", value_delimiter = ',')]
    pub apiservers: Vec<Ipv4Addr>,
}

impl Replicas {
    pub const ETCD_CLIENT_PORT: u16 = 2379;

    /// How an apiserver reaches the members.
    pub fn etcd_options(&self, folder: &Folder) -> EtcdOptions {
        if self.etcd.is_empty() {
            return EtcdOptions::default();
        }
        EtcdOptions {
            etcd_servers: self.etcd.iter().map(|ip| format!("https://{ip}:{}", Self::ETCD_CLIENT_PORT)).collect(),
            etcd_cafile: Some(folder.credential(credentials::ETCD_AUTHORITY)),
            etcd_certfile: Some(Identity::EtcdClient.certificate(folder)),
            etcd_keyfile: Some(Identity::EtcdClient.key(folder)),
            etcd_prefix: None,
        }
    }
}
