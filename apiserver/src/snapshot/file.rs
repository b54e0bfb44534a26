//! The file of a snapshot: a line of JSON for its header, one for each object, and one for the checksum of all those.

use std::collections::HashSet;

use bytes::Bytes;
use jiff::Timestamp;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use crate::store::{Encoded, Key, Record, Revision, Stored};

const KIND: &str = "CoracleSnapshot";
const FORMAT: u32 = 1;
const MAX_KEY_BYTES: usize = 2048;
/// Clients read a resourceVersion as a signed number, and a restore must leave room to count on.
const MAX_REVISION: Revision = 1 << 62;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("it is not a snapshot from `coracle snapshot save`")]
    Foreign,
    #[error("it has format {0}, and this version reads format {FORMAT}; use the version that wrote it")]
    Format(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Header {
    kind: String,
    format: u32,
    #[serde(default)]
    revision: Revision,
}

#[derive(Deserialize)]
struct Line<'a> {
    key: String,
    expires: Option<Timestamp>,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Makes the lines of a file, in order.
pub struct Writer(Context);

impl Writer {
    pub fn begin(revision: Revision) -> (Self, Vec<u8>) {
        let mut writer = Self(Context::new(&SHA256));
        let header = json!({"kind": KIND, "format": FORMAT, "revision": revision, "time": Timestamp::now()});
        let line = writer.counted(format!("{header}\n").into());
        (writer, line)
    }

    pub fn object(&mut self, object: &Stored) -> Vec<u8> {
        let front = format!(r#"{{"key":{},"expires":{},"object":"#, json!(object.key.as_str()), json!(object.expires));
        self.counted([front.as_bytes(), object.json(), b"}\n"].concat())
    }

    pub fn end(self) -> Vec<u8> {
        let sum: String = self.0.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{}\n", json!({"sha256": sum})).into()
    }

    fn counted(&mut self, line: Vec<u8>) -> Vec<u8> {
        self.0.update(&line);
        line
    }
}

/// A file that has been found whole.
pub struct Contents {
    pub(super) revision: Revision,
    pub(super) objects: Vec<(Key, Record)>,
}

impl Contents {
    pub fn read(file: &Bytes) -> Result<Self, Unusable> {
        let mut lines = file.split_inclusive(|byte| *byte == b'\n');
        let header = lines.next().and_then(|line| serde_json::from_slice::<Header>(line).ok());
        let Header { format, revision, .. } = header.filter(|header| header.kind == KIND).ok_or(Unusable::Foreign)?;
        if format != FORMAT {
            return Err(Unusable::Format(format));
        }
        let (last, mut expected) = (lines.next_back().unwrap_or_default(), Writer(Context::new(&SHA256)));
        expected.0.update(&file[..file.len() - last.len()]);
        if last != expected.end() || revision > MAX_REVISION {
            return Err(Unusable::Damaged("it was cut short or changed, since its checksum does not match".into()));
        }
        let mut seen = HashSet::new();
        let objects = lines.zip(2..).map(|(line, number)| {
            let new = |(key, record): (Key, Record)| seen.insert(key.clone()).then_some((key, record));
            let object = object(file, line).and_then(new);
            object.ok_or_else(|| Unusable::Damaged(format!("line {number} is no object, or repeats one")))
        });
        Ok(Self { revision, objects: objects.collect::<Result<_, _>>()? })
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }
}

fn object(file: &Bytes, line: &[u8]) -> Option<(Key, Record)> {
    let Line { key, expires, object } = serde_json::from_slice(line).ok()?;
    let encoded = Encoded::new(file.slice_ref(object.get().as_bytes())).ok()?;
    let is_key = key.len() <= MAX_KEY_BYTES && key.split('/').count() >= 3;
    is_key.then(|| (key.as_str().into(), Record { encoded, expires, attributes: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(keys: &[&str]) -> Vec<u8> {
        let (mut writer, mut file) = Writer::begin(7);
        for key in keys {
            let encoded = Encoded::new(r#"{"metadata":{"resourceVersion":"7"},"text":"a\nb"}"#.into()).unwrap();
            let (attributes, expires) = (Default::default(), Some(Timestamp::UNIX_EPOCH));
            file.extend(writer.object(&Stored { key: (*key).into(), revision: 7, encoded, attributes, expires }));
        }
        [file, writer.end()].concat()
    }

    fn refusal(file: impl Into<Bytes>) -> Option<Unusable> {
        Contents::read(&file.into()).err()
    }

    #[test]
    fn a_change_or_a_cut_at_any_byte_is_refused() {
        let whole = file(&["pods/default/\"a\"", "nodes//b"]);
        let contents = Contents::read(&whole.clone().into()).unwrap();
        assert_eq!((contents.revision, contents.objects[0].0.name()), (7, "\"a\""));
        assert_eq!(contents.objects[1].1.expires, Some(Timestamp::UNIX_EPOCH));
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            assert!(refusal(changed).is_some() && refusal(whole[..at].to_vec()).is_some(), "at {at}");
        }
    }

    #[test]
    fn each_refusal_names_its_cause() {
        assert_eq!(refusal("apiVersion: v1\n"), Some(Unusable::Foreign));
        assert_eq!(refusal(r#"{"kind":"CoracleSnapshot","format":2}"#), Some(Unusable::Format(2)));
        assert!(refusal(file(&["nodes//a", "nodes//a"])).unwrap().to_string().contains("line 3"));
    }
}
