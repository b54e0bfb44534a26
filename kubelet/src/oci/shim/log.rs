//! Writes a container's output in CRI's log format: `<time> <stream> <F|P> <text>`, and rotates the file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::output::Stream;
use crate::oci::files::if_present;

/// A longer line is written in pieces marked `P`, which bounds what the shim holds.
const MAX_ENTRY_BYTES: usize = 16 << 10;
const MAX_FILE_BYTES: u64 = 10 << 20;
/// Counting the one being written.
const MAX_FILES: u64 = 5;

pub struct Log {
    path: PathBuf,
    file: File,
    length: u64,
    rotations: u64,
    has_failed: bool,
}

impl Log {
    pub fn create(path: &Path) -> Result<Self> {
        let file = create(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { path: path.to_owned(), file, length: 0, rotations: 0, has_failed: false })
    }

    /// On a full disk output is lost, rather than the container blocked or an entry torn.
    pub fn append(&mut self, entries: &[u8]) {
        let fits = self.length + entries.len() as u64 <= MAX_FILE_BYTES;
        match if fits { Ok(()) } else { self.rotate() }.and_then(|()| self.file.write_all(entries)) {
            Ok(()) => self.length += entries.len() as u64,
            Err(error) => {
                let error = self.file.set_len(self.length).err().unwrap_or(error);
                if !std::mem::replace(&mut self.has_failed, true) {
                    // Unlike `eprintln!`, this does not panic when the same full disk refuses it.
                    let _ = writeln!(io::stderr(), "some of the container's output is lost: {error}");
                }
            }
        }
    }

    /// Readers always find a file at the path, and an old file never changes its number.
    /// Each step can be repeated after a failure.
    fn rotate(&mut self) -> io::Result<()> {
        let numbered = |number: u64| self.path.with_added_extension(number.to_string());
        let (number, draft) = (self.rotations + 1, self.path.with_added_extension("draft"));
        for stale in [&numbered(number.saturating_sub(MAX_FILES - 1)), &numbered(number), &draft] {
            if_present(fs::remove_file(stale))?;
        }
        let file = create(&draft)?;
        fs::hard_link(&self.path, numbered(number))?;
        fs::rename(&draft, &self.path)?;
        (self.file, self.length, self.rotations) = (file, 0, number);
        Ok(())
    }
}

fn create(path: &Path) -> io::Result<File> {
    File::options().create_new(true).append(true).open(path)
}

/// Cuts one stream into log entries.
pub struct Lines {
    stream: Stream,
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unfinished: Vec::new() }
    }

    /// The entries that this output completes.
    pub fn feed(&mut self, output: &[u8], now: Timestamp) -> Vec<u8> {
        let (prefix, mut entries) = (self.prefix(now), Vec::new());
        for piece in output.split_inclusive(|byte| *byte == b'\n') {
            let line = piece.strip_suffix(b"\n");
            self.unfinished.extend_from_slice(line.unwrap_or(piece));
            while self.unfinished.len() > MAX_ENTRY_BYTES {
                self.emit(&mut entries, &prefix, b"P ", MAX_ENTRY_BYTES);
            }
            if line.is_some() {
                self.unfinished.pop_if(|last| self.stream == Stream::Terminal && *last == b'\r');
                self.emit(&mut entries, &prefix, b"F ", self.unfinished.len());
            }
        }
        entries
    }

    /// The entry for a last line that has no line break, if there is one.
    pub fn finish(&mut self, now: Timestamp) -> Vec<u8> {
        let mut entries = Vec::new();
        if !self.unfinished.is_empty() {
            self.emit(&mut entries, &self.prefix(now), b"P ", self.unfinished.len());
        }
        entries
    }

    fn prefix(&self, now: Timestamp) -> String {
        format!("{now:.9} {} ", if self.stream == Stream::Stderr { "stderr" } else { "stdout" })
    }

    fn emit(&mut self, entries: &mut Vec<u8>, prefix: &str, tag: &[u8], length: usize) {
        for part in [prefix.as_bytes(), tag, &self.unfinished[..length], b"\n"] {
            entries.extend_from_slice(part);
        }
        self.unfinished.drain(..length);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const PREFIX: &str = "1970-01-01T00:00:00.000000000Z stdout ";

    #[test]
    fn a_line_is_one_entry_however_it_arrives() {
        let mut lines = Lines::new(Stream::Stdout);
        assert!(lines.feed(b"hel", Timestamp::UNIX_EPOCH).is_empty());
        let entries = lines.feed(b"lo\n\nbye", Timestamp::UNIX_EPOCH);
        assert_eq!(String::from_utf8(entries).unwrap(), format!("{PREFIX}F hello\n{PREFIX}F \n"));
        assert_eq!(String::from_utf8(lines.finish(Timestamp::UNIX_EPOCH)).unwrap(), format!("{PREFIX}P bye\n"));
    }

    #[test]
    fn only_the_last_five_files_are_kept() {
        let dir = tempfile::tempdir().unwrap();
        let mut log = Log::create(&dir.path().join("log")).unwrap();
        for entry in ["a", "b", "c", "d", "e", "f", "g"] {
            log.append(entry.as_bytes());
            log.length = MAX_FILE_BYTES;
        }
        let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
        assert_eq!(["log.3", "log.4", "log.5", "log.6", "log"].map(read), ["c", "d", "e", "f", "g"]);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 5);
    }

    proptest! {
        #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn entries_are_bounded_and_join_up_to_the_output(
            lengths in prop::collection::vec(prop_oneof![0..4_usize, MAX_ENTRY_BYTES - 1..MAX_ENTRY_BYTES + 2, 0..50_000_usize], 1..6),
            chunk in 100..40_000_usize,
        ) {
            let output = lengths.iter().map(|length| "x".repeat(*length)).collect::<Vec<_>>().join("\n");
            let mut lines = Lines::new(Stream::Stdout);
            let mut log: Vec<u8> =
                output.as_bytes().chunks(chunk).flat_map(|chunk| lines.feed(chunk, Timestamp::UNIX_EPOCH)).collect();
            log.extend(lines.finish(Timestamp::UNIX_EPOCH));

            let mut joined = String::new();
            for entry in String::from_utf8(log).unwrap().lines() {
                let (tag, text) = entry.strip_prefix(PREFIX).unwrap().split_once(' ').unwrap();
                prop_assert!(text.len() <= MAX_ENTRY_BYTES);
                joined.extend([text, if tag == "F" { "\n" } else { "" }]);
            }
            prop_assert_eq!(joined, output);
        }
    }
}
