//! Turns a pod's spec into the runtime's.

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Container, Pod};

use super::env::Env;
use super::limits::cgroup_resources;
use crate::node::Machine;
use crate::pod::member::{Member, Role};
use crate::runtime::{ContainerSpec, Image, SandboxSpec, Security};

const LONGEST_HOSTNAME: usize = 63;
const LONGEST_KERNEL_HOSTNAME: usize = 64;

/// A spec with no resolvers.
pub fn sandbox(pod: &Pod, attempt: u32, cluster_domain: &str) -> Result<SandboxSpec, String> {
    let spec = pod.spec.as_ref();
    let host_network = spec.is_some_and(|spec| spec.host_network == Some(true));
    let is_qualified = !host_network && spec.is_some_and(|spec| spec.set_hostname_as_fqdn == Some(true));
    let hostname = full_hostname(pod, cluster_domain).filter(|_| is_qualified).unwrap_or_else(|| short_hostname(pod));
    if hostname.len() > LONGEST_KERNEL_HOSTNAME {
        return Err(format!(
            "failed to construct FQDN from pod hostname and cluster domain, FQDN {hostname} is too long \
             ({LONGEST_KERNEL_HOSTNAME} characters is the max, {} characters requested)",
            hostname.len()
        ));
    }
    Ok(SandboxSpec {
        pod_uid: pod.uid().to_owned(),
        attempt,
        hostname,
        resolv_conf: String::new(),
        host_network,
        host_pid: spec.is_some_and(|spec| spec.host_pid == Some(true)),
        host_ipc: spec.is_some_and(|spec| spec.host_ipc == Some(true)),
        shares_processes: spec.is_some_and(|spec| spec.share_process_namespace == Some(true)),
        // A pod with a forbidden one is not admitted.
        sysctls: super::sysctls(pod).unwrap_or_default(),
        annotations: pod.annotations().clone(),
    })
}

pub fn short_hostname(pod: &Pod) -> String {
    let spec = pod.spec.as_ref();
    if let Some(verbatim) = spec.and_then(|spec| spec.hostname_override.clone()) {
        return verbatim;
    }
    let name = spec.and_then(|spec| spec.hostname.as_deref()).filter(|name| !name.is_empty()).unwrap_or(pod.name());
    name.get(..LONGEST_HOSTNAME).unwrap_or(name).trim_end_matches(['-', '.']).to_owned()
}

/// Only a pod with a subdomain has one.
pub fn full_hostname(pod: &Pod, cluster_domain: &str) -> Option<String> {
    let spec = pod.spec.as_ref().filter(|spec| spec.hostname_override.is_none())?;
    let subdomain = spec.subdomain.as_deref().filter(|subdomain| !subdomain.is_empty())?;
    Some(format!("{}.{subdomain}.{}.svc.{cluster_domain}", short_hostname(pod), pod.namespace()))
}

/// A first attempt's spec, with no mounts.
pub fn container(
    pod: &Pod,
    member: Member,
    image: &Image,
    mut env: Env,
    machine: &Machine,
) -> Result<ContainerSpec, String> {
    let mut expanded = |words: &Option<Vec<String>>| -> Result<Vec<String>, String> {
        words.iter().flatten().map(|word| env.expand(word)).collect()
    };
    Ok(ContainerSpec {
        pod_uid: pod.uid().to_owned(),
        name: member.name().to_owned(),
        attempt: 0,
        is_init: member.role == Role::Init,
        image: member.image().to_owned(),
        command: expanded(&member.spec.command)?,
        args: expanded(&member.spec.args)?,
        env: env.into_variables(),
        working_dir: member.spec.working_dir.clone().filter(|folder| !folder.is_empty()),
        mounts: Vec::new(),
        target: None,
        resources: cgroup_resources(pod, member, machine),
        requirements: member.spec.resources.clone(),
        security: security(pod, member.spec, image)?,
        stdin: member.spec.stdin == Some(true),
        stdin_once: member.spec.stdin_once == Some(true),
        tty: member.spec.tty == Some(true),
    })
}

fn security(pod: &Pod, container: &Container, image: &Image) -> Result<Security, String> {
    let shared = pod.spec.as_ref().and_then(|spec| spec.security_context.clone()).unwrap_or_default();
    let own = container.security_context.clone().unwrap_or_default();
    let id = |id: i64| u32::try_from(id).map_err(|_| format!("{id} is not a user or group ID"));
    let user = own.run_as_user.or(shared.run_as_user).map(id).transpose()?;
    if own.run_as_non_root.or(shared.run_as_non_root) == Some(true)
        && let Some(objection) = may_be_root(user, image)
    {
        let (name, namespace, uid) = (pod.name(), pod.namespace(), pod.uid());
        return Err(format!("{objection} (pod: \"{name}_{namespace}({uid})\", container: {})", container.name));
    }
    let groups = shared.fs_group.into_iter().chain(shared.supplemental_groups.into_iter().flatten());
    let capabilities = own.capabilities.unwrap_or_default();
    Ok(Security {
        user,
        group: own.run_as_group.or(shared.run_as_group).map(id).transpose()?,
        supplemental_groups: groups.map(id).collect::<Result<_, _>>()?,
        strict_groups: shared.supplemental_groups_policy.as_deref() == Some("Strict"),
        privileged: own.privileged == Some(true),
        no_new_privileges: own.allow_privilege_escalation == Some(false),
        read_only_root: own.read_only_root_filesystem == Some(true),
        add_capabilities: capabilities.add.unwrap_or_default(),
        drop_capabilities: capabilities.drop.unwrap_or_default(),
        // A Localhost profile is not read. The default is nearer to what was asked for than none.
        default_seccomp: own.seccomp_profile.or(shared.seccomp_profile).is_some_and(|it| it.type_ != "Unconfined"),
    })
}

fn may_be_root(user: Option<u32>, image: &Image) -> Option<String> {
    let images_user = image.user.split(':').next().filter(|user| !user.is_empty()).unwrap_or("0");
    match (user, images_user.parse::<u32>()) {
        (Some(0), _) => Some("container's runAsUser breaks non-root policy".into()),
        (None, Ok(0)) => Some("container has runAsNonRoot and image will run as root".into()),
        (None, Err(_)) => Some(format!(
            "container has runAsNonRoot and image has non-numeric user ({images_user}), cannot verify user is non-root"
        )),
        _ => None,
    }
}
