//! Builds a normal value in one pass over any serde source: JSON text, YAML text, or a value that was patched.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::path::{Path, Step};
use super::{DecodeError, Decoded, MAX_DEPTH, StrictError, scalar, unset};
use crate::schema::{Shape, Type};

/// Upstream reports no more than this, either.
const MAX_STRICT_ERRORS: usize = 100;
/// Keeps a body with enormous keys from being answered by a hundred copies of them.
const MAX_REPORTED_PATH: usize = 512;

#[derive(Default)]
pub(super) struct Reader {
    whole_floats_are_integers: bool,
    strict_errors: Vec<StrictError>,
    /// Why reading stopped. A source's own error type can carry only text.
    failure: Option<DecodeError>,
}

impl Reader {
    /// A reader that takes `3.0` for `3`.
    pub fn lenient() -> Self {
        Self { whole_floats_are_integers: true, ..Self::default() }
    }

    pub fn read<'de, D: Deserializer<'de>>(&mut self, source: D, shape: Shape, path: &Path) -> Result<Value, D::Error> {
        let value = Node { reader: self, shape, path }.deserialize(source)?;
        Ok(if value.is_null() { unset::zero(shape) } else { value })
    }

    /// The outcome of [`Self::read`], where an error is the source's account of bad syntax.
    pub fn finish(self, outcome: Result<Value, DecodeError>) -> Result<Decoded, DecodeError> {
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok(Decoded { value: outcome?, strict_errors: self.strict_errors }),
        }
    }

    /// A field of a custom resource. Go holds its numbers without a type, and so writes `3.0` as `3`.
    fn read_untyped<'de, A: MapAccess<'de>>(&mut self, source: &mut A, path: &Path) -> Result<Value, A::Error> {
        let was_lenient = std::mem::replace(&mut self.whole_floats_are_integers, true);
        let value = source.next_value_seed(Node { reader: self, shape: Shape::Any, path });
        self.whole_floats_are_integers = was_lenient;
        value
    }

    fn fail<E: de::Error>(&mut self, failure: DecodeError) -> E {
        E::custom(self.failure.insert(failure))
    }

    fn note(&mut self, kind: fn(String) -> StrictError, path: &Path) {
        if self.strict_errors.len() < MAX_STRICT_ERRORS {
            self.strict_errors.push(kind(format!("{:.MAX_REPORTED_PATH$}", path.to_string())));
        }
    }
}

/// One value to be read. A null is returned as it is: its parent knows whether that means "unset" or zero.
struct Node<'a> {
    reader: &'a mut Reader,
    shape: Shape,
    path: &'a Path<'a>,
}

impl Node<'_> {
    fn scalar<E: de::Error>(self, value: impl Into<Value>) -> Result<Value, E> {
        scalar::check(value.into(), self.shape, self.path).map_err(|failure| self.reader.fail(failure))
    }

    fn check_depth<E: de::Error>(&mut self) -> Result<(), E> {
        if self.path.depth < MAX_DEPTH { Ok(()) } else { Err(self.reader.fail(DecodeError::TooDeep)) }
    }

    fn fields<'de, A: MapAccess<'de>>(self, of: &'static Type, mut source: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        let mut seen = 0_u128;
        while let Some(name) = source.next_key_seed(Key)? {
            let path = &self.path.then(Step::Field(of, &name));
            let Some((index, field)) = of.fields().iter().enumerate().find(|(_, field)| field.name == name) else {
                if of.open {
                    let value = self.reader.read_untyped(&mut source, path)?;
                    if fields.insert(name.to_string(), value).is_some() {
                        self.reader.note(StrictError::Duplicate, path);
                    }
                    continue;
                }
                self.reader.note(StrictError::Unknown, path);
                // Read rather than skipped, so that the limit on nesting holds here too.
                source.next_value_seed(Node { reader: &mut *self.reader, shape: Shape::Any, path })?;
                continue;
            };
            let mut earlier = None;
            if seen & (1 << index) != 0 {
                self.reader.note(StrictError::Duplicate, path);
                earlier = fields.remove(field.name);
            }
            seen |= 1 << index;
            let value = source.next_value_seed(Node { reader: &mut *self.reader, shape: field.shape, path })?;
            let value = match (earlier, value) {
                // Go decodes a repeated object into what the first one left.
                (Some(Value::Object(mut earlier)), Value::Object(later)) => {
                    earlier.extend(later);
                    Value::Object(earlier)
                }
                // An empty list would be dropped as unset, but here it asks for the same as one blank entry: a reset.
                (_, Value::Array(items)) if items.is_empty() && name == "managedFields" && self.path.depth == 1 => {
                    Value::Array(vec![Map::new().into()])
                }
                (_, value) => value,
            };
            if !unset::is_unset(&value, field) {
                fields.insert(name.into_owned(), value);
            }
        }
        Ok(unset::complete(fields, of))
    }

    fn entries<'de, A: MapAccess<'de>>(self, shape: Shape, mut source: A) -> Result<Value, A::Error> {
        let mut entries = Map::new();
        while let Some(key) = source.next_key_seed(Key)? {
            let entry = entries.entry(key);
            let path = &self.path.then(Step::Key(entry.key()));
            if matches!(entry, Entry::Occupied(_)) {
                self.reader.note(StrictError::Duplicate, path);
            }
            let value = source.next_value_seed(Node { reader: &mut *self.reader, shape, path })?;
            *entry.or_insert(Value::Null) = if value.is_null() { unset::zero(shape) } else { value };
        }
        Ok(Value::Object(entries))
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        if !matches!(self.shape, Shape::Union(_)) {
            return source.deserialize_any(self);
        }
        // Go decodes a union by itself, and reports nothing that it drops from one.
        let noted = self.reader.strict_errors.len();
        let value = source.deserialize_any(Node { reader: &mut *self.reader, shape: self.shape, path: self.path });
        self.reader.strict_errors.truncate(noted);
        value
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        Node { shape: self.shape.alternative(|it| matches!(it, Shape::Bool)), ..self }.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let is_lenient = self.reader.whole_floats_are_integers || matches!(self.shape, Shape::Float64);
        self.scalar(if is_lenient { scalar::float(value) } else { value.into() })
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_string<E: de::Error>(self, value: String) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut source: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        let shape = match self.shape.alternative(|it| matches!(it, Shape::List(_))) {
            Shape::List(item) => *item,
            Shape::Any => Shape::Any,
            other => return Err(self.reader.fail(scalar::wrong_type("array", other, self.path))),
        };
        let mut items = Vec::new();
        loop {
            let path = &self.path.then(Step::Index(items.len()));
            match source.next_element_seed(Node { reader: &mut *self.reader, shape, path })? {
                Some(Value::Null) => items.push(unset::zero(shape)),
                Some(item) => items.push(item),
                None => return Ok(Value::Array(items)),
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, source: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        match self.shape.alternative(|it| matches!(it, Shape::Struct(_))) {
            Shape::Struct(of) => self.fields(of, source),
            Shape::Map(value) => self.entries(*value, source),
            Shape::Any => self.entries(Shape::Any, source),
            other => Err(self.reader.fail(scalar::wrong_type("object", other, self.path))),
        }
    }
}

/// A map's key, borrowed from the source where it can be.
struct Key;

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_string(self)
    }
}

impl<'de> Visitor<'de> for Key {
    type Value = Cow<'de, str>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string as a key")
    }

    fn visit_borrowed_str<E>(self, key: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(key))
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key.into()))
    }

    fn visit_string<E>(self, key: String) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key))
    }
}
