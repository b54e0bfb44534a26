//! Imports OCI archives and those of `docker save`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tar::EntryType;

use super::compression::decompress;
use super::digest::Hashing;
use super::entries::for_each_entry;
use super::manifest::{self, Descriptor, Document, Index, MAX_INDEX_DEPTH};
use super::name::Name;
use super::store::Scratch;
use super::{Digest, Error, Image, Result, Store, failed_to};

/// An entry of the `manifest.json` that `docker save` writes.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Vec<PathBuf>,
}

/// An archive's files, copied out: it may be a pipe or compressed, and its index may come last.
struct Contents<'a> {
    archive: &'a Path,
    /// Holds each file under its digest, so no path from the archive touches the file system.
    scratch: Scratch,
    files: HashMap<PathBuf, Digest>,
}

impl Store {
    /// Adds every image of an archive, plain or compressed, and returns one entry for each name.
    ///
    /// An image that the archive does not name is named after the file.
    pub fn import(&self, archive: &Path) -> Result<Vec<Image>> {
        self.import_from(File::open(archive).map_err(failed_to("open", archive))?, archive)
    }

    /// As [`Self::import`], for an archive that is already open.
    pub fn import_from(&self, file: File, archive: &Path) -> Result<Vec<Image>> {
        let mut contents = Contents { archive, scratch: self.scratch()?, files: HashMap::new() };
        contents.copy_out(file).map_err(|error| match error.raw_os_error() {
            Some(_) => failed_to("import", archive)(error),
            // The tar crate's messages quote the bytes it could not read, which may be anything.
            None => contents.unusable("it is not a tar file, or it is cut short".to_owned()),
        })?;
        let images = match (contents.files.get(Path::new("index.json")), contents.files.get(Path::new("manifest.json")))
        {
            (Some(index), _) => self.import_oci(&contents, contents.parse("index", index)?)?,
            (None, Some(saved)) => self.import_saved(&contents, contents.parse("manifest.json", saved)?)?,
            (None, None) => return Err(contents.unusable("it has no index.json or manifest.json".to_owned())),
        };
        if images.is_empty() {
            return Err(contents.unusable("it holds no image".to_owned()));
        }
        Ok(images)
    }

    fn import_oci(&self, contents: &Contents, index: Index) -> Result<Vec<Image>> {
        if !index.manifests.is_empty() {
            index.choose()?;
        }
        let import = |entry: &Descriptor| {
            let manifest = contents.manifest(&entry.digest)?;
            let layers = manifest.layers.into_iter().map(|layer| layer.digest).collect();
            self.adopt(contents, &contents.name_of(entry)?, entry.digest.clone(), manifest.config.digest, layers)
        };
        index.manifests.iter().filter(|entry| entry.suits_this_machine()).map(import).collect()
    }

    fn import_saved(&self, contents: &Contents, saved: Vec<Saved>) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for image in saved {
            let id = contents.digest_of(&image.config)?;
            let layers: Vec<_> = image.layers.iter().map(|path| contents.digest_of(path)).collect::<Result<_>>()?;
            let names = match image.repo_tags.unwrap_or_default().as_slice() {
                [] => vec![contents.name_after_file("latest")?],
                tags => tags.iter().map(|tag| tag.parse()).collect::<Result<_>>()?,
            };
            for name in names {
                images.push(self.adopt(contents, &name, id.clone(), id.clone(), layers.clone())?);
            }
        }
        Ok(images)
    }

    fn adopt(
        &self,
        contents: &Contents,
        name: &Name,
        digest: Digest,
        id: Digest,
        layers: Vec<Digest>,
    ) -> Result<Image> {
        for blob in layers.iter().chain([&id]) {
            if !self.blob_path(blob).exists() {
                let (file, size) = contents.blob(blob)?;
                if *blob == id {
                    manifest::check_size("image configuration", size)?;
                }
                self.keep_blob(&file, blob)?;
            }
        }
        self.add(name, digest, id, layers, false)
    }
}

impl Contents<'_> {
    fn copy_out(&mut self, archive: File) -> io::Result<()> {
        let incoming = self.scratch.path().join("incoming");
        let mut links = Vec::new();
        for_each_entry(decompress(archive)?, |entry| {
            let path = normalize(&entry.path()?);
            match (entry.header().entry_type(), entry.link_name()?.map(|target| target.into_owned())) {
                (EntryType::Regular, _) => {
                    let mut content = Hashing::new(entry);
                    let mut file = BufWriter::with_capacity(128 << 10, File::create(&incoming)?);
                    io::copy(&mut content, &mut file)?;
                    file.flush()?;
                    let digest = content.finish()?;
                    fs::rename(&incoming, self.scratch.path().join(digest.hex()))?;
                    self.files.insert(path, digest);
                }
                // `docker save` writes a layer that occurs twice as a link to the first.
                (EntryType::Symlink, Some(target)) => links.push((normalize(&path.with_file_name(target)), path)),
                (EntryType::Link, Some(target)) => links.push((normalize(&target), path)),
                _ => {}
            }
            Ok(())
        })?;
        for (target, path) in links {
            if let Some(digest) = self.files.get(&target).cloned() {
                self.files.insert(path, digest);
            }
        }
        Ok(())
    }

    /// Follows indexes down to the manifest for this machine.
    fn manifest(&self, digest: &Digest) -> Result<manifest::Manifest> {
        let mut digest = digest.clone();
        for _ in 0..=MAX_INDEX_DEPTH {
            match self.parse("manifest", &digest)? {
                Document::Manifest(manifest) => return Ok(manifest),
                Document::Index(index) => digest = index.choose()?.digest.clone(),
            }
        }
        Err(manifest::too_deep())
    }

    fn parse<T: DeserializeOwned>(&self, what: &'static str, digest: &Digest) -> Result<T> {
        let (file, size) = self.blob(digest)?;
        manifest::check_size(what, size)?;
        manifest::parse(what, &fs::read(&file).map_err(failed_to("read", &file))?)
    }

    /// Where the file with this digest is, and its size.
    fn blob(&self, digest: &Digest) -> Result<(PathBuf, u64)> {
        if let Some(actual) = self.files.get(&Path::new("blobs/sha256").join(digest.hex())) {
            digest.verify(actual)?;
        }
        let file = self.scratch.path().join(digest.hex());
        let size = fs::metadata(&file).map_err(|_| self.unusable(format!("it lacks {digest}")))?.len();
        Ok((file, size))
    }

    fn digest_of(&self, path: &Path) -> Result<Digest> {
        self.files.get(&normalize(path)).cloned().ok_or_else(|| self.unusable(format!("it lacks {path:?}")))
    }

    fn name_of(&self, entry: &Descriptor) -> Result<Name> {
        let annotation = |key: &str| entry.annotations.get(key);
        match (annotation("io.containerd.image.name"), annotation("org.opencontainers.image.ref.name")) {
            (Some(name), _) => name.parse(),
            // Some tools write a whole name here, and others only the tag.
            (None, Some(name)) if name.contains([':', '/']) => name.parse(),
            (None, tag) => self.name_after_file(tag.map_or("latest", String::as_str)),
        }
    }

    fn name_after_file(&self, tag: &str) -> Result<Name> {
        let stem = self.archive.file_prefix().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = format!("{stem}:{tag}").parse();
        name.map_err(|_| self.unusable("an image in it has no name; save it by name rather than by ID".to_owned()))
    }

    fn unusable(&self, reason: String) -> Error {
        Error::Archive { path: self.archive.to_owned(), reason }
    }
}

fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => _ = normal.pop(),
            _ => {}
        }
    }
    normal
}
