//! `int(x)`, `string(x)` and the other functions that are named after a type.

use super::time;
use crate::cel::operators::overflow;
use crate::cel::{Error, Outcome, Value};

pub fn convert(to: &str, value: &Value) -> Outcome {
    let converted = match (to, value) {
        ("string", Value::String(_))
        | ("bool", Value::Bool(_))
        | ("bytes", Value::Bytes(_))
        | ("double", Value::Double(_))
        | ("duration", Value::Duration(_))
        | ("timestamp", Value::Timestamp(_)) => Some(value.clone()),
        ("string", Value::Null | Value::Type(_)) => return Err(Error::no_overload()),
        ("string", _) => to_text(value).map(Value::from),
        ("bool", Value::String(text)) => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(Value::Bool(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(Value::Bool(false)),
            _ => None,
        },
        ("bytes", Value::String(text)) => Some(Value::Bytes(text.as_bytes().into())),
        ("double", Value::Int(it)) => Some(Value::Double(*it as f64)),
        ("double", Value::Uint(it)) => Some(Value::Double(*it as f64)),
        ("double", Value::String(text)) => text.parse().ok().map(Value::Double),
        ("duration", Value::String(text)) => time::duration(text).ok(),
        ("timestamp", Value::String(text)) => time::timestamp(text).ok(),
        ("timestamp", Value::Int(seconds)) => jiff::Timestamp::from_second(*seconds).ok().map(Value::Timestamp),
        ("int", Value::String(text)) => text.parse().ok().map(Value::Int),
        ("uint", Value::String(text)) => text.parse().ok().map(Value::Uint),
        ("int", _) => Some(Value::Int(whole(value)?.try_into().map_err(|_| overflow())?)),
        ("uint", _) => Some(Value::Uint(whole(value)?.try_into().map_err(|_| overflow())?)),
        _ => return Err(Error::no_overload()),
    };
    converted.ok_or_else(|| Error::new(format!("type conversion error from '{}' to '{to}'", value.type_name())))
}

fn whole(value: &Value) -> Outcome<i128> {
    match value {
        Value::Int(it) => Ok((*it).into()),
        Value::Uint(it) => Ok((*it).into()),
        Value::Double(it) if it.is_nan() => Err(overflow()),
        Value::Double(it) => Ok(*it as i128),
        Value::Duration(duration) => Ok(duration.as_nanos()),
        Value::Timestamp(time) => Ok(time.as_second().into()),
        _ => Err(Error::no_overload()),
    }
}

/// `None` for what has parts, and for bytes that are not UTF-8.
pub fn to_text(value: &Value) -> Option<String> {
    Some(match value {
        Value::Null => "null".to_owned(),
        Value::Bool(it) => it.to_string(),
        Value::Int(it) => it.to_string(),
        Value::Uint(it) => it.to_string(),
        Value::Double(it) if it.is_normal() && !(1e-4..1e6).contains(&it.abs()) || it.is_subnormal() => {
            super::format::padded_exponent(&format!("{it:e}"))
        }
        Value::Double(it) => it.to_string(),
        Value::String(text) => text.to_string(),
        Value::Bytes(bytes) => str::from_utf8(bytes).ok()?.to_owned(),
        Value::Duration(duration) => format!("{}s", duration.as_secs_f64()),
        Value::Timestamp(time) => time.to_string(),
        Value::Type(name) => (*name).to_owned(),
        _ => return None,
    })
}
