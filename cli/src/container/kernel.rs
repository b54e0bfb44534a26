//! Turns the view of the kernel that Docker gives a container into one in which a kubelet can run pods.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_remount, unmount};
use rustix::thread::UnshareFlags;

const CGROUPS: &str = "/sys/fs/cgroup";
const KERNEL_FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

/// Call it before any other thread or process exists: they would stay behind in the old cgroup namespace.
pub fn open_up() -> Result<()> {
    // Docker's has a read-only /proc/sys, where each pod's network is set up.
    mount("proc", "/proc", "proc", KERNEL_FLAGS, None)
        .context("cannot mount /proc; a node's container needs the capabilities that docker-compose.yml gives it")?;
    // With the container's own group as their root, pods count against it and go when it goes.
    #[expect(unsafe_code)]
    // SAFETY: `unshare` is unsound only when it splits the descriptor table, which NEWCGROUP does not.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWCGROUP) }.context("cannot create a cgroup namespace")?;
    if Path::new(CGROUPS).join("cgroup.controllers").exists() {
        remount_v2().context("cannot prepare cgroup v2")
    } else {
        unlock_v1().context("cannot prepare cgroup v1")
    }
}

/// Docker has mounted the container's own group from each hierarchy, but read-only.
fn unlock_v1() -> Result<()> {
    for mount in fs::read_to_string("/proc/self/mounts")?.lines() {
        if let [_, point, "cgroup", ..] = mount.split(' ').collect::<Vec<_>>()[..] {
            mount_remount(point, KERNEL_FLAGS | MountFlags::BIND, "")
                .with_context(|| format!("cannot make {point} writable"))?;
        }
    }
    Ok(())
}

/// Docker's mount is read-only, and may show the machine's groups rather than the container's.
fn remount_v2() -> Result<()> {
    unmount(CGROUPS, UnmountFlags::DETACH)?;
    Ok(mount("cgroup2", CGROUPS, "cgroup2", KERNEL_FLAGS, None)?)
}
