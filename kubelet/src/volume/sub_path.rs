//! Paths inside a volume that running containers can write to, and so can fill with links at any moment.
//!
//! A path that was checked may mean something else by the time it is used. So the check yields a
//! descriptor, and only the descriptor is used.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fchmod, mkdirat, mknodat, openat, openat2};
use rustix::io::Errno;

use crate::oci::files::if_present;

/// What to make at the end of a path that is missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaf {
    Folder,
    File,
}

/// Opens `path`, whatever it is. Links are followed as long as they end inside `volume`.
pub fn open(volume: &Path, path: &Path) -> io::Result<OwnedFd> {
    let volume = volume.canonicalize()?;
    let target = volume.join(path).canonicalize()?;
    let inner = target.strip_prefix(&volume).map_err(|_| io::Error::other("it leads out of the volume"))?;
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let top = openat(CWD, &volume, flags, Mode::empty())?;
    // `inner` had no links a moment ago. The kernel refuses any that has been swapped in since.
    let strictly = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(openat2(top, Path::new(".").join(inner), flags, Mode::empty(), strictly)?)
}

/// Makes what is missing of `path`. New folders get the volume's own mode, so whoever can use it can use them.
pub fn create(volume: &Path, path: &Path, leaf: Leaf) -> io::Result<()> {
    let (mut existing, mut missing) = (path, Vec::new());
    while if_present(volume.join(existing).symlink_metadata())?.is_none() {
        let (parent, name) = existing.parent().zip(existing.file_name()).ok_or(ErrorKind::NotFound)?;
        missing.push(name);
        existing = parent;
    }
    if missing.is_empty() {
        return Ok(());
    }
    let (mut parent, mode) = (open(volume, existing)?, Mode::from_raw_mode(volume.metadata()?.mode()));
    while let Some(name) = missing.pop() {
        if missing.is_empty() && leaf == Leaf::File {
            unless_overtaken(mknodat(&parent, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0))?;
        } else {
            let is_ours = unless_overtaken(mkdirat(&parent, name, mode))?;
            parent = openat(&parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
            if is_ours {
                fchmod(&parent, mode)?;
            }
        }
    }
    Ok(())
}

/// False if somebody else has just made it.
fn unless_overtaken(made: rustix::io::Result<()>) -> io::Result<bool> {
    match made {
        Err(Errno::EXIST) => Ok(false),
        made => Ok(made.map(|()| true)?),
    }
}
