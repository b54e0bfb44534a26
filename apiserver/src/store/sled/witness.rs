//! The last acknowledged revision, kept outside sled.
//!
//! sled takes damage in its log for the torn end that a crash leaves, and opens as it was before the damage. Only a
//! record from outside can tell the two apart. It is written after each sync and before the answers, and is not synced
//! itself: a power cut may leave it behind the log, which is harmless, but never ahead.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::OpenError;
use crate::store::Revision;

pub(super) const FILE: &str = "acknowledged";

pub(super) struct Witness(File);

impl Witness {
    pub fn read(directory: &Path) -> Result<Option<Revision>, OpenError> {
        let bytes = match fs::read(directory.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|source| OpenError::io(directory, source))?,
        };
        let revision = bytes.first_chunk().map(|first| Revision::from_be_bytes(*first));
        let intact = revision.filter(|revision| encode(*revision).as_flattened() == bytes);
        intact.map(Some).ok_or_else(|| OpenError::damaged(directory, format!("the file `{FILE}` is garbled")))
    }

    /// The file must exist.
    pub fn open(directory: &Path) -> io::Result<Self> {
        File::options().write(true).open(directory.join(FILE)).map(Self)
    }

    pub fn record(&self, revision: Revision) -> io::Result<()> {
        self.0.write_all_at(encode(revision).as_flattened(), 0)
    }
}

/// The complement shows damage to the file itself.
pub(super) fn encode(revision: Revision) -> [[u8; 8]; 2] {
    [revision.to_be_bytes(), (!revision).to_be_bytes()]
}
