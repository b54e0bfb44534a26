//! Something made from files, such as a certificate and its key, and made again once they have been renewed.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use parking_lot::Mutex;

pub struct Reloaded<T> {
    files: Vec<PathBuf>,
    load: Box<dyn Fn() -> Result<T> + Send + Sync>,
    held: Mutex<Held<T>>,
}

struct Held<T> {
    value: T,
    versions: Vec<Version>,
    is_failing: bool,
}

/// A file's inode, size and time of change.
type Version = Option<(u64, u64, i64, i64)>;

impl<T: Clone> Reloaded<T> {
    pub fn new(files: Vec<PathBuf>, load: impl Fn() -> Result<T> + Send + Sync + 'static) -> Result<Self> {
        // Before loading, so that a change meanwhile is noticed later.
        let versions = versions(&files);
        Ok(Self { held: Mutex::new(Held { value: load()?, versions, is_failing: false }), files, load: Box::new(load) })
    }

    /// The last that could be made: a new certificate is of no use until its key has been written too.
    pub fn current(&self) -> T {
        let mut held = self.held.lock();
        let versions = versions(&self.files);
        if versions != held.versions {
            match (self.load)() {
                Ok(value) => *held = Held { value, versions, is_failing: false },
                Err(_) if held.is_failing => {}
                Err(error) => {
                    held.is_failing = true;
                    tracing::warn!("going on with the earlier credentials: {error:#}");
                }
            }
        }
        held.value.clone()
    }
}

fn versions(files: &[PathBuf]) -> Vec<Version> {
    files.iter().map(|file| file.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_taken_up_unless_it_is_unusable() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_owned();
        std::fs::write(&file, "1").unwrap();
        let number = Reloaded::new(vec![path.clone()], move || Ok(std::fs::read_to_string(&path)?.parse::<u32>()?));
        let number = number.unwrap();
        for (text, expected) in [("22", 22), ("half", 22), ("333", 333)] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(number.current(), expected);
        }
    }
}
