//! The `/etc/hosts` that a pod's containers share.

use std::fs::{self, Permissions};
use std::io;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use coracle_component::private_file;
use k8s_openapi::api::core::v1::Pod;

use super::spec::{full_hostname, short_hostname};
use crate::runtime::Mount;

pub const PATH: &str = "/etc/hosts";
const WELL_KNOWN: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\nfe00::0\tip6-localnet\n\
    fe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n";

pub fn provide(folder: &Path, pod: &Pod, pod_ip: IpAddr, cluster_domain: &str) -> io::Result<Mount> {
    let on_host = pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true));
    let base = match on_host {
        true => format!("# Kubernetes-managed hosts file (host network).\n{}", fs::read_to_string(PATH)?),
        false => own_entries(pod, pod_ip, cluster_domain),
    };
    let (source, contents) = (folder.join("etc-hosts"), base + &aliases(pod));
    // Running containers have this very file mounted: it is never replaced, and rewritten only for a new address.
    if !fs::read(&source).is_ok_and(|written| written.starts_with(contents.as_bytes())) {
        private_file::create_dir(folder)?;
        fs::write(&source, contents)?;
        fs::set_permissions(&source, Permissions::from_mode(0o644))?;
    }
    Ok(Mount { source, destination: PATH.to_owned(), ..Mount::default() })
}

fn own_entries(pod: &Pod, pod_ip: IpAddr, cluster_domain: &str) -> String {
    let hostname = short_hostname(pod);
    let qualified = full_hostname(pod, cluster_domain).map(|name| name + "\t").unwrap_or_default();
    format!("# Kubernetes-managed hosts file.\n{WELL_KNOWN}{pod_ip}\t{qualified}{hostname}\n")
}

fn aliases(pod: &Pod) -> String {
    let aliases = pod.spec.iter().flat_map(|spec| spec.host_aliases.iter().flatten());
    let line = |ip, names: &Option<Vec<String>>| format!("{ip}\t{}\n", names.as_deref().unwrap_or_default().join("\t"));
    let lines: String = aliases.map(|alias| line(&alias.ip, &alias.hostnames)).collect();
    if lines.is_empty() { lines } else { format!("\n# Entries added by HostAliases.\n{lines}") }
}
