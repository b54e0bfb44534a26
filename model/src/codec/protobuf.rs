//! Kubernetes' protobuf, read by walking the field table. Unknown numbers are skipped, as protobuf intends.

use base64::Engine;
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::path::{Path, Step};
use super::wire::{Message, Payload};
use super::{DecodeError, MAX_DEPTH, json, scalar, unset};
use crate::schema::{self, Shape, Type};

const MAGIC: &[u8] = b"k8s\0";

type Result<T> = std::result::Result<T, DecodeError>;

pub(super) fn read(body: &[u8], expected: &'static Type) -> Result<Value> {
    let envelope = body.strip_prefix(MAGIC).ok_or(DecodeError::Protobuf("the body does not start with \"k8s\\0\""))?;
    let envelope = Message(envelope);
    let type_meta = Message(envelope.bytes(1)?);
    let (api_version, kind) = (type_meta.text(1)?, type_meta.text(2)?);
    let of = match schema::find(api_version, kind) {
        Some(named) => named,
        // DeleteOptions come under the version of the object to delete.
        None if kind.is_empty() || kind == expected.short_name() => expected,
        None => return Err(DecodeError::UnknownKind { api_version: api_version.into(), kind: kind.into() }),
    };
    let mut object = read_struct(Message(envelope.bytes(2)?), of, &Path::ROOT)?;
    for (name, text) in [("apiVersion", api_version), ("kind", kind)] {
        if !text.is_empty() {
            object.insert(name.into(), text.into());
        }
    }
    Ok(Value::Object(object))
}

fn read_struct(message: Message, of: &'static Type, path: &Path) -> Result<Map<String, Value>> {
    if path.depth >= MAX_DEPTH {
        return Err(DecodeError::TooDeep);
    }
    let mut fields = Map::new();
    for record in message {
        let (tag, payload) = record?;
        let Some(field) = of.declared_fields().iter().find(|field| u64::from(field.tag) == tag) else { continue };
        let here = &path.then(Step::Field(of, field.name));
        match field.shape {
            Shape::Struct(inner) if field.inline => fields.extend(read_struct(payload.message()?, inner, path)?),
            Shape::List(item) => {
                if let Value::Array(items) = fields.entry(field.name).or_insert(Value::Array(Vec::new())) {
                    push_items(items, payload, *item, here)?;
                }
            }
            Shape::Map(shape) => {
                let entry = payload.message()?;
                let key = entry.text(1)?;
                let value = entry.get(2)?.map(|value| read_value(value, *shape, &here.then(Step::Key(key))));
                let value = value.transpose()?.unwrap_or_else(|| unset::zero(*shape));
                fields.entry(field.name).or_insert(Value::Null)[key] = value;
            }
            shape => {
                let value = read_value(payload, shape, here)?;
                if !unset::is_unset(&value, field) {
                    fields.insert(field.name.into(), value);
                }
            }
        }
    }
    Ok(fields)
}

fn push_items(items: &mut Vec<Value>, payload: Payload, shape: Shape, path: &Path) -> Result<()> {
    match (shape, payload) {
        (Shape::Bool | Shape::Int32 | Shape::Int64, Payload::Bytes(packed)) => {
            let mut packed = Message(packed);
            while !packed.0.is_empty() {
                items.push(read_value(Payload::Number(packed.take_number()?), shape, path)?);
            }
        }
        _ => items.push(read_value(payload, shape, &path.then(Step::Index(items.len())))?),
    }
    Ok(())
}

fn read_value(payload: Payload, shape: Shape, path: &Path) -> Result<Value> {
    Ok(match shape {
        Shape::Bool => (payload.number()? != 0).into(),
        Shape::Int32 => (payload.number()? as i32).into(),
        Shape::Int64 => (payload.number()? as i64).into(),
        Shape::Float64 => scalar::float(payload.double()?),
        Shape::String => payload.text()?.into(),
        Shape::Bytes => scalar::BASE64.encode(payload.message()?.0).into(),
        Shape::Time | Shape::MicroTime => read_time(payload.message()?, shape)?,
        Shape::Quantity => match payload.message()?.text(1)? {
            "" => unset::zero(shape),
            text => scalar::check(text.into(), shape, path)?,
        },
        Shape::IntOrString => match payload.message()? {
            message if message.number(1)? == 0 => (message.number(2)? as i32).into(),
            message => message.text(3)?.into(),
        },
        Shape::Any => match payload.message()?.bytes(1)? {
            [] => Value::Null,
            raw => json::read_within(raw, shape, path)?.value,
        },
        Shape::Struct(of) => unset::complete(read_struct(payload.message()?, of, path)?, of),
        Shape::Union(of) => {
            let mut set = read_struct(payload.message()?, of, path)?;
            // A boolean comes first, and is also set beside a struct. When it is false, nothing is set.
            let is_flag = matches!(shape.alternative(|it| matches!(it, Shape::Bool)), Shape::Bool);
            let chosen = of.fields().iter().rev().find_map(|field| set.remove(field.name));
            chosen.unwrap_or(if is_flag { false.into() } else { Value::Null })
        }
        // A list within a map is wrapped in a message of its own.
        Shape::List(item) => {
            let mut items = Vec::new();
            for record in payload.message()? {
                if let (1, payload) = record? {
                    push_items(&mut items, payload, *item, path)?;
                }
            }
            Value::Array(items)
        }
        Shape::Map(_) => return Err(DecodeError::Protobuf("a map cannot be an item of a list or a map")),
    })
}

fn read_time(message: Message, shape: Shape) -> Result<Value> {
    if message.0.is_empty() {
        return Ok(unset::zero(shape));
    }
    let instant = Timestamp::new(message.number(1)? as i64, message.number(2)? as i32).ok();
    let text = instant.and_then(|instant| scalar::format_time(instant, shape));
    text.map(Value::String).ok_or(DecodeError::Protobuf("a time is out of range"))
}
