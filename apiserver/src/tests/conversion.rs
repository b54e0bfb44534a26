//! Custom resources with several versions.

use super::custom::{DEFINITION, DEFINITIONS, WIDGET, WIDGETS, definition, widget};
use super::remote::Mock;
use super::*;
use crate::store::Key;

/// In `v2`, `spec.color` is `spec.hue`.
async fn start(conversion: Value) -> Api {
    let (api, mut definition) = (Api::start().await, definition());
    let mut second: Value = definition["spec"]["versions"][0].to_string().replace("color", "hue").parse().unwrap();
    (second["name"], second["storage"]) = (json!("v2"), json!(false));
    definition["spec"]["versions"][0]["deprecated"] = json!(true);
    definition["spec"]["versions"].as_array_mut().unwrap().push(second);
    definition["spec"]["conversion"] = conversion;
    api.post(DEFINITIONS, definition).await.ok();
    api
}

fn by_webhook(mock: &Mock, path: &str) -> Value {
    json!({"strategy": "Webhook", "webhook": {"clientConfig": mock.at(path), "conversionReviewVersions": ["v1"]}})
}

fn convert(path: &str, request: &Value) -> Value {
    let (from, to) = if request["desiredAPIVersion"] == "example.com/v2" { ("color", "hue") } else { ("hue", "color") };
    let mut objects = request["objects"].clone();
    for object in objects.as_array_mut().unwrap() {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
        object["spec"][to] = object["spec"][from].take();
        object["metadata"][if path == "/rename" { "name" } else { "generateName" }] = json!("other");
    }
    let result =
        if path == "/fail" { json!({"status": "Failure", "message": "no"}) } else { json!({"status": "Success"}) };
    json!({"result": result, "convertedObjects": objects})
}

fn v2(url: &str) -> String {
    url.replace("/v1/", "/v2/")
}

fn stored(api: &Api) -> Value {
    api.server.read(&Key::new("widgets.example.com", "default", "a")).unwrap()
}

#[tokio::test]
async fn without_a_webhook_only_the_version_changes_and_a_rewrite_migrates() {
    let api = start(json!({"strategy": "None"})).await;
    assert_eq!(api.get("/apis/example.com").await.ok()["preferredVersion"]["version"], "v2");
    let created = api.post(WIDGETS, widget("a", json!({"color": "red"}))).await;
    assert!(
        created.headers["warning"].to_str().unwrap().contains("v1 Widget is deprecated; use example.com/v2 Widget")
    );
    let seen = api.get(&v2(WIDGET)).await.ok();
    assert_eq!((&seen["apiVersion"], &seen["spec"]), (&json!("example.com/v2"), &json!({"size": 1})));

    let mut moved = api.get(DEFINITION).await.ok();
    (moved["spec"]["versions"][0]["storage"], moved["spec"]["versions"][1]["storage"]) = (json!(false), json!(true));
    assert_eq!(api.put(DEFINITION, moved).await.ok()["status"]["storedVersions"], json!(["v1", "v2"]));
    assert_eq!(stored(&api)["apiVersion"], "example.com/v1");
    assert_eq!(api.put(&v2(WIDGET), seen).await.ok()["metadata"]["generation"], 1);
    assert_eq!(stored(&api)["apiVersion"], "example.com/v2");
}

#[tokio::test]
async fn a_webhook_converts_what_is_written_read_listed_and_watched() {
    let (mock, requests) = Mock::reviewing(convert).await;
    let api = start(by_webhook(&mock, "/")).await;
    for name in ["a", "b"] {
        api.post(WIDGETS, widget(name, json!({"color": "red"}))).await.ok();
    }
    assert!(requests.lock().is_empty());
    let list = api.get(&format!("{}?fieldSelector=spec.hue=red", v2(WIDGETS))).await.ok();
    assert_eq!((names(&list), requests.lock().len()), (vec!["a", "b"], 1));

    let mut events = api.watch(&format!("{}?watch=1&resourceVersion={}", v2(WIDGETS), version(&list))).await;
    let patched = api.merge(&v2(WIDGET), json!({"spec": {"hue": "blue"}})).await.ok();
    assert_eq!(
        (&patched["spec"], &patched["metadata"]["generateName"]),
        (&json!({"size": 1, "hue": "blue"}), &Value::Null)
    );
    assert_eq!(stored(&api)["spec"], json!({"size": 1, "color": "blue"}));
    assert_eq!(events.expect("MODIFIED").await, patched);
    assert!(!json!(*requests.lock()).to_string().contains(r#""fieldsV1":""#));

    for (path, why) in [("/fail", "Kind=Widget failed: no"), ("/rename", "must have the same name")] {
        api.merge(DEFINITION, json!({"spec": {"conversion": by_webhook(&mock, path)}})).await.ok();
        api.get(&v2(WIDGET)).await.refused(500, why);
        api.get(WIDGET).await.ok();
    }
}

#[tokio::test]
async fn a_deleted_definition_says_why_its_objects_stay() {
    let (mock, _) = Mock::reviewing(convert).await;
    let api = start(by_webhook(&mock, "/fail")).await;
    api.post(WIDGETS, widget("a", json!({}))).await.ok();
    let mut moved = api.get(DEFINITION).await.ok();
    (moved["spec"]["versions"][0]["storage"], moved["spec"]["versions"][1]["storage"]) = (json!(false), json!(true));
    api.put(DEFINITION, moved).await.ok();

    let marked = api.delete(DEFINITION, json!({})).await.ok();
    let mut events = api.watch(&format!("{DEFINITIONS}?watch=1&resourceVersion={}", version(&marked))).await;
    let condition = loop {
        let condition = events.expect("MODIFIED").await["status"]["conditions"][2].take();
        if condition["reason"] == "InstanceDeletionFailed" {
            break condition;
        }
    };
    assert!(condition["message"].as_str().unwrap().ends_with("Kind=Widget failed: no"), "{condition}");
    api.merge(DEFINITION, json!({"spec": {"conversion": by_webhook(&mock, "/")}})).await.ok();
    while events.next().await.unwrap().0 != "DELETED" {}
}
