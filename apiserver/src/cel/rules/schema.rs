//! A schema as rules see it: the type of each field, how large it can be, and the values that it turns JSON into.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Rule;
use crate::cel::library::time;
use crate::cel::{Type, Value};

/// What has no bound in the schema is bounded by the size of a request.
pub const REQUEST_BYTES: u64 = 3 << 20;
const RULES: &str = "x-kubernetes-validations";

pub struct Node {
    /// The schema's `type`.
    pub type_name: String,
    /// `None` for what has no type, which rules cannot reach.
    pub cel_type: Option<Type>,
    /// The length of its shortest JSON.
    pub min_bytes: u64,
    /// `maxItems` or `maxProperties`.
    pub max_elements: Option<u64>,
    pub properties: BTreeMap<String, Node>,
    /// The items of a list, or the values of a map.
    pub elements: Option<Box<Node>>,
    /// The fields that identify an item, in a list of type `map`.
    pub keys: Vec<String>,
    is_unordered: bool,
    pub rules: Vec<Rule>,
    pub leads_to_rules: bool,
}

fn properties(schema: &Json) -> impl Iterator<Item = (&String, &Json)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn elements(schema: &Json) -> Option<&Json> {
    [&schema["items"], &schema["additionalProperties"]].into_iter().find(|schema| schema.is_object())
}

fn texts(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Json::as_str)
}

pub fn has_rules(schema: &Json) -> bool {
    schema[RULES].get(0).is_some() || properties(schema).map(|(_, it)| it).chain(elements(schema)).any(has_rules)
}

impl Node {
    pub fn root(schema: &Json) -> Self {
        Self::new(schema, true)
    }

    fn new(schema: &Json, is_resource: bool) -> Self {
        let child = |schema: &Json| Self::new(schema, schema["x-kubernetes-embedded-resource"] == true);
        let mut node = Self {
            type_name: schema["type"].as_str().unwrap_or_default().to_owned(),
            cel_type: None,
            min_bytes: 1,
            max_elements: schema["maxItems"].as_u64().or(schema["maxProperties"].as_u64()),
            properties: properties(schema).map(|(name, schema)| (name.clone(), child(schema))).collect(),
            elements: elements(schema).map(|schema| Box::new(child(schema))),
            keys: texts(&schema["x-kubernetes-list-map-keys"]).map(str::to_owned).collect(),
            is_unordered: matches!(schema["x-kubernetes-list-type"].as_str(), Some("set" | "map")),
            rules: Vec::new(),
            leads_to_rules: false,
        };
        if let Some((cel_type, min_bytes)) = node.describe(schema, is_resource) {
            (node.cel_type, node.min_bytes) = (Some(cel_type), min_bytes);
        }
        let own = node.cel_type.clone().unwrap_or_else(Type::dynamic);
        let sources = Vec::deserialize(&schema[RULES]).unwrap_or_default();
        node.rules = sources.into_iter().map(|source| Rule::new(source, &own, schema)).collect();
        node.leads_to_rules = !node.rules.is_empty()
            || node.properties.values().chain(node.elements.as_deref()).any(|child| child.leads_to_rules);
        node
    }

    /// Its type and its `min_bytes`.
    fn describe(&self, schema: &Json, is_resource: bool) -> Option<(Type, u64)> {
        let (room, max_length) = (REQUEST_BYTES - 2, schema["maxLength"].as_u64());
        // A character takes up to four bytes.
        let max_bytes = max_length.map(|length| length.saturating_mul(4));
        if schema["x-kubernetes-int-or-string"] == true {
            return Some((Type::dynamic().sized(max_bytes.unwrap_or(room)), 1));
        }
        let count = |each: u64| self.max_elements.unwrap_or(room / each);
        Some(match (self.type_name.as_str(), schema["format"].as_str().unwrap_or_default(), &self.elements) {
            ("array", _, Some(item)) => (Type::list(item.cel_type.clone()?).sized(count(item.min_bytes + 1)), 2),
            ("object", _, Some(value)) => {
                (Type::map(Type::named("string"), value.cel_type.clone()?).sized(count(value.min_bytes + 6)), 2)
            }
            ("object", ..) => self.describe_object(schema, is_resource),
            ("string", "byte", _) => (Type::named("bytes").sized(max_length.unwrap_or(room)), 2),
            ("string", "duration", _) => (Type::named("duration").sized(32), 3),
            ("string", "date", _) => (Type::named("timestamp").sized(12), 12),
            ("string", "date-time", _) => (Type::named("timestamp").sized(32), 21),
            ("string", ..) => {
                let longest = texts(&schema["enum"]).map(|choice| choice.len() as u64).max();
                (Type::named("string").sized(max_bytes.or(longest).unwrap_or(room)), 2)
            }
            ("boolean", ..) => (Type::named("bool"), 4),
            ("integer", ..) => (Type::named("int"), 1),
            ("number", ..) => (Type::named("double"), 1),
            _ => return None,
        })
    }

    fn describe_object(&self, schema: &Json, is_resource: bool) -> (Type, u64) {
        let typed = self.properties.iter().filter_map(|(name, it)| Some((name.clone(), it.cel_type.clone()?)));
        let mut fields: BTreeMap<_, _> = typed.collect();
        if is_resource {
            let text = || Type::named("string").sized(REQUEST_BYTES - 2);
            let declared = |name: &str| fields.get("metadata").and_then(|metadata| metadata.field(name));
            let names = ["name", "generateName"].map(|name| (name.into(), declared(name).unwrap_or_else(text)));
            fields.insert("metadata".into(), Type::object("object", names));
            for name in ["apiVersion", "kind"] {
                fields.entry(name.into()).or_insert_with(text);
            }
        }
        let sent = texts(&schema["required"]).filter(|name| schema["properties"][name].get("default").is_none());
        let bytes = sent.filter_map(|name| Some(self.properties.get(name)?.min_bytes + name.len() as u64 + 4));
        (Type::object("object", fields), (2 + bytes.sum::<u64>()).min(REQUEST_BYTES))
    }

    /// What an item of this list shares with its former self.
    pub fn identity(&self, item: &Json) -> Option<String> {
        (!self.keys.is_empty()).then(|| json!(Vec::from_iter(self.keys.iter().map(|key| &item[key]))).to_string())
    }

    pub fn convert(&self, json: &Json) -> Value {
        let converted = match (self.cel_type.as_ref().map_or("", |it| it.name), json, &self.elements) {
            ("list", Json::Array(items), Some(item)) => {
                let items = items.iter().map(|json| item.convert(json)).collect();
                let keys = self.keys.iter().map(|key| key.as_str().into()).collect();
                Some(if self.is_unordered { Value::unordered(items, keys) } else { Value::list(items) })
            }
            ("map", Json::Object(entries), Some(value)) => {
                Some(Value::record("map", entries.iter().map(|(key, json)| (key.as_str(), value.convert(json)))))
            }
            ("object", Json::Object(fields), _) => {
                // A field that is null is absent.
                let fields = fields.iter().filter(|(_, json)| !json.is_null()).map(|(name, json)| {
                    (name.as_str(), self.properties.get(name).map_or_else(|| json.into(), |it| it.convert(json)))
                });
                Some(Value::record("object", fields))
            }
            ("double", Json::Number(number), _) => number.as_f64().map(Value::Double),
            ("int", Json::Number(number), _) if number.is_f64() => number.as_f64().map(|it| Value::Int(it as i64)),
            ("bytes", Json::String(text), _) => BASE64_STANDARD.decode(text).ok().map(|it| Value::Bytes(it.into())),
            ("duration", Json::String(text), _) => time::schema_duration(text).ok(),
            ("timestamp", Json::String(text), _) => {
                time::timestamp(text).or_else(|_| time::timestamp(&format!("{text}T00:00:00Z"))).ok()
            }
            _ => None,
        };
        converted.unwrap_or_else(|| json.into())
    }
}
