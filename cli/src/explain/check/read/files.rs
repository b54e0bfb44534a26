//! The files that the `-f` flags mean.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const MOST_BYTES: u64 = 32 << 20;
const ENDINGS: [&str; 3] = ["yaml", "yml", "json"];
const STANDARD_INPUT: &str = "-";

/// A file's name in a sentence.
pub fn for_people(file: &str) -> &str {
    if file == STANDARD_INPUT { "<stdin>" } else { file }
}

pub struct Source {
    pub path: PathBuf,
    /// Whether it was asked for by name, rather than found in a folder.
    pub is_named: bool,
    /// Why it cannot be read, if that is known already.
    trouble: Option<String>,
}

/// Each file once, and those of a folder in the order of their names. It fails if a path does not exist.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        let describe = || fs::metadata(path).with_context(|| format!("cannot read {path:?}"));
        if path != Path::new(STANDARD_INPUT) && describe()?.is_dir() {
            walk(path, &mut sources);
        } else {
            sources.push(Source { path: path.clone(), is_named: true, trouble: None });
        }
    }
    let mut seen = HashSet::new();
    sources.retain(|source| seen.insert(source.path.canonicalize().unwrap_or_else(|_| source.path.clone())));
    Ok(sources)
}

/// Like kubectl it follows no link to a folder, so there are no loops.
fn walk(folder: &Path, sources: &mut Vec<Source>) {
    let found = |path: &Path, trouble| Source { path: path.to_owned(), is_named: false, trouble };
    let mut entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(error) => return sources.push(found(folder, Some(error.to_string()))),
    };
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            walk(&path, sources);
        } else if path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known)) {
            // To open a pipe would be to wait for a writer.
            let is_special = fs::metadata(&path).is_ok_and(|target| !target.is_file());
            sources.push(found(&path, is_special.then(|| "it is not a regular file".to_owned())));
        }
    }
}

impl Source {
    pub fn name(&self) -> String {
        let path = self.path.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty());
        path.unwrap_or(&self.path).to_string_lossy().into_owned()
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let too_large = || io::Error::other(format!("it is larger than {} MiB", MOST_BYTES >> 20));
        let reader: Box<dyn Read> = match &self.trouble {
            Some(trouble) => return Err(io::Error::other(trouble.clone())),
            None if self.path == Path::new(STANDARD_INPUT) => Box::new(io::stdin()),
            None => Box::new(File::open(&self.path)?),
        };
        let mut bytes = Vec::new();
        if reader.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
            return Err(too_large());
        }
        Ok(bytes)
    }
}
