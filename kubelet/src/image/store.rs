//! The store's folder, which any number of processes use at once.
//!
//! Everything is built in `tmp/` and renamed into place, and a name is written only after all it
//! refers to is durable. So readers take no lock, and a crash leaves nothing but litter in `tmp/`.
//! Whoever needs blobs or layers to stay takes a [`Store::hold`].

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use super::manifest::{self, Config, Defaults};
use super::name::{Name, Version};
use super::{Digest, Error, Result, failed_to};

const FORMAT: &str = "1";

/// The images of a machine. Every method blocks.
#[derive(Clone, Debug)]
pub struct Store {
    pub(super) dir: PathBuf,
}

/// A name, and what it stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// In full, as in `docker.io/library/nginx:1.14.2`.
    pub name: String,
    /// The digest of the configuration.
    pub id: Digest,
    /// The digest of the index or manifest; `id` for an image that came without one.
    pub digest: Digest,
    /// The bytes of the layers as they arrived.
    pub size: u64,
    /// It came from a registry and never from an archive, so it can be had again.
    #[serde(default)]
    pub(super) pulled: bool,
    /// From the lowest up.
    pub(super) layers: Vec<Layer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layer {
    pub blob: Digest,
    /// The digest of the blob once decompressed.
    pub diff_id: Digest,
}

impl Image {
    /// A name that means this content for ever, as a container's `imageID` reports it.
    pub(crate) fn pinned_name(&self) -> String {
        match self.name.parse::<Name>() {
            Ok(name) if self.digest != self.id => name.at(&self.digest).to_string(),
            _ => self.id.to_string(),
        }
    }
}

/// A folder for unfinished work, removed when dropped.
pub(super) struct Scratch {
    dir: TempDir,
    /// Shared by all scratch folders in use. Whoever gets it alone knows that the rest is litter.
    _in_use: File,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

impl Store {
    /// Opens the store in `dir`, creating it if need be.
    pub fn open(dir: &Path) -> Result<Self> {
        let store = Self { dir: std::path::absolute(dir).map_err(failed_to("resolve", dir))? };
        let format = store.dir.join("format");
        let found = read_if_present(&format)?.map(|found| String::from_utf8_lossy(&found).trim().to_owned());
        if let Some(found) = found.clone().filter(|found| found != FORMAT) {
            return Err(Error::Format { dir: store.dir, found });
        }
        fs::create_dir_all(&store.dir).map_err(failed_to("create", dir))?;
        for folder in ["blobs", "layers", "locks", "names", "pins", "tmp"] {
            // Layers hold set-user-ID programs, which other users of the machine must not reach.
            let path = store.dir.join(folder);
            DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(failed_to("create", &path))?;
        }
        store.sweep()?;
        if found.is_none() {
            store.write_durably(&format, format!("{FORMAT}\n").as_bytes())?;
        }
        Ok(store)
    }

    /// Every image, in the order of their names.
    pub fn list(&self) -> Result<Vec<Image>> {
        let names = self.dir.join("names");
        let mut images = Vec::new();
        for entry in fs::read_dir(&names).map_err(failed_to("list", &names))? {
            images.extend(read_record(&entry.map_err(failed_to("list", &names))?.path())?);
        }
        images.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(images)
    }

    /// The image of this name, spelled in full or not.
    pub(crate) fn get(&self, name: &str) -> Result<Option<Image>> {
        let name: Name = name.parse()?;
        match (read_record(&self.record_path(&name))?, &name.version) {
            (None, Version::Digest(digest)) => {
                let tagged = self.list()?.into_iter().find(|image| image.digest == *digest);
                Ok(tagged.map(|image| Image { name: name.to_string(), ..image }))
            }
            (image, _) => Ok(image),
        }
    }

    pub(crate) fn defaults(&self, image: &Image) -> Result<Defaults> {
        Ok(self.config(&image.id)?.config)
    }

    /// Gives a name to an image whose configuration and layers are among the blobs.
    pub(super) fn add(
        &self,
        name: &Name,
        digest: Digest,
        id: Digest,
        blobs: Vec<Digest>,
        pulled: bool,
    ) -> Result<Image> {
        let diff_ids = self.config(&id)?.diff_ids(blobs.len())?.to_vec();
        let mut image = Image { name: name.to_string(), id, digest, size: 0, pulled, layers: Vec::new() };
        for (blob, diff_id) in blobs.into_iter().zip(diff_ids) {
            let path = self.blob_path(&blob);
            image.size += fs::metadata(&path).map_err(failed_to("read", &path))?.len();
            image.layers.push(Layer { blob, diff_id });
        }
        // Without privileges the layers stay packed, until a node that runs containers needs them.
        if self.can_unpack() {
            self.lower_dirs(&image)?;
        }
        let _only_namer = self.lock(&Digest::of(format!("name {name}").as_bytes()))?;
        let earlier = read_record(&self.record_path(name)).ok().flatten();
        if let Some(imported) = earlier.as_ref().filter(|earlier| pulled && !earlier.pulled) {
            image.pulled = imported.id != image.id;
            // The tag moves on to what the registry has, and the imported image stays under its digest.
            if image.pulled {
                let lasting = name.at(&imported.digest);
                self.write_record(&lasting, &Image { name: lasting.to_string(), ..imported.clone() })?;
            }
        }
        if earlier.as_ref() != Some(&image) {
            sync(&self.dir.join("blobs"))?;
            self.write_record(name, &image)?;
        }
        self.note_use(&image)?;
        Ok(image)
    }

    fn write_record(&self, name: &Name, image: &Image) -> Result<()> {
        let path = self.record_path(name);
        let record = serde_json::to_vec(image).map_err(io::Error::from).map_err(failed_to("write", &path))?;
        self.write_durably(&path, &record)
    }

    pub(super) fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.dir.join("blobs").join(digest.hex())
    }

    /// Moves a file of a scratch folder, whose digest the caller has checked, among the blobs.
    pub(super) fn keep_blob(&self, file: &Path, digest: &Digest) -> Result<()> {
        let path = self.blob_path(digest);
        if !path.exists() {
            sync(file)?;
            fs::rename(file, &path).map_err(failed_to("write", &path))?;
        }
        Ok(())
    }

    /// Waits for sole use of `key`, which lasts until the file is dropped or its process dies.
    pub(super) fn lock(&self, key: &Digest) -> Result<File> {
        let path = self.dir.join("locks").join(key.hex());
        File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(failed_to("lock", &path))
    }

    pub(super) fn scratch(&self) -> Result<Scratch> {
        let (tmp, in_use) = (self.dir.join("tmp"), self.hold()?);
        Ok(Scratch { dir: TempDir::new_in(&tmp).map_err(failed_to("create a folder in", &tmp))?, _in_use: in_use })
    }

    /// Nothing is removed from the store until the file is dropped.
    pub(crate) fn hold(&self) -> Result<File> {
        let tmp = self.dir.join("tmp");
        File::open(&tmp).and_then(|file| file.lock_shared().map(|()| file)).map_err(failed_to("lock", &tmp))
    }

    /// Waits for those who are at work in the store at `dir`, if there is one, and keeps others out until it is dropped.
    pub fn monopolise(dir: &Path) -> Option<File> {
        File::open(dir.join("tmp")).ok().filter(|tmp| tmp.lock().is_ok())
    }

    /// Removes what killed processes left in `tmp/`, unless somebody is at work there.
    fn sweep(&self) -> Result<()> {
        let tmp = self.dir.join("tmp");
        let sweep = || {
            let alone = File::open(&tmp)?;
            if alone.try_lock().is_err() {
                return Ok(());
            }
            fs::read_dir(&tmp)?.try_for_each(|entry| fs::remove_dir_all(entry?.path()))
        };
        sweep().map_err(failed_to("clean", &tmp))
    }

    fn config(&self, id: &Digest) -> Result<Config> {
        let path = self.blob_path(id);
        manifest::parse("image configuration", &fs::read(&path).map_err(failed_to("read", &path))?)
    }

    pub(super) fn record_path(&self, name: &Name) -> PathBuf {
        self.dir.join("names").join(Digest::of(name.to_string().as_bytes()).hex())
    }

    fn write_durably(&self, path: &Path, content: &[u8]) -> Result<()> {
        let scratch = self.scratch()?;
        let write = || {
            let mut file = NamedTempFile::new_in(scratch.path())?;
            file.write_all(content)?;
            file.as_file().sync_all()?;
            Ok(file.persist(path)?)
        };
        write().map_err(failed_to("write", path))?;
        path.parent().map_or(Ok(()), sync)
    }
}

pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(failed_to("sync", path))
}

fn read_record(path: &Path) -> Result<Option<Image>> {
    let parse = |json: Vec<u8>| serde_json::from_slice(&json).map_err(io::Error::from).map_err(failed_to("read", path));
    read_if_present(path)?.map(parse).transpose()
}

pub(super) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(failed_to("read", path)),
    }
}
