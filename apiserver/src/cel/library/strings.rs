//! The methods of a string. Positions count characters.

use super::{found, limit};
use crate::cel::{Budget, Error, Outcome, Value};

pub fn call(name: &str, text: &str, rest: &[Value], budget: &mut Budget) -> Outcome {
    Ok(match (name, rest) {
        ("contains", [Value::String(part)]) => Value::Bool(text.contains(&**part)),
        ("lowerAscii", []) => text.to_ascii_lowercase().into(),
        ("upperAscii", []) => text.to_ascii_uppercase().into(),
        ("trim", []) => text.trim().into(),
        ("strings.quote", []) => quote(text).into(),
        ("jsonpatch.escapeKey", []) => text.replace('~', "~0").replace('/', "~1").into(),
        ("charAt", [Value::Int(index)]) => String::from_iter(text[offset(text, *index)?..].chars().next()).into(),
        ("substring", [Value::Int(start)]) => text[offset(text, *start)?..].into(),
        ("substring", [Value::Int(start), Value::Int(end)]) => {
            let backwards = || Error::new(format!("invalid substring range. start: {start}, end: {end}"));
            text.get(offset(text, *start)?..offset(text, *end)?).ok_or_else(backwards)?.into()
        }
        ("indexOf" | "lastIndexOf", [Value::String(part), from @ ..]) => {
            let is_past_end = matches!(from, [Value::Int(from @ 0..)] if offset(text, *from).is_err());
            if is_past_end {
                return Ok(found(None));
            }
            let from = if let [Value::Int(from)] = from { Some(offset(text, *from)?) } else { None };
            let byte = match (name, from) {
                ("indexOf", _) => text[from.unwrap_or(0)..].find(&**part).map(|byte| byte + from.unwrap_or(0)),
                (_, Some(from)) => text[..text.floor_char_boundary(from + part.len())].rfind(&**part),
                (_, None) => text.rfind(&**part),
            };
            found(byte.map(|byte| text[..byte].chars().count()))
        }
        ("replace", [Value::String(old), Value::String(new), most @ ..]) => {
            let times = text.matches(&**old).take(limit(most)?).count();
            budget.charge_bytes((times as u64).saturating_mul(new.len() as u64))?;
            text.replacen(&**old, new, times).into()
        }
        ("split", [Value::String(separator), most @ ..]) => split(text, separator, limit(most)?, budget)?,
        _ => return Err(Error::no_overload()),
    })
}

/// The byte at which a character starts, or the end.
fn offset(text: &str, index: i64) -> Outcome<usize> {
    let mut boundaries = text.char_indices().map(|(byte, _)| byte).chain([text.len()]);
    let byte = usize::try_from(index).ok().and_then(|index| boundaries.nth(index));
    byte.ok_or_else(|| Error::new(format!("index out of range: {index}")))
}

/// An empty separator stands between characters, but not at the ends.
fn split(text: &str, separator: &str, most: usize, budget: &mut Budget) -> Outcome {
    let is_edge = usize::from(separator.is_empty());
    let parts = text.splitn(most.saturating_add(is_edge), separator).filter(|part| is_edge == 0 || !part.is_empty());
    let parts = parts.take(most).map(|part| budget.charge(2).map(|()| part.into()));
    Ok(Value::list(parts.collect::<Outcome<_>>()?))
}

pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character).and_then(|index| "abfnrtv\\\"".chars().nth(index)) {
            Some(letter) => quoted.extend(['\\', letter]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
