//! Says more than the decoder does about a field that it refuses: which one it is, and what may have been meant.

use coracle_model::codec::{self, DecodeError};
use coracle_model::schema::{Shape, Type};
use serde_json::{Value, json};

use crate::explain::check::read::Node;
use crate::explain::check::spelling::suggestion;

const MOST_FAULTS: usize = 20;

/// Each field that does not decode, and why. The decoder stops at the first and names no index, so it is asked about
/// each part of the object alone, and then about the parts of those that fail.
pub fn undecodable(object: &Node, of: &'static Type) -> Vec<(String, String)> {
    let mut faults = Vec::new();
    search(object, "", &|part| codec::normalize(part, of).err(), &mut faults);
    faults
}

/// `decode` tries an object that holds nothing but the given value, at `path`.
fn search(node: &Node, path: &str, decode: &dyn Fn(Value) -> Option<DecodeError>, faults: &mut Vec<(String, String)>) {
    if faults.len() >= MOST_FAULTS || decode(node.to_value()).is_none() {
        return;
    }
    let shell =
        node.as_scalar().cloned().unwrap_or_else(|| if node.as_list().is_some() { json!([]) } else { json!({}) });
    if let Some(error) = decode(shell.clone()) {
        return faults.push((path.to_owned(), format!("{path} {}", complaint(&error, &shell))));
    }
    for (index, item) in node.as_list().into_iter().flatten().enumerate() {
        search(item, &format!("{path}[{index}]"), &|part| decode(Value::Array(vec![part])), faults);
    }
    for (key, value) in node.as_map().into_iter().flatten() {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        search(value, &path, &|part| decode(Value::from_iter([(key.clone(), part)])), faults);
    }
}

/// It shows no value, since that may be a Secret's.
fn complaint(error: &DecodeError, value: &Value) -> String {
    let expected = match error {
        DecodeError::WrongType { expected, .. } => expected.as_str(),
        DecodeError::BadValue { cause, .. } => return format!("cannot be read: {cause}"),
        other => return format!("cannot be read: {other}"),
    };
    let wanted = match expected {
        "string" => "text",
        "[]uint8" => "text in base64",
        "bool" => "true or false",
        "int32" if value.is_number() => "a whole number of 32 bits",
        "int32" | "int64" => "a whole number",
        "float64" => "a number",
        "resource.Quantity" => "a quantity such as 500m or 1Gi",
        _ if expected.starts_with("[]") => "a list",
        _ => "a map",
    };
    let found = match value {
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
        Value::String(_) | Value::Null => "text",
    };
    format!("must be {wanted}, but is {found}")
}

/// What an unknown field may have been meant as: one of a similar name, or the same at another indentation.
pub fn hint(path: &str, of: &'static Type) -> String {
    let mut parents = vec![("", of)];
    for step in path.split('.') {
        let name = step.split('[').next().unwrap_or(step);
        let Some((_, here)) = parents.last().filter(|(_, here)| !here.open) else { break };
        match here.field(name).map(|field| inner(field.shape)) {
            Some(Some(inner)) => parents.push((step, inner)),
            Some(None) => break,
            None => {
                return misplaced(name, &parents)
                    .unwrap_or_else(|| suggestion(name, here.fields().iter().map(|it| it.name)));
            }
        }
    }
    String::new()
}

fn misplaced(name: &str, parents: &[(&str, &'static Type)]) -> Option<String> {
    let ((_, here), above) = parents.split_last()?;
    let has_it = |of: &Type| of.field(name).is_some();
    let mut below =
        here.fields().iter().filter(|field| field.name != "status" && inner(field.shape).is_some_and(has_it));
    if let (Some(child), None) = (below.next(), below.next()) {
        return Some(format!("; does it belong under {}?", child.name));
    }
    let depth = above.iter().rposition(|(_, of)| has_it(of)).filter(|depth| *depth > 0)?;
    let steps: Vec<_> = above.iter().take(depth + 1).skip(1).map(|(step, _)| *step).collect();
    Some(format!("; does it belong in {}?", steps.join(".")))
}

fn inner(shape: Shape) -> Option<&'static Type> {
    match shape {
        Shape::Struct(of) => Some(of),
        Shape::List(item) => inner(*item),
        _ => None,
    }
}
