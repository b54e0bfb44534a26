//! Which values are owned whole and which part by part, by the field table or by a custom resource's OpenAPI schema.

use serde_json::{Map, Value};

use crate::codec::{self, MAX_DEPTH};
use crate::schema::{self, Field, Shape, Type};

/// Anything deeper is owned whole. An entry lies five levels down in the object, and must keep to the object's limit.
pub const MAX_LEVELS: usize = MAX_DEPTH - 10;

/// The type of one value in an object.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    source: Source<'a>,
    level: usize,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    /// With the field that holds it, unless it is an item.
    Table(Shape, Option<&'static Field>),
    OpenApi(&'a Value),
    /// Undeclared: a map is owned key by key, and a list whole.
    Untyped,
}

/// The JSON types that a value may have, besides null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expected {
    Boolean,
    Number,
    String,
    Scalar,
    List,
    Map,
    Anything,
}

impl<'a> Schema<'a> {
    pub fn built_in(of: &'static Type) -> Self {
        Self { source: Source::Table(Shape::Struct(of), None), level: 0 }
    }

    /// From the `openAPIV3Schema` of one version of a custom resource.
    pub fn custom(schema: &'a Value) -> Self {
        Self { source: Source::OpenApi(schema), level: 0 }
    }

    /// What a new object is compared with. The structs that a built-in kind always has belong to nobody.
    pub(super) fn empty(self) -> Value {
        let mut empty = Value::Object(Map::new());
        if let Source::Table(Shape::Struct(of), _) = self.source {
            codec::complete(&mut empty, of);
        }
        empty
    }

    /// Whether the schema can have changed since the object's entries were written.
    pub(super) fn is_custom(self) -> bool {
        matches!(self.source, Source::OpenApi(_))
    }

    pub(super) fn expected(self) -> Expected {
        match self.source {
            Source::Table(shape, _) => match shape {
                Shape::Bool => Expected::Boolean,
                Shape::Int32 | Shape::Int64 | Shape::Float64 => Expected::Number,
                Shape::String | Shape::Bytes => Expected::String,
                Shape::Time | Shape::MicroTime | Shape::Quantity | Shape::IntOrString => Expected::Scalar,
                Shape::List(_) => Expected::List,
                Shape::Struct(_) | Shape::Map(_) => Expected::Map,
                Shape::Any | Shape::Union(_) => Expected::Anything,
            },
            Source::OpenApi(schema) => match schema["type"].as_str() {
                Some("boolean") => Expected::Boolean,
                Some("integer" | "number") => Expected::Number,
                Some("string") => Expected::String,
                Some("array") => Expected::List,
                Some("object") => Expected::Map,
                _ => Expected::Anything,
            },
            Source::Untyped => Expected::Anything,
        }
    }

    /// Whether each field of a struct or a map here has owners of its own.
    pub(super) fn splits_maps(self) -> bool {
        let declared = |field: Option<&Field>| field.and_then(|field| field.map_type).map(|it| it != "atomic");
        self.level < MAX_LEVELS
            && match self.source {
                Source::Table(Shape::Struct(of), field) => declared(field).unwrap_or(!of.atomic),
                Source::Table(Shape::Map(_), field) => declared(field).unwrap_or(true),
                Source::Table(..) => false,
                Source::OpenApi(schema) => {
                    matches!(self.expected(), Expected::Map | Expected::Anything)
                        && schema["x-kubernetes-map-type"] != "atomic"
                }
                Source::Untyped => true,
            }
    }

    /// Whether each item of a list here has owners of its own.
    pub(super) fn splits_lists(self) -> bool {
        let list_type = match self.source {
            Source::Table(_, field) => field.and_then(|field| field.list_type),
            Source::OpenApi(schema) => schema["x-kubernetes-list-type"].as_str(),
            Source::Untyped => None,
        };
        self.level < MAX_LEVELS && matches!(list_type, Some("map" | "set"))
    }

    /// The fields of `value`, if they are owned one by one.
    pub(super) fn fields(self, value: &Value) -> Option<&Map<String, Value>> {
        value.as_object().filter(|_| self.splits_maps())
    }

    /// The items of `value`, if they are owned one by one.
    pub(super) fn items(self, value: &Value) -> Option<&[Value]> {
        value.as_array().filter(|_| self.splits_lists()).map(Vec::as_slice)
    }

    /// A field that the struct declares, unlike a key of a map.
    pub(super) fn declared(self, name: &str) -> Option<Self> {
        let of_table = |of: &'static Type| of.field(name).map(|field| Source::Table(field.shape, Some(field)));
        let source = match self.source {
            Source::Table(Shape::Struct(of), _) => of_table(of),
            Source::OpenApi(schema) => {
                let is_resource = self.level == 0 || schema["x-kubernetes-embedded-resource"] == true;
                let shared = || schema::find("meta.k8s.io/v1", "PartialObjectMetadata").and_then(of_table);
                is_resource.then(shared).flatten().or_else(|| schema["properties"].get(name).map(Source::OpenApi))
            }
            _ => None,
        };
        source.map(|source| self.inner(source))
    }

    /// The type of the keys that are not declared, if there may be any.
    pub(super) fn undeclared(self) -> Option<Self> {
        let source = match self.source {
            Source::Table(Shape::Map(value), _) => Source::Table(*value, None),
            Source::Table(Shape::Struct(_), _) => return None,
            Source::OpenApi(schema) => match &schema["additionalProperties"] {
                value @ Value::Object(_) => Source::OpenApi(value),
                Value::Bool(true) => Source::Untyped,
                _ if schema["x-kubernetes-preserve-unknown-fields"] == true => Source::Untyped,
                _ if schema["properties"].as_object().is_none_or(Map::is_empty) => Source::Untyped,
                _ => return None,
            },
            _ => Source::Untyped,
        };
        Some(self.inner(source))
    }

    pub(super) fn field(self, name: &str) -> Self {
        self.declared(name).or_else(|| self.undeclared()).unwrap_or(self.inner(Source::Untyped))
    }

    pub(super) fn item(self) -> Self {
        self.inner(match self.source {
            Source::Table(Shape::List(item), _) => Source::Table(*item, None),
            Source::OpenApi(schema) => schema.get("items").map_or(Source::Untyped, Source::OpenApi),
            _ => Source::Untyped,
        })
    }

    /// The fields that identify an item of this list. A set has none.
    pub(super) fn keys(self) -> Vec<&'a str> {
        match self.source {
            Source::Table(_, field) => {
                field.and_then(|field| field.list_map_keys).into_iter().flat_map(|keys| keys.split(',')).collect()
            }
            Source::OpenApi(schema) => schema["x-kubernetes-list-map-keys"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .collect(),
            Source::Untyped => Vec::new(),
        }
    }

    /// The step from this list to `item`. A key that the item leaves out counts as its default.
    pub(super) fn step(self, item: &Value) -> String {
        let keys = self.keys();
        if keys.is_empty() {
            return format!("v:{item}");
        }
        let value = |name| item.get(name).cloned().or_else(|| self.item().default_of(name));
        let key: Value = keys.into_iter().filter_map(|name| Some((name, value(name)?))).collect();
        format!("k:{key}")
    }

    fn default_of(self, name: &str) -> Option<Value> {
        match self.source {
            Source::Table(Shape::Struct(of), _) => match (of.short_name(), of.field(name)?) {
                ("ContainerPort" | "ServicePort", Field { name: "protocol", .. }) => Some("TCP".into()),
                ("LocalObjectReference", _) => Some("".into()),
                (_, field) if field.omit_empty || field.pointer => None,
                (_, Field { shape: Shape::String, .. }) => Some("".into()),
                _ => Some(0.into()),
            },
            Source::OpenApi(schema) => schema["properties"][name].get("default").cloned(),
            _ => None,
        }
    }

    fn inner(self, source: Source<'a>) -> Self {
        Self { source, level: self.level + 1 }
    }
}
