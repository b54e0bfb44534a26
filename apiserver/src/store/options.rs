//! The flags that choose a backend.

use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use serde::{Deserialize, Serialize};

const DEFAULT_PREFIX: &str = "/coracle";

#[derive(Clone, Debug, clap::Args)]
pub struct StoreOptions {
    /// Where to keep the cluster's objects, unless they are in etcd; created if missing
    #[arg(long, value_name = "DIR", required_unless_present = "etcd_servers", conflicts_with = "etcd_servers")]
    pub data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub etcd: EtcdOptions,
    /// How often to drop etcd's history up to the time before; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = coracle_api::duration::parse)]
    pub etcd_compaction_interval: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(rename_all = "camelCase")]
pub struct EtcdOptions {
    /// Keep the cluster's objects in the etcd that has these members
    #[arg(long, value_name = "URL,...", value_delimiter = ',', value_parser = member)]
    pub etcd_servers: Vec<String>,
    /// The authority that signed etcd's certificates [default: this machine's authorities]
    #[arg(long, value_name = "FILE", requires = "etcd_servers", value_parser = absolute)]
    pub etcd_cafile: Option<PathBuf>,
    /// The certificate to present to etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd_servers", "etcd_keyfile"], value_parser = absolute)]
    pub etcd_certfile: Option<PathBuf>,
    /// The key of the certificate to present to etcd
    #[arg(long, value_name = "FILE", requires = "etcd_certfile", value_parser = absolute)]
    pub etcd_keyfile: Option<PathBuf>,
    /// What the cluster's keys in etcd begin with [default: /coracle]
    #[arg(long, value_name = "PREFIX", requires = "etcd_servers")]
    pub etcd_prefix: Option<String>,
}

impl EtcdOptions {
    pub fn is_unset(&self) -> bool {
        self.etcd_servers.is_empty()
    }

    /// Fails within seconds if there is an etcd and it cannot be used, where an apiserver would wait for it.
    pub async fn check(&self) -> anyhow::Result<()> {
        if self.is_unset() { Ok(()) } else { super::etcd::check(self).await }
    }

    pub fn prefix(&self) -> &str {
        self.etcd_prefix.as_deref().unwrap_or(DEFAULT_PREFIX).trim_end_matches('/')
    }
}

fn member(text: &str) -> Result<String, &'static str> {
    let is_usable = |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.port().is_some();
    text.parse().is_ok_and(is_usable).then(|| text.to_owned()).ok_or("expected a URL such as https://10.0.0.1:2379")
}

fn absolute(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(text)
}
