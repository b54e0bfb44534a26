//! Unpacked layers: a cache of the blobs, in the form that overlayfs stacks.
//!
//! Syncing thousands of new files would make the first container wait for the disk. Instead a
//! layer notes the boot in which it was unpacked, and is trusted only in that boot until
//! [`Store::settle`] has seen it reach the disk. A power cut before then costs one more unpacking.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::compression::decompress;
use super::digest::Hashing;
use super::store::{Layer, read_if_present};
use super::unpack::{self, unpack};
use super::{Error, Image, Result, Store, failed_to};

const FILES: &str = "fs";
const BOOT: &str = "boot";
const SETTLED: &str = "settled";

impl Store {
    /// The image's layers as overlayfs wants them, the highest first, unpacking any that need it.
    pub(crate) fn lower_dirs(&self, image: &Image) -> Result<Vec<PathBuf>> {
        let mut dirs = Vec::new();
        for layer in image.layers.iter().rev() {
            let dir = self.unpacked(layer)?;
            // Overlayfs ignores opacity at a layer's root, and refuses a layer that appears twice.
            let hides_the_rest = unpack::is_opaque(&dir);
            if !dirs.contains(&dir) {
                dirs.push(dir);
            }
            if hides_the_rest {
                break;
            }
        }
        Ok(dirs)
    }

    /// Whether the image's unpacked layers will be trusted after the next boot.
    pub(crate) fn is_settled(&self, image: &Image) -> bool {
        image.layers.iter().all(|layer| self.layer_dir(layer).join(SETTLED).exists())
    }

    /// Waits until the image's unpacked layers are on the disk, and records that they are.
    pub(crate) fn settle(&self, image: &Image) -> Result<()> {
        for layer in &image.layers {
            let dir = self.layer_dir(layer);
            if !dir.join(SETTLED).exists() && is_trusted(&dir)? {
                File::open(&dir).and_then(|dir| Ok(rustix::fs::syncfs(dir)?)).map_err(failed_to("sync", &dir))?;
                fs::write(dir.join(SETTLED), "").map_err(failed_to("write in", &dir))?;
            }
        }
        Ok(())
    }

    /// Whether this process can give files their owners and mark folders opaque. Root in an
    /// ordinary container cannot, so the only way to know is to try.
    pub(super) fn can_unpack(&self) -> bool {
        self.scratch().is_ok_and(|scratch| File::open(scratch.path()).is_ok_and(|dir| unpack::set_opaque(dir).is_ok()))
    }

    fn layer_dir(&self, layer: &Layer) -> PathBuf {
        self.dir.join("layers").join(layer.diff_id.hex())
    }

    fn unpacked(&self, layer: &Layer) -> Result<PathBuf> {
        let dir = self.layer_dir(layer);
        if !is_trusted(&dir)? {
            let _only_unpacker = self.lock(&layer.diff_id)?;
            if !is_trusted(&dir)? {
                self.unpack_to(layer, &dir)?;
            }
        }
        Ok(dir.join(FILES))
    }

    fn unpack_to(&self, layer: &Layer, dir: &Path) -> Result<()> {
        let scratch = self.scratch()?;
        let fresh = scratch.path().join("fresh");
        let files = fresh.join(FILES);
        let extract = || {
            fs::create_dir_all(&files)?;
            fs::set_permissions(&files, PermissionsExt::from_mode(0o755))?;
            let mut tar = Hashing::new(decompress(File::open(self.blob_path(&layer.blob))?)?);
            unpack(&mut tar, &files)?;
            tar.finish()
        };
        // Other images find a layer by this digest, so one that lies about it must not get in.
        layer.diff_id.verify(&extract().map_err(|source| Error::Unpack { layer: layer.blob.clone(), source })?)?;
        fs::write(fresh.join(BOOT), boot_id()?).map_err(failed_to("write in", &fresh))?;
        if dir.exists() {
            fs::rename(dir, scratch.path().join("stale")).map_err(failed_to("remove", dir))?;
        }
        fs::rename(&fresh, dir).map_err(failed_to("write", dir))
    }
}

fn is_trusted(dir: &Path) -> Result<bool> {
    Ok(dir.join(SETTLED).exists() || read_if_present(&dir.join(BOOT))? == Some(boot_id()?))
}

fn boot_id() -> Result<Vec<u8>> {
    let path = Path::new("/proc/sys/kernel/random/boot_id");
    fs::read(path).map_err(failed_to("read", path))
}
