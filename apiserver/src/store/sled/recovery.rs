//! Reads a store back, and makes sure that nothing is missing from it.
//!
//! sled's recovery erases whatever follows the first thing that it cannot read. So it first runs on a copy, and the
//! real files are opened only once the copy has proved whole.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

use super::directory::{Directory, LOG, is_unfinished_snapshot};
use super::layout::{self, Head};
use super::witness::{self, Witness};
use super::writer::Extent;
use super::{OpenError, open_sled};
use crate::store::backend::Record;
use crate::store::{Key, Revision};

#[derive(Default)]
pub(super) struct Recovered {
    /// `None` if the store has never been written.
    pub head: Option<Head>,
    pub extents: HashMap<Key, Extent>,
    pub objects: Vec<(Key, Revision, Record)>,
}

/// Reads every object, and changes none of the store's files.
pub(super) fn recover(directory: &Directory) -> Result<Recovered, OpenError> {
    let path = directory.path();
    let acknowledged = Witness::read(path)?;
    let mut recovered = Recovered::default();
    if directory.log_path().try_exists().map_err(|source| OpenError::io(path, source))? {
        let copy = Copy::of(directory).map_err(|source| OpenError::io(path, source))?;
        recovered = catch_unwind(AssertUnwindSafe(|| read(&copy, path)))
            .map_err(|_| OpenError::damaged(path, "sled cannot make sense of its files"))??;
    }
    match (recovered.head, acknowledged) {
        (None, _) if directory.initialised || acknowledged.is_some() => {
            Err(OpenError::damaged(path, "sled/db is missing or holds nothing readable"))
        }
        (Some(Head { revision, .. }), Some(acknowledged)) if revision < acknowledged => Err(OpenError::damaged(
            path,
            format!("its log ends at revision {revision}, and writes up to {acknowledged} were acknowledged"),
        )),
        (Some(head), _)
            if head != Head::of(head.revision, recovered.extents.values().map(|extent| extent.revision)) =>
        {
            Err(OpenError::damaged(path, "some objects are missing or out of date"))
        }
        (Some(Head { revision, .. }), None) if directory.initialised => {
            tracing::warn!("without the file `{}`, writes after revision {revision} may be lost", witness::FILE);
            Ok(recovered)
        }
        _ => Ok(recovered),
    }
}

fn read(copy: &Copy, path: &Path) -> Result<Recovered, OpenError> {
    let refused = |error| OpenError::sled(path, error);
    let db = open_sled(&copy.folder).map_err(refused)?;
    let head = db.get(layout::HEAD_KEY).map_err(refused)?;
    let head = head.map(|bytes| Head::decode(&bytes).ok_or_else(|| OpenError::damaged(path, "bad revision")));

    let (mut extents, mut objects) = (HashMap::new(), Vec::new());
    let mut entries = db.scan_prefix(layout::OBJECT_PREFIX).peekable();
    while let Some((first_key, first_chunk)) = entries.next().transpose().map_err(refused)? {
        let Some((key, 0)) = layout::parse_chunk_key(&first_key) else {
            return Err(OpenError::damaged(path, format!("stray entry {}", first_key.escape_ascii())));
        };
        let (mut bytes, mut chunks) = (first_chunk.to_vec(), 1);
        while let Some(Ok((_, chunk))) = entries
            .next_if(|entry| entry.as_ref().is_ok_and(|(next, _)| layout::parse_chunk_key(next) == Some((key, chunks))))
        {
            bytes.extend_from_slice(&chunk);
            chunks += 1;
        }
        let key = Key::from(key);
        let (revision, record) =
            layout::unpack(&bytes).map_err(|cause| OpenError::damaged(path, format!("{key}: {cause}")))?;
        objects.push((key.clone(), revision, record));
        extents.insert(key, Extent { revision, chunks });
    }
    Ok(Recovered { head: head.transpose()?, extents, objects })
}

/// sled's folder over again, until dropped. The log is in memory, so that a full disk is no obstacle.
struct Copy {
    folder: PathBuf,
    log: File,
}

impl Copy {
    fn of(directory: &Directory) -> io::Result<Self> {
        let log = memfd_create("store", MemfdFlags::CLOEXEC)?.into();
        let mut copy = Self { folder: directory.path().join("trial"), log };
        copy.remove_folder()?;
        copy_all_but_log(&directory.sled_path(), &copy.folder)?;
        io::copy(&mut File::open(directory.log_path())?, &mut copy.log)?;
        symlink(format!("/proc/self/fd/{}", copy.log.as_raw_fd()), copy.folder.join(LOG))?;
        Ok(copy)
    }

    fn remove_folder(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        // sled may hold on to the log for a while, and with it the memory.
        if let Err(error) = self.log.set_len(0).and_then(|()| self.remove_folder()) {
            tracing::warn!(%error, "cannot remove {}", self.folder.display());
        }
    }
}

fn copy_all_but_log(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let name = entry.file_name();
        if entry.file_type()?.is_dir() {
            copy_all_but_log(&entry.path(), &to.join(name))?;
        } else if name != LOG && !is_unfinished_snapshot(&name) {
            fs::copy(entry.path(), to.join(name))?;
        }
    }
    Ok(())
}
