//! The runtime's small records, and the removal of folders that containers have written in.
//!
//! Records are not synced: they describe processes and mounts, which a power cut ends anyway.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A reader sees all of the record or none of it.
pub fn write(path: &Path, record: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("draft");
    fs::write(&draft, serde_json::to_vec(record)?)
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// None if the record is absent, or was torn by a power cut.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = if_present(fs::read(path)).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(json.and_then(|json| {
        let warn = |error: &_| tracing::warn!(path = %path.display(), %error, "ignoring a damaged record");
        serde_json::from_slice(&json).inspect_err(warn).ok()
    }))
}

/// The folders in `dir`, which may be absent.
pub fn folders(dir: &Path) -> Result<Vec<PathBuf>> {
    let list = || {
        let mut folders = Vec::new();
        for entry in if_present(fs::read_dir(dir))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
        io::Result::Ok(folders)
    };
    list().with_context(|| format!("cannot list {}", dir.display()))
}

/// Removes a folder, if it is there, however deep a container has made it.
///
/// `fs::remove_dir_all` recurses, and would overflow the stack. This moves each inner folder up
/// to the top instead, so no path is ever more than two levels long.
pub fn remove_tree(top: &Path) -> Result<()> {
    let remove = || {
        let (batch, mut moved) = (rand::random::<u64>(), 0_u64);
        let mut pending = vec![top.to_owned()];
        while let Some(dir) = pending.pop() {
            for entry in fs::read_dir(&dir)?.collect::<io::Result<Vec<_>>>()? {
                if !entry.file_type()?.is_dir() {
                    fs::remove_file(entry.path())?;
                } else if fs::remove_dir(entry.path()).is_err() {
                    moved += 1;
                    let raised = top.join(format!("{batch:x}-{moved}"));
                    fs::rename(entry.path(), &raised)?;
                    pending.push(raised);
                }
            }
            if dir != top {
                fs::remove_dir(dir)?;
            }
        }
        fs::remove_dir(top)
    };
    if_present(remove()).map(drop).with_context(|| format!("cannot remove {}", top.display()))
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
