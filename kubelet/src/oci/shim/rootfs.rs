//! A container's root: its image's layers under a writable one.
//!
//! It is mounted in a namespace of the shim's own, so however the shim ends, no mount is left.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, chroot};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::thread::UnshareFlags;

use crate::oci::remains::UPPER;
use crate::oci::sys;

const MAX_TABLE_BYTES: u64 = 16 << 20;

/// Mounts `dir/rootfs`, and returns that path.
pub fn mount(dir: &Path, lower_dirs: &[PathBuf]) -> Result<PathBuf> {
    sys::unshare(UnshareFlags::NEWNS).context("cannot create a mount namespace")?;
    rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let create = |name: &str| {
        let path = dir.join(name);
        fs::create_dir(&path)
            .and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(0o755)))
            .and_then(|()| File::open(&path))
            .with_context(|| format!("cannot create {}", path.display()))
    };
    let (upper, work, empty) = (create(UPPER)?, create("work")?, create("rootfs")?);
    let open = |layer: &PathBuf| File::open(layer).with_context(|| format!("cannot open {}", layer.display()));
    let lower = if lower_dirs.is_empty() { vec![empty] } else { lower_dirs.iter().map(open).collect::<Result<_>>()? };

    // Descriptor numbers stand for the paths: they need no escaping, and hundreds fit in the options.
    std::env::set_current_dir("/proc/self/fd")?;
    let number = |dir: &File| dir.as_raw_fd().to_string();
    let lowers = Vec::from_iter(lower.iter().map(number)).join(":");
    let options = format!("lowerdir={lowers},upperdir={},workdir={},index=off", number(&upper), number(&work));
    let rootfs = dir.join("rootfs");
    let mount = |options: CString| rustix::mount::mount("overlay", &rootfs, "overlay", MountFlags::NODEV, &*options);
    // Without `volatile` (Linux 5.10), unmounting syncs the whole disk for files about to be deleted.
    let mounted = match mount(CString::new(format!("{options},volatile"))?) {
        Err(Errno::INVAL) => mount(CString::new(options)?),
        mounted => mounted,
    };
    std::env::set_current_dir("/")?;
    mounted
        .with_context(|| format!("cannot mount an overlay in {}, which must not itself be on one", dir.display()))?;
    Ok(rootfs)
}

/// Runs `work` with `root` as the root directory, so that no link there can lead outside.
pub fn inside<T>(root: &Path, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let outside = File::open("/")?;
    std::env::set_current_dir(root)?;
    chroot(".")?;
    let outcome = work();
    rustix::process::fchdir(outside)?;
    chroot(".")?;
    outcome
}

/// The text of `/etc/passwd` or the like; empty if it is not a plain file, which might never end.
pub fn read_table(path: &str) -> io::Result<String> {
    let mut table = Vec::new();
    if Path::new(path).is_file() {
        File::open(path)?.take(MAX_TABLE_BYTES).read_to_end(&mut table)?;
    }
    Ok(String::from_utf8_lossy(&table).into_owned())
}
