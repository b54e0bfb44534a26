//! Container images: one content-addressed store for a machine, filled from archives and registries.

mod archive;
mod collection;
mod compression;
mod digest;
mod entries;
mod keyring;
mod layer;
mod manifest;
mod name;
mod pull;
mod registry;
mod store;
#[cfg(test)]
mod tests;
mod unpack;

use std::io;
use std::path::{Path, PathBuf};

pub use digest::Digest;
pub(crate) use keyring::Keyring;
pub(crate) use manifest::Defaults;
pub(crate) use pull::Puller;
pub use store::{Image, Store};

/// Why an image could not be stored or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the image store {} has format {found:?}, which this version cannot read; upgrade Coracle", dir.display())]
    Format { dir: PathBuf, found: String },
    #[error("invalid image name {name:?}: {reason}")]
    Name { name: String, reason: &'static str },
    #[error("{} is not a usable OCI or `docker save` archive: {reason}", path.display())]
    Archive { path: PathBuf, reason: String },
    #[error("invalid {what}: {reason}")]
    Invalid { what: &'static str, reason: String },
    #[error("no match for platform linux/{} in the image; it has {offered}", manifest::architecture())]
    Platform { offered: String },
    #[error("content does not match its digest: expected {expected}, got {actual}")]
    Corrupt { expected: Digest, actual: Digest },
    #[error("cannot unpack layer {layer}")]
    Unpack { layer: Digest, source: io::Error },
    #[error("{registry}: {reason}")]
    Registry { registry: String, reason: String },
}

type Result<T> = std::result::Result<T, Error>;

/// For `map_err`: says what was being done, and to which file.
fn failed_to(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.to_owned(), source }
}
