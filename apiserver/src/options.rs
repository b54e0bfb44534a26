//! The apiserver's flags, under upstream's names.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use coracle_component::process::ProcessOptions;

use crate::admission::Admission;
use crate::allocation::Ranges;
use crate::kinds::service::addresses;
use crate::overload::Limits;
use crate::store::StoreOptions;
use crate::tokens::TokenOptions;

/// Serves the Kubernetes API, and keeps the cluster's state
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "coracle-apiserver", version)]
pub struct Options {
    #[command(flatten)]
    pub store: StoreOptions,
    /// An address to listen on; may be repeated
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind_address: Vec<IpAddr>,
    /// Where pods reach this server; by default the first --bind-address that they could
    #[arg(long, value_name = "IP", value_parser = reachable)]
    pub advertise_address: Option<Ipv4Addr>,
    /// The port to listen on, at every address; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 6443)]
    pub secure_port: u16,
    /// The serving certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: PathBuf,
    /// The serving certificate's key, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_private_key_file: PathBuf,
    /// The authority whose client certificates identify users
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
    /// Bearer tokens, one a line: token,user,uid,"group1,group2"
    #[arg(long, value_name = "FILE")]
    pub token_auth_file: Option<PathBuf>,
    /// Accept the tokens in the Secrets kube-system/bootstrap-token-ID, with which nodes join
    #[arg(long, value_name = "BOOL", default_value_t = false, num_args = 0..=1, default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set)]
    pub enable_bootstrap_token_auth: bool,
    /// The authority that signed the kubelets' serving certificates; needed for pod logs
    #[arg(long, value_name = "FILE")]
    pub kubelet_certificate_authority: Option<PathBuf>,
    /// The certificate to present to kubelets
    #[arg(long, value_name = "FILE", requires = "kubelet_client_key")]
    pub kubelet_client_certificate: Option<PathBuf>,
    /// The key of the certificate to present to kubelets
    #[arg(long, value_name = "FILE", requires = "kubelet_client_certificate")]
    pub kubelet_client_key: Option<PathBuf>,
    /// How long an event is kept after its last change; 0 keeps events for ever
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = coracle_api::duration::parse)]
    pub event_ttl: Duration,
    #[command(flatten)]
    pub authorization: crate::authorization::Settings,
    #[command(flatten)]
    pub tokens: TokenOptions,
    #[command(flatten)]
    pub admission: Admission,
    #[command(flatten)]
    pub service_ranges: Ranges,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub process: ProcessOptions,
}

impl Options {
    /// The endpoint of the `kubernetes` Service, if there can be one.
    pub(crate) fn advertised(&self) -> Option<Ipv4Addr> {
        self.advertise_address.or_else(|| self.bind_address.iter().find_map(|ip| reachable(&ip.to_string()).ok()))
    }
}

fn reachable(text: &str) -> Result<Ipv4Addr, String> {
    let address = text.parse().map_err(|_| "expected an IPv4 address")?;
    addresses::external_ip(text).pop().map_or(Ok(address), Err)
}
