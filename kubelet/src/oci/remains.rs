//! What a container has on the disk, and how much of it outlasts the container.

use std::fs::{self, File};

use anyhow::{Context, Result};

use super::container::ContainerDir;
use super::files::{self, if_present};
use crate::runtime::Footprint;
use crate::usage::disk;

/// The writable layer, in a container's folder.
pub const UPPER: &str = "upper";

impl ContainerDir {
    /// Its root is mounted only where its shim can see it, so the image is not counted.
    pub fn footprint(&self) -> Footprint {
        disk::footprint(&self.0)
    }

    /// Removes the writable layer of a container that has exited. Nothing reads it again.
    pub fn shed(&self) -> Result<()> {
        let _alone = self.lock()?;
        files::remove_tree(&self.0.join(UPPER))
    }

    /// Also empties its log.
    pub fn strip(&self) -> Result<()> {
        self.shed()?;
        let (_alone, log) = (self.lock()?, self.log_path());
        let empty = || {
            for entry in fs::read_dir(&self.0)? {
                let path = entry?.path();
                if path == log {
                    File::create(&path)?;
                } else if path.with_extension("") == log {
                    fs::remove_file(&path)?;
                }
            }
            Ok(())
        };
        if_present(empty()).map(drop).with_context(|| format!("cannot empty {}", log.display()))
    }

    /// Two removals in one tree would each move folders from under the other.
    pub(super) fn lock(&self) -> Result<Option<File>> {
        if_present(File::open(&self.0).and_then(|dir| dir.lock().map(|()| dir)))
            .with_context(|| format!("cannot lock {}", self.0.display()))
    }
}
