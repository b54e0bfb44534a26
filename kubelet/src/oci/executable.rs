//! A copy of our own program that no container can change, for shims to run.
//!
//! A container's first process begins as a fork of its shim. An image whose entrypoint is
//! `/proc/self/exe` thereby gets hold of the shim's file, and could overwrite it (CVE-2019-5736).

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::{CWD, MemfdFlags, SealFlags};
use rustix::mount::OpenTreeFlags;

use super::sys;

const OWN_PROGRAM: &str = "/proc/self/exe";

pub struct Executable(OwnedFd);

impl Executable {
    pub fn protect() -> Result<Self> {
        let protected = read_only_mount().or_else(|error| {
            tracing::info!(%error, "cannot mount our program read-only, so shims will share a sealed copy");
            sealed_copy()
        });
        protected.map(Self).context("cannot protect our own program from containers")
    }

    /// Valid in this process and in a child about to execute it.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// Costs no memory, as the pages are the file's own, and appears in no mount table.
fn read_only_mount() -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let mount = rustix::mount::open_tree(CWD, OWN_PROGRAM, flags)?;
    sys::make_read_only(mount.as_fd())?;
    Ok(mount)
}

/// For kernels before 5.12, and for a program that came from another mount namespace.
fn sealed_copy() -> io::Result<OwnedFd> {
    let mut copy = File::from(rustix::fs::memfd_create("coracle", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    io::copy(&mut File::open(OWN_PROGRAM)?, &mut copy)?;
    rustix::fs::fcntl_add_seals(&copy, SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
    Ok(copy.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_sealed_copy_is_whole_and_cannot_be_written() {
        let mut copy = File::from(sealed_copy().unwrap());
        assert_eq!(copy.metadata().unwrap().len(), std::fs::metadata(OWN_PROGRAM).unwrap().len());
        assert_eq!(copy.write(b"x").unwrap_err().kind(), io::ErrorKind::PermissionDenied);
    }
}
