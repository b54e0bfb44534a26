//! One group version's document. Its paths hold only `patch` operations, where kubectl looks for the kind, for the
//! patch types it may send and for `fieldValidation`.

use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::components::{Components, group_version_kind};
use super::{Resource, prefix};
use crate::patch::{APPLY_MEDIA_TYPE, PatchType};
use crate::schema::{Shape, Type};

pub(super) fn build(resources: &[Resource]) -> Value {
    let mut generator = SchemaGenerator::default();
    for resource in resources {
        (resource.describe)(&mut generator);
    }
    let mut components = Components::new(generator.take_definitions(false));
    let paths =
        resources.iter().map(|it| path(it.of, it.plural, it.namespaced, components.schema(Shape::Struct(it.of))));
    assemble(paths.collect(), components)
}

pub(super) fn assemble(paths: Map<String, Value>, components: Components) -> Value {
    let mut document = json!({
        "openapi": "3.0.0",
        "info": { "title": "Kubernetes", "version": "unversioned" },
        "paths": paths,
    });
    document["components"]["schemas"] = components.into_schemas();
    document
}

/// `object` refers to the schema of the kind.
pub(super) fn path(of: &Type, plural: &str, namespaced: bool, object: Value) -> (String, Value) {
    let parameter =
        |place, name| json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": "string" } });
    let (scope, variables) =
        if namespaced { ("/namespaces/{namespace}", &["namespace", "name"][..]) } else { ("", &["name"][..]) };
    let mut patches: Map<_, _> =
        PatchType::ALL.iter().map(|patch| (patch.media_type().into(), json!({ "schema": {} }))).collect();
    patches.insert(APPLY_MEDIA_TYPE.into(), json!({ "schema": {} }));
    if of.open {
        patches.remove(PatchType::Strategic.media_type());
    }
    let item = json!({
        "parameters": variables.iter().map(|name| parameter("path", *name)).collect::<Value>(),
        "patch": {
            "parameters": (["dryRun", "fieldManager", "fieldValidation", "force"].map(|name| parameter("query", name))),
            "requestBody": { "required": true, "content": patches },
            "responses": { "200": { "description": "OK", "content": { "application/json": { "schema": object } } } },
            "x-kubernetes-action": "patch",
            "x-kubernetes-group-version-kind": group_version_kind(of),
        },
    });
    (format!("/{}{scope}/{plural}/{{name}}", prefix(of)), item)
}
