use serde_json::{Value, json};

use super::{Api, POD, PODS, names};

const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";

fn class(name: &str, value: i32, is_default: bool) -> Value {
    json!({"metadata": {"name": name}, "value": value, "globalDefault": is_default})
}

#[tokio::test]
async fn the_system_classes_exist_for_good_and_keep_their_names_and_values_to_themselves() {
    let api = Api::start().await;
    api.post(CLASSES, class("highest", 1_000_000_000, false)).await.ok();
    api.post(CLASSES, class("higher", 1_000_000_001, false)).await.refused(422, "value: Forbidden: maximum allowed");
    api.post(CLASSES, class("system-mine", 1, false)).await.refused(422, "not a known system priority class");
    api.post(CLASSES, class("system-node-critical", 1, false)).await.refused(422, "must be 2000001000");
    api.delete(CLASSES, json!({})).await.refused(403, "this is a system priority class and cannot be deleted");
    assert_eq!(names(&api.get(CLASSES).await.ok()), ["system-cluster-critical", "system-node-critical"]);
}

#[tokio::test]
async fn a_pod_has_the_class_that_it_names_or_else_the_one_default() {
    let api = Api::start().await;
    let (usual, polite) = (format!("{CLASSES}/usual"), format!("{CLASSES}/polite"));
    api.post(CLASSES, class("usual", 7, true)).await.ok();
    api.post(CLASSES, class("other", 8, true)).await.refused(403, "PriorityClass usual is already marked as default");
    api.post(CLASSES, json!({"metadata": {"name": "polite"}, "value": -1, "preemptionPolicy": "Never"})).await.ok();
    api.merge(&polite, json!({"globalDefault": true})).await.refused(403, "Only one default can exist");
    api.merge(&usual, json!({"description": "most pods"})).await.ok();
    api.merge(&usual, json!({"value": 8})).await.refused(422, "value: Forbidden: may not be changed in an update.");
    api.merge(&usual, json!({"preemptionPolicy": "Never"})).await.refused(422, "field is immutable");

    let resolved = |pod: Value| json!(["priorityClassName", "priority", "preemptionPolicy"].map(|it| &pod["spec"][it]));
    assert_eq!(resolved(api.create_pod(None).await), json!(["usual", 7, "PreemptLowerPriority"]));
    let spec = json!({"priorityClassName": "polite", "containers": [{"name": "main", "image": "x"}]});
    let named = api.post(PODS, json!({"metadata": {"name": "b"}, "spec": spec})).await.ok();
    assert_eq!(resolved(named), json!(["polite", -1, "Never"]));

    api.delete(&usual, json!({})).await.ok();
    assert_eq!(api.merge(POD, json!({"metadata": {"labels": {"a": "b"}}})).await.ok()["spec"]["priority"], 7);
}
