//! Replaces all the files of a volume in one step, in the layout that programs which reload their settings expect:
//!
//! ```text
//! ..2026_01_31_09_30_00.123456789/name    a version, never changed once it is current
//! ..data -> ..2026_01_31_09_30_00.123456789
//! name -> ..data/name
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use jiff::Timestamp;

use crate::oci::files::if_present;

const CURRENT: &str = "..data";
const NEXT: &str = "..data_tmp";
/// Names that begin so are the layout's own.
const RESERVED: &[u8] = b"..";
/// Items can repeat a key, so a small pod could ask for any amount of memory.
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub contents: Bytes,
    pub mode: u32,
    pub user: Option<u32>,
}

/// The files of one version, by paths that stay inside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Payload {
    files: BTreeMap<PathBuf, File>,
    bytes: usize,
}

impl Payload {
    pub fn insert(&mut self, path: &str, file: File) -> Result<(), String> {
        let plain: PathBuf = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
        let descends = plain.components().all(|part| matches!(part, Component::Normal(_)));
        if !descends || plain.iter().next().is_none_or(is_reserved) {
            return Err(format!("invalid path: must name a file inside the volume, and not start with '..': {path}"));
        }
        self.bytes = self.bytes.saturating_add(file.contents.len());
        if self.bytes > MOST_BYTES {
            return Err(format!("the volume's files come to more than {} MiB", MOST_BYTES >> 20));
        }
        self.files.insert(plain, file);
        Ok(())
    }
}

pub fn is_written(volume: &Path) -> bool {
    volume.join(CURRENT).exists()
}

/// Makes `payload` current, unless it is already, and finishes whatever an interrupted call left undone.
pub fn write(volume: &Path, payload: &Payload, fs_group: Option<u32>) -> io::Result<()> {
    let switched = match holds(&volume.join(CURRENT), payload)? {
        true => Ok(()),
        false => switch(volume, payload, fs_group),
    };
    switched.and(tidy(volume))
}

/// Modes and owners come from the pod's spec, which cannot change, so only names and contents are compared.
fn holds(version: &Path, payload: &Payload) -> io::Result<bool> {
    if !version.exists() {
        return Ok(false);
    }
    let (mut folders, mut found) = (vec![PathBuf::new()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(version.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            match payload.files.get(&path) {
                _ if entry.file_type()?.is_dir() => folders.push(path),
                Some(file) if file.contents == fs::read(entry.path())? => found += 1,
                _ => return Ok(false),
            }
        }
    }
    Ok(found == payload.files.len())
}

fn switch(volume: &Path, payload: &Payload, fs_group: Option<u32>) -> io::Result<()> {
    let name = format!("..{}.{}", Timestamp::now().strftime("%Y_%m_%d_%H_%M_%S"), rand::random::<u32>());
    let version = volume.join(&name);
    let (folder_mode, group_may_read) = if fs_group.is_some() { (0o2755, 0o440) } else { (0o755, 0) };
    let settle = |path: &Path, user, mode| {
        chown(path, user, fs_group).and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
    };
    // Sorted, so that each folder comes before those inside it. The first is the version itself.
    let parents = payload.files.keys().flat_map(|path| path.ancestors().skip(1));
    for folder in parents.chain([Path::new("")]).collect::<BTreeSet<_>>() {
        let path = version.join(folder);
        fs::create_dir(&path).and_then(|()| settle(&path, None, folder_mode)).map_err(naming(folder))?;
    }
    for (name, file) in &payload.files {
        let path = version.join(name);
        let written = fs::write(&path, &file.contents);
        written.and_then(|()| settle(&path, file.user, file.mode | group_may_read)).map_err(naming(name))?;
    }
    if_present(fs::remove_file(volume.join(NEXT)))?;
    symlink(name, volume.join(NEXT))?;
    fs::rename(volume.join(NEXT), volume.join(CURRENT))
}

/// Links to what the current version has, and removes other links and versions. Mount points stay.
fn tidy(volume: &Path) -> io::Result<()> {
    let current = if_present(fs::read_link(volume.join(CURRENT)))?.unwrap_or_default();
    for entry in if_present(fs::read_dir(volume.join(CURRENT)))?.into_iter().flatten() {
        let name = entry?.file_name();
        match symlink(Path::new(CURRENT).join(&name), volume.join(&name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            linked => linked?,
        }
    }
    for entry in fs::read_dir(volume)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if kind.is_dir() && is_reserved(&name) && name != current.as_os_str() {
            fs::remove_dir_all(entry.path())?;
        } else if kind.is_symlink() && (name == NEXT || !entry.path().exists()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn is_reserved(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(RESERVED)
}

fn naming(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
