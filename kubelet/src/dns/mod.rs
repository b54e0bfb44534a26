//! A pod's `/etc/resolv.conf`, from its `dnsPolicy` and `dnsConfig` and the node's own file.

mod resolv_conf;
#[cfg(test)]
mod tests;

use std::io::ErrorKind;
use std::net::IpAddr;

use anyhow::{Context, Result};
use coracle_api::ObjectExt;
use coracle_component::events::Severity;
use k8s_openapi::api::core::v1::Pod;

use self::resolv_conf::{LONGEST_SEARCH_LINE, MOST_SEARCHES, ResolvConf};
use crate::node::Node;
use crate::pod::events::Events;

const USUAL_FILE: &str = "/etc/resolv.conf";
/// Where systemd-resolved lists the real servers behind its loopback stub.
const SYSTEMD_FILE: &str = "/run/systemd/resolve/resolv.conf";
const CLUSTER_SEARCHES: usize = 3;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "dns")]
pub struct Settings {
    /// The DNS servers for pods whose dnsPolicy is ClusterFirst
    #[arg(long, value_name = "IP,...", value_delimiter = ',')]
    cluster_dns: Vec<IpAddr>,
    /// The domain of Services' and pods' names
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local", value_parser = domain)]
    pub cluster_domain: String,
    /// The node's resolver settings, on which pods' are based. Empty for none
    #[arg(long, value_name = "FILE", default_value = USUAL_FILE)]
    resolv_conf: String,
    /// Whether the node's loopback is the one that the file means.
    #[arg(skip)]
    is_on_hosts_network: bool,
}

/// Where a pod's settings start from.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Cluster,
    Node,
    Nothing,
}

impl Base {
    fn of(pod: &Pod) -> Self {
        match pod.spec.as_ref().and_then(|spec| spec.dns_policy.as_deref()) {
            Some("None") => Self::Nothing,
            Some("Default") => Self::Node,
            Some("ClusterFirstWithHostNet") => Self::Cluster,
            _ if is_on_nodes_network(pod) => Self::Node,
            _ => Self::Cluster,
        }
    }
}

/// The file's contents. Whatever could not be honoured becomes an event.
pub fn provide(node: &Node, pod: &Pod, events: &Events) -> Result<String> {
    if Base::of(pod) == Base::Cluster && node.dns.cluster_dns.is_empty() {
        let message = "kubelet does not have ClusterDNS IP configured and cannot create Pod using \"ClusterFirst\" \
                       policy. Falling back to \"Default\" policy.";
        node.record(Severity::Warning, "MissingClusterDNS", message.to_owned());
        let (name, namespace, uid) = (pod.name(), pod.namespace(), pod.uid());
        events.warning("MissingClusterDNS", format!("pod: \"{name}_{namespace}({uid})\". {message}"));
    }
    let mut settings = node.dns.of_pod(pod, read)?;
    settings.fit_limits().into_iter().for_each(|message| events.warning("DNSConfigForming", message));
    Ok(settings.to_string())
}

/// Warns once, on the node, of a file that will cost every pod some of its search domains.
pub fn check_limits(node: &Node) {
    if let Some(message) = node.dns.objection(read) {
        node.record(Severity::Warning, "CheckLimitsForResolvConf", message);
    }
}

impl Settings {
    pub fn on_hosts_network(self, is_on_hosts_network: bool) -> Self {
        Self { is_on_hosts_network, ..self }
    }

    fn of_pod(&self, pod: &Pod, read: impl Fn(&str) -> Result<ResolvConf>) -> Result<ResolvConf> {
        let mut settings = match Base::of(pod) {
            Base::Nothing => ResolvConf::default(),
            Base::Cluster if !self.cluster_dns.is_empty() => {
                let domain = &self.cluster_domain;
                let own: [_; CLUSTER_SEARCHES] =
                    [format!("{}.svc.{domain}", pod.namespace()), format!("svc.{domain}"), domain.clone()];
                let searches = own.into_iter().chain(read(&self.resolv_conf)?.searches).collect();
                ResolvConf { servers: self.cluster_servers(), searches, options: vec!["ndots:5".to_owned()] }
            }
            Base::Cluster | Base::Node => self.of_node(pod, read)?,
        };
        settings.merge(&pod.spec.as_ref().and_then(|spec| spec.dns_config.clone()).unwrap_or_default());
        Ok(settings)
    }

    /// The node's settings, with other servers if the pod could reach none of the node's.
    fn of_node(&self, pod: &Pod, read: impl Fn(&str) -> Result<ResolvConf>) -> Result<ResolvConf> {
        if self.resolv_conf.is_empty() {
            return Ok(ResolvConf { servers: vec!["127.0.0.1".into()], searches: vec![".".into()], options: vec![] });
        }
        let nodes = read(&self.resolv_conf)?;
        if nodes.names_remote_server() || (self.is_on_hosts_network && is_on_nodes_network(pod)) {
            return Ok(nodes);
        }
        let behind_stub = (self.resolv_conf == USUAL_FILE).then(|| read(SYSTEMD_FILE).ok()).flatten();
        // The cluster's server passes questions on from where the loopback resolver can be reached.
        let relayed = || ResolvConf { servers: self.cluster_servers(), ..nodes };
        Ok(behind_stub.filter(ResolvConf::names_remote_server).unwrap_or_else(relayed))
    }

    fn cluster_servers(&self) -> Vec<String> {
        self.cluster_dns.iter().map(IpAddr::to_string).collect()
    }

    fn objection(&self, read: impl Fn(&str) -> Result<ResolvConf>) -> Option<String> {
        let (file, room) = (&self.resolv_conf, MOST_SEARCHES - CLUSTER_SEARCHES);
        match read(file) {
            Err(error) => Some(format!("{error:#}")),
            Ok(nodes) if nodes.searches.len() > room => {
                Some(format!("Resolv.conf file '{file}' contains search line consisting of more than {room} domains!"))
            }
            Ok(nodes) => (nodes.searches.join(" ").len() > LONGEST_SEARCH_LINE).then(|| {
                format!(
                    "Resolv.conf file '{file}' contains search line which length is more than allowed \
                     {LONGEST_SEARCH_LINE} chars!"
                )
            }),
        }
    }
}

fn is_on_nodes_network(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true))
}

/// A machine need not have the usual file, but one that was asked for must exist.
fn read(file: &str) -> Result<ResolvConf> {
    match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound && matches!(file, "" | USUAL_FILE) => {
            Ok(ResolvConf::default())
        }
        other => {
            Ok(ResolvConf::parse(&String::from_utf8_lossy(&other.with_context(|| format!("cannot read {file}"))?)))
        }
    }
}

fn domain(text: &str) -> Result<String, &'static str> {
    let domain = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_valid = coracle_model::validation::syntax::dns_subdomain(&domain).is_empty();
    if is_valid { Ok(domain) } else { Err("expected a domain such as cluster.local") }
}
