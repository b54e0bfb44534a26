//! What expressions compute with. Copies are cheap, and a list or a map knows what it would take to walk it.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::*;
use coracle_api::quantity::Quantity;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value as Json;

use super::library::Foreign;

/// The weight of a value apart from its text or its items.
const BASE_WEIGHT: u64 = 4;
const MAX_MESSAGE_BYTES: usize = 5 << 10;

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Arc<str>),
    Bytes(Arc<[u8]>),
    Duration(SignedDuration),
    Timestamp(Timestamp),
    List(Arc<List>),
    Map(Arc<Map>),
    Optional(Option<Arc<Value>>),
    Type(&'static str),
    Quantity(Arc<Quantity>),
    Foreign(Arc<Foreign>),
}

#[derive(Debug)]
pub struct List {
    pub items: Vec<Value>,
    /// The same items, if their order has no meaning.
    sorted: Option<Vec<Value>>,
    /// The fields that identify an item of such a list. In a set, that is the whole item.
    keys: Vec<Value>,
    extent: Extent,
}

/// A map, or an object with fields.
#[derive(Debug)]
pub struct Map {
    pub type_name: &'static str,
    pub entries: BTreeMap<Value, Value>,
    extent: Extent,
}

/// Parts are shared, so a value can be far larger than the memory it takes. This counts a part each time it occurs.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Roughly, bytes.
    pub weight: u64,
    pub depth: usize,
}

impl Extent {
    fn around<'a>(parts: impl IntoIterator<Item = &'a Value>) -> Self {
        parts.into_iter().map(Value::extent).fold(Self { weight: BASE_WEIGHT, depth: 1 }, |all, part| Self {
            weight: all.weight.saturating_add(part.weight),
            depth: all.depth.max(part.depth + 1),
        })
    }
}

impl Value {
    pub fn list(items: Vec<Self>) -> Self {
        Self::List(Arc::new(List { extent: Extent::around(&items), items, sorted: None, keys: Vec::new() }))
    }

    /// A list that equals any other with the same items.
    pub fn unordered(items: Vec<Self>, keys: Vec<Self>) -> Self {
        Self::List(Arc::new(List { extent: Extent::around(&items), sorted: Some(sorted(&items)), items, keys }))
    }

    pub fn map(type_name: &'static str, entries: BTreeMap<Self, Self>) -> Self {
        let extent = Extent::around(entries.keys().chain(entries.values()));
        Self::Map(Arc::new(Map { type_name, entries, extent }))
    }

    pub fn record<'a>(type_name: &'static str, fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::map(type_name, fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Arc::new))
    }

    pub fn extent(&self) -> Extent {
        let flat = |bytes: usize| Extent { weight: BASE_WEIGHT + bytes as u64, depth: 0 };
        match self {
            Self::String(text) => flat(text.len()),
            Self::Bytes(bytes) => flat(bytes.len()),
            Self::Foreign(foreign) => flat(foreign.identity.len()),
            Self::List(list) => list.extent,
            Self::Map(map) => map.extent,
            Self::Optional(inner) => Extent::around(inner.as_deref()),
            _ => flat(0),
        }
    }

    pub fn weight(&self) -> u64 {
        self.extent().weight
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::List(_) => "list",
            Self::Map(map) => map.type_name,
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Foreign(foreign) => foreign.type_name,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(list) = self { Some(&list.items) } else { None }
    }

    pub fn field(&self, name: &str) -> Option<Self> {
        if let Self::Map(map) = self { map.entries.get(&Self::from(name)).cloned() } else { None }
    }

    /// The result of a `messageExpression`, if it is fit to be shown.
    pub fn into_message(self) -> Option<String> {
        let text = self.as_str()?.trim();
        (!text.is_empty() && text.len() <= MAX_MESSAGE_BYTES && !text.contains('\n')).then(|| text.to_owned())
    }

    /// `None` if a part of it has no JSON. The caller pays for its weight.
    pub fn to_json(&self) -> Option<Json> {
        Some(match self {
            Self::Null => Json::Null,
            Self::Bool(it) => (*it).into(),
            Self::Int(it) => (*it).into(),
            Self::Uint(it) => (*it).into(),
            Self::Double(it) => (*it).into(),
            Self::String(text) => (**text).into(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            Self::Timestamp(time) => time.to_string().into(),
            Self::List(list) => Json::Array(list.items.iter().map(Self::to_json).collect::<Option<_>>()?),
            Self::Map(map) => {
                let entries = map.entries.iter().map(|(key, value)| Some((key.as_str()?.into(), value.to_json()?)));
                Json::Object(entries.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// The language's `==`. It differs from [`Ord`] for NaN, and where only one of two lists is unordered.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Double(a), Self::Double(b)) => a == b,
            (Self::List(a), Self::List(b)) if self.must_sort(other) => a.canonical() == sorted(&b.items),
            _ => self == other,
        }
    }

    /// Whether [`Self::equals`] has to sort `other`.
    pub fn must_sort(&self, other: &Self) -> bool {
        matches!((self, other), (Self::List(a), Self::List(b)) if a.sorted.is_some() && b.sorted.is_none())
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Uint(_) | Self::Double(_))
    }

    /// The nearest double, and the exact integer that breaks a tie between those.
    fn magnitude(&self) -> Option<(f64, i128)> {
        match *self {
            Self::Int(it) => Some((it as f64, it.into())),
            Self::Uint(it) => Some((it as f64, it.into())),
            // The addition turns -0 into 0.
            Self::Double(it) => Some((it + 0.0, it as i128)),
            _ => None,
        }
    }
}

fn sorted(items: &[Value]) -> Vec<Value> {
    let mut items = items.to_vec();
    items.sort();
    items
}

impl List {
    pub fn is_unordered(&self) -> bool {
        self.sorted.is_some()
    }

    /// The `+` of an unordered list: an item of `other` takes the place of its namesake, or else comes last.
    pub fn union(&self, other: &Self) -> Value {
        let identity = |item: &Value| match item {
            Value::Map(map) if !self.keys.is_empty() => {
                Value::list(self.keys.iter().map(|key| map.entries.get(key).cloned().unwrap_or(Value::Null)).collect())
            }
            _ => item.clone(),
        };
        let (mut items, mut places) = (Vec::new(), BTreeMap::new());
        for item in self.items.iter().chain(&other.items) {
            let place = *places.entry(identity(item)).or_insert(items.len());
            match items.get_mut(place) {
                Some(namesake) => *namesake = item.clone(),
                None => items.push(item.clone()),
            }
        }
        Value::unordered(items, self.keys.clone())
    }

    fn canonical(&self) -> &[Value] {
        self.sorted.as_deref().unwrap_or(&self.items)
    }
}

/// A total order, in which numbers of different types mingle. It takes no longer than the lighter value weighs.
impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::String(a), Self::String(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Duration(a), Self::Duration(b)) => a.cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.canonical().cmp(b.canonical()),
            (Self::Map(a), Self::Map(b)) => a.entries.cmp(&b.entries),
            (Self::Optional(a), Self::Optional(b)) => a.cmp(b),
            (Self::Type(a), Self::Type(b)) => a.cmp(b),
            (Self::Quantity(a), Self::Quantity(b)) => a.cmp(b),
            (Self::Foreign(a), Self::Foreign(b)) => (a.type_name, &a.identity).cmp(&(b.type_name, &b.identity)),
            _ => match (self.magnitude(), other.magnitude()) {
                (Some(a), Some(b)) => a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)),
                _ => {
                    let family = |value: &Self| match value {
                        Self::Map(_) => "map",
                        _ if value.is_number() => "int",
                        _ => value.type_name(),
                    };
                    family(self).cmp(family(other))
                }
            },
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(it) => Self::Bool(*it),
            Json::Number(it) => it.as_i64().map_or_else(|| Self::Double(it.as_f64().unwrap_or_default()), Self::Int),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::list(items.iter().map(Self::from).collect()),
            Json::Object(fields) => Self::record("map", fields.iter().map(|(name, it)| (name.as_str(), it.into()))),
        }
    }
}
