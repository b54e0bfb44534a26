//! The functions. `check/signatures.txt` lists them.
//!
//! A call pays for reading its arguments before it starts. One whose result can outgrow them pays for that too.

pub mod authorizer;
mod conversions;
mod foreign;
mod format;
mod lists;
pub mod pattern;
mod quantities;
mod strings;
pub mod time;
mod urls;

pub use self::conversions::to_text;
pub use self::foreign::Foreign;
use super::{Budget, Error, Outcome, Value};

pub fn call(name: &str, is_method: bool, arguments: &[Value], budget: &mut Budget) -> Outcome {
    if let Some(outcome) = glance(name, arguments, budget) {
        return outcome;
    }
    arguments.iter().try_for_each(|argument| budget.charge_bytes(argument.weight()))?;
    match (name, arguments) {
        _ if foreign::serves(name, arguments) => foreign::call(name, is_method, arguments, budget),
        ("bool" | "bytes" | "double" | "duration" | "int" | "string" | "timestamp" | "uint", [value]) => {
            conversions::convert(name, value)
        }
        ("matches" | "find" | "findAll", [Value::String(text), Value::String(source), rest @ ..]) => {
            pattern::call(name, text, source, rest, budget)
        }
        ("format", [Value::String(template), Value::List(values)]) => format::format(template, &values.items, budget),
        ("quantity" | "isQuantity", _) | (_, [Value::Quantity(_), ..]) => quantities::call(name, arguments),
        ("url" | "isURL", _) | (_, [Value::Map(_)]) => urls::call(name, arguments, budget),
        (_, [Value::Timestamp(_) | Value::Duration(_), ..]) => time::call(name, arguments, budget),
        ("lists.range", [Value::Int(end)]) => {
            budget.charge((*end).max(0).unsigned_abs()).map(|()| Value::list((0..*end).map(Value::Int).collect()))
        }
        (_, [Value::String(text), rest @ ..]) => strings::call(name, text, rest, budget),
        (_, [Value::List(list), rest @ ..]) => lists::call(name, &list.items, rest, budget),
        _ => Err(Error::no_overload()),
    }
}

/// The functions that do not read all of their arguments.
fn glance(name: &str, arguments: &[Value], budget: &mut Budget) -> Option<Outcome> {
    Some(Ok(match (name, arguments) {
        ("size", [Value::List(list)]) => count(list.items.len()),
        ("size", [Value::Map(map)]) => count(map.entries.len()),
        ("size", [Value::Bytes(bytes)]) => count(bytes.len()),
        ("size", [Value::String(text)]) => {
            return Some(budget.charge(text.len() as u64 / 100).map(|()| count(text.chars().count())));
        }
        ("startsWith" | "endsWith", [Value::String(text), Value::String(part)]) => {
            let has = || if name == "startsWith" { text.starts_with(&**part) } else { text.ends_with(&**part) };
            return Some(budget.charge_bytes(part.len() as u64).map(|()| Value::Bool(has())));
        }
        ("first", [Value::List(list)]) => Value::optional(list.items.first().cloned()),
        ("last", [Value::List(list)]) => Value::optional(list.items.last().cloned()),
        ("type", [value]) => Value::Type(value.type_name()),
        ("dyn", [value]) | ("or" | "orValue", [Value::Optional(None), value]) => value.clone(),
        ("optional.none", []) => Value::Optional(None),
        ("optional.of", [value]) => Value::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => Value::optional((!is_zero(value)).then(|| value.clone())),
        ("hasValue", [Value::Optional(inner)]) => Value::Bool(inner.is_some()),
        ("value", [Value::Optional(inner)]) => {
            return Some(inner.as_deref().cloned().ok_or_else(|| Error::new("optional.none() dereference")));
        }
        _ => return None,
    }))
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Bytes(bytes) => bytes.is_empty(),
        Value::List(list) => list.items.is_empty(),
        Value::Map(map) => map.entries.is_empty(),
        Value::Duration(duration) => duration.is_zero(),
        _ => *value == Value::Int(0),
    }
}

fn count(number: usize) -> Value {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

/// A position, or -1.
fn found(position: Option<usize>) -> Value {
    position.map_or(Value::Int(-1), count)
}

/// An optional last argument that limits a number of results. A negative one does not.
fn limit(rest: &[Value]) -> Outcome<usize> {
    match rest {
        [] => Ok(usize::MAX),
        [Value::Int(limit)] => Ok(usize::try_from(*limit).unwrap_or(usize::MAX)),
        _ => Err(Error::no_overload()),
    }
}

pub fn pay_to_sort<'a>(mut items: impl ExactSizeIterator<Item = &'a Value>, budget: &mut Budget) -> Outcome<()> {
    let rounds = u64::from(items.len().max(2).ilog2());
    items.try_for_each(|item| budget.charge(1 + item.weight().saturating_mul(rounds) / 10))
}
