//! `"%d of %s".format([…])`.

use super::strings::quote;
use super::to_text;
use crate::cel::{Budget, Error, Outcome, Value};

const MAX_PRECISION: usize = 100;

pub fn format(template: &str, values: &[Value], budget: &mut Budget) -> Outcome {
    let (mut text, mut rest, mut values) = (String::new(), template, values.iter());
    while let Some((before, clause)) = rest.split_once('%') {
        text += before;
        if let Some(after) = clause.strip_prefix('%') {
            text.push('%');
            rest = after;
            continue;
        }
        let digits = clause.strip_prefix('.').unwrap_or_default();
        let digits = digits.split(|it: char| !it.is_ascii_digit()).next().unwrap_or_default();
        let precision = if digits.is_empty() { Some(6) } else { digits.parse().ok().filter(|it| *it <= MAX_PRECISION) };
        let precision = precision.ok_or_else(|| Error::new(format!("a precision may be at most {MAX_PRECISION}")))?;
        let mut after = clause[if digits.is_empty() { 0 } else { digits.len() + 1 }..].chars();
        let verb = after.next().ok_or_else(|| Error::new("unexpected end of string"))?;
        let value = values.next().ok_or_else(|| Error::new("too few arguments for the format"))?;
        // The text of a number is up to six times its weight.
        budget.charge(if value.as_str().is_some() { 1 } else { value.weight() })?;
        let unfit = || Error::new(format!("the clause %{verb} cannot format a value of type {}", value.type_name()));
        let shown = clause_text(verb, precision, value).ok_or_else(unfit)?;
        budget.charge_bytes(shown.len() as u64)?;
        text += &shown;
        rest = after.as_str();
    }
    Ok((text + rest).into())
}

fn clause_text(verb: char, precision: usize, value: &Value) -> Option<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let (sign, digits) = match (verb, value) {
        ('s', _) => return show(value),
        ('X', _) => return clause_text('x', precision, value).map(|text| text.to_uppercase()),
        ('f', Value::Double(it)) => return Some(format!("{it:.precision$}")),
        ('e', Value::Double(it)) => return Some(padded_exponent(&format!("{it:.precision$e}"))),
        ('x', Value::String(text)) => return Some(hex(text.as_bytes())),
        ('x', Value::Bytes(bytes)) => return Some(hex(bytes)),
        ('b', Value::Bool(it)) => ("", u64::from(*it)),
        (_, Value::Int(it)) => (if *it < 0 { "-" } else { "" }, it.unsigned_abs()),
        (_, Value::Uint(it)) => ("", *it),
        _ => return None,
    };
    match verb {
        'd' => Some(format!("{sign}{digits}")),
        'b' => Some(format!("{sign}{digits:b}")),
        'o' => Some(format!("{sign}{digits:o}")),
        'x' => Some(format!("{sign}{digits:x}")),
        _ => None,
    }
}

/// `1.5e3` as `1.5e+03`.
pub fn padded_exponent(number: &str) -> String {
    match number.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => number.to_owned(),
    }
}

fn show(value: &Value) -> Option<String> {
    let part = |value: &Value| value.as_str().map(quote).or_else(|| show(value));
    match value {
        Value::List(list) => Some(format!("[{}]", list.items.iter().map(part).collect::<Option<Vec<_>>>()?.join(", "))),
        Value::Map(map) => {
            let entries = map.entries.iter().map(|(key, value)| Some(format!("{}:{}", part(key)?, part(value)?)));
            Some(format!("{{{}}}", entries.collect::<Option<Vec<_>>>()?.join(", ")))
        }
        _ => to_text(value),
    }
}
