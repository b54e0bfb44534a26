use super::*;

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"name": "a", "finalizers": names}})
}

#[tokio::test]
async fn preconditions_guard_a_delete() {
    let api = Api::start().await;
    let uid = api.post(MAPS, named("a")).await.ok()["metadata"]["uid"].clone();
    api.delete(MAP, json!({"preconditions": {"uid": "other"}})).await.refused(409, "the UID in the precondition");
    api.delete(MAP, json!({"preconditions": {"resourceVersion": "1"}})).await.refused(409, "ResourceVersion");
    api.delete(MAP, json!({"propagationPolicy": "Sideways"})).await.refused(422, "propagationPolicy");
    let status = api.delete(MAP, json!({"preconditions": {"uid": uid}})).await.ok();
    assert_eq!((&status["status"], &status["details"]["uid"]), (&json!("Success"), &uid));
    api.delete(MAP, json!({})).await.refused(404, "not found");
}

#[tokio::test]
async fn finalizers_hold_an_object_until_the_last_is_removed() {
    let api = Api::start().await;
    api.post(MAPS, finalizers(&["x/a", "x/b"])).await.ok();
    let marked = api.delete(MAP, json!({})).await.ok();
    assert!(marked["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(api.delete(MAP, json!({})).await.ok(), marked);
    api.post(MAPS, named("a")).await.refused(409, "object is being deleted");
    api.merge(MAP, finalizers(&["x/a", "x/c"])).await.refused(422, "no new finalizers");
    api.put(MAP, finalizers(&["x/a"])).await.ok();
    assert_eq!(api.get(MAP).await.ok()["metadata"]["deletionTimestamp"], marked["metadata"]["deletionTimestamp"]);
    api.merge(MAP, finalizers(&[])).await.ok();
    api.get(MAP).await.refused(404, "not found");
}

#[tokio::test]
async fn the_latest_propagation_policy_decides_the_finalizer() {
    let api = Api::start().await;
    api.create_deployment().await;
    for (options, finalizer) in [
        (json!({"propagationPolicy": "Foreground"}), "foregroundDeletion"),
        (json!({}), "foregroundDeletion"),
        (json!({"orphanDependents": true}), "orphan"),
    ] {
        let metadata = &api.delete(DEPLOYMENT, options).await.ok()["metadata"];
        assert_eq!((&metadata["finalizers"], &metadata["generation"]), (&json!([finalizer]), &json!(2)));
    }
    api.send(admin("DELETE", &format!("{DEPLOYMENT}?propagationPolicy=Background")), "").await.ok();
    api.get(DEPLOYMENT).await.refused(404, "not found");
}

#[tokio::test]
async fn a_grace_period_can_only_shrink() {
    let api = Api::start().await;
    let start = version(&api.create_pod(Some("node-1")).await);
    for (asked, granted) in [(9000, 9000), (i64::MAX, 9000), (5000, 5000), (-1, 1)] {
        let pod = api.delete(POD, json!({"gracePeriodSeconds": asked})).await.ok();
        assert_eq!(pod["metadata"]["deletionGracePeriodSeconds"], granted);
    }
    api.merge(POD, json!({"metadata": {"labels": {"still": "here"}}})).await.ok();
    assert_eq!(api.delete(POD, json!({"gracePeriodSeconds": 0})).await.ok()["kind"], "Pod");

    let mut events = api.watch(&format!("{PODS}?watch=1&resourceVersion={}", start + 4)).await;
    assert_eq!(events.expect("MODIFIED").await["metadata"]["deletionGracePeriodSeconds"], 0);
    events.expect("DELETED").await;
}

#[tokio::test]
async fn an_absurd_grace_period_leaves_a_usable_pod() {
    let api = Api::start().await;
    api.create_pod(Some("node-1")).await;
    api.delete(POD, json!({"gracePeriodSeconds": i64::MAX})).await.ok();
    api.delete(POD, json!({"gracePeriodSeconds": 0})).await.ok();
    api.get(POD).await.refused(404, "not found");
}

#[tokio::test]
async fn a_pod_without_a_node_goes_at_once() {
    let api = Api::start().await;
    api.create_pod(None).await;
    api.delete(POD, json!({})).await.ok();
    api.get(POD).await.refused(404, "not found");
}

#[tokio::test]
async fn deleting_a_collection_respects_selectors_and_finalizers() {
    let api = Api::start().await;
    for object in [finalizers(&["x/a"]), named("b"), named("c")] {
        api.post(MAPS, object).await.ok();
    }
    assert_eq!(names(&api.delete(&format!("{MAPS}?fieldSelector=metadata.name!=c"), json!({})).await.ok()), ["a", "b"]);
    assert_eq!(names(&api.get(MAPS).await.ok()), ["a", "c"]);
}

#[tokio::test]
async fn a_namespace_terminates_until_it_is_finalized() {
    let api = Api::start().await;
    let url = format!("{NAMESPACES}/a");
    api.delete(&format!("{NAMESPACES}/default"), json!({})).await.refused(403, "may not be deleted");
    api.post(NAMESPACES, named("a")).await.ok();
    let mut namespace = api.delete(&url, json!({})).await.ok();
    assert_eq!(namespace["status"]["phase"], "Terminating");
    let status = api.post(&format!("{url}/configmaps"), named("late")).await.refused(403, "being terminated");
    assert_eq!(status["details"]["causes"][0]["reason"], "NamespaceTerminating");

    namespace["spec"] = json!({});
    assert_eq!(api.put(&url, namespace.clone()).await.ok()["spec"]["finalizers"], json!(["kubernetes"]));
    api.put(&format!("{url}/finalize"), namespace).await.ok();
    api.get(&url).await.refused(404, "not found");
}

#[tokio::test]
async fn a_body_that_is_not_delete_options_deletes_nothing() {
    let api = Api::start().await;
    api.post(MAPS, named("a")).await.ok();
    api.delete(MAP, json!({"kind": "Pod", "apiVersion": "v1"})).await.refused(400, "must be DeleteOptions");
    api.delete(MAP, json!({"kind": "DeleteOptions", "apiVersion": "apps/v1"})).await.ok();
}
