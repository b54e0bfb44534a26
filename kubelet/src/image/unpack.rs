//! Turns a layer's tar stream into an overlayfs lower directory.
//!
//! The stream is untrusted and this runs as root. The kernel resolves every folder as if the layer
//! were the root of the file system, and the last component of a path is never followed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;
use tar::{Entry, EntryType};

use super::entries::for_each_entry;

const WHITEOUT_PREFIX: &[u8] = b".wh.";
const OPAQUE_MARKER: &[u8] = b".wh..wh..opq";
const OPAQUE_XATTR: &str = "trusted.overlay.opaque";
const MAX_PATH_BYTES: usize = 4096;

pub(super) fn unpack(tar: impl Read, destination: &Path) -> io::Result<()> {
    let root = Root(File::open(destination)?.into());
    let mut folder_times = Vec::new();
    for_each_entry(tar, |entry| {
        let written = entry.path()?.into_owned();
        let mut add = || {
            let path = confine(&written)?;
            root.add(&path, entry)?;
            if entry.header().entry_type().is_dir() {
                folder_times.push((path, times(entry)));
            }
            Ok(())
        };
        add().map_err(|error: io::Error| io::Error::new(error.kind(), format!("{written:?}: {error}")))
    })?;
    // Filling a folder changes its time, so folders get theirs last, unless since replaced.
    for (path, times) in folder_times {
        if let Ok(folder) = root.open_folder(&path) {
            sys::futimens(folder, &times)?;
        }
    }
    Ok(())
}

/// Makes a folder hide whatever lower layers have in it.
pub(super) fn set_opaque(folder: impl AsFd) -> io::Result<()> {
    Ok(sys::fsetxattr(folder, OPAQUE_XATTR, b"y", XattrFlags::empty())?)
}

pub(super) fn is_opaque(folder: &Path) -> bool {
    sys::getxattr(folder, OPAQUE_XATTR, &mut [0; 1]).is_ok()
}

/// The path relative to the layer's root, with no `.` or `..` left in it.
fn confine(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(Errno::NAMETOOLONG.into());
    }
    let mut confined = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => confined.push(name),
            Component::ParentDir if !confined.pop() => return Err(io::Error::other("the path leaves the layer")),
            _ => {}
        }
    }
    Ok(confined)
}

struct Root(OwnedFd);

impl Root {
    fn add(&self, path: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return if kind.is_dir() { set_metadata(&self.0, OsStr::new("."), entry) } else { Ok(()) };
        };
        // Every container gets its own /dev, and a device in an image would be a way to the host's.
        if matches!(kind, EntryType::Char | EntryType::Block | EntryType::XGlobalHeader) {
            return Ok(());
        }
        let folder = self.create_folder(parent)?;
        if name.as_bytes() == OPAQUE_MARKER {
            return set_opaque(folder);
        }
        if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT_PREFIX) {
            return white_out(&folder, OsStr::from_bytes(hidden));
        }

        let earlier = file_type(&folder, name)?;
        match earlier {
            Some(FileType::Directory) if kind.is_dir() => return set_metadata(&folder, name, entry),
            Some(FileType::Directory) => fs::remove_dir_all(path_through(&folder, name))?,
            Some(_) => sys::unlinkat(&folder, name, AtFlags::empty())?,
            None => {}
        }
        match kind {
            EntryType::Directory => make_folder(&folder, name, earlier.is_some())?,
            EntryType::Symlink => sys::symlinkat(link_target(entry)?, &folder, name)?,
            EntryType::Link => return self.hard_link(&link_target(entry)?, &folder, name),
            EntryType::Fifo => sys::mknodat(&folder, name, FileType::Fifo, Mode::RUSR, 0)?,
            _ => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = File::from(sys::openat(&folder, name, flags, Mode::RUSR | Mode::WUSR)?);
                let mut file = BufWriter::with_capacity(64 << 10, file);
                io::copy(entry, &mut file)?;
                file.flush()?;
            }
        }
        set_metadata(&folder, name, entry)
    }

    fn hard_link(&self, target: &Path, folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
        let confined = confine(target)?;
        let link = || match (confined.parent(), confined.file_name()) {
            (Some(parent), Some(file)) => sys::linkat(self.open_folder(parent)?, file, folder, name, AtFlags::empty()),
            _ => Err(Errno::ISDIR),
        };
        link().map_err(|error| io::Error::other(format!("cannot link to {target:?} within the layer: {error}")))
    }

    fn open_folder(&self, path: &Path) -> rustix::io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        loop {
            // A rename or mount anywhere on the machine makes the kernel ask for another try.
            match sys::openat2(&self.0, Path::new(".").join(path), flags, Mode::empty(), resolve) {
                Err(Errno::AGAIN) => {}
                opened => return opened,
            }
        }
    }

    /// Opens a folder, making whatever part of it the stream has not mentioned.
    fn create_folder(&self, path: &Path) -> io::Result<OwnedFd> {
        if let Ok(folder) = self.open_folder(path) {
            return Ok(folder);
        }
        let mut reached = PathBuf::new();
        let mut folder = self.open_folder(&reached)?;
        for name in path {
            match file_type(&folder, name)? {
                None => make_folder(&folder, name, false)?,
                Some(FileType::CharacterDevice) => {
                    sys::unlinkat(&folder, name, AtFlags::empty())?;
                    make_folder(&folder, name, true)?;
                }
                Some(_) => {}
            }
            reached.push(name);
            folder = self.open_folder(&reached)?;
        }
        Ok(folder)
    }
}

/// A folder that replaces a whiteout or a file must go on hiding what that one hid.
fn make_folder(parent: &OwnedFd, name: &OsStr, replaces: bool) -> io::Result<()> {
    let mode = Mode::from_raw_mode(0o755);
    sys::mkdirat(parent, name, mode)?;
    sys::chmodat(parent, name, mode, AtFlags::empty())?;
    if replaces { set_opaque(File::open(path_through(parent, name))?) } else { Ok(()) }
}

/// Hides `name` of the lower layers. What this layer itself has by that name stays.
fn white_out(folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    if matches!(name.as_bytes(), b"" | b"." | b"..") {
        return Err(io::Error::other("the whiteout names no file"));
    }
    match file_type(folder, name)? {
        None => Ok(sys::mknodat(folder, name, FileType::CharacterDevice, Mode::empty(), 0)?),
        Some(FileType::Directory) => set_opaque(File::open(path_through(folder, name))?),
        Some(_) => Ok(()),
    }
}

/// In this order, because a change of owner clears set-user-ID bits and file capabilities.
fn set_metadata(folder: &OwnedFd, name: &OsStr, entry: &mut Entry<impl Read>) -> io::Result<()> {
    let path = path_through(folder, name);
    let header = entry.header();
    let id = |id: u64| u32::try_from(id).map(Some).map_err(|_| io::Error::other(format!("owner {id} is too large")));
    std::os::unix::fs::lchown(&path, id(header.uid()?)?, id(header.gid()?)?)?;
    if !header.entry_type().is_symlink() {
        sys::chmodat(folder, name, Mode::from_raw_mode(header.mode()? & 0o7777), AtFlags::empty())?;
    }
    for extension in entry.pax_extensions()?.into_iter().flatten() {
        // The tar crate cannot read a record whose value holds a line break.
        let Ok(extension) = extension.inspect_err(|error| tracing::warn!(?name, %error, "skipping an attribute"))
        else {
            continue;
        };
        // `trusted.` attributes steer overlayfs, and labels belong to the machine that built the image.
        let key = extension.key_bytes().strip_prefix(b"SCHILY.xattr.");
        if let Some(key) = key.filter(|key| !key.starts_with(b"trusted.") && *key != b"security.selinux") {
            match sys::lsetxattr(&path, key, extension.value_bytes(), XattrFlags::empty()) {
                Err(error @ (Errno::NOTSUP | Errno::PERM)) => tracing::warn!(?name, %error, "skipping an attribute"),
                set => set?,
            }
        }
    }
    Ok(sys::utimensat(folder, name, &times(entry), AtFlags::SYMLINK_NOFOLLOW)?)
}

fn times(entry: &Entry<impl Read>) -> Timestamps {
    let seconds = entry.header().mtime().ok().and_then(|seconds| seconds.try_into().ok());
    let time = Timespec { tv_sec: seconds.unwrap_or(0), tv_nsec: 0 };
    Timestamps { last_access: time, last_modification: time }
}

fn link_target(entry: &Entry<impl Read>) -> io::Result<PathBuf> {
    Ok(entry.link_name()?.ok_or_else(|| io::Error::other("the link has no target"))?.into_owned())
}

fn file_type(folder: &OwnedFd, name: &OsStr) -> io::Result<Option<FileType>> {
    match sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        stat => Ok(Some(FileType::from_raw_mode(stat?.st_mode))),
    }
}

/// For calls that take no folder descriptor: a path that goes through one all the same.
fn path_through(folder: &OwnedFd, name: &OsStr) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)
}
