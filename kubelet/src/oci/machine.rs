//! Whether this process, on this machine, can run real containers.

use std::fs;

use rustix::fs::Access;
use rustix::mount::FsOpenFlags;
use rustix::thread::CapabilitySet;

use super::{cgroup, unified};

const NEEDED: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::NET_ADMIN)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::SETPCAP);

/// This error and those below complete the sentence "Real containers cannot run because …".
pub fn check_machine() -> Result<(), String> {
    check_privileges().and_then(|()| check_cgroups()).and_then(|()| check_overlayfs())
}

pub fn check_privileges() -> Result<(), String> {
    if !rustix::process::geteuid().is_root() {
        return Err("this process is not root".to_owned());
    }
    let identity = ["0", "0", "4294967295"];
    if fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| !map.split_whitespace().eq(identity)) {
        return Err("this process is root only in a user namespace".to_owned());
    }
    let held = rustix::thread::capabilities(None).map_err(|error| format!("capabilities cannot be read: {error}"))?;
    let missing: Vec<_> = (NEEDED - held.effective).iter_names().map(|(name, _)| format!("CAP_{name}")).collect();
    if !missing.is_empty() {
        return Err(format!("this process lacks {}", missing.join(", ")));
    }
    Ok(())
}

pub fn check_cgroups() -> Result<(), String> {
    let hierarchies = cgroup::hierarchies();
    if hierarchies.is_empty() || hierarchies.iter().any(|root| rustix::fs::access(root, Access::WRITE_OK).is_err()) {
        return Err(format!("{} is missing or read-only", cgroup::MOUNT_POINT));
    }
    if let Some(controller) = unified::missing_controller().filter(|_| cgroup::is_v2()) {
        return Err(format!("{} lacks the {controller} controller", cgroup::MOUNT_POINT));
    }
    Ok(())
}

pub fn check_overlayfs() -> Result<(), String> {
    match rustix::mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("overlayfs is not available: {error}")),
    }
}
