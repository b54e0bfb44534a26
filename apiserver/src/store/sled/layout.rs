//! How objects are laid out as sled's keys and values. docs/storage.md describes the format.

use crate::store::backend::Record;
use crate::store::{Key, Revision, packing};

pub(super) const HEAD_KEY: &[u8] = b"revision";
pub(super) const OBJECT_PREFIX: &[u8] = b"o";

/// sled moves a leaf (about 16 values) that outgrows a quarter of a segment into a blob file, which it never
/// syncs. Values of this size keep every leaf below that.
const CHUNK_BYTES: usize = 32 << 10;

pub(super) type ChunkIndex = u16;

/// What is rewritten with every batch: the last revision given out, which outlives the object that it was given to,
/// and a tally of the objects. sled skips a segment whose header is damaged, and only the tally shows that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Head {
    pub revision: Revision,
    objects: u64,
    sum_of_revisions: u64,
}

impl Head {
    pub fn of(revision: Revision, objects: impl IntoIterator<Item = Revision>) -> Self {
        let mut head = Self { revision, objects: 0, sum_of_revisions: 0 };
        objects.into_iter().for_each(|object| head.add(object));
        head
    }

    pub fn add(&mut self, object: Revision) {
        self.objects += 1;
        self.sum_of_revisions = self.sum_of_revisions.wrapping_add(object);
    }

    pub fn remove(&mut self, object: Revision) {
        self.objects -= 1;
        self.sum_of_revisions = self.sum_of_revisions.wrapping_sub(object);
    }

    pub fn encode(self) -> Vec<u8> {
        [self.revision, self.objects, self.sum_of_revisions].map(u64::to_be_bytes).concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[revision, objects, sum], []) = bytes.as_chunks() else { return None };
        let [revision, objects, sum_of_revisions] = [revision, objects, sum].map(u64::from_be_bytes);
        Some(Self { revision, objects, sum_of_revisions })
    }
}

/// The length comes first so that the chunks of one object are adjacent whatever its name contains.
pub(super) fn chunk_key(key: &Key, index: ChunkIndex) -> Vec<u8> {
    let text = key.as_str().as_bytes();
    [OBJECT_PREFIX, &(text.len() as u32).to_be_bytes(), text, &index.to_be_bytes()].concat()
}

pub(super) fn parse_chunk_key(bytes: &[u8]) -> Option<(&str, ChunkIndex)> {
    let (_length, rest) = bytes.strip_prefix(OBJECT_PREFIX)?.split_first_chunk::<4>()?;
    let (text, index) = rest.split_last_chunk()?;
    Some((str::from_utf8(text).ok()?, ChunkIndex::from_be_bytes(*index)))
}

/// A record that is compressed and lacks only its revision, so that the one writer thread has little left to do.
pub(super) struct Packed(Vec<u8>);

impl Packed {
    pub fn new(record: &Record) -> Self {
        Self(packing::pack(&[0; size_of::<Revision>()], record))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn chunks(&mut self, revision: Revision) -> impl Iterator<Item = (ChunkIndex, &[u8])> {
        self.0[..size_of::<Revision>()].copy_from_slice(&revision.to_be_bytes());
        (0..).zip(self.0.chunks(CHUNK_BYTES))
    }
}

/// Reads an object's chunks, joined.
pub(super) fn unpack(bytes: &[u8]) -> Result<(Revision, Record), String> {
    let (revision, rest) = bytes.split_first_chunk().ok_or("no revision")?;
    Ok((Revision::from_be_bytes(*revision), packing::unpack(rest)?))
}
