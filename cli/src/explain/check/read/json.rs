//! JSON documents, one after another.

use std::cell::Cell;
use std::{fmt, io};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::node::{Fields, Repeat};
use super::{Allowance, Broken, Node, scalar};

/// Nothing marks where the next document begins, so the first broken one is the last.
pub fn documents(text: &str) -> Vec<Result<Node, Broken>> {
    let (line, mut allowance, mut documents) = (Cell::new(1), Allowance::default(), Vec::new());
    let mut source = serde_json::Deserializer::from_reader(Counted { rest: text.as_bytes(), newlines: 0, line: &line });
    while source.end().is_err() {
        if let Err(broken) = allowance.begin_document(line.get()) {
            documents.push(Err(broken));
            break;
        }
        match (Seed { line: &line, allowance: &mut allowance, depth: 0 }).deserialize(&mut source) {
            Ok(document) => documents.push(Ok(document)),
            Err(error) => {
                let why = error.to_string();
                let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
                documents.push(Err(Broken::new(line.get(), format!("as JSON: {why}"))));
                break;
            }
        }
    }
    documents
}

/// Gives the parser a byte at a time, and keeps the line of the last one.
struct Counted<'a> {
    rest: &'a [u8],
    newlines: usize,
    line: &'a Cell<usize>,
}

impl io::Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some((&byte, rest))) = (buffer.first_mut(), self.rest.split_first()) else { return Ok(0) };
        self.line.set(self.newlines + 1);
        self.newlines += usize::from(byte == b'\n');
        (*slot, self.rest) = (byte, rest);
        Ok(1)
    }
}

struct Seed<'a> {
    line: &'a Cell<usize>,
    allowance: &'a mut Allowance,
    depth: usize,
}

impl Seed<'_> {
    fn inner(&mut self) -> Seed<'_> {
        Seed { line: self.line, allowance: self.allowance, depth: self.depth + 1 }
    }

    fn scalar<E: de::Error>(self, value: impl Into<Value>) -> Result<Node, E> {
        self.allowance.admit(Node::scalar(self.line.get(), value.into()), self.depth).map_err(|it| E::custom(it.why))
    }

    /// The line on which a list or a map opens.
    fn open<E: de::Error>(&mut self) -> Result<usize, E> {
        self.allowance.open(self.line.get(), self.depth).map(|()| self.line.get()).map_err(|it| E::custom(it.why))
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Node, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Node, E> {
        self.scalar(scalar::number(value))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut source: A) -> Result<Node, A::Error> {
        let (line, mut items) = (self.open()?, Vec::new());
        while let Some(item) = source.next_element_seed(self.inner())? {
            items.push(item);
        }
        Ok(Node::list(line, items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<Node, A::Error> {
        let (line, mut fields) = (self.open()?, Fields::default());
        while let Some(key) = source.next_key::<String>()? {
            let kept_line = self.line.get();
            if let Some(lost) = fields.set(key.clone(), source.next_value_seed(self.inner())?.on_line(kept_line)) {
                fields.note(Repeat { key, lost_line: lost.line, kept_line });
            }
        }
        Ok(Node::map(line, fields))
    }
}
