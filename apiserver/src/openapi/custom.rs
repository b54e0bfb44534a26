//! The documents of custom resources. They are built for each request, since clients keep them by their hash.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::components::Components;
use super::{Document, describe, document, hash};
use crate::custom::schema::EMBEDDED;
use crate::registry::{Registry, Resource};

/// Changes whenever the document of these resources would, and needs no schema to be read.
pub(super) fn fingerprint(resources: &[Arc<Resource>]) -> String {
    let states = resources.iter().filter_map(|resource| {
        let family = &resource.custom.as_ref()?.family;
        Some(json!([family.uid, family.generation, resource.api_version, resource.kind.kind]))
    });
    hash(json!([coracle_api::KUBERNETES_VERSION, states.collect::<Value>()]).to_string().as_bytes())
}

/// `path` is what follows `/openapi/v3/`.
pub fn document(registry: &Registry, path: &[&str]) -> Option<Document> {
    let ["apis", group, version] = *path else { return None };
    let mut resources = registry.group(group);
    resources.retain(|resource| resource.custom.is_some() && resource.kind.version == version);

    let mut generator = SchemaGenerator::default();
    describe::<ObjectMeta>(&mut generator);
    let mut components = Components::new(generator.take_definitions(false));
    let metadata = components.schema(resources.first()?.schema.field("metadata")?.shape);

    let mut paths = Map::new();
    for resource in &resources {
        let (kind, mut schema) = (&resource.kind, resource.custom.as_ref()?.version.read_schema());
        add_resource_fields(&mut schema, &metadata);
        mark_embedded(&mut schema, &metadata);
        schema["x-kubernetes-group-version-kind"] = json!([super::components::group_version_kind(resource.schema)]);
        let package = Vec::from_iter(kind.group.rsplit('.')).join(".");
        let object = components.define(format!("{package}.{}.{}", kind.version, kind.kind), |_| schema);
        paths.extend([document::path(resource.schema, &kind.plural, kind.namespaced, object)]);
    }
    Some(Document { json: document::assemble(paths, components).to_string().into(), hash: fingerprint(&resources) })
}

fn add_resource_fields(schema: &mut Value, metadata: &Value) {
    let properties = &mut schema["properties"];
    properties["apiVersion"] =
        json!({"type": "string", "description": "The group and version of the object's schema."});
    properties["kind"] = json!({"type": "string", "description": "The kind of the object."});
    properties["metadata"] = json!({"allOf": [metadata], "description": "The metadata that every object has."});
}

fn mark_embedded(schema: &mut Value, metadata: &Value) {
    if schema[EMBEDDED] == true {
        add_resource_fields(schema, metadata);
    }
    for (keyword, part) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), part) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|it| mark_embedded(it, metadata)),
            ("items" | "additionalProperties", part) => mark_embedded(part, metadata),
            _ => {}
        }
    }
}
