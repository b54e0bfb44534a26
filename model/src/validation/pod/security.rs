//! The security contexts of pods and containers, and the namespaces they share with the host.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{AppArmorProfile, PodSecurityContext, PodSpec, SeccompProfile, SecurityContext};

use crate::validation::{Field, syntax};
use crate::zero::{Items, Text};

const PROFILE_TYPES: &[&str] = &["Localhost", "RuntimeDefault", "Unconfined"];

pub fn pod(spec: &PodSpec, at: Field) {
    if spec.share_process_namespace == Some(true) && spec.host_pid == Some(true) {
        at.child("shareProcessNamespace").invalid(true, "ShareProcessNamespace and HostPID cannot both be enabled");
    }
    if spec.host_users == Some(false) {
        for (name, shared) in
            [("hostNetwork", spec.host_network), ("HostPID", spec.host_pid), ("HostIPC", spec.host_ipc)]
        {
            if shared == Some(true) {
                at.child(name).forbidden("when `hostUsers` is false");
            }
        }
    }
    let linux_only = [
        ("hostUsers", spec.host_users.is_some()),
        ("hostPID", spec.host_pid == Some(true)),
        ("hostIPC", spec.host_ipc == Some(true)),
        ("shareProcessNamespace", spec.share_process_namespace.is_some()),
    ];
    match_the_os(spec, &linux_only, false, at);
    if let Some(context) = &spec.security_context {
        pod_context(context, spec, at.child("securityContext"));
    }
}

fn pod_context(context: &PodSecurityContext, spec: &PodSpec, at: Field) {
    id(context.fs_group, at.child("fsGroup"));
    id(context.run_as_user, at.child("runAsUser"));
    id(context.run_as_group, at.child("runAsGroup"));
    at.each("supplementalGroups", context.supplemental_groups.items()).for_each(|(at, group)| id(Some(*group), at));
    at.child("fsGroupChangePolicy").one_of_if_set(&context.fs_group_change_policy, &["Always", "OnRootMismatch"]);
    at.child("supplementalGroupsPolicy").one_of_if_set(&context.supplemental_groups_policy, &["Merge", "Strict"]);
    at.child("seLinuxChangePolicy").one_of_if_set(&context.se_linux_change_policy, &["MountOption", "Recursive"]);
    profiles(&context.seccomp_profile, &context.app_armor_profile, at);

    let mut names = HashSet::new();
    for (at, sysctl) in at.each("sysctls", context.sysctls.items()) {
        let (name, at) = (sysctl.name.as_str(), at.child("name"));
        if at.passes(|| at.present_and_follows(name, syntax::sysctl_name)) {
            at.unique(name, &mut names);
        }
        let is_under = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.replace('/', ".").starts_with(prefix));
        if spec.host_network == Some(true) && is_under(&["net."]) {
            at.invalid(name, "may not be specified when 'hostNetwork' is true");
        }
        if spec.host_ipc == Some(true) && is_under(&["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."]) {
            at.invalid(name, "may not be specified when 'hostIPC' is true");
        }
    }
    let linux_only = [
        ("appArmorProfile", context.app_armor_profile.is_some()),
        ("seLinuxOptions", context.se_linux_options.is_some()),
        ("seccompProfile", context.seccomp_profile.is_some()),
        ("fsGroup", context.fs_group.is_some()),
        ("fsGroupChangePolicy", context.fs_group_change_policy.is_some()),
        ("sysctls", context.sysctls.is_some()),
        ("runAsUser", context.run_as_user.is_some()),
        ("runAsGroup", context.run_as_group.is_some()),
        ("supplementalGroups", context.supplemental_groups.is_some()),
        ("supplementalGroupsPolicy", context.supplemental_groups_policy.is_some()),
        ("seLinuxChangePolicy", context.se_linux_change_policy.is_some()),
    ];
    match_the_os(spec, &linux_only, context.windows_options.is_some(), at);
}

pub fn container(context: &SecurityContext, spec: &PodSpec, at: Field) {
    id(context.run_as_user, at.child("runAsUser"));
    id(context.run_as_group, at.child("runAsGroup"));
    at.child("procMount").one_of_if_set(&context.proc_mount, &["Default", "Unmasked"]);
    if context.proc_mount.text() == "Unmasked" && spec.host_users != Some(false) {
        at.child("procMount").invalid("Unmasked", "`hostUsers` must be false to use `Unmasked`");
    }
    profiles(&context.seccomp_profile, &context.app_armor_profile, at);
    if context.allow_privilege_escalation == Some(false) {
        if context.privileged == Some(true) {
            at.invalid(context, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
        }
        if context.capabilities.iter().flat_map(|set| set.add.items()).any(|name| name == "CAP_SYS_ADMIN") {
            at.invalid(context, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN");
        }
    }
    let linux_only = [
        ("appArmorProfile", context.app_armor_profile.is_some()),
        ("seLinuxOptions", context.se_linux_options.is_some()),
        ("seccompProfile", context.seccomp_profile.is_some()),
        ("capabilities", context.capabilities.is_some()),
        ("readOnlyRootFilesystem", context.read_only_root_filesystem.is_some()),
        ("privileged", context.privileged.is_some()),
        ("allowPrivilegeEscalation", context.allow_privilege_escalation.is_some()),
        ("procMount", context.proc_mount.is_some()),
        ("runAsUser", context.run_as_user.is_some()),
        ("runAsGroup", context.run_as_group.is_some()),
    ];
    match_the_os(spec, &linux_only, context.windows_options.is_some(), at);
}

/// A user's or a group's number.
fn id(id: Option<i64>, at: Field) {
    at.within(id, 0..=i32::MAX.into());
}

/// Refuses what makes no sense on the operating system that the pod names, if it names one.
fn match_the_os(spec: &PodSpec, linux_only: &[(&str, bool)], has_windows_options: bool, at: Field) {
    match spec.os.as_ref().map(|os| os.name.as_str()) {
        Some("linux") if has_windows_options => {
            at.child("windowsOptions").forbidden("windows options cannot be set for a linux pod");
        }
        Some("windows") => {
            for (name, _) in linux_only.iter().filter(|(_, is_set)| *is_set) {
                at.child(name).forbidden("cannot be set for a windows pod");
            }
        }
        _ => {}
    }
}

fn profiles(seccomp: &Option<SeccompProfile>, app_armor: &Option<AppArmorProfile>, at: Field) {
    if let Some(SeccompProfile { type_, localhost_profile }) = seccomp {
        profile("seccomp", type_, localhost_profile, at.child("seccompProfile"));
        at.child("seccompProfile.localhostProfile").follows_if_set(localhost_profile, syntax::descending_path);
    }
    if let Some(AppArmorProfile { type_, localhost_profile }) = app_armor {
        let localhost_profile = if PROFILE_TYPES.contains(&type_.as_str()) { localhost_profile } else { &None };
        let localhost_profile = &localhost_profile.clone().filter(|name| !name.is_empty());
        profile("AppArmor", type_, localhost_profile, at.child("appArmorProfile"));
    }
}

fn profile(system: &str, type_: &str, localhost_profile: &Option<String>, at: Field) {
    at.child("type").present_and_one_of(type_, PROFILE_TYPES);
    let at = at.child("localhostProfile");
    match localhost_profile {
        None if type_ == "Localhost" => at.required(format!("must be set when {system} type is Localhost")),
        Some(name) if type_ != "Localhost" => {
            at.invalid(name, format!("can only be set when {system} type is Localhost"))
        }
        _ => {}
    }
}
