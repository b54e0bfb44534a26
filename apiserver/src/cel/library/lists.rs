//! The methods of a list, and the functions that treat lists as sets.

use std::collections::BTreeSet;

use super::{found, pay_to_sort};
use crate::cel::operators::{arithmetic, compare, position};
use crate::cel::{Budget, Error, Outcome, Value};

pub fn call(name: &str, items: &[Value], rest: &[Value], budget: &mut Budget) -> Outcome {
    budget.charge(items.len() as u64)?;
    Ok(match (name, rest) {
        ("indexOf", [wanted]) => found(position(items.iter(), wanted, budget)?),
        ("lastIndexOf", [wanted]) => {
            found(position(items.iter().rev(), wanted, budget)?.map(|from_end| items.len() - 1 - from_end))
        }
        ("isSorted", []) => Value::Bool(comparable(items)?.is_sorted()),
        ("min" | "max", []) => {
            let items = comparable(items)?.iter();
            let extreme = if name == "min" { items.min() } else { items.max() };
            extreme.cloned().ok_or_else(|| Error::new(format!("{name} called on empty list")))?
        }
        ("sum", []) => match items {
            [] => Value::Int(0),
            [first, more @ ..] => more.iter().try_fold(first.clone(), |sum, it| arithmetic("_+_", &sum, it, budget))?,
        },
        ("join", []) => join(items, "", budget)?,
        ("join", [Value::String(separator)]) => join(items, separator, budget)?,
        ("reverse", []) => Value::list(items.iter().rev().cloned().collect()),
        ("sort", []) => {
            pay_to_sort(items.iter(), budget)?;
            let mut items = comparable(items)?.to_vec();
            items.sort();
            Value::list(items)
        }
        ("distinct", []) => {
            let mut unseen = set(items, budget)?;
            Value::list(items.iter().filter(|item| unseen.remove(item)).cloned().collect())
        }
        ("slice", [Value::Int(start), Value::Int(end)]) => {
            let range = usize::try_from(*start).ok().zip(usize::try_from(*end).ok());
            let outside = || Error::new(format!("cannot slice({start}, {end}), list is length {}", items.len()));
            Value::list(range.and_then(|(start, end)| items.get(start..end)).ok_or_else(outside)?.to_vec())
        }
        ("flatten", []) => flatten(items, 1, budget)?,
        ("flatten", [Value::Int(levels @ 0..)]) => flatten(items, *levels, budget)?,
        ("optional.unwrap" | "unwrapOpt", []) => {
            let present = items.iter().filter_map(|item| match item {
                Value::Optional(inner) => inner.as_deref().cloned().map(Ok),
                _ => Some(Err(Error::no_overload())),
            });
            Value::list(present.collect::<Outcome<_>>()?)
        }
        ("sets.contains" | "sets.equivalent" | "sets.intersects", [Value::List(other)]) => {
            let (own, other) = (set(items, budget)?, set(&other.items, budget)?);
            Value::Bool(match name {
                "sets.contains" => own.is_superset(&other),
                "sets.equivalent" => own == other,
                _ => !own.is_disjoint(&other),
            })
        }
        _ => return Err(Error::no_overload()),
    })
}

fn comparable(items: &[Value]) -> Outcome<&[Value]> {
    items.iter().zip(items.iter().skip(1)).try_for_each(|(a, b)| compare(a, b).map(drop)).map(|()| items)
}

fn set<'a>(items: &'a [Value], budget: &mut Budget) -> Outcome<BTreeSet<&'a Value>> {
    pay_to_sort(items.iter(), budget).map(|()| items.iter().collect())
}

fn join(items: &[Value], separator: &str, budget: &mut Budget) -> Outcome {
    budget.charge_bytes((items.len() as u64).saturating_mul(separator.len() as u64))?;
    let texts: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
    Ok(texts.ok_or_else(Error::no_overload)?.join(separator).into())
}

fn flatten(items: &[Value], levels: i64, budget: &mut Budget) -> Outcome {
    fn pour(items: &[Value], levels: i64, flat: &mut Vec<Value>, budget: &mut Budget) -> Outcome<()> {
        budget.charge(items.len() as u64)?;
        for item in items {
            match item.as_list().filter(|_| levels > 0) {
                Some(inner) => pour(inner, levels - 1, flat, budget)?,
                None => flat.push(item.clone()),
            }
        }
        Ok(())
    }
    let mut flat = Vec::new();
    pour(items, levels, &mut flat, budget).map(|()| Value::list(flat))
}
