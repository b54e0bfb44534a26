//! The columns of the Tables that `kubectl get` prints.

use coracle_api::{ObjectExt, age};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

/// Serialises as one of a Table's `columnDefinitions`.
#[derive(Clone, Debug, Serialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub format: String,
    pub description: String,
    /// Above zero, only `-o wide` shows the column.
    pub priority: i32,
}

/// A column of a built-in kind, together with the way to fill it.
pub struct Printer<K> {
    name: &'static str,
    type_: &'static str,
    format: &'static str,
    description: &'static str,
    priority: i32,
    pub cell: fn(&K, Timestamp) -> Value,
}

impl<K: ObjectExt> Printer<K> {
    pub const NAME: Self =
        Self { format: "name", ..Self::text("Name", "The object's name.", |object, _| object.name().into()) };

    pub const AGE: Self = Self::text("Age", "The time since the object was created.", |object, now| {
        age::since(object.created(), now).into()
    });

    pub const fn text(name: &'static str, description: &'static str, cell: fn(&K, Timestamp) -> Value) -> Self {
        Self { name, type_: "string", format: "", description, priority: 0, cell }
    }

    pub const fn integer(name: &'static str, description: &'static str, cell: fn(&K, Timestamp) -> Value) -> Self {
        Self { type_: "integer", ..Self::text(name, description, cell) }
    }

    pub const fn boolean(name: &'static str, description: &'static str, cell: fn(&K, Timestamp) -> Value) -> Self {
        Self { type_: "boolean", ..Self::text(name, description, cell) }
    }

    pub const fn date(name: &'static str, description: &'static str, cell: fn(&K, Timestamp) -> Value) -> Self {
        Self { type_: "date", ..Self::text(name, description, cell) }
    }

    pub const fn filled_by(self, cell: fn(&K, Timestamp) -> Value) -> Self {
        Self { cell, ..self }
    }

    pub const fn wide(self) -> Self {
        Self { priority: 1, ..self }
    }

    pub fn definition(&self) -> Column {
        Column {
            name: self.name.into(),
            type_: self.type_.into(),
            format: self.format.into(),
            description: self.description.into(),
            priority: self.priority,
        }
    }
}

/// A cell holding `text`, or `placeholder` if that is empty.
pub fn or(text: &str, placeholder: &str) -> Value {
    if text.is_empty() { placeholder } else { text }.into()
}
