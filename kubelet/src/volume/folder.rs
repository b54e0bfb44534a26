//! Where a pod's volumes live on the node: `<root-dir>/pods/<uid>/volumes/<name>`, each a plain folder or a tmpfs.
//!
//! Nothing of the host is ever bound here, so removing these folders cannot reach into a hostPath.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use coracle_component::private_file;
use rustix::mount::{MountFlags, UnmountFlags};

use crate::oci::files;

/// The folder, in a node's own, that has one for each pod.
pub const PODS: &str = "pods";

/// Who may use a volume's top folder.
#[derive(Clone, Copy)]
pub struct Access {
    pub mode: u32,
    pub fs_group: Option<u32>,
}

impl Access {
    /// With set-group-ID, whatever containers create there belongs to the group too.
    fn bits(self) -> u32 {
        self.mode | if self.fs_group.is_some() { 0o2770 } else { 0 }
    }
}

#[derive(Clone)]
pub struct VolumeFolder(PathBuf);

impl VolumeFolder {
    pub fn of_pod(pod_folder: &Path) -> Self {
        Self(pod_folder.join("volumes"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn is_empty(&self) -> bool {
        !fs::read_dir(&self.0).is_ok_and(|mut volumes| volumes.next().is_some())
    }

    /// Makes the volume on the node's disk. One that exists is left as its containers have it.
    pub fn create_on_disk(&self, name: &str, access: Access) -> Result<()> {
        let (path, draft) = (self.path(name), self.path(&format!("{name}.draft")));
        if path.exists() {
            return Ok(());
        }
        private_file::create_dir(&draft)?;
        chown(&draft, None, access.fs_group)
            .and_then(|()| fs::set_permissions(&draft, Permissions::from_mode(access.bits())))
            .and_then(|()| fs::rename(&draft, &path))
            .with_context(|| format!("cannot create {}", path.display()))
    }

    /// Makes the volume in memory, unless it is there already.
    pub fn create_in_memory(&self, name: &str, access: Access, size: i64) -> Result<()> {
        let path = self.path(name);
        private_file::create_dir(&path)?;
        if self.is_mounted(&path)? {
            return Ok(());
        }
        let options = format!("size={size},mode={:o},gid={}", access.bits(), access.fs_group.unwrap_or(0));
        rustix::mount::mount("tmpfs", &path, "tmpfs", MountFlags::empty(), &*CString::new(options)?)
            .with_context(|| format!("cannot mount a tmpfs on {}", path.display()))
    }

    pub fn remove(&self) -> Result<()> {
        self.release_memory()?;
        files::remove_tree(&self.0)
    }

    fn release_memory(&self) -> Result<()> {
        for path in files::folders(&self.0)? {
            if self.is_mounted(&path)? {
                let unmounted = rustix::mount::unmount(&path, UnmountFlags::DETACH).map_err(std::io::Error::from);
                // Other pods' shims have copies of the mount. Removing its folder releases those too.
                let removed = unmounted.and_then(|()| fs::remove_dir(&path));
                removed.with_context(|| format!("cannot unmount {}", path.display()))?;
            }
        }
        Ok(())
    }

    fn is_mounted(&self, path: &Path) -> Result<bool> {
        let device = |path: &Path| path.metadata().with_context(|| format!("cannot inspect {}", path.display()));
        Ok(device(path)?.dev() != device(&self.0)?.dev())
    }
}

/// Does to a node's volumes what a power cut would: those in memory are lost, and those on disk stay.
pub fn power_off(root_dir: &Path) -> Result<()> {
    let pods = files::folders(&root_dir.join(PODS))?;
    // A failure must not spare the rest.
    let outcomes: Vec<_> = pods.iter().map(|pod| VolumeFolder::of_pod(pod).release_memory()).collect();
    outcomes.into_iter().collect()
}
