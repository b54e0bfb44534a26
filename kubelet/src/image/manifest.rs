//! The JSON documents of an image, in OCI's and Docker's dialects, reduced to what running it needs.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::{Digest, Error, Result};

/// The most that an index, a manifest or a configuration may take.
pub(super) const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
/// How many indexes may lie between a name and its manifest.
pub(super) const MAX_INDEX_DEPTH: usize = 4;
const MAX_LAYERS: usize = 256;

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    pub platform: Option<Platform>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Index {
    pub manifests: Vec<Descriptor>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Manifest {
    pub config: Descriptor,
    #[serde(deserialize_with = "null_as_default")]
    pub layers: Vec<Descriptor>,
}

/// What a name or an index can point at.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "neither an index nor a schema 2 manifest with SHA-256 digests")]
pub(super) enum Document {
    Index(Index),
    Manifest(Manifest),
}

#[derive(Debug, Deserialize)]
pub(super) struct Config {
    #[serde(default, deserialize_with = "null_as_default")]
    pub config: Defaults,
    rootfs: RootFs,
}

#[derive(Debug, Deserialize)]
struct RootFs {
    #[serde(deserialize_with = "null_as_default")]
    diff_ids: Vec<Digest>,
}

/// How an image asks to be run. Empty means that it does not say.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Defaults {
    #[serde(deserialize_with = "null_as_default")]
    pub user: String,
    #[serde(deserialize_with = "null_as_default")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub cmd: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub working_dir: String,
    #[serde(deserialize_with = "null_as_default")]
    pub stop_signal: String,
}

impl Config {
    /// The digests of the uncompressed layers, given how many layers the manifest lists.
    pub fn diff_ids(&self, layers: usize) -> Result<&[Digest]> {
        let invalid = |reason| Err(Error::Invalid { what: "image", reason });
        match self.rootfs.diff_ids.len() {
            own if own != layers => invalid(format!("its manifest has {layers} layers and its configuration {own}")),
            own if own > MAX_LAYERS => invalid(format!("it has {own} layers, and the limit is {MAX_LAYERS}")),
            _ => Ok(&self.rootfs.diff_ids),
        }
    }
}

impl Descriptor {
    pub fn suits_this_machine(&self) -> bool {
        self.platform.as_ref().is_none_or(|platform| platform.os == "linux" && platform.architecture == architecture())
    }
}

impl Index {
    /// The entry for this machine. Among variants (`amd64/v3`) the lowest runs everywhere.
    pub fn choose(&self) -> Result<&Descriptor> {
        let suitable = self.manifests.iter().filter(|entry| entry.suits_this_machine());
        let best = suitable.min_by_key(|entry| entry.platform.as_ref().map_or((true, &None), |p| (false, &p.variant)));
        best.ok_or_else(|| {
            let platforms = self.manifests.iter().filter_map(|entry| entry.platform.as_ref());
            let offered: Vec<_> = platforms.map(|p| format!("{}/{}", p.os, p.architecture)).collect();
            Error::Platform { offered: if offered.is_empty() { "none".to_owned() } else { offered.join(", ") } }
        })
    }
}

/// This machine's architecture, by Go's name for it.
pub(super) fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

pub(super) fn parse<T: DeserializeOwned>(what: &'static str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Error::Invalid { what, reason: error.to_string() })
}

pub(super) fn check_size(what: &'static str, size: u64) -> Result<()> {
    if size > MAX_DOCUMENT_BYTES {
        return Err(Error::Invalid { what, reason: format!("it is larger than {MAX_DOCUMENT_BYTES} bytes") });
    }
    Ok(())
}

pub(super) fn too_deep() -> Error {
    Error::Invalid { what: "index", reason: format!("indexes are nested more than {MAX_INDEX_DEPTH} deep") }
}

/// Go writes an empty list or map as `null`.
fn null_as_default<'de, D, T>(deserializer: D) -> std::result::Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
