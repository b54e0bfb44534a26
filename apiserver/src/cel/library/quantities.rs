//! `quantity('1Gi')` and its methods.

use std::sync::Arc;

use coracle_api::quantity::Quantity;

use crate::cel::{Error, Outcome, Value};

pub fn call(name: &str, arguments: &[Value]) -> Outcome {
    let wrap = |quantity| Value::Quantity(Arc::new(quantity));
    let (own, other) = match (name, arguments) {
        ("quantity", [Value::String(text)]) => return text.parse().map(wrap).map_err(Error::new),
        ("isQuantity", [Value::String(text)]) => return Ok(Value::Bool(text.parse::<Quantity>().is_ok())),
        (_, [Value::Quantity(own)]) => (**own, Quantity::default()),
        (_, [Value::Quantity(own), Value::Quantity(other)]) => (**own, **other),
        (_, [Value::Quantity(own), Value::Int(other)]) => (**own, Quantity::from_value(*other)),
        _ => return Err(Error::no_overload()),
    };
    let integer = Some(own.value()).filter(|value| Quantity::from_value(*value) == own);
    Ok(match name {
        "isInteger" => Value::Bool(integer.is_some()),
        "asInteger" => Value::Int(integer.ok_or_else(|| Error::new("cannot convert value to integer"))?),
        "asApproximateFloat" => Value::Double(own.approximate()),
        "sign" | "compareTo" => Value::Int(own.cmp(&other) as i64),
        "isGreaterThan" => Value::Bool(own > other),
        "isLessThan" => Value::Bool(own < other),
        "add" => wrap(own + other),
        "sub" => wrap(own - other),
        _ => return Err(Error::no_overload()),
    })
}
