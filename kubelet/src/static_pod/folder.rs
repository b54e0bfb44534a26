//! Reads the folder of manifests, and hears through inotify when to read it again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use coracle_api::{Key, ObjectExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::manifest::{self, Manifest};
use crate::image::Digest;
use crate::oci::sys;

/// That of a request to the apiserver, which the mirror must fit in.
const LARGEST_FILE: u64 = 3 << 20;
/// An editor saves in several steps, and between two of them the file may be missing.
const SETTLING: Duration = Duration::from_millis(100);
/// For what inotify cannot watch. It is upstream's `fileCheckFrequency`.
const FALLBACK_PERIOD: Duration = Duration::from_secs(20);

pub type Wanted = BTreeMap<Key, Arc<Pod>>;

pub struct Folder {
    /// A folder, or one file.
    path: PathBuf,
    node: String,
    files: BTreeMap<PathBuf, Known>,
    /// What was wrong at the last reading, so that each fault is logged once.
    pub(super) complaints: Vec<String>,
}

#[derive(Default)]
struct Known {
    /// Of the bytes last parsed, and what was wrong with them.
    parsed: Option<(Digest, Option<String>)>,
    /// From the last version that was good: a slip in an edit does not stop a running pod.
    pod: Option<Arc<Pod>>,
}

impl Folder {
    pub fn new(path: PathBuf, node: &str) -> Self {
        let path = std::path::absolute(&path).unwrap_or(path);
        Self { path, node: node.to_owned(), files: BTreeMap::new(), complaints: Vec::new() }
    }

    /// Blocks. Each thing is watched before it is read, so the watcher misses no later change.
    pub fn read(&mut self) -> Watcher {
        let (mut watcher, mut complaints) = (Watcher::new(), Vec::new());
        watcher.add(&self.path);
        match list(&self.path) {
            Ok(paths) => {
                let mut before = std::mem::take(&mut self.files);
                self.files =
                    paths.into_iter().map(|path| (path.clone(), before.remove(&path).unwrap_or_default())).collect();
            }
            Err(error) => complaints.push(format!("cannot list the static pods in {}: {error}", self.path.display())),
        }
        let mut first_files = BTreeMap::new();
        for (path, known) in &mut self.files {
            if path.is_symlink() {
                watcher.add(path);
            }
            let mut complain =
                |fault| complaints.push(format!("cannot use the static pod in {}: {fault}", path.display()));
            if let Some(fault) = known.renew(path, &self.node) {
                complain(fault);
            }
            match known.pod.as_ref().map(|pod| first_files.entry(pod.key())) {
                Some(Entry::Vacant(free)) => _ = free.insert(path.clone()),
                Some(Entry::Occupied(taken)) => {
                    complain(format!("{} is already in {}", taken.key(), taken.get().display()))
                }
                None => {}
            }
        }
        complaints.extend(watcher.fault.as_ref().map(|fault| format!("{fault}; looking every {FALLBACK_PERIOD:?}")));
        complaints.iter().filter(|new| !self.complaints.contains(new)).for_each(|new| tracing::error!("{new}"));
        self.complaints = complaints;
        watcher
    }

    /// Of two files with one pod's name, the first in the alphabet counts.
    pub fn wanted(&self) -> Wanted {
        let mut wanted = Wanted::new();
        for pod in self.files.values().filter_map(|known| known.pod.as_ref()) {
            wanted.entry(pod.key()).or_insert_with(|| pod.clone());
        }
        wanted
    }
}

impl Known {
    /// Returns what is wrong with the file.
    fn renew(&mut self, path: &Path, node: &str) -> Option<String> {
        let bytes = match contents(path) {
            Ok(bytes) => bytes,
            Err(error) => return Some(error.to_string()),
        };
        let digest = Digest::of(&bytes);
        if self.parsed.as_ref().is_none_or(|(before, _)| *before != digest) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let outcome = manifest::parse(&bytes, &name, node, Timestamp::now()).map(|Manifest { pod, ignored }| {
                ignored.iter().for_each(|field| tracing::warn!("{}: {field}", path.display()));
                tracing::info!("read the static pod {} from {}", pod.key(), path.display());
                self.pod = Some(Arc::new(pod));
            });
            self.parsed = Some((digest, outcome.err().map(|error| format!("{error:#}"))));
        }
        self.parsed.as_ref()?.1.clone()
    }
}

fn list(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?,
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(vec![path.to_owned()]),
        Err(error) => return Err(error),
    };
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    Ok(paths)
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    // It may have become a pipe since, and opening one must not wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than {} MiB", LARGEST_FILE >> 20);
    Ok(bytes)
}

/// Good for one change. What changed does not matter, since everything is read again.
pub struct Watcher {
    inotify: Option<OwnedFd>,
    /// Why a change might go unheard.
    fault: Option<String>,
}

impl Watcher {
    fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let fault = inotify.as_ref().err().map(|error| format!("cannot use inotify for static pods: {error}"));
        Self { inotify: inotify.ok(), fault }
    }

    /// What does not exist yet is awaited in the nearest folder that does.
    fn add(&mut self, path: &Path) {
        let Some(inotify) = &self.inotify else { return };
        let of_entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVED_FROM | WatchFlags::MOVED_TO;
        let of_itself = WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        let target = fs::read_link(path).ok().zip(path.parent()).map(|(target, folder)| folder.join(target));
        if target.is_some() {
            // For when the link itself is replaced. If it has gone already, the reading will show that.
            inotify::add_watch(inotify, path, of_itself | WatchFlags::DONT_FOLLOW).ok();
        }
        // From the top down, so that a folder made meanwhile is either watched or heard of.
        let ancestors: Vec<_> = target.as_deref().unwrap_or(path).ancestors().collect();
        let nearest = ancestors.iter().position(|it| it.exists()).unwrap_or_default();
        for place in ancestors.iter().take(nearest.saturating_add(1)).rev() {
            match inotify::add_watch(inotify, *place, of_entries | of_itself) {
                Ok(_) => {}
                Err(rustix::io::Errno::NOENT) if nearest > 0 => {}
                Err(error) => self.fault = Some(format!("cannot watch {}: {error}", place.display())),
            }
        }
    }

    pub async fn changed(self) {
        let inotify = self.inotify.and_then(|inotify| sys::readiness(inotify).ok());
        match &inotify {
            Some(inotify) if self.fault.is_none() => drop(inotify.readable().await),
            Some(inotify) => drop(tokio::time::timeout(FALLBACK_PERIOD, inotify.readable()).await),
            None => tokio::time::sleep(FALLBACK_PERIOD).await,
        }
        // The kernel takes milliseconds to close one.
        drop(tokio::task::spawn_blocking(move || drop(inotify)));
        tokio::time::sleep(SETTLING).await;
    }
}
