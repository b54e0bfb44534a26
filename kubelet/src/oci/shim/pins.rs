//! Pins a mount's source: a subPath so that no link swapped in later can redirect it, and a private mount so that
//! the node's later mounts do not reach it.
//!
//! The pins are mounts in the shim's own namespace: they end with it, and nothing on the node can delete through them.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result};
use oci_spec::runtime::Spec;
use rustix::fs::{Mode, OFlags};
use rustix::mount::MountPropagationFlags;

use crate::oci::spec::{PRIVATE_OPTION, SUB_PATH_OPTION};
use crate::volume::sub_path;

pub fn pin(dir: &Path, spec: &mut Spec) -> Result<()> {
    for (index, mount) in spec.mounts_mut().iter_mut().flatten().enumerate() {
        let mut options = mount.options().clone().unwrap_or_default();
        let narrowing = options.pop_if(|last| last.starts_with(SUB_PATH_OPTION));
        let is_private = options.pop_if(|last| last == PRIVATE_OPTION).is_some();
        let (volume, pin) = (mount.source().clone().unwrap_or_default(), dir.join(format!("pin-{index}")));
        match narrowing.as_ref().and_then(|option| option.strip_prefix(SUB_PATH_OPTION)) {
            Some(path) => {
                bind(&volume, Some(path), &pin).with_context(|| format!("cannot mount the subPath {path:?}"))?
            }
            None if is_private => {
                bind(&volume, None, &pin).with_context(|| format!("cannot mount {}", volume.display()))?
            }
            None => continue,
        }
        if is_private {
            rustix::mount::mount_change(&pin, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        }
        mount.set_source(Some(pin)).set_options(Some(options));
    }
    Ok(())
}

fn bind(volume: &Path, path: Option<&str>, pin: &Path) -> io::Result<()> {
    let target = File::from(match path {
        Some(path) => sub_path::open(volume, Path::new(path))?,
        None => rustix::fs::open(volume, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
    });
    if target.metadata()?.is_dir() { fs::create_dir(pin) } else { File::create(pin).map(drop) }?;
    Ok(rustix::mount::mount_bind_recursive(format!("/proc/self/fd/{}", target.as_raw_fd()), pin)?)
}
