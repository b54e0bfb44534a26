//! How a cluster is laid out as etcd's keys and revisions. docs/etcd.md describes the format.

use bytes::Bytes;
use coracle_proto::etcd::comparison::{Relation, Target};
use coracle_proto::etcd::operation::Kind;
use coracle_proto::etcd::{Comparison, Delete, Entry, Operation, Put};
use serde::{Deserialize, Serialize};

use crate::store::{Key, Revision};

const FORMAT: u32 = 1;
/// Topics of one family share so many fences. That bounds the keys, and keeps a write within etcd's 128 operations.
const FENCES: u32 = 48;

/// Where the objects are. A restore writes a whole new set of them, and then changes this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    format: u32,
    set: String,
    /// What to add to etcd's revisions, which cannot be moved forward, to get ours. It is 0 until the first restore.
    offset: Revision,
    #[serde(skip)]
    prefix: String,
    /// etcd's revision of the key that holds this.
    #[serde(skip)]
    written: i64,
}

impl Layout {
    pub fn new(prefix: &str, offset: Revision) -> Self {
        let set = format!("{:08x}", rand::random::<u32>());
        Self { format: FORMAT, set, offset, prefix: prefix.to_owned(), written: 0 }
    }

    /// The same objects, under revisions beyond `floor`.
    pub fn above(self, floor: Revision) -> Self {
        Self { offset: floor, ..self }
    }

    pub fn key(prefix: &str) -> Bytes {
        format!("{prefix}/layout").into()
    }

    pub fn read(prefix: &str, entry: &Entry) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let foreign = |_| format!("the key {prefix}/layout in etcd is not Coracle's; choose another --etcd-prefix");
        match serde_json::from_slice(&entry.value).map_err(foreign)? {
            Header { format: FORMAT } => {
                let stored = serde_json::from_slice(&entry.value).map_err(foreign)?;
                Ok(Self { prefix: prefix.to_owned(), written: entry.mod_revision, ..stored })
            }
            Header { format } => Err(format!(
                "{prefix} in etcd has format {format}, and this version reads format {FORMAT}; use the version that wrote it"
            )),
        }
    }

    /// Puts this layout in force, and deletes every other set of objects.
    pub fn install(&self) -> Vec<Operation> {
        let ((start, end), (own_start, own_end)) = (below(&format!("{}/objects", self.prefix)), self.objects());
        let value = serde_json::to_vec(self).unwrap_or_default().into();
        vec![put(Self::key(&self.prefix), value), delete(start, own_start), delete(own_end, end)]
    }

    /// For a layout that was read, that it is in force still. For a new one, that none is.
    pub fn holds(&self) -> Comparison {
        written_at(Self::key(&self.prefix), self.written)
    }

    pub fn objects(&self) -> (Bytes, Bytes) {
        below(&format!("{}/objects/{}", self.prefix, self.set))
    }

    pub fn place_of(&self, key: &Key) -> Bytes {
        format!("{}/objects/{}/{key}", self.prefix, self.set).into()
    }

    /// `None` for a key that is not one of this set's objects.
    pub fn object_at(&self, place: &[u8]) -> Option<Key> {
        let rest = str::from_utf8(place).ok()?.strip_prefix(&self.prefix)?.strip_prefix("/objects/")?;
        Some(rest.strip_prefix(&self.set)?.strip_prefix('/')?.into())
    }

    pub fn fence(&self, family: &str, topic: &str) -> Bytes {
        format!("{}/fences/{family}/{}", self.prefix, crc32fast::hash(topic.as_bytes()) % FENCES).into()
    }

    pub fn ours(&self, revision: i64) -> Revision {
        self.offset.saturating_add_signed(revision)
    }

    /// A revision from before the last restore becomes one that no key has, or is below.
    pub fn etcds(&self, revision: Revision) -> i64 {
        revision.checked_sub(self.offset).and_then(|revision| revision.try_into().ok()).unwrap_or(-1)
    }
}

/// The range of the keys that begin with `folder` and a slash, after which comes `0`.
fn below(folder: &str) -> (Bytes, Bytes) {
    (format!("{folder}/").into(), format!("{folder}0").into())
}

/// With 0, that the key does not exist.
pub(super) fn written_at(key: Bytes, revision: i64) -> Comparison {
    let (relation, target) = (Relation::Equal.into(), Target::ModRevision.into());
    Comparison { relation, target, key, mod_revision: Some(revision) }
}

pub(super) fn not_written_after(key: Bytes, revision: i64) -> Comparison {
    Comparison { relation: Relation::Less.into(), ..written_at(key, revision + 1) }
}

pub(super) fn put(key: Bytes, value: Bytes) -> Operation {
    Operation { kind: Some(Kind::Put(Put { key, value })) }
}

/// With an empty `range_end`, of one key.
pub(super) fn delete(key: Bytes, range_end: Bytes) -> Operation {
    Operation { kind: Some(Kind::Delete(Delete { key, range_end })) }
}
