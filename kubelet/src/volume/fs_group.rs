//! Gives a pod's `fsGroup` the files that are already in a persistent volume.
//!
//! Another pod may be changing them meanwhile. Each is therefore opened from its folder's descriptor and changed
//! through its own, so that no link, old or new, leads out of the volume.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::oci::files::if_present;

/// Each level holds two descriptors.
const MAX_DEPTH: usize = 256;
const FILE_BITS: u32 = 0o660;
const FOLDER_BITS: u32 = 0o2770;

/// With `trusts_top`, a volume whose top folder is as it should be is left alone.
pub fn hand_over(top: &Path, group: u32, trusts_top: bool) -> Result<()> {
    let hand_over = || {
        let (top, found) = (File::open(top)?, top.metadata()?);
        let is_done = trusts_top && found.gid() == group && found.mode() & FOLDER_BITS == FOLDER_BITS;
        if is_done { Ok(()) } else { visit(&top, group, 0) }
    };
    hand_over().with_context(|| format!("cannot give the files in {} to group {group}", top.display()))
}

/// A folder comes after its contents, so that a top folder that is right vouches for the rest.
fn visit(file: &File, group: u32, depth: usize) -> io::Result<()> {
    let (found, path) = (file.metadata()?, PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd())));
    if found.is_symlink() {
        return Ok(());
    }
    if found.is_dir() {
        if depth == MAX_DEPTH {
            return Err(io::Error::other(format!("its folders are more than {MAX_DEPTH} deep")));
        }
        for entry in fs::read_dir(&path)? {
            let opened = File::options().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(entry?.path());
            if_present(opened)?.map(|inner| visit(&inner, group, depth + 1)).transpose()?;
        }
    }
    chown(&path, None, Some(group))?;
    fs::set_permissions(
        &path,
        Permissions::from_mode(found.mode() | if found.is_dir() { FOLDER_BITS } else { FILE_BITS }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_inside_is_opened_to_the_group_and_no_link_is_followed() {
        let root = tempfile::tempdir().unwrap();
        let [top, inner, outside] = ["top", "top/a/file", "outside"].map(|name| root.path().join(name));
        let make_private = |file: &Path| {
            fs::write(file, "").and_then(|()| fs::set_permissions(file, Permissions::from_mode(0o400))).unwrap();
        };
        let mode = |path: &Path| path.metadata().unwrap().mode() & 0o7777;
        fs::create_dir_all(top.join("a")).unwrap();
        make_private(&inner);
        make_private(&outside);
        std::os::unix::fs::symlink(root.path(), top.join("link")).unwrap();
        let group = top.metadata().unwrap().gid();

        hand_over(&top, group, true).unwrap();
        assert_eq!((mode(&top.join("a")) & FOLDER_BITS, mode(&inner), mode(&outside)), (FOLDER_BITS, 0o660, 0o400));
        for (trusts_top, expected) in [(true, 0o400), (false, 0o660)] {
            make_private(&inner);
            hand_over(&top, group, trusts_top).unwrap();
            assert_eq!(mode(&inner), expected);
        }
    }
}
