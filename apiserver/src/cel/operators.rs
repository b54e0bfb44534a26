//! Arithmetic, comparison, membership and indexing.

use std::cmp::Ordering;
use std::mem::discriminant;

use super::library::{self, time};
use super::{Budget, Error, Outcome, Value};

pub fn apply(name: &str, operands: &[Value], budget: &mut Budget) -> Outcome {
    match (name, operands) {
        ("!_", [Value::Bool(it)]) => Ok(Value::Bool(!it)),
        ("-_", [Value::Int(it)]) => it.checked_neg().map(Value::Int).ok_or_else(overflow),
        ("-_", [Value::Double(it)]) => Ok(Value::Double(-it)),
        ("_==_" | "_!=_", [a, b]) => Ok(Value::Bool(equals(a, b, budget)? == (name == "_==_"))),
        ("_<_" | "_<=_" | "_>_" | "_>=_", [a, b]) => {
            budget.charge_bytes(a.weight().min(b.weight()))?;
            Ok(Value::Bool(match compare(a, b)? {
                Ordering::Less => name.contains('<'),
                Ordering::Equal => name.contains('='),
                Ordering::Greater => name.contains('>'),
            }))
        }
        ("@in", [wanted, Value::List(list)]) => Ok(Value::Bool(position(list.items.iter(), wanted, budget)?.is_some())),
        ("@in", [key, map @ Value::Map(_)]) => Ok(Value::Bool(element(map, key, budget)?.is_some())),
        ("_[_]" | "_[?_]", [Value::Optional(inner), key]) => {
            inner.as_ref().map_or(Ok(None), |inner| element(inner, key, budget)).map(Value::optional)
        }
        ("_[?_]", [holder, key]) => element(holder, key, budget).map(Value::optional),
        ("_[_]", [holder, key]) => element(holder, key, budget)?.ok_or_else(|| {
            let problem = if holder.as_list().is_some() { "index out of bounds" } else { "no such key" };
            Error::new(format!("{problem}: {}", library::to_text(key).unwrap_or_default()))
        }),
        (_, [a, b]) => arithmetic(name, a, b, budget),
        _ => Err(Error::no_overload()),
    }
}

pub fn overflow() -> Error {
    Error::new("integer overflow")
}

fn equals(a: &Value, b: &Value, budget: &mut Budget) -> Outcome<bool> {
    budget.charge_bytes(a.weight().min(b.weight()))?;
    if a.must_sort(b) {
        library::pay_to_sort(b.as_list().unwrap_or_default().iter(), budget)?;
    }
    Ok(a.equals(b))
}

pub fn position<'a>(
    items: impl Iterator<Item = &'a Value>,
    wanted: &Value,
    budget: &mut Budget,
) -> Outcome<Option<usize>> {
    for (index, item) in items.enumerate() {
        budget.charge(1)?;
        if equals(item, wanted, budget)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

pub fn compare(a: &Value, b: &Value) -> Outcome<Ordering> {
    use Value::{Bool, Bytes, Double, Duration, String, Timestamp};
    match (a, b) {
        (Double(it), _) | (_, Double(it)) if it.is_nan() => Err(Error::new("NaN values cannot be ordered")),
        (Bool(_) | String(_) | Bytes(_) | Duration(_) | Timestamp(_), _) if discriminant(a) == discriminant(b) => {
            Ok(a.cmp(b))
        }
        _ if a.is_number() && b.is_number() => Ok(a.cmp(b)),
        _ => Err(Error::no_overload()),
    }
}

fn element(holder: &Value, key: &Value, budget: &mut Budget) -> Outcome<Option<Value>> {
    budget.charge_bytes(key.weight())?;
    let found = match (holder, key) {
        (Value::Map(map), _) => map.entries.get(key),
        (Value::List(list), Value::Int(index)) => usize::try_from(*index).ok().and_then(|index| list.items.get(index)),
        (Value::List(list), Value::Uint(index)) => usize::try_from(*index).ok().and_then(|index| list.items.get(index)),
        (Value::Null, _) => None,
        _ => return Err(Error::no_overload()),
    };
    Ok(found.cloned())
}

pub fn arithmetic(name: &str, a: &Value, b: &Value, budget: &mut Budget) -> Outcome {
    match (name, a, b) {
        (_, Value::Int(a), Value::Int(b)) => whole(name, (*a).into(), (*b).into()).map(Value::Int),
        (_, Value::Uint(a), Value::Uint(b)) => whole(name, (*a).into(), (*b).into()).map(Value::Uint),
        ("_+_", Value::Double(a), Value::Double(b)) => Ok(Value::Double(a + b)),
        ("_-_", Value::Double(a), Value::Double(b)) => Ok(Value::Double(a - b)),
        ("_*_", Value::Double(a), Value::Double(b)) => Ok(Value::Double(a * b)),
        ("_/_", Value::Double(a), Value::Double(b)) => Ok(Value::Double(a / b)),
        ("_+_", Value::String(a), Value::String(b)) => {
            budget.charge_bytes((a.len() + b.len()) as u64).map(|()| format!("{a}{b}").into())
        }
        ("_+_", Value::Bytes(a), Value::Bytes(b)) => {
            budget.charge_bytes((a.len() + b.len()) as u64).map(|()| Value::Bytes([&a[..], &b[..]].concat().into()))
        }
        ("_+_", Value::List(a), Value::List(b)) if a.is_unordered() => {
            budget.charge((4 + a.items.len() + b.items.len()) as u64)?;
            [a, b].into_iter().try_for_each(|list| library::pay_to_sort(list.items.iter(), budget))?;
            Ok(a.union(b))
        }
        ("_+_", Value::List(a), Value::List(b)) => {
            budget.charge((4 + a.items.len() + b.items.len()) as u64)?;
            Ok(Value::list([&a.items[..], &b.items[..]].concat()))
        }
        _ => time::arithmetic(name, a, b),
    }
}

fn whole<T: TryFrom<i128>>(name: &str, a: i128, b: i128) -> Outcome<T> {
    let exact = match name {
        "_+_" => a.checked_add(b),
        "_-_" => a.checked_sub(b),
        "_*_" => a.checked_mul(b),
        "_/_" => Some(a.checked_div(b).ok_or_else(|| Error::new("division by zero"))?),
        "_%_" => Some(a.checked_rem(b).ok_or_else(|| Error::new("modulus by zero"))?),
        _ => return Err(Error::no_overload()),
    };
    exact.and_then(|exact| exact.try_into().ok()).ok_or_else(overflow)
}
