use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Node;
use serde_json::Value;

use super::*;
use crate::schema::find;

fn resource<K: k8s_openapi::Resource + JsonSchema>(namespaced: bool) -> Resource {
    let of = find(K::API_VERSION, K::KIND).unwrap();
    Resource { of, plural: K::URL_PATH_SEGMENT, namespaced, describe: describe::<K> }
}

fn apps() -> Value {
    let document = OpenApi::new([resource::<Deployment>(true)]).document("apis/apps/v1").unwrap();
    serde_json::from_slice(&document.json).unwrap()
}

#[test]
fn the_index_has_a_hash_that_follows_the_content() {
    let served = [resource::<Node>(false), resource::<Deployment>(true), resource::<ReplicaSet>(true)];
    let index =
        |resources: &[Resource]| serde_json::from_slice::<Value>(&OpenApi::new(resources.to_vec()).index(&[], &[]));
    let (fewer, more) = (index(&served[..2]).unwrap(), index(&served).unwrap());
    assert_eq!(fewer["paths"]["api/v1"], more["paths"]["api/v1"]);
    assert_ne!(fewer["paths"]["apis/apps/v1"], more["paths"]["apis/apps/v1"]);

    let openapi = OpenApi::new(served);
    let hash = openapi.document("api/v1").unwrap().hash;
    assert_eq!(more["paths"]["api/v1"]["serverRelativeURL"], format!("/openapi/v3/api/v1?hash={hash}"));
    assert!(openapi.document("apis/batch/v1").is_none());
}

#[test]
fn a_kind_has_the_patch_operation_that_kubectl_looks_for() {
    let patch = &apps()["paths"]["/apis/apps/v1/namespaces/{namespace}/deployments/{name}"]["patch"];
    assert_eq!(
        patch["x-kubernetes-group-version-kind"],
        json!({"group": "apps", "version": "v1", "kind": "Deployment"})
    );
    assert!(
        patch["parameters"].as_array().unwrap().iter().any(|p| p["name"] == "fieldValidation" && p["in"] == "query")
    );
    assert!(patch["requestBody"]["content"].get("application/strategic-merge-patch+json").is_some());
}

#[test]
fn schemas_have_merge_keys_and_descriptions() {
    let spec = &apps()["components"]["schemas"]["io.k8s.api.core.v1.PodSpec"];
    let containers = &spec["properties"]["containers"];
    assert_eq!(containers["x-kubernetes-patch-strategy"], "merge");
    assert_eq!(containers["x-kubernetes-patch-merge-key"], "name");
    assert_eq!(spec["required"], json!(["containers"]));
    assert!(spec["description"].is_string() && containers["description"].is_string());
}

#[test]
fn every_reference_resolves() {
    let document = apps();
    let text = document.to_string();
    let references: Vec<_> = text.split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(references.len() > 100);
    for reference in references {
        assert!(document.pointer(reference).is_some_and(Value::is_object), "{reference}");
    }
}
