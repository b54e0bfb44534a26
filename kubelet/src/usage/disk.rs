//! Counts what a folder holds, as `du -x` does, while a container may be changing it.

use std::collections::HashSet;
use std::ffi::CStr;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};

use crate::runtime::Footprint;

/// Each level holds a descriptor open.
const DEEPEST: usize = 256;

/// Blocks. Links are not followed, and what cannot be read, having just been removed, counts for nothing.
pub fn footprint(top: &Path) -> Footprint {
    let mut total = Footprint::default();
    let Some(top) = open(CWD, top) else { return total };
    let Ok(Stat { st_dev: device, .. }) = top.stat() else { return total };
    let (mut trail, mut linked) = (vec![top], HashSet::new());
    while let Some(dir) = trail.last_mut() {
        let (Some(Ok(entry)), Ok(parent)) = (dir.next(), dir.fd()) else {
            trail.pop();
            continue;
        };
        let name: &CStr = entry.file_name();
        let stat = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).ok();
        let Some(stat) = stat.filter(|stat| stat.st_dev == device && name != c"." && name != c"..") else { continue };
        let is_folder = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        if is_folder || stat.st_nlink == 1 || linked.insert(stat.st_ino) {
            total.bytes = total.bytes.saturating_add(stat.st_blocks.saturating_mul(512));
            total.inodes += 1;
        }
        let inner = if is_folder { open(parent, name) } else { None };
        if trail.len() < DEEPEST {
            trail.extend(inner);
        }
    }
    total
}

fn open(parent: impl AsFd, name: impl rustix::path::Arg) -> Option<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty()).and_then(Dir::new).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_counts_once_and_by_its_blocks_and_no_link_is_followed() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let noise: Vec<u8> = std::iter::repeat_with(rand::random).take(1 << 20).collect();
        fs::create_dir_all(top.path().join("a/b")).unwrap();
        for path in [top.path().join("a/b/file"), outside.path().join("file")] {
            fs::write(&path, &noise).unwrap();
        }
        fs::hard_link(top.path().join("a/b/file"), top.path().join("twin")).unwrap();
        std::os::unix::fs::symlink(outside.path(), top.path().join("link")).unwrap();
        fs::File::create(top.path().join("sparse")).unwrap().set_len(1 << 30).unwrap();
        fs::File::open(top.path().join("twin")).unwrap().sync_all().unwrap();

        let Footprint { bytes, inodes } = footprint(top.path());
        assert_eq!((bytes >> 20, inodes), (1, 5));
        assert_eq!(footprint(&top.path().join("link")), Footprint::default());
    }
}
