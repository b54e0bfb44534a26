use futures::future::join_all;

use super::*;

#[tokio::test]
async fn the_server_owns_an_objects_identity() {
    let api = Api::start().await;
    let sent = json!({"metadata": {"name": "a", "uid": "mine", "deletionTimestamp": "2020-01-01T00:00:00Z"}});
    let reply = api.post(MAPS, sent).await;
    assert_eq!((reply.code, &reply.text), (201, &api.get(MAP).await.text));
    let metadata = &reply.json["metadata"];
    assert_eq!((metadata["uid"].as_str().unwrap().len(), &metadata["namespace"]), (36, &json!("default")));
    assert!(metadata["creationTimestamp"].is_string() && metadata["deletionTimestamp"].is_null());
    assert_eq!(api.put(MAP, named("a")).await.ok(), reply.json);
}

#[tokio::test]
async fn bad_creates_name_their_cause() {
    let api = Api::start().await;
    api.post(MAPS, named("a")).await.ok();
    api.post(MAPS, named("a")).await.refused(409, r#"configmaps "a" already exists"#);
    api.post(&format!("{MAPS}?dryRun=All"), named("a")).await.refused(409, "already exists");
    api.post("/api/v1/namespaces/nowhere/configmaps", named("a"))
        .await
        .refused(404, r#"namespaces "nowhere" not found"#);
    api.post(MAPS, json!({"metadata": {"name": "b", "namespace": "x"}})).await.refused(400, "does not match");
    api.post(MAPS, json!({"kind": "Secret"})).await.refused(400, "cannot be handled as a ConfigMap");
    api.merge(MAP, json!({"kind": "Secret"})).await.refused(422, "cannot be handled as a ConfigMap");
    api.send(admin("POST", MAPS).header("content-type", "text/plain"), "x").await.refused(415, "unknown format");
    api.send(admin("POST", MAPS), vec![b' '; 4 << 20]).await.refused(413, "limit is 3145728");
    let status = api.post(MAPS, json!({"metadata": {"name": "B"}, "data": {"?": ""}})).await.refused(422, "is invalid");
    let fields: Vec<_> = status["details"]["causes"].as_array().unwrap().iter().map(|cause| &cause["field"]).collect();
    assert_eq!(fields, ["metadata.name", "data[?]"]);
    let event = json!({"metadata": {"name": "x".repeat(2000)}, "involvedObject": {"namespace": "default"}});
    api.post("/api/v1/namespaces/default/events", event).await.refused(422, "metadata.name");
}

#[tokio::test]
async fn a_generated_name_fits_a_label() {
    let api = Api::start().await;
    let made = api.post(MAPS, json!({"metadata": {"generateName": "y".repeat(100)}})).await.ok();
    assert_eq!(made["metadata"]["name"].as_str().unwrap().len(), 63);
    api.post(MAPS, json!({"metadata": {"generateName": "€".repeat(30)}})).await.refused(422, "metadata.generateName");
}

#[tokio::test]
async fn unknown_fields_are_refused_warned_of_or_ignored() {
    let api = Api::start().await;
    let url = |mode| format!("{MAPS}?dryRun=All&fieldValidation={mode}");
    let odd = json!({"metadata": {"name": "a"}, "x": 1});
    api.post(&url("Strict"), odd.clone()).await.refused(400, r#"strict decoding error: unknown field "x""#);
    assert_eq!(api.post(&url(""), odd.clone()).await.headers["warning"], r#"299 - "unknown field \"x\"""#);
    assert!(!api.post(&url("Ignore"), odd.clone()).await.headers.contains_key("warning"));
    api.post(&url("Loose"), odd.clone()).await.refused(422, "CreateOptions.meta.k8s.io");

    api.post(MAPS, named("a")).await.ok();
    api.merge(&format!("{MAP}?fieldValidation=Strict"), odd).await.refused(422, "strict decoding error");
    let many = (0..90).map(|number| (format!("é\n{number}"), json!(1))).collect();
    assert_eq!(api.merge(MAP, Value::Object(many)).await.headers.get_all("warning").iter().count(), 51);
}

#[tokio::test]
async fn a_stale_or_misdirected_update_is_refused() {
    let api = Api::start().await;
    let first = api.post(MAPS, named("a")).await.ok();
    api.merge(MAP, json!({"data": {"x": "1"}})).await.ok();
    api.put(MAP, first.clone()).await.refused(409, "the object has been modified");
    api.merge(MAP, json!({"metadata": first["metadata"]})).await.refused(409, "the object has been modified");
    api.put(MAP, json!({"metadata": {"name": "a", "uid": "other"}})).await.refused(409, "UID in precondition: other");
    api.merge(MAP, named("b")).await.refused(400, "does not match the name on the URL");
    api.put(&format!("{MAPS}/b"), named("b")).await.refused(404, r#"configmaps "b" not found"#);
    let apply = admin("PATCH", &format!("{MAP}?force=false")).header("content-type", "application/apply-patch+cbor");
    api.send(apply, "{}").await.refused(415, "application/apply-patch+yaml");
}

#[tokio::test]
async fn a_put_creates_a_lease_and_then_needs_its_version() {
    let api = Api::start().await;
    let url = "/apis/coordination.k8s.io/v1/namespaces/default/leases/a";
    assert_eq!(api.put(url, named("a")).await.code, 201);
    api.put(url, named("a")).await.refused(422, "must be specified for an update");
}

#[tokio::test]
async fn dry_runs_and_writes_that_change_nothing_leave_no_trace() {
    let api = Api::start().await;
    let made = api.create_deployment().await;
    assert_eq!(api.put(DEPLOYMENT, made.clone()).await.ok(), made);
    let dry = format!("{DEPLOYMENT}?dryRun=All");
    assert_eq!(api.merge(&dry, json!({"spec": {"replicas": 4}})).await.ok()["spec"]["replicas"], 4);
    api.delete(&dry, json!({})).await.ok();
    api.delete(DEPLOYMENT, json!({"dryRun": ["All"], "propagationPolicy": "Foreground"})).await.ok();
    assert!(api.post(&format!("{MAPS}?dryRun=All"), named("a")).await.ok()["metadata"]["resourceVersion"].is_null());
    assert_eq!(version(&api.get(MAPS).await.ok()), version(&made));
}

#[tokio::test]
async fn concurrent_patches_all_land() {
    let api = Api::start().await;
    api.post(MAPS, named("a")).await.ok();
    join_all((0..40).map(|number| api.merge(MAP, json!({"data": {format!("k{number}"): ""}})))).await;
    assert_eq!(api.get(MAP).await.ok()["data"].as_object().unwrap().len(), 40);
}

#[tokio::test]
async fn an_event_is_one_object_in_two_groups_and_expires() {
    let api = Api::start_with(&["--event-ttl=1ms".into()]).await;
    let (core, newer) = ("/api/v1/namespaces/default/events", "/apis/events.k8s.io/v1/namespaces/default/events");
    let mut events = api.watch(&format!("{newer}?watch=1&fieldSelector=regarding.name=web")).await;
    let about = json!({"kind": "Pod", "namespace": "default", "name": "web"});
    api.post(core, json!({"metadata": {"name": "a"}, "involvedObject": about, "message": "hi"})).await.ok();
    let seen = events.expect("ADDED").await;
    assert_eq!((&seen["apiVersion"], &seen["note"]), (&json!("events.k8s.io/v1"), &json!("hi")));

    api.merge(&format!("{newer}/a"), json!({"metadata": {"labels": {"x": "y"}}})).await.ok();
    assert_eq!(api.get(&format!("{core}?labelSelector=x")).await.ok()["items"][0]["message"], "hi");
    events.expect("MODIFIED").await;
    tokio::select! {
        () = api.server.store.maintain() => unreachable!(),
        _ = events.expect("DELETED") => {}
    }
}

#[tokio::test]
async fn a_whole_float_is_an_integer_only_in_yaml_and_strategic_patches() {
    let api = Api::start().await;
    let mut deployment = api.create_deployment().await;
    let send = async |method, media_type: &str, body: &str| {
        let request = admin(method, &format!("{DEPLOYMENT}?dryRun=All"));
        api.send(request.header("content-type", format!("application/{media_type}")), body.to_owned()).await
    };
    let patch = r#"{"spec": {"replicas": 3.0}}"#;
    assert_eq!(send("PATCH", "strategic-merge-patch+json", patch).await.ok()["spec"]["replicas"], 3);
    send("PATCH", "strategic-merge-patch+json", &patch.replace(".0", ".5")).await.refused(422, "number 3.5");
    send("PATCH", "merge-patch+json", patch).await.refused(422, "number 3.0");

    deployment["spec"]["replicas"] = json!(3.0);
    send("PUT", "json", &deployment.to_string()).await.refused(400, "number 3.0");
    for yaml in [deployment.to_string(), format!("# Not JSON.\n{deployment}")] {
        assert_eq!(send("PUT", "yaml", &yaml).await.ok()["spec"]["replicas"], 3);
    }
}

#[tokio::test]
async fn a_repeated_owner_is_stored_once_with_a_warning() {
    let api = Api::start().await;
    let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": uid, "controller": uid == "1"});
    let body = json!({"metadata": {"name": "a", "ownerReferences": [owner("1"), owner("2"), owner("1")]}});
    for reply in [api.post(MAPS, body.clone()).await, api.put(MAP, body.clone()).await, api.merge(MAP, body).await] {
        assert!(reply.headers["warning"].to_str().unwrap().contains("duplicate UID(s) observed: 1"));
        assert_eq!(reply.ok()["metadata"]["ownerReferences"], json!([owner("1"), owner("2")]));
    }
}

#[tokio::test]
async fn the_events_group_validates_the_stored_kind_and_selects_by_its_own_names() {
    let api = Api::start().await;
    let url = "/apis/events.k8s.io/v1/namespaces/default/events";
    api.post(url, named("a")).await.refused(422, r#"Event "a" is invalid"#);
    api.get(&format!("{url}/a")).await.refused(404, r#"events.events.k8s.io "a" not found"#);
    api.get(&format!("{url}?fieldSelector=regarding.name=a")).await.ok();
    api.get(&format!("{url}?fieldSelector=involvedObject.name=a")).await.refused(400, "field label not supported");
}
