//! JSON text. It is written as Go writes it: fields in declaration order, and unset ones by their struct tags.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::path::Path;
use super::reader::Reader;
use super::{DecodeError, Decoded, scalar, unset};
use crate::schema::{Field, Shape, Type};

/// See [`crate::ownership::packed`]. The entries in a template's metadata are whatever a client wrote, and never packed.
pub(super) const PACKED: &[&str] = &["metadata", "managedFields", "fieldsV1"];

pub(super) fn read(body: &[u8], shape: Shape) -> Result<Decoded, DecodeError> {
    read_within(body, shape, &Path::ROOT)
}

pub(super) fn read_leniently(body: &[u8], shape: Shape) -> Result<Decoded, DecodeError> {
    read_with(Reader::lenient(), body, shape, &Path::ROOT)
}

/// Reads JSON that is embedded at `path` in a larger object.
pub(super) fn read_within(body: &[u8], shape: Shape, path: &Path) -> Result<Decoded, DecodeError> {
    read_with(Reader::default(), body, shape, path)
}

fn read_with(mut reader: Reader, body: &[u8], shape: Shape, path: &Path) -> Result<Decoded, DecodeError> {
    let mut source = serde_json::Deserializer::from_slice(body);
    let outcome = reader.read(&mut source, shape, path).and_then(|value| source.end().map(|()| value));
    reader.finish(outcome.map_err(|error| DecodeError::Json(error.to_string())))
}

pub(super) fn write(value: &Value, of: &'static Type) -> Vec<u8> {
    let mut json = Vec::with_capacity(1024);
    append(&mut json, value, Shape::Struct(of), Some(PACKED));
    json
}

/// `packed` is the rest of the way to [`PACKED`], if `value` is on that way.
pub(super) fn append(json: &mut Vec<u8>, value: &Value, shape: Shape, packed: Option<&[&str]>) {
    match packed {
        Some(rest) => serde_json::to_writer(json, &Packed(value, shape, rest)),
        None => serde_json::to_writer(json, &Shaped(value, shape)),
    }
    .expect("a value can be written to memory");
}

pub(super) fn append_unset(json: &mut Vec<u8>, field: &Field) {
    serde_json::to_writer(json, &Unset(field)).expect("a value can be written to memory");
}

/// What Go writes for an unset field that it does not leave out.
struct Unset<'a>(&'a Field);

impl Serialize for Unset<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Field { pointer: true, .. } => out.serialize_unit(),
            // Upstream takes care that an empty list has `items: []`, because clients iterate over it.
            Field { name: "items", .. } => [(); 0].serialize(out),
            field => Shaped(&Value::Null, field.shape).serialize(out),
        }
    }
}

/// A value and what it should be. A null stands for the zero of the shape.
struct Shaped<'a>(&'a Value, Shape);

impl Serialize for Shaped<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.1) {
            (value, Shape::Struct(of)) => write_struct(value, of, &[], out),
            (Value::Object(_), union @ Shape::Union(_)) => match union.alternative(|it| matches!(it, Shape::Struct(_)))
            {
                Shape::Struct(of) => write_struct(self.0, of, &[], out),
                _ => self.0.serialize(out),
            },
            (Value::Array(items), Shape::List(shape)) => out.collect_seq(items.iter().map(|item| Shaped(item, *shape))),
            (Value::Object(entries), Shape::Map(shape)) => {
                out.collect_map(entries.iter().map(|(key, value)| (key, Shaped(value, *shape))))
            }
            (Value::Null, Shape::List(_) | Shape::Map(_) | Shape::Bytes | Shape::Time | Shape::MicroTime) => {
                out.serialize_unit()
            }
            (Value::Null, shape) => unset::zero(shape).serialize(out),
            (Value::String(text), Shape::Quantity) if text.is_empty() => out.serialize_str("0"),
            (Value::String(text), Shape::Time | Shape::MicroTime) if unset::is_zero_time(text) => out.serialize_unit(),
            // k8s-openapi writes a time with as many decimals as it happens to have.
            (Value::String(text), shape @ (Shape::Time | Shape::MicroTime)) => {
                out.serialize_str(scalar::time(text, shape).as_ref().unwrap_or(text))
            }
            (value, _) => value.serialize(out),
        }
    }
}

/// A value with the rest of the way to [`PACKED`].
struct Packed<'a>(&'a Value, Shape, &'a [&'a str]);

impl Serialize for Packed<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self(value, Shape::Struct(of), rest) => write_struct(value, of, rest, out),
            Self(Value::Array(items), Shape::List(shape), rest) => {
                out.collect_seq(items.iter().map(|item| Packed(item, *shape, rest)))
            }
            Self(Value::String(text), _, []) if let Ok(json) = serde_json::from_str::<&RawValue>(text) => {
                json.serialize(out)
            }
            Self(value, shape, _) => Shaped(value, shape).serialize(out),
        }
    }
}

/// `packed` is the path from here to fields that hold JSON as text.
fn write_struct<S: Serializer>(value: &Value, of: &Type, packed: &[&str], out: S) -> Result<S::Ok, S::Error> {
    let mut out = out.serialize_map(None)?;
    for field in of.fields() {
        match value.get(field.name).filter(|value| !unset::is_unset(value, field)) {
            Some(value) if packed.first() == Some(&field.name) => {
                out.serialize_entry(field.name, &Packed(value, field.shape, &packed[1..]))?;
            }
            Some(value) => out.serialize_entry(field.name, &Shaped(value, field.shape))?,
            None if is_omitted(field) => {}
            None => out.serialize_entry(field.name, &Unset(field))?,
        }
    }
    let others = value.as_object().filter(|_| of.open).into_iter().flatten();
    for (name, value) in others.filter(|(name, _)| of.field(name).is_none()) {
        out.serialize_entry(name, value)?;
    }
    out.end()
}

/// Whether Go leaves the field out when it is unset. `omitempty` does nothing to a struct, and these are all structs.
pub(super) fn is_omitted(field: &Field) -> bool {
    use Shape::{Any, IntOrString, MicroTime, Quantity, Struct, Time};
    let is_struct = matches!(field.shape, Struct(_) | Time | MicroTime | Quantity | IntOrString | Any);
    field.omit_zero || (field.omit_empty && (field.pointer || !is_struct))
}
