//! Objects of a custom resource with one version.

use super::*;
use crate::kinds::tests::yaml;

pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const DEFINITION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";
pub const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";
pub const WIDGET: &str = "/apis/example.com/v1/namespaces/default/widgets/a";

pub fn definition() -> Value {
    yaml(
        "metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget, listKind: Widgets, shortNames: [wd], categories: [toys]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
    selectableFields: [{jsonPath: .spec.color}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer, maximum: 10, default: 1, description: How large it is.}
              color: {type: string}
          status:
            type: object
            default: {size: 0}
            properties: {size: {type: integer}, selector: {type: string}}",
    )
}

pub fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

pub async fn start() -> Api {
    let api = Api::start().await;
    api.post(DEFINITIONS, definition()).await.ok();
    api
}

#[tokio::test]
async fn an_object_is_pruned_defaulted_and_validated() {
    let api = start().await;
    let sent = widget("a", json!({"typo": 1}));
    api.post(&format!("{WIDGETS}?fieldValidation=Strict"), sent.clone())
        .await
        .refused(400, r#"unknown field "spec.typo""#);
    let reply = api.post(WIDGETS, sent).await;
    assert!(reply.headers["warning"].to_str().unwrap().contains("spec.typo"));
    let created = reply.ok();
    assert_eq!((&created["spec"], &created["status"]), (&json!({"size": 1}), &json!({"size": 0})));

    api.merge(WIDGET, json!({"spec": {"size": 11}}))
        .await
        .refused(422, r#"Widget.example.com "a" is invalid: spec.size"#);
    api.put(WIDGET, widget("a", json!({}))).await.refused(422, "must be specified for an update");
    api.post(WIDGETS, named("b")).await.refused(400, "'Kind' is missing");
    for (method, url, media_type) in [
        ("PATCH", WIDGET, "application/strategic-merge-patch+json"),
        ("POST", WIDGETS, "application/vnd.kubernetes.protobuf"),
    ] {
        api.send(admin(method, url).header("content-type", media_type), "{}").await.refused(415, "unknown format");
    }
    let list = api.get(WIDGETS).await.ok();
    assert_eq!((&list["kind"], &list["items"]), (&json!("Widgets"), &json!([created])));
}

#[tokio::test]
async fn status_and_scale_each_write_their_own_part() {
    let api = start().await;
    api.post(WIDGETS, widget("a", json!({}))).await.ok();
    let both =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"size": 2}, "status": {"size": 3, "selector": "a=b"}});
    let parts = |it: Value| {
        json!([it["metadata"]["generation"], it["metadata"]["labels"]["a"], it["spec"]["size"], it["status"]["size"]])
    };
    assert_eq!(parts(api.merge(&format!("{WIDGET}/status"), both).await.ok()), json!([1, null, 1, 3]));
    assert_eq!(
        parts(api.merge(WIDGET, json!({"spec": {"size": 2}, "status": null})).await.ok()),
        json!([2, null, 2, 3])
    );

    let scale = format!("{WIDGET}/scale");
    api.merge(&scale, json!({"spec": {"replicas": 11}})).await.refused(422, "spec.size");
    api.merge(&scale, json!({"spec": {"replicas": 4}})).await.ok();
    let scale = api.get(&scale).await.ok();
    assert_eq!(json!([scale["spec"], scale["status"]]), json!([{"replicas": 4}, {"replicas": 3, "selector": "a=b"}]));
    let table =
        api.send(admin("GET", WIDGETS).header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1"), "").await;
    assert_eq!(table.ok()["rows"][0]["cells"], json!(["a", 4]));
}

#[tokio::test]
async fn selectable_fields_filter_pages_and_watches() {
    let api = start().await;
    for (name, color) in [("a", "blue"), ("b", "red"), ("c", "blue"), ("d", "red"), ("e", "red")] {
        api.post(WIDGETS, widget(name, json!({"color": color}))).await.ok();
    }
    let red = format!("{WIDGETS}?fieldSelector=spec.color=red");
    let first = api.get(&format!("{red}&limit=2")).await.ok();
    let second =
        api.get(&format!("{red}&limit=2&continue={}", first["metadata"]["continue"].as_str().unwrap())).await.ok();
    assert_eq!((names(&first), names(&second)), (vec!["b", "d"], vec!["e"]));
    api.get(&format!("{WIDGETS}?fieldSelector=spec.size=1")).await.refused(400, "field label not supported: spec.size");

    let mut events = api.watch(&format!("{red}&watch=1&resourceVersion={}", version(&first))).await;
    for patch in [json!({"size": 2}), json!({"color": "red"}), json!({"size": 3})] {
        api.merge(WIDGET, json!({"spec": patch})).await.ok();
    }
    let last = api.merge(WIDGET, json!({"spec": {"color": "blue"}})).await.ok();
    assert_eq!(events.expect("ADDED").await["spec"]["size"], 2);
    events.expect("MODIFIED").await;
    let left = events.expect("DELETED").await;
    assert_eq!((&left["spec"]["color"], version(&left)), (&json!("red"), version(&last)));
}

#[tokio::test]
async fn a_quota_counts_custom_objects() {
    let api = start().await;
    let quota = json!({"metadata": {"name": "a"}, "spec": {"hard": {"count/widgets.example.com": "1"}}});
    api.post("/api/v1/namespaces/default/resourcequotas", quota).await.ok();
    api.post(WIDGETS, widget("a", json!({}))).await.ok();
    api.post(WIDGETS, widget("b", json!({}))).await.refused(403, "exceeded quota");
}
