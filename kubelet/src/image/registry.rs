//! Downloads one image from its registry into the store.
//!
//! This blocks on the disk between its awaits, so it runs on a thread of its own.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};

use super::digest::Hasher;
use super::manifest::{self, Descriptor, Document, MAX_INDEX_DEPTH, Manifest};
use super::name::{Name, Version};
use super::{Digest, Error, Image, Result, Store, failed_to};
use crate::runtime::Login;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const PARALLEL_DOWNLOADS: usize = 3;
const MEDIA_TYPES: [&str; 4] =
    [OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];

/// Is told how many bytes have been downloaded, and how many are needed in all.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

impl Store {
    /// Downloads a public image.
    pub async fn pull(&self, name: &str, progress: Progress<'_>) -> Result<Image> {
        download(self, &name.parse()?, None, progress).await
    }
}

pub(super) async fn download(
    store: &Store,
    name: &Name,
    login: Option<Login>,
    progress: Progress<'_>,
) -> Result<Image> {
    let registry = Registry::connect(name, login)?;
    let (digest, manifest) = registry.resolve().await?;
    manifest::check_size("image configuration", manifest.config.size)?;

    let _not_being_collected = store.hold()?;
    // Of several nodes that want this image, one downloads it and the others find its blobs.
    let only_downloader = store.lock(&Digest::of(format!("download {digest}").as_bytes()))?;
    let mut seen = HashSet::new();
    let blobs = manifest.layers.iter().chain([&manifest.config]);
    let missing = blobs.filter(|blob| seen.insert(&blob.digest) && !store.blob_path(&blob.digest).exists());
    let (missing, done) = (Vec::from_iter(missing), AtomicU64::new(0));
    let needed = missing.iter().fold(0, |sum, blob| blob.size.saturating_add(sum));
    let count = |bytes| progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes, needed);
    let downloads = stream::iter(missing).map(|blob| registry.download_blob(store, blob, count));
    downloads.buffer_unordered(PARALLEL_DOWNLOADS).try_collect::<()>().await?;
    drop(only_downloader);

    let layers = manifest.layers.into_iter().map(|layer| layer.digest).collect();
    store.add(name, digest, manifest.config.digest, layers, true)
}

struct Registry<'a> {
    client: Client,
    name: &'a Name,
    auth: RegistryAuth,
}

impl<'a> Registry<'a> {
    fn connect(name: &'a Name, login: Option<Login>) -> Result<Self> {
        coracle_component::tls::install_crypto();
        let config = ClientConfig {
            protocol: if name.is_on_loopback() { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(STALL_TIMEOUT),
            user_agent: concat!("coracle/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| Error::Registry {
            registry: name.registry.clone(),
            reason: format!(
                "cannot load the system's CA certificates ({}); install ca-certificates or set SSL_CERT_FILE",
                root_cause(&error)
            ),
        })?;
        let auth = login.map_or(RegistryAuth::Anonymous, |login| RegistryAuth::Basic(login.username, login.password));
        Ok(Self { client, name, auth })
    }

    /// The digest that the name stands for, and the manifest for this machine beneath it.
    async fn resolve(&self) -> Result<(Digest, Manifest)> {
        let (digest, mut document) = self.document(self.name).await?;
        for _ in 0..=MAX_INDEX_DEPTH {
            match document {
                Document::Manifest(manifest) => return Ok((digest, manifest)),
                Document::Index(index) => document = self.document(&self.name.at(&index.choose()?.digest)).await?.1,
            }
        }
        Err(manifest::too_deep())
    }

    async fn document(&self, name: &Name) -> Result<(Digest, Document)> {
        let pulled = self.client.pull_manifest_raw(&reference(name), &self.auth, &MEDIA_TYPES).await;
        let (json, _) = pulled.map_err(|error| self.explain(&error))?;
        manifest::check_size("manifest", json.len() as u64)?;
        let digest = Digest::of(&json);
        if let Version::Digest(expected) = &name.version {
            expected.verify(&digest)?;
        }
        Ok((digest, manifest::parse("manifest", &json)?))
    }

    async fn download_blob(&self, store: &Store, blob: &Descriptor, count: impl Fn(u64)) -> Result<()> {
        let scratch = store.scratch()?;
        let path = scratch.path().join("blob");
        let mut file = File::create(&path).map_err(failed_to("create", &path))?;
        let response = self.client.pull_blob_stream(&reference(self.name), blob.digest.to_string().as_str()).await;
        let mut chunks = response.map_err(|error| self.explain(&error))?.stream;
        let (mut hasher, mut allowed) = (Hasher::default(), blob.size);
        while let Some(chunk) = chunks.next().await {
            let failed = |reason: &str| self.failed(format!("cannot download {}: {reason}", blob.digest));
            let chunk = chunk.map_err(|error| failed(&root_cause(&error)))?;
            allowed = allowed.checked_sub(chunk.len() as u64).ok_or_else(|| failed("it exceeds its stated size"))?;
            hasher.update(&chunk);
            count(chunk.len() as u64);
            file.write_all(&chunk).map_err(failed_to("write", &path))?;
        }
        blob.digest.verify(&hasher.finish())?;
        store.keep_blob(&path, &blob.digest)
    }

    fn explain(&self, error: &OciDistributionError) -> Error {
        use OciDistributionError::*;
        self.failed(match error {
            RequestError(cause) if cause.is_connect() || cause.is_timeout() => {
                format!("cannot connect ({}); with no network, use `coracle image import`", root_cause(error))
            }
            UnauthorizedError { .. } | AuthenticationFailure(_) => {
                "pull access denied, repository does not exist or may require authorization".to_owned()
            }
            ImageManifestNotFoundError(_) | ServerError { code: 404, .. } => format!("{}: not found", self.name),
            RegistryError { envelope, .. } => {
                let messages: Vec<_> = envelope.errors.iter().map(|error| error.message.as_str()).collect();
                format!("{}: {}", self.name, messages.join("; "))
            }
            _ => root_cause(error),
        })
    }

    /// The reason may quote a whole error page, and ends up in an event.
    fn failed(&self, reason: String) -> Error {
        Error::Registry { registry: self.name.registry.clone(), reason: reason.chars().take(512).collect() }
    }
}

fn reference(name: &Name) -> Reference {
    let Name { registry, repository, version } = name.clone();
    match version {
        Version::Tag(tag) => Reference::with_tag(registry, repository, tag),
        Version::Digest(digest) => Reference::with_digest(registry, repository, digest.to_string()),
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
