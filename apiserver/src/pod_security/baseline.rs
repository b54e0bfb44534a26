//! The baseline level, which closes the known ways out of a container.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{AppArmorProfile, SELinuxOptions, SeccompProfile};

use super::labels::{Level, Standard};
use super::subject::{Offence, Subject, Violation, named, plural, quoted, uses};
use crate::kinds::zero::Items;

const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Each with the release that allowed it.
const SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];

/// In the order of upstream's messages. A check gives way where the restricted level has a stricter one.
pub fn check(pod: &Subject, standard: Standard) -> [Option<Violation>; 12] {
    let is_replaced_since = |minor| standard.level == Level::Restricted && standard.since(minor);
    let may_unmask = standard.since(35) && pod.has_own_users();
    [
        app_armor(pod),
        capabilities(pod).filter(|_| !is_replaced_since(22)),
        host_namespaces(pod),
        host_paths(pod).filter(|_| !is_replaced_since(0)),
        host_ports(pod),
        probe_hosts(pod).filter(|_| standard.since(34)),
        privileged(pod),
        proc_mount(pod).filter(|_| !is_replaced_since(35) && !may_unmask),
        se_linux(pod, standard),
        if standard.since(19) { seccomp(pod) } else { seccomp_annotations(pod) }.filter(|_| !is_replaced_since(19)),
        sysctls(pod, standard),
        host_process(pod),
    ]
}

fn listed(reason: &'static str, items: &[&str]) -> Option<Violation> {
    (!items.is_empty()).then(|| Violation { reason, detail: items.join(", ") })
}

fn is_confined(profile_type: &str) -> bool {
    matches!(profile_type, "RuntimeDefault" | "Localhost")
}

fn app_armor(pod: &Subject) -> Option<Violation> {
    let forbidden =
        |profile: &Option<AppArmorProfile>| Some(profile.as_ref()?.type_.clone()).filter(|it| !is_confined(it));
    let offence = pod.search_with_pod(|it| forbidden(&it.app_armor_profile), |it| forbidden(&it.app_armor_profile));
    let annotations = pod.annotations.iter().filter(|(key, profile)| {
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !(matches!(profile.as_str(), "" | "runtime/default") || profile.starts_with("localhost/"))
    });
    let annotations: Vec<_> = annotations.map(|(key, profile)| format!("{key}={profile:?}")).collect();
    let mut setters = offence.setters();
    setters.extend((!annotations.is_empty()).then(|| plural("annotation", annotations.len())));
    let values: Vec<_> = offence.values.iter().chain(&annotations).collect();
    (!setters.is_empty()).then(|| Violation {
        reason: if values.len() == 1 { "forbidden AppArmor profile" } else { "forbidden AppArmor profiles" },
        detail: format!("{} must not set AppArmor profile type to {}", setters.join(" and "), quoted(&values)),
    })
}

/// What is wrong with adding capabilities beyond `allowed`.
pub fn added_capabilities(pod: &Subject, allowed: &[&str]) -> Option<String> {
    let offence = pod.search(|container| {
        let added = container.context.and_then(|it| it.capabilities.as_ref()).map(|it| it.add.items());
        added.unwrap_or_default().iter().filter(|name| !allowed.contains(&name.as_str()))
    });
    offence.describe(&format!("must not include {} in securityContext.capabilities.add", offence.quoted_values()))
}

fn capabilities(pod: &Subject) -> Option<Violation> {
    added_capabilities(pod, &CAPABILITIES).map(|detail| Violation { reason: "non-default capabilities", detail })
}

fn host_namespaces(Subject { spec, .. }: &Subject) -> Option<Violation> {
    let all =
        [(spec.host_network, "hostNetwork=true"), (spec.host_pid, "hostPID=true"), (spec.host_ipc, "hostIPC=true")];
    listed("host namespaces", &Vec::from_iter(all.iter().filter(|(it, _)| *it == Some(true)).map(|(_, text)| *text)))
}

fn host_paths(pod: &Subject) -> Option<Violation> {
    let volumes = pod.spec.volumes.items().iter().filter(|volume| volume.host_path.is_some());
    let names: Vec<_> = volumes.map(|volume| volume.name.as_str()).collect();
    (!names.is_empty()).then(|| Violation { reason: "hostPath volumes", detail: named("volume", &names) })
}

fn report_use(offence: &Offence, what: &'static str, values: &str) -> Option<Violation> {
    offence.report(what, &format!("{} {values}", uses(offence.containers.len(), what, offence.values.len())))
}

fn host_ports(pod: &Subject) -> Option<Violation> {
    let offence = pod.search(|container| container.ports.iter().filter_map(|it| it.host_port).filter(|it| *it != 0));
    report_use(&offence, "hostPort", &Vec::from_iter(offence.values.iter().cloned()).join(", "))
}

fn probe_hosts(pod: &Subject) -> Option<Violation> {
    let offence = pod.search(|container| {
        let hooks = container.lifecycle.into_iter().flat_map(|it| [&it.post_start, &it.pre_stop]).flatten();
        let probes = container.probes.into_iter().flatten().map(|it| (&it.http_get, &it.tcp_socket));
        let actions = probes.chain(hooks.map(|it| (&it.http_get, &it.tcp_socket)));
        let hosts = actions.flat_map(|(http, tcp)| http.iter().map(|it| &it.host).chain(tcp.iter().map(|it| &it.host)));
        hosts.flatten().filter(|host| !host.is_empty())
    });
    report_use(&offence, "probe or lifecycle host", &offence.quoted_values())
}

fn privileged(pod: &Subject) -> Option<Violation> {
    pod.containers_where(|container| container.context.is_some_and(|it| it.privileged == Some(true)))
        .report("privileged", "must not set securityContext.privileged=true")
}

pub fn proc_mount(pod: &Subject) -> Option<Violation> {
    let offence = pod.search(|container| container.context?.proc_mount.as_deref().filter(|it| *it != "Default"));
    offence.report("procMount", &format!("must not set securityContext.procMount to {}", offence.quoted_values()))
}

fn se_linux(pod: &Subject, standard: Standard) -> Option<Violation> {
    let is_allowed = |name: &str| {
        matches!(name, "" | "container_t" | "container_init_t" | "container_kvm_t")
            || (name == "container_engine_t" && standard.since(31))
    };
    let search = |find: &dyn Fn(&SELinuxOptions) -> Option<String>| {
        pod.search_with_pod(|it| find(it.se_linux_options.as_ref()?), |it| find(it.se_linux_options.as_ref()?))
    };
    let of_type = |it: &SELinuxOptions| it.type_.clone().filter(|name| !is_allowed(name));
    let of_user = |it: &SELinuxOptions| it.user.clone().filter(|name| !name.is_empty());
    let of_role = |it: &SELinuxOptions| it.role.clone().filter(|name| !name.is_empty());
    let types = search(&of_type).values;
    let problems = [
        (!types.is_empty()).then(|| format!("{} {}", plural("type", types.len()), quoted(&types))),
        search(&of_user).values.first().map(|_| "user may not be set".to_owned()),
        search(&of_role).values.first().map(|_| "role may not be set".to_owned()),
    ];
    let problems = Vec::from_iter(problems.into_iter().flatten()).join("; ");
    search(&|it| of_type(it).or(of_user(it)).or(of_role(it)))
        .report("seLinuxOptions", &format!("set forbidden securityContext.seLinuxOptions: {problems}"))
}

pub fn seccomp(pod: &Subject) -> Option<Violation> {
    let forbidden =
        |profile: &Option<SeccompProfile>| Some(profile.as_ref()?.type_.clone()).filter(|it| !is_confined(it));
    let offence = pod.search_with_pod(|it| forbidden(&it.seccomp_profile), |it| forbidden(&it.seccomp_profile));
    let rest = format!("must not set securityContext.seccompProfile.type to {}", offence.quoted_values());
    offence.report("seccompProfile", &rest)
}

fn seccomp_annotations(pod: &Subject) -> Option<Violation> {
    let keys = pod.containers.iter().map(|it| format!("container.seccomp.security.alpha.kubernetes.io/{}", it.name));
    let forbidden = keys.chain(["seccomp.security.alpha.kubernetes.io/pod".to_owned()]).filter_map(|key| {
        let profile = pod.annotations.get(&key)?;
        let is_allowed =
            matches!(profile.as_str(), "runtime/default" | "docker/default") || profile.starts_with("localhost/");
        (!is_allowed).then(|| format!("{key}={profile:?}"))
    });
    let forbidden = Vec::from_iter(BTreeSet::from_iter(forbidden));
    let detail = format!("forbidden {} {}", plural("annotation", forbidden.len()), forbidden.join(", "));
    (!forbidden.is_empty()).then_some(Violation { reason: "seccompProfile", detail })
}

fn sysctls(pod: &Subject, standard: Standard) -> Option<Violation> {
    let names = pod.context.iter().flat_map(|it| it.sysctls.items()).map(|sysctl| sysctl.name.as_str());
    let forbidden = names.filter(|name| !SYSCTLS.iter().any(|(safe, minor)| safe == name && standard.since(*minor)));
    listed("forbidden sysctls", &Vec::from_iter(forbidden))
}

fn host_process(pod: &Subject) -> Option<Violation> {
    let offence = pod.search_with_pod(
        |it| it.windows_options.as_ref()?.host_process.filter(|is_set| *is_set),
        |it| it.windows_options.as_ref()?.host_process.filter(|is_set| *is_set),
    );
    offence.report("hostProcess", "must not set securityContext.windowsOptions.hostProcess=true")
}
