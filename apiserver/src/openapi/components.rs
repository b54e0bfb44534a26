//! A document's named schemas: structure and merge rules from the field table, descriptions from k8s-openapi.

use serde_json::{Map, Value, json};

use crate::schema::{Field, Shape, Type};

const APIMACHINERY: &str = "io.k8s.apimachinery.pkg";

pub(super) struct Components {
    /// k8s-openapi's schemas, which have upstream's names too.
    described: Map<String, Value>,
    schemas: Map<String, Value>,
}

impl Components {
    pub fn new(described: Map<String, Value>) -> Self {
        Self { described, schemas: Map::new() }
    }

    pub fn into_schemas(self) -> Value {
        Value::Object(self.schemas)
    }

    /// The schema of a shape. Whatever it refers to is added to the components.
    pub fn schema(&mut self, shape: Shape) -> Value {
        let time = || json!({ "type": "string", "format": "date-time" });
        let string_or = |other| json!({ "oneOf": [{ "type": "string" }, { "type": other }] });
        match shape {
            Shape::Bool => json!({ "type": "boolean" }),
            Shape::Int32 => json!({ "type": "integer", "format": "int32" }),
            Shape::Int64 => json!({ "type": "integer", "format": "int64" }),
            Shape::Float64 => json!({ "type": "number", "format": "double" }),
            Shape::Union(of) => self.define(component_name(of), |_| json!({})),
            Shape::String => json!({ "type": "string" }),
            Shape::Bytes => json!({ "type": "string", "format": "byte" }),
            Shape::Any => json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true }),
            Shape::List(item) => json!({ "type": "array", "items": self.schema(*item) }),
            Shape::Map(value) => json!({ "type": "object", "additionalProperties": self.schema(*value) }),
            Shape::Time => self.define(format!("{APIMACHINERY}.apis.meta.v1.Time"), |_| time()),
            Shape::MicroTime => self.define(format!("{APIMACHINERY}.apis.meta.v1.MicroTime"), |_| time()),
            Shape::Quantity => self.define(format!("{APIMACHINERY}.api.resource.Quantity"), |_| string_or("number")),
            Shape::IntOrString => self.define(format!("{APIMACHINERY}.util.intstr.IntOrString"), |_| {
                let mut schema = string_or("integer");
                schema["format"] = "int-or-string".into();
                schema
            }),
            Shape::Struct(of) => self.define(component_name(of), |components| components.object(of)),
        }
    }

    /// A reference to a named schema, which is built if this is the first one.
    pub fn define(&mut self, name: String, build: impl FnOnce(&mut Self) -> Value) -> Value {
        let reference = json!({ "$ref": format!("#/components/schemas/{name}") });
        if !self.schemas.contains_key(&name) {
            // Holds the place, in case the type contains itself.
            self.schemas.insert(name.clone(), Value::Null);
            let mut schema = build(self);
            copy_descriptions(&self.described.remove(&name).unwrap_or_default(), &mut schema);
            self.schemas.insert(name, schema);
        }
        reference
    }

    fn object(&mut self, of: &Type) -> Value {
        let mut schema = json!({ "type": "object" });
        for field in of.fields() {
            schema["properties"][field.name] = self.property(field);
        }
        let required: Vec<_> = of.fields().iter().filter(|field| field.required).map(|field| field.name).collect();
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        if of.atomic {
            schema["x-kubernetes-map-type"] = "atomic".into();
        }
        if of.api_version.is_some() {
            schema["x-kubernetes-group-version-kind"] = json!([group_version_kind(of)]);
        }
        schema
    }

    fn property(&mut self, field: &Field) -> Value {
        let mut schema = self.schema(field.shape);
        // OpenAPI 3.0 ignores whatever stands beside a reference.
        if schema.get("$ref").is_some() {
            schema = json!({ "allOf": [schema] });
        }
        let extensions = [
            ("x-kubernetes-list-type", field.list_type.map(Value::from)),
            ("x-kubernetes-list-map-keys", field.list_map_keys.map(|keys| keys.split(',').collect())),
            ("x-kubernetes-map-type", field.map_type.map(Value::from)),
            ("x-kubernetes-patch-strategy", field.patch_strategy.map(Value::from)),
            ("x-kubernetes-patch-merge-key", field.patch_merge_key.map(Value::from)),
        ];
        for (name, value) in extensions {
            if let Some(value) = value {
                schema[name] = value;
            }
        }
        schema
    }
}

fn copy_descriptions(described: &Value, schema: &mut Value) {
    if let Some(description) = described.get("description") {
        schema["description"] = description.clone();
    }
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        copy_descriptions(&described["properties"][name], property);
    }
}

fn component_name(of: &Type) -> String {
    match of.name.split('.').next() {
        Some("meta") => format!("{APIMACHINERY}.apis.{}", of.name),
        Some("apiextensions") => format!("io.k8s.apiextensions-apiserver.pkg.apis.{}", of.name),
        Some("apiregistration") => format!("io.k8s.kube-aggregator.pkg.apis.{}", of.name),
        _ => format!("io.k8s.api.{}", of.name),
    }
}

pub(super) fn group_version_kind(of: &Type) -> Value {
    let api_version = of.api_version.unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({ "group": group, "version": version, "kind": of.short_name() })
}
