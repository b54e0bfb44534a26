//! Checks a number, string or boolean against its field's shape, and puts it in canonical form.

use base64::Engine;
use base64::alphabet::STANDARD as ALPHABET;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use coracle_api::quantity::Quantity;
use jiff::Timestamp;
use serde_json::Value;

use super::DecodeError;
use super::path::Path;
use crate::schema::Shape;

/// As lenient as Go's, which ignores the unused bits of the last character.
pub(super) const BASE64: GeneralPurpose = GeneralPurpose::new(&ALPHABET, PAD.with_decode_allow_trailing_bits(true));

/// Up to here, a float holds every whole number exactly.
const MAX_EXACT_FLOAT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// As Go writes it: a whole number has no decimal point.
pub(super) fn float(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() <= MAX_EXACT_FLOAT { (value as i64).into() } else { value.into() }
}

pub(super) fn check(value: Value, shape: Shape, path: &Path) -> Result<Value, DecodeError> {
    let fits_int32 = || value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let canonical = match (shape, &value) {
        (Shape::Any, _) | (Shape::Bool, Value::Bool(_)) | (Shape::String | Shape::IntOrString, Value::String(_)) => {
            return Ok(value);
        }
        (Shape::Int32 | Shape::IntOrString, _) if fits_int32() => return Ok(value),
        (Shape::Int64, _) if value.is_i64() => return Ok(value),
        (Shape::Float64, Value::Number(_)) => return Ok(value),
        (Shape::Bytes, Value::String(text)) => bytes(text),
        (Shape::Time | Shape::MicroTime, Value::String(text)) => time(text, shape),
        (Shape::Quantity, Value::String(text)) => quantity(text),
        (Shape::Quantity, _) => quantity(&value.to_string()),
        (Shape::Int32 | Shape::Int64 | Shape::IntOrString, Value::Number(number)) => {
            return Err(wrong_type(&format!("number {number}"), shape, path));
        }
        (_, Value::Number(_)) => return Err(wrong_type("number", shape, path)),
        (_, Value::Bool(_)) => return Err(wrong_type("bool", shape, path)),
        _ => return Err(wrong_type("string", shape, path)),
    };
    canonical.map(Value::String).map_err(|cause| DecodeError::BadValue { path: path.to_string(), cause })
}

pub(super) fn wrong_type(found: &str, shape: Shape, path: &Path) -> DecodeError {
    DecodeError::WrongType { found: found.into(), place: path.in_go(), expected: go_type(shape) }
}

fn go_type(shape: Shape) -> String {
    match shape {
        Shape::Bool => "bool".into(),
        Shape::Int32 | Shape::IntOrString => "int32".into(),
        Shape::Int64 => "int64".into(),
        Shape::Float64 => "float64".into(),
        Shape::String | Shape::Time | Shape::MicroTime => "string".into(),
        Shape::Bytes => "[]uint8".into(),
        Shape::Quantity => "resource.Quantity".into(),
        Shape::Any => "interface {}".into(),
        Shape::Struct(of) | Shape::Union(of) => of.name.split_once('.').map_or(of.name, |(_group, rest)| rest).into(),
        Shape::List(item) => format!("[]{}", go_type(*item)),
        Shape::Map(value) => format!("map[string]{}", go_type(*value)),
    }
}

fn quantity(text: &str) -> Result<String, String> {
    text.trim().parse::<Quantity>().map(|quantity| quantity.to_string()).map_err(|error| error.to_string())
}

fn bytes(text: &str) -> Result<String, String> {
    use base64::DecodeError::{InvalidByte, InvalidLastSymbol, InvalidLength, InvalidPadding};
    // The `base64` program wraps its output, and Go skips the line breaks.
    let decoded = BASE64.decode(text).or_else(|_| BASE64.decode(text.replace(['\r', '\n'], "")));
    decoded.map(|bytes| BASE64.encode(bytes)).map_err(|error| {
        let offset = match error {
            InvalidByte(offset, _) | InvalidLastSymbol(offset, _) => offset,
            InvalidLength(_) | InvalidPadding => text.len() - text.len() % 4,
        };
        format!("illegal base64 data at input byte {offset}")
    })
}

pub(super) fn time(text: &str, shape: Shape) -> Result<String, String> {
    // jiff reads much of ISO 8601 besides RFC 3339.
    let is_rfc3339 = matches!(text.as_bytes().get(10..17), Some([b'T', _, _, b':', _, _, b':']))
        && matches!(text.as_bytes(), [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    let formatted = text.parse().ok().filter(|_| is_rfc3339).and_then(|instant| format_time(instant, shape));
    formatted.ok_or_else(|| format!("parsing time {text:?} as \"2006-01-02T15:04:05Z07:00\": not an RFC 3339 time"))
}

/// `None` before the year 0, which RFC 3339 cannot write.
pub(super) fn format_time(instant: Timestamp, shape: Shape) -> Option<String> {
    let text = if matches!(shape, Shape::MicroTime) { format!("{instant:.6}") } else { format!("{instant:.0}") };
    (!text.starts_with('-')).then_some(text)
}
