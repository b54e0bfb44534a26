//! The kernel settings that a pod may ask for: those that reach no other pod.

use k8s_openapi::api::core::v1::{Pod, PodSpec, Sysctl};

const OF_IPC: &str = "kernel/shm_rmid_forced";
const OF_IPV4: &str = "ip_local_port_range ip_local_reserved_ports ip_unprivileged_port_start ping_group_range \
    tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive_time tcp_notsent_lowat tcp_rmem \
    tcp_slow_start_after_idle tcp_syncookies tcp_wmem";

/// Each setting's path under `/proc/sys` with its value, or why one is forbidden.
pub fn sysctls(pod: &Pod) -> Result<Vec<(String, String)>, String> {
    let Some(spec) = &pod.spec else { return Ok(Vec::new()) };
    let asked = spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
    asked.map(|sysctl| allow(sysctl, spec)).collect()
}

fn allow(Sysctl { name, value }: &Sysctl, spec: &PodSpec) -> Result<(String, String), String> {
    let path = name.replace('.', "/");
    let of_network = path.strip_prefix("net/ipv4/").is_some_and(|rest| OF_IPV4.split(' ').any(|safe| safe == rest));
    let objection = match (of_network, path == OF_IPC) {
        (false, false) => "not allowlisted",
        (true, _) if spec.host_network == Some(true) => "not allowed with host net enabled",
        (_, true) if spec.host_ipc == Some(true) => "not allowed with host ipc enabled",
        _ => return Ok((path, value.clone())),
    };
    Err(format!("forbidden sysctl: {name:?} {objection}"))
}
