//! An object as the store holds it: encoded once, beside the little that selectors need.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

use super::{Revision, StoreError};

/// Where an object lives: `deployments.apps/default/web`, or `nodes//node-1` outside namespaces.
///
/// It is one string so that a namespace is a contiguous range, in the order in which upstream lists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self([resource, namespace, name].join("/").into())
    }

    pub fn resource(&self) -> &str {
        self.part(0)
    }

    pub fn namespace(&self) -> &str {
        self.part(1)
    }

    pub fn name(&self) -> &str {
        self.part(2)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn part(&self, index: usize) -> &str {
        self.0.splitn(3, '/').nth(index).unwrap_or_default()
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A few name-value pairs, sorted and packed into one string, since every live object carries two such sets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pairs {
    text: Box<str>,
    /// For each pair, where its name starts, where its value starts and where that ends. No object is near 4 GiB.
    bounds: Box<[[u32; 3]]>,
}

impl Pairs {
    pub fn get(&self, name: &str) -> Option<&str> {
        let text = |from: u32, to: u32| &self.text[from as usize..to as usize];
        let found = self.bounds.binary_search_by(|&[start, middle, _]| text(start, middle).cmp(name)).ok()?;
        let [_, middle, end] = self.bounds[found];
        Some(text(middle, end))
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_by(|left, right| left.0.as_ref().cmp(right.0.as_ref()));
        let length = pairs.iter().map(|(name, value)| name.as_ref().len() + value.as_ref().len()).sum();
        let mut text = String::with_capacity(length);
        let pack = |(name, value): &(N, V)| {
            let start = text.len();
            text.extend([name.as_ref(), value.as_ref()]);
            [start, start + name.as_ref().len(), text.len()].map(|offset| offset as u32)
        };
        let bounds = pairs.iter().map(pack).collect();
        Self { text: text.into(), bounds }
    }
}

/// What selectors can ask of an object, apart from its name and namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub labels: Pairs,
    pub fields: Pairs,
}

/// An object's JSON, and the place of its resourceVersion, which can thus be set without encoding again.
#[derive(Clone, Debug)]
pub struct Encoded {
    json: Bytes,
    version: Range<usize>,
}

impl Encoded {
    /// `json` must have a `metadata.resourceVersion`; its value does not matter.
    pub fn new(json: Bytes) -> Result<Self, StoreError> {
        let version = coracle_api::json::locate(&json, &["metadata", "resourceVersion"]);
        let version = version.ok_or_else(|| StoreError::Malformed("it has no metadata.resourceVersion".into()))?;
        Ok(Self { json, version })
    }

    pub fn json(&self) -> &Bytes {
        &self.json
    }

    pub fn at(&self, revision: Revision) -> Self {
        let (before, after) = self.around_version();
        let version = format!("\"{revision}\"");
        let json = [before, version.as_bytes(), after].concat().into();
        Self { json, version: before.len()..before.len() + version.len() }
    }

    /// Whether the two differ in nothing but their resourceVersion.
    pub fn same_content(&self, other: &Self) -> bool {
        self.around_version() == other.around_version()
    }

    fn around_version(&self) -> (&[u8], &[u8]) {
        (&self.json[..self.version.start], &self.json[self.version.end..])
    }
}

/// The content of a write, which has no revision yet.
#[derive(Clone, Debug)]
pub struct Draft {
    pub encoded: Encoded,
    pub attributes: Attributes,
    pub expires: Option<Timestamp>,
}

/// One committed version of an object.
#[derive(Debug)]
pub struct Stored {
    pub key: Key,
    pub revision: Revision,
    pub encoded: Encoded,
    pub attributes: Attributes,
    pub expires: Option<Timestamp>,
}

impl Stored {
    pub fn json(&self) -> &Bytes {
        self.encoded.json()
    }

    /// The value of a selectable field; one that is unset is empty.
    pub fn field(&self, name: &str) -> &str {
        match name {
            "metadata.name" => self.key.name(),
            "metadata.namespace" => self.key.namespace(),
            _ => self.attributes.fields.get(name).unwrap_or_default(),
        }
    }
}
