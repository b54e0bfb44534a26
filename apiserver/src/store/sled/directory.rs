//! The data directory around sled: its lock, its format version, and making its files durable.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{OpenError, witness};
use crate::store::Revision;

const FORMAT: &str = "1";
/// The file that sled appends every write to.
pub(super) const LOG: &str = "db";

/// A data directory that this process alone uses, for as long as the value lives.
pub(super) struct Directory {
    path: PathBuf,
    /// Whether the directory has ever been ready for writes.
    pub initialised: bool,
    lock: File,
}

impl Directory {
    pub fn claim(path: &Path) -> Result<Self, OpenError> {
        let failed = |source| OpenError::io(path, source);
        // Secrets are stored here.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse { path: path.to_owned() },
            TryLockError::Error(source) => failed(source),
        })?;
        let initialised = match fs::read(path.join("format")) {
            Ok(found) if found.trim_ascii() == FORMAT.as_bytes() => true,
            Ok(found) => {
                let found = String::from_utf8_lossy(&found).trim().chars().take(40).collect();
                return Err(OpenError::Format { path: path.to_owned(), found, supported: FORMAT });
            }
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(failed(error)),
        };
        let directory = Self { path: path.to_owned(), initialised, lock };
        directory.wait_for_sled_to_close().map_err(failed)?;
        Ok(directory)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn sled_path(&self) -> PathBuf {
        self.path.join("sled")
    }

    pub fn log_path(&self) -> PathBuf {
        self.sled_path().join(LOG)
    }

    /// Makes durable the files that sled wrote on opening, which it does not sync itself, and then marks the
    /// directory as initialised. `syncfs` would be shorter, but waits for everybody else's writes too.
    pub fn settle(&self, revision: Revision) -> io::Result<()> {
        for entry in fs::read_dir(self.sled_path())? {
            sync(&entry?.path())?;
        }
        sync(&self.sled_path())?;
        if !self.path.join(witness::FILE).try_exists()? {
            self.create(witness::FILE, witness::encode(revision).as_flattened())?;
        }
        if !self.initialised {
            self.create("format", format!("{FORMAT}\n").as_bytes())?;
            sync(&self.path.join(".."))?;
        }
        Ok(())
    }

    pub fn remove_unfinished_snapshots(&self) -> io::Result<()> {
        if !self.sled_path().try_exists()? {
            return Ok(());
        }
        for entry in fs::read_dir(self.sled_path())? {
            let entry = entry?;
            if is_unfinished_snapshot(&entry.file_name()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// sled has a lock of its own, which its background threads can hold for a moment after the last user gave up ours.
    fn wait_for_sled_to_close(&self) -> io::Result<()> {
        match File::open(self.log_path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            log => log.and_then(|log| log.lock().and_then(|()| log.unlock())),
        }
    }

    /// After a power cut the file is either whole or absent.
    fn create(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let unfinished = self.path.join(format!("{name}.new"));
        let mut file = File::create(&unfinished)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(unfinished, self.path.join(name))?;
        sync(&self.path)
    }
}

impl Drop for Directory {
    /// Closing is not enough while a child that another thread is starting has a copy of the descriptor.
    fn drop(&mut self) {
        self.lock.unlock().ok();
    }
}

/// sled takes a snapshot that a crash interrupted for corruption, and would never open again.
pub(super) fn is_unfinished_snapshot(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| name.starts_with("snap.") && name.ends_with(".generating"))
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
