//! A component's log: the present file and the one before it, each of a bounded size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use super::Folder;

pub const SUPERVISOR: &str = "supervisor";
const FILE_LIMIT: u64 = 8 << 20;

#[derive(Clone)]
pub struct Log {
    /// The component's, such as `kubelet/node-1`.
    pub name: String,
    pub path: PathBuf,
}

impl Log {
    pub fn of(folder: &Folder, name: &str) -> Self {
        Self { name: name.to_owned(), path: folder.logs().join(name.replace('/', ".") + ".log") }
    }

    /// Every log in the folder, by name.
    pub fn all(folder: &Folder) -> io::Result<Vec<Self>> {
        let mut logs = Vec::new();
        for entry in folder.logs().read_dir()? {
            if let Some(stem) = entry?.file_name().to_str().and_then(|file| file.strip_suffix(".log")) {
                logs.push(Self::of(folder, &stem.replace('.', "/")));
            }
        }
        logs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(logs)
    }

    pub fn previous_path(&self) -> PathBuf {
        self.path.with_extension("log.1")
    }

    /// Opens it for appending, first setting the file aside if it is full.
    pub fn open(&self) -> io::Result<File> {
        if self.size() >= FILE_LIMIT {
            fs::rename(&self.path, self.previous_path())?;
        }
        File::options().create(true).append(true).mode(0o600).open(&self.path)
    }

    pub fn append(&self, text: &[u8]) -> io::Result<()> {
        self.open()?.write_all(text)
    }

    pub fn size(&self) -> u64 {
        self.path.metadata().map_or(0, |metadata| metadata.len())
    }

    /// The last few lines written since it had the size `since`, indented, to end an error message with.
    pub fn last_words(&self, since: u64) -> String {
        const LINES: usize = 8;
        const BYTES: u64 = 4096;
        let size = self.size();
        let start = if since > size { 0 } else { since }.max(size.saturating_sub(BYTES));
        let mut tail = vec![0; (size - start) as usize];
        if let Err(error) = File::open(&self.path).and_then(|file| file.read_exact_at(&mut tail, start)) {
            return format!("\n  (cannot read {}: {error})", self.path.display());
        }
        let tail = String::from_utf8_lossy(&tail);
        let lines: Vec<_> = tail.lines().filter(|line| !line.is_empty()).collect();
        lines.iter().skip(lines.len().saturating_sub(LINES)).flat_map(|line| ["\n  ", line]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder() -> (tempfile::TempDir, Folder) {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::create(root.path()).unwrap();
        folder.create_subfolders().unwrap();
        (root, folder)
    }

    #[test]
    fn a_full_file_replaces_the_previous_one() {
        let (_root, folder) = folder();
        let log = Log::of(&folder, "kubelet/node-1");
        for round in ["first\n", "second\n"] {
            log.open().unwrap().set_len(FILE_LIMIT).unwrap();
            log.append(round.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&log.path).unwrap(), round);
        }
        assert_eq!(folder.logs().read_dir().unwrap().count(), 2);
        let names: Vec<_> = Log::all(&folder).unwrap().into_iter().map(|log| log.name).collect();
        assert_eq!(names, ["kubelet/node-1"]);
    }

    #[test]
    fn last_words_leave_out_earlier_runs() {
        let (_root, folder) = folder();
        let log = Log::of(&folder, "scheduler");
        log.append(b"long ago\n").unwrap();
        let since = log.size();
        log.append(b"starting\nno such file\n").unwrap();
        assert_eq!(log.last_words(since), "\n  starting\n  no such file");
    }
}
