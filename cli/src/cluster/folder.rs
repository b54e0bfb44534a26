//! The layout of a cluster's folder. The folder may hold other files too, and those are never touched.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use coracle_component::private_file;
use coracle_kubelet::image::Store;

use super::{Node, Settings};

const SETTINGS: &str = "cluster.json";
const KUBECONFIG: &str = "kubeconfig";
const CREDENTIALS: &str = "credentials";
const DATA: &str = "data";
const IMAGES: &str = "images";
const LOGS: &str = "logs";
const NODES: &str = "nodes";
const RUN: &str = "run";
const SUBFOLDERS: [&str; 6] = [CREDENTIALS, DATA, IMAGES, LOGS, NODES, RUN];
/// The settings come last, so that a purge that failed half-way can be run again.
const FILES: [&str; 2] = [KUBECONFIG, SETTINGS];

#[derive(Clone, clap::Args)]
pub struct FolderOption {
    /// The cluster's folder, or the checkout of a Compose cluster [default: ~/.local/state/coracle]
    #[arg(long, env = "CORACLE_DIR", value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl FolderOption {
    pub fn at(dir: &Path) -> Self {
        Self { dir: Some(dir.to_owned()) }
    }

    pub fn path(&self) -> Result<PathBuf> {
        let path = self.dir.clone().or_else(default_path).context("there is no home folder; pass --dir")?;
        ensure!(!is_checkout(&path), "the cluster in {} is Compose's; use `docker compose` for this", path.display());
        std::path::absolute(&path).with_context(|| format!("cannot use {path:?} as the cluster's folder"))
    }

    /// The Compose cluster that is meant, if one is. The current folder's stands in for a missing default one.
    pub fn checkout(&self) -> Option<PathBuf> {
        let has_default = || default_path().is_some_and(|path| path.join(SETTINGS).exists());
        let path = self.dir.clone().or_else(|| (!has_default()).then(|| ".".into()))?;
        std::path::absolute(path).ok().filter(|path| is_checkout(path))
    }

    pub fn is_given(&self) -> bool {
        self.dir.is_some()
    }

    /// What to add to a suggested command for it to mean this cluster.
    pub fn as_flag(&self) -> String {
        self.dir.as_deref().map(|dir| format!(" --dir {}", crate::output::shell_word(dir))).unwrap_or_default()
    }

    /// The cluster that is already in the folder.
    pub fn existing(&self) -> Result<(Folder, Settings)> {
        let path = self.path()?;
        if let Some(folder) = Folder::open(&path)?
            && let Some(settings) = Settings::load(&folder)?
        {
            return Ok((folder, settings));
        }
        bail!("there is no cluster in {}; start one with `coracle up{}`", path.display(), self.as_flag())
    }
}

/// Whether `docker compose up` has been run here.
fn is_checkout(path: &Path) -> bool {
    path.join("docker-compose.yml").exists() && path.join(KUBECONFIG).exists() && !path.join(SETTINGS).exists()
}

fn default_path() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("coracle"))
}

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    handle: Arc<File>,
    id: String,
}

impl Folder {
    pub fn create(path: &Path) -> Result<Self> {
        private_file::create_dir(path)?;
        Self::open(path)?.with_context(|| format!("{} was deleted meanwhile", path.display()))
    }

    pub fn open(path: &Path) -> Result<Option<Self>> {
        let handle = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| format!("cannot open {}", path.display()))?,
        };
        let metadata = handle.metadata().with_context(|| format!("cannot inspect {}", path.display()))?;
        if !metadata.is_dir() {
            bail!("{} is not a folder", path.display());
        }
        let id = format!("coracle-{:x}-{:x}", metadata.dev(), metadata.ino());
        Ok(Some(Self { path: path.to_owned(), handle: Arc::new(handle), id }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_deleted(&self) -> bool {
        self.handle.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// Names the cluster's cgroups and its link. It comes from the inode, so a copy of the folder has its own.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn settings(&self) -> PathBuf {
        self.path.join(SETTINGS)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }

    pub fn credential(&self, file: &str) -> PathBuf {
        self.path.join(CREDENTIALS).join(file)
    }

    pub fn data(&self) -> PathBuf {
        self.path.join(DATA)
    }

    pub fn images(&self) -> PathBuf {
        self.path.join(IMAGES)
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join(LOGS)
    }

    pub fn node(&self, node: Node) -> PathBuf {
        self.path.join(NODES).join(node.to_string())
    }

    /// The node's static pods.
    pub fn manifests(&self, node: Node) -> PathBuf {
        self.node(node).join("manifests")
    }

    pub fn shutdown_socket(&self, node: Node) -> PathBuf {
        self.node(node).join("shutdown.sock")
    }

    /// The node's cgroup, from the root of each hierarchy.
    pub fn cgroup(&self, node: Node) -> PathBuf {
        Path::new("/").join(&self.id).join(node.to_string())
    }

    pub fn lock(&self) -> PathBuf {
        self.path.join(RUN).join("lock")
    }

    /// Goes through our handle on the folder, since a socket's path may not exceed 107 bytes and the folder's may.
    pub fn control_socket(&self) -> String {
        format!("/proc/self/fd/{}/{RUN}/control.sock", self.handle.as_raw_fd())
    }

    /// Refuses a folder where a new cluster would overwrite, and a purge later delete, something else.
    pub fn check_vacant(&self) -> Result<()> {
        match SUBFOLDERS.into_iter().chain(FILES).find(|name| self.path.join(name).symlink_metadata().is_ok()) {
            Some(name) => bail!(
                "{} is not a cluster's folder and already has a {name:?}; choose another with --dir",
                self.path.display()
            ),
            None => Ok(()),
        }
    }

    pub fn create_subfolders(&self) -> Result<()> {
        Ok(SUBFOLDERS.into_iter().try_for_each(|name| private_file::create_dir(&self.path.join(name)))?)
    }

    /// Deletes the cluster's files, and the folder unless it holds others. Returns whether the folder went.
    pub fn purge(&self) -> Result<bool> {
        // An import cannot be called off, and would leave new files behind us.
        let _alone = Store::monopolise(&self.images());
        let delete = |name: &str, remove: fn(&Path) -> std::io::Result<()>| {
            let path = self.path.join(name);
            match remove(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                other => other.with_context(|| format!("cannot delete {}", path.display())),
            }
        };
        SUBFOLDERS.into_iter().try_for_each(|name| delete(name, |path| fs::remove_dir_all(path)))?;
        FILES.into_iter().try_for_each(|name| delete(name, |path| fs::remove_file(path)))?;
        // It stays if it has other files, or is a mount point or a link.
        Ok(fs::remove_dir(&self.path).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn the_control_socket_works_in_a_folder_with_a_long_path() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::create(&root.path().join("long".repeat(50))).unwrap();
        folder.create_subfolders().unwrap();
        let _listener = UnixListener::bind(folder.control_socket()).unwrap();
        let again = Folder::open(folder.path()).unwrap().unwrap();
        assert!(UnixStream::connect(again.control_socket()).is_ok());
    }

    #[test]
    fn a_purge_spares_files_that_are_not_the_clusters() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::create(root.path()).unwrap();
        fs::write(root.path().join("notes"), "mine").unwrap();
        folder.check_vacant().unwrap();
        folder.create_subfolders().unwrap();
        assert!(folder.check_vacant().is_err());
        assert!(!folder.purge().unwrap());
        let left: Vec<_> = fs::read_dir(root.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, ["notes"]);
    }
}
