//! The life of a CustomResourceDefinition.

use super::custom::{DEFINITION, DEFINITIONS, WIDGET, WIDGETS, definition, start, widget};
use super::*;

fn reasons(definition: &Value) -> Vec<&str> {
    definition["status"]["conditions"].as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap()).collect()
}

/// Deletes the definition at `url`, and waits for it to go.
async fn remove(api: &Api, url: &str) {
    let marked = api.delete(url, json!({})).await.ok();
    let mut events = api.watch(&format!("{DEFINITIONS}?watch=1&resourceVersion={}", version(&marked))).await;
    while events.next().await.unwrap().0 != "DELETED" {}
}

#[tokio::test]
async fn a_definition_is_discovered_and_described_at_once() {
    let api = start().await;
    assert_eq!(reasons(&api.get(DEFINITION).await.ok()), ["NoConflicts", "InitialNamesAccepted"]);
    assert!(api.get("/apis").await.text.contains("example.com/v1"));
    let resources = &api.get("/apis/example.com/v1").await.ok()["resources"];
    assert_eq!(
        json!([resources[0]["shortNames"], resources[0]["categories"], resources[2]["kind"]]),
        json!([["wd"], ["toys"], "Scale"])
    );

    let url = async || api.get("/openapi/v3").await.ok()["paths"]["apis/example.com/v1"]["serverRelativeURL"].take();
    let before = url().await;
    let document = api.get(before.as_str().unwrap()).await;
    assert!(!document.text.contains("strategic-merge"));
    let fields = &document.ok()["components"]["schemas"]["com.example.v1.Widget"]["properties"];
    assert_eq!(fields["spec"]["properties"]["size"]["description"], "How large it is.");
    api.merge(DEFINITION, json!({"spec": {"names": {"shortNames": ["w"]}}})).await.ok();
    assert_ne!(url().await, before);
}

#[tokio::test]
async fn a_name_that_is_taken_is_granted_once_it_is_free() {
    let (api, mut rival) = (start().await, definition());
    json_patch::merge(
        &mut rival,
        &json!({"metadata": {"name": "gadgets.example.com"}, "spec": {"names": {"plural": "gadgets"}}}),
    );
    api.post(DEFINITIONS, rival).await.ok();
    let (url, gadgets) = (format!("{DEFINITIONS}/gadgets.example.com"), "/apis/example.com/v1/gadgets");
    assert_eq!(reasons(&api.get(&url).await.ok()), ["ListKindConflict", "NotAccepted"]);
    api.get(gadgets).await.refused(404, "could not find");

    let mut events = api.watch(&format!("{DEFINITIONS}?watch=1&fieldSelector=metadata.name=gadgets.example.com")).await;
    events.expect("ADDED").await;
    remove(&api, DEFINITION).await;
    assert_eq!(reasons(&events.expect("MODIFIED").await), ["NoConflicts", "InitialNamesAccepted"]);
    api.get(gadgets).await.ok();
}

#[tokio::test]
async fn a_change_ends_watches_and_shows_in_stored_objects_even_after_a_restart() {
    let (api, mut labelled) = (start().await, widget("a", json!({"size": 9})));
    labelled["metadata"]["labels"] = json!({"a": "b"});
    let created = api.post(WIDGETS, labelled).await.ok();
    let mut events = api.watch(&format!("{WIDGETS}?watch=1&resourceVersion={}", version(&created))).await;
    let mut changed = api.get(DEFINITION).await.ok();
    let fields = &mut changed["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    (fields["color"]["default"], fields["size"]["maximum"]) = (json!("red"), json!(5));
    api.put(DEFINITION, changed).await.ok();
    assert!(events.next().await.is_none());
    drop(events);

    let api = api.restart().await;
    let found = api.get(&format!("{WIDGETS}?fieldSelector=spec.color=red&labelSelector=a=b")).await.ok();
    assert_eq!((names(&found), version(&found["items"][0])), (vec!["a"], version(&created)));
    api.merge(WIDGET, json!({"spec": {"color": "blue"}})).await.ok();
    api.merge(WIDGET, json!({"spec": {"size": 8}})).await.refused(422, "less than or equal to 5");
}

#[tokio::test]
async fn a_deleted_definition_waits_for_its_objects_to_go() {
    let (api, mut held) = (start().await, widget("a", json!({})));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    api.post(WIDGETS, held).await.ok();
    let mut events = api.watch(&format!("{WIDGETS}?watch=1")).await;
    events.expect("ADDED").await;

    let marked = api.delete(DEFINITION, json!({})).await.ok();
    assert_eq!(marked["metadata"]["finalizers"], json!(["customresourcecleanup.apiextensions.k8s.io"]));
    assert!(events.expect("MODIFIED").await["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(reasons(&api.get(DEFINITION).await.ok())[2], "InstanceDeletionInProgress");
    api.post(WIDGETS, widget("b", json!({}))).await.refused(403, "definition is terminating");

    api.merge(WIDGET, json!({"metadata": {"finalizers": null}})).await.ok();
    events.expect("DELETED").await;
    assert!(events.next().await.is_none());
    api.get(DEFINITION).await.refused(404, "not found");
    api.get("/apis/example.com/v1").await.refused(404, "could not find");
}

#[tokio::test]
async fn a_definition_cannot_take_over_a_built_in_resource() {
    const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    let (api, mut impostor) = (Api::start().await, definition());
    api.post(LEASES, named("a")).await.ok();
    let metadata =
        json!({"name": "leases.coordination.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}});
    let spec = json!({"group": "coordination.k8s.io", "names": {"plural": "leases"}});
    json_patch::merge(&mut impostor, &json!({"metadata": metadata, "spec": spec}));
    impostor["spec"]["versions"][0]["name"] = json!("v9");
    api.post(DEFINITIONS, impostor).await.ok();
    api.get(&LEASES.replace("v1", "v9")).await.refused(404, "could not find");
    remove(&api, &format!("{DEFINITIONS}/leases.coordination.k8s.io")).await;
    assert_eq!(names(&api.get(LEASES).await.ok()), ["a"]);
}
