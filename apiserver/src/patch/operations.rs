//! JSON patch (RFC 6902), with upstream's limits and its departures from the RFC.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, PatchOperation};
use serde_json::Value;

use super::PatchError;
use crate::codec::MAX_DEPTH;

pub(super) const MAX_OPERATIONS: usize = 10_000;
/// How much all of a patch's operations may copy. Each copy can double the object.
const MAX_COPIED_BYTES: usize = 3 << 20;

#[derive(Debug)]
pub(super) struct Operations(Vec<PatchOperation>);

impl Operations {
    pub fn parse(patch: Value) -> Result<Self, PatchError> {
        let operations = match patch {
            Value::Array(operations) if operations.iter().all(Value::is_object) => operations,
            _ => return Err(PatchError::Malformed("error decoding patch: it must be a list of operations".into())),
        };
        if operations.len() > MAX_OPERATIONS {
            return Err(PatchError::TooManyOperations(operations.len()));
        }
        let parse =
            |(index, operation)| serde_json::from_value(operation).map_err(|error| rejected(index, &error.to_string()));
        operations.into_iter().enumerate().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// Whether any operation reads or writes what is at `pointer`, or something within or around it.
    pub fn may_touch(&self, pointer: &str) -> bool {
        let overlaps = |path: &Pointer| path.as_str().starts_with(pointer) || pointer.starts_with(path.as_str());
        self.0.iter().any(|operation| match operation {
            PatchOperation::Copy(copy) if overlaps(&copy.from) => true,
            PatchOperation::Move(moved) if overlaps(&moved.from) => true,
            _ => overlaps(operation.path()),
        })
    }

    pub fn apply(&self, object: &mut Value) -> Result<(), PatchError> {
        let mut copied = 0;
        for (index, operation) in self.0.iter().enumerate() {
            check_limits(object, operation, &mut copied)
                .and_then(|()| perform(object, operation))
                .map_err(|cause| rejected(index, &format!("{cause} (path {:?})", operation.path().as_str())))?;
        }
        Ok(())
    }
}

fn rejected(index: usize, cause: &str) -> PatchError {
    // The first part is all that upstream says, so it is what scripts look for.
    PatchError::Rejected(format!(
        "the server rejected our request due to an error in our request: \
         operation {index} of the JSON patch failed: {cause}"
    ))
}

fn perform(object: &mut Value, operation: &PatchOperation) -> Result<(), String> {
    let mut operation = operation.clone();
    match &mut operation {
        // Upstream treats a missing field as a null one, and scripts rely on both of these.
        PatchOperation::Test(test) if test.value.is_null() && is_missing_field(object, &test.path) => return Ok(()),
        PatchOperation::Replace(replace) if is_missing_field(object, &replace.path) => {
            operation = PatchOperation::Add(AddOperation { path: replace.path.clone(), value: replace.value.take() });
        }
        PatchOperation::Add(add) => count_from_end(object, &mut add.path, 1),
        PatchOperation::Remove(remove) => count_from_end(object, &mut remove.path, 0),
        _ => {}
    }
    // "Unsafe" only in that it leaves a failed patch half applied, and that object is thrown away.
    json_patch::patch_unsafe(object, &[operation]).map_err(|error| error.kind.to_string())
}

/// Upstream reads a negative index as counting from the end of a list that has grown by `added` items.
fn count_from_end(object: &Value, path: &mut PointerBuf, added: usize) {
    if let Some((parent, last)) = path.as_str().rsplit_once("/-")
        && let Ok(back) = last.parse()
        && let Some(Value::Array(items)) = object.pointer(parent)
        && let Some(index) = (items.len() + added).checked_sub(back)
    {
        path.pop_back();
        path.push_back(index);
    }
}

fn is_missing_field(object: &Value, path: &Pointer) -> bool {
    let parent = path.parent().and_then(|parent| object.pointer(parent.as_str()));
    parent.is_some_and(Value::is_object) && object.pointer(path.as_str()).is_none()
}

/// Limits are checked at each step: by the end, an object could be too large to hold or too deep even to drop.
fn check_limits(object: &Value, operation: &PatchOperation, copied: &mut usize) -> Result<(), String> {
    let (value, is_copy) = match operation {
        PatchOperation::Add(add) => (Some(&add.value), false),
        PatchOperation::Replace(replace) => (Some(&replace.value), false),
        PatchOperation::Copy(copy) => (object.pointer(copy.from.as_str()), true),
        // A move downwards has to be measured, which costs as much as a copy.
        PatchOperation::Move(moved) if moved.path.count() > moved.from.count() => {
            (object.pointer(moved.from.as_str()), true)
        }
        _ => (None, false),
    };
    let Some(value) = value else { return Ok(()) };
    if is_copy {
        *copied += value.to_string().len();
        if *copied > MAX_COPIED_BYTES {
            return Err(format!("the patch copies more than {MAX_COPIED_BYTES} bytes"));
        }
    }
    if operation.path().count() + depth(value) > MAX_DEPTH {
        return Err(format!("the result would be nested more than {MAX_DEPTH} levels deep"));
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
