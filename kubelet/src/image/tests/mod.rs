//! Builders of layers and images, for the tests beside this file.

mod archives;
mod collections;
mod keyrings;
mod layers;
mod names;
mod pulls;

use std::collections::HashMap;
use std::io::Write;

use serde_json::{Value, json};
use tar::{EntryType, Header};
use tempfile::TempDir;

use super::{Digest, Store, manifest};

/// Writes headers as given, including paths that the tar crate's own builder would refuse.
struct Tar(tar::Builder<Vec<u8>>);

impl Tar {
    fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, content.as_ref(), |_| {})
    }

    fn folder(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, b"", |_| {})
    }

    fn link(self, kind: EntryType, path: &str, target: &str) -> Self {
        self.entry(kind, path, b"", |header| header.set_link_name_literal(target).unwrap())
    }

    fn xattr(mut self, name: &str, value: &str) -> Self {
        self.0.append_pax_extensions([(format!("SCHILY.xattr.{name}").as_str(), value.as_bytes())]).unwrap();
        self
    }

    fn entry(mut self, kind: EntryType, path: &str, content: &[u8], adjust: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new_ustar();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_uid(rustix::process::geteuid().as_raw().into());
        header.set_gid(rustix::process::getegid().as_raw().into());
        adjust(&mut header);
        header.set_cksum();
        self.0.append(&header, content).unwrap();
        self
    }

    fn bytes(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }
}

/// The blobs of one or more images.
#[derive(Clone, Default)]
struct Blobs(HashMap<Digest, Vec<u8>>);

impl Blobs {
    /// Each method returns the descriptor of what it added.
    fn add(&mut self, content: impl Into<Vec<u8>>) -> Value {
        let content = content.into();
        let descriptor = json!({ "digest": Digest::of(&content), "size": content.len() });
        self.0.insert(Digest::of(&content), content);
        descriptor
    }

    fn image(&mut self, layers: &[Vec<u8>]) -> Value {
        let config = self.add(config(layers));
        let layers: Vec<_> = layers.iter().map(|layer| self.add(gzip(layer))).collect();
        self.add(json!({ "schemaVersion": 2, "config": config, "layers": layers }).to_string())
    }

    /// An index with `image` for this machine, after an entry whose blobs are absent.
    fn index(&mut self, mut image: Value) -> Value {
        image["platform"] = json!({ "os": "linux", "architecture": manifest::architecture() });
        let foreign =
            json!({ "digest": Digest::of(b""), "size": 0, "platform": { "os": "windows", "architecture": "arm" } });
        self.add(json!({ "schemaVersion": 2, "manifests": [foreign, image] }).to_string())
    }
}

fn config(layers: &[Vec<u8>]) -> String {
    let diff_ids: Vec<_> = layers.iter().map(|layer| Digest::of(layer)).collect();
    json!({ "config": { "User": "web", "Cmd": ["serve"], "Entrypoint": null }, "rootfs": { "diff_ids": diff_ids } })
        .to_string()
}

fn layer(content: &str) -> Vec<u8> {
    Tar::new().file("greeting", content).bytes()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn new_store() -> (TempDir, Store) {
    let dir = TempDir::new().unwrap();
    let store = Store::open(&dir.path().join("images")).unwrap();
    (dir, store)
}

/// The `greeting` of each layer, from the highest down.
fn greetings(store: &Store, name: &str) -> Vec<String> {
    let dirs = store.lower_dirs(&store.get(name).unwrap().unwrap()).unwrap();
    dirs.iter().map(|dir| std::fs::read_to_string(dir.join("greeting")).unwrap()).collect()
}
