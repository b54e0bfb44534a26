//! `/openapi/v3`: what kubectl reads to explain a kind, to compute its patches, and to learn that the server checks
//! fields itself. Nothing is built until a client asks.

mod components;
pub mod custom;
mod document;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ring::digest::{SHA256, digest};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, json};

use crate::registry;
use crate::schema::Type;

/// Adds the descriptions of a kind and of its parts to a generator: [`describe::<Pod>`](describe), for instance.
pub type Describe = fn(&mut SchemaGenerator);

pub fn describe<K: JsonSchema>(generator: &mut SchemaGenerator) {
    generator.subschema_for::<K>();
}

/// A served resource.
#[derive(Clone, Copy, Debug)]
pub struct Resource {
    /// Its kind, which also gives the group and version.
    pub of: &'static Type,
    pub plural: &'static str,
    pub namespaced: bool,
    pub describe: Describe,
}

pub struct OpenApi {
    /// By path below `/openapi/v3/`: `api/v1`, `apis/apps/v1`.
    group_versions: BTreeMap<String, GroupVersion>,
}

pub struct Document {
    pub json: Vec<u8>,
    /// The `hash` parameter of the document's URL in the index. It also serves as an ETag.
    pub hash: String,
}

#[derive(Default)]
struct GroupVersion {
    resources: Vec<Resource>,
    built: OnceLock<Built>,
}

/// Kept compressed: clients cache these documents, so they are seldom read.
struct Built {
    compressed: Box<[u8]>,
    hash: String,
}

impl OpenApi {
    pub fn new(resources: impl IntoIterator<Item = Resource>) -> Self {
        let mut group_versions = BTreeMap::<_, GroupVersion>::new();
        for resource in resources {
            group_versions.entry(prefix(resource.of)).or_default().resources.push(resource);
        }
        Self { group_versions }
    }

    /// The body of `/openapi/v3`. The first call builds every document, which takes some milliseconds.
    /// `aggregated` has the path of each other server's document, and a text that changes with it.
    pub fn index(&self, served: &[Arc<registry::Resource>], aggregated: &[(String, String)]) -> Vec<u8> {
        let mut defined = BTreeMap::<_, Vec<_>>::new();
        for resource in served.iter().filter(|resource| resource.custom.is_some()) {
            defined.entry(prefix(resource.schema)).or_default().push(resource.clone());
        }
        let defined = defined.iter().map(|(path, resources)| (path, custom::fingerprint(resources)));
        let built_in = self.group_versions.iter().map(|(path, it)| (path, it.built().hash.clone()));
        let aggregated = aggregated.iter().map(|(path, state)| (path, hash(state.as_bytes())));
        let entry = |(path, hash): (&String, String)| {
            (path.clone(), json!({ "serverRelativeURL": format!("/openapi/v3/{path}?hash={hash}") }))
        };
        json!({ "paths": defined.chain(built_in).chain(aggregated).map(entry).collect::<Map<_, _>>() })
            .to_string()
            .into_bytes()
    }

    /// The document at `/openapi/v3/{path}`.
    pub fn document(&self, path: &str) -> Option<Document> {
        let Built { compressed, hash } = self.group_versions.get(path)?.built();
        let json = lz4_flex::decompress_size_prepended(compressed).expect("it was compressed by this process");
        Some(Document { json, hash: hash.clone() })
    }
}

impl GroupVersion {
    fn built(&self) -> &Built {
        self.built.get_or_init(|| {
            let json = document::build(&self.resources).to_string();
            Built { compressed: lz4_flex::compress_prepend_size(json.as_bytes()).into(), hash: hash(json.as_bytes()) }
        })
    }
}

fn hash(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02X}")).collect()
}

fn prefix(of: &Type) -> String {
    let api_version = of.api_version.unwrap_or_default();
    format!("{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}
