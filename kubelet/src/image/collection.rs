//! Removes the images that no container uses and a registry can give again.
//!
//! Several kubelets share a store and any of them may be down, so what is in use is written in the store itself:
//! each container has a file in `pins/` with its image's record.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::store::{read_if_present, sync};
use super::{Image, Result, Store, failed_to};
use crate::oci::files::if_present;

impl Store {
    pub(crate) fn pin_path(&self, container: &str) -> PathBuf {
        self.dir.join("pins").join(container)
    }

    /// Keeps the image's layers until the pin is removed, whatever becomes of its name. The caller has a hold.
    pub(crate) fn pin(&self, image: &Image, container: &str) -> Result<()> {
        let path = self.pin_path(container);
        let record = serde_json::to_vec(image).map_err(io::Error::from);
        record.and_then(|record| fs::write(&path, record)).map_err(failed_to("write", &path))?;
        self.note_use(image)
    }

    pub(crate) fn unpin(&self, container: &str) -> Result<()> {
        let path = self.pin_path(container);
        if_present(fs::remove_file(&path)).map(drop).map_err(failed_to("remove", &path))
    }

    /// A record's time of modification is when its image was last pulled or started.
    pub(super) fn note_use(&self, image: &Image) -> Result<()> {
        if !image.pulled {
            return Ok(());
        }
        let path = self.record_path(&image.name.parse()?);
        let touched = File::open(&path).and_then(|record| record.set_modified(SystemTime::now()));
        if_present(touched).map(drop).map_err(failed_to("write", &path))
    }

    /// Removes images, the longest unused first, until their sizes add up to `bytes`, and returns their names.
    /// Then it removes the content that no name or container refers to. While anybody has a hold, it does nothing.
    pub(crate) fn collect(&self, bytes: u64, unused_for: Duration) -> Result<Vec<String>> {
        let tmp = self.dir.join("tmp");
        let alone = File::open(&tmp).map_err(failed_to("open", &tmp))?;
        match alone.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(Vec::new()),
            Err(TryLockError::Error(error)) => return Err(failed_to("lock", &tmp)(error)),
        }
        let (mut kept, mut unused) = (self.pinned()?, Vec::new());
        let in_use: HashSet<_> = kept.iter().map(|image| image.id.clone()).collect();
        for image in self.list()? {
            let path = self.record_path(&image.name.parse()?);
            let used_at = path.metadata().and_then(|record| record.modified()).map_err(failed_to("read", &path))?;
            if image.pulled && !in_use.contains(&image.id) && used_at.elapsed().unwrap_or_default() >= unused_for {
                unused.push((used_at, path, image));
            } else {
                kept.push(image);
            }
        }

        unused.sort_by_key(|(used_at, ..)| *used_at);
        let (mut freed, mut removed) = (0_u64, Vec::new());
        for (_, path, image) in unused {
            if freed < bytes {
                fs::remove_file(&path).map_err(failed_to("remove", &path))?;
                freed = freed.saturating_add(image.size);
                removed.push(image.name);
            } else {
                kept.push(image);
            }
        }
        // After a power cut, no name may be back without its content.
        sync(&self.dir.join("names"))?;
        let bin = self.set_aside_all_but(&kept)?;
        // Deleting takes time, in which containers may start.
        alone.lock_shared().map_err(failed_to("lock", &tmp))?;
        if_present(bin.close()).map_err(failed_to("clean", &tmp))?;
        Ok(removed)
    }

    /// A pin that cannot be read was torn by a crash before its container started, or by a power cut that ended it.
    fn pinned(&self) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for path in self.entries("pins")? {
            images.extend(read_if_present(&path)?.and_then(|record| serde_json::from_slice::<Image>(&record).ok()));
        }
        Ok(images)
    }

    fn set_aside_all_but(&self, kept: &[Image]) -> Result<tempfile::TempDir> {
        let layers = || kept.iter().flat_map(|image| &image.layers);
        let blobs: HashSet<_> = layers().map(|it| it.blob.hex()).chain(kept.iter().map(|it| it.id.hex())).collect();
        let unpacked: HashSet<_> = layers().map(|layer| layer.diff_id.hex()).collect();
        let tmp = self.dir.join("tmp");
        let bin = tempfile::tempdir_in(&tmp).map_err(failed_to("create a folder in", &tmp))?;
        for (folder, wanted) in [("blobs", blobs), ("layers", unpacked)] {
            for path in self.entries(folder)? {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if !wanted.contains(&*name) {
                    fs::rename(&path, bin.path().join(format!("{folder}-{name}")))
                        .map_err(failed_to("remove", &path))?;
                }
            }
        }
        // Nor may a layer be back with half of its files.
        sync(&self.dir.join("layers")).map(|()| bin)
    }

    fn entries(&self, folder: &str) -> Result<Vec<PathBuf>> {
        let dir = self.dir.join(folder);
        let paths = fs::read_dir(&dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        paths.map_err(failed_to("list", &dir))
    }
}
