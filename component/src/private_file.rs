//! Files and folders that only their owner can read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Creates `path` and any missing parents.
pub fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| naming(path, &error))
}

/// Replaces `path` in one step: a reader, or a restart after a power cut, finds the old contents or the new.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    write_and(path, contents.as_ref(), |_| Ok(()))
}

/// The same, with a step to `finish` the new file before it takes the place of the old.
pub fn write_and(path: &Path, contents: &[u8], finish: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let replace = || {
        let draft = draft(folder, contents)?;
        finish(draft.as_file())?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    };
    replace().map_err(|error| naming(path, &error))
}

/// Copies files that belong together, such as a certificate and its key, with no wait for the disk between one and the next.
pub fn copy_into(folder: &Path, sources: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    let prepare = |source: PathBuf| {
        let contents = std::fs::read(&source)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", source.display())))?;
        Ok((draft(folder, &contents)?, folder.join(source.file_name().unwrap_or_default())))
    };
    let copy = || {
        for (draft, path) in sources.map(prepare).collect::<io::Result<Vec<_>>>()? {
            draft.persist(path)?;
        }
        File::open(folder)?.sync_all()
    };
    copy().map_err(|error| naming(folder, &error))
}

fn draft(folder: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(contents)?;
    draft.as_file().sync_data().map(|()| draft)
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_that_others_could_read_is_replaced_by_one_they_cannot() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        File::create(&path).unwrap().set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
        write(&path, "secret").unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "secret");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
