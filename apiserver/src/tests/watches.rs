use super::*;

#[tokio::test]
async fn a_watch_resumes_in_order_and_follows_its_selector() {
    let api = Api::start().await;
    let start = version(&api.post(MAPS, named("a")).await.ok());
    for labels in [json!({"on": "yes"}), json!({"other": "1"}), json!({"on": "no"})] {
        api.merge(MAP, json!({"metadata": {"labels": labels}})).await.ok();
    }
    let mut events = api.watch(&format!("{MAPS}?watch=true&labelSelector=on=yes&resourceVersion={start}")).await;
    api.merge(MAP, json!({"metadata": {"labels": {"on": "yes"}}})).await.ok();
    api.delete(MAP, json!({})).await.ok();
    for (event_type, revision) in ["ADDED", "MODIFIED", "DELETED", "ADDED", "DELETED"].into_iter().zip(start + 1..) {
        let object = events.expect(event_type).await;
        assert_eq!((version(&object), &object["metadata"]["labels"]["on"]), (revision, &json!("yes")));
    }
}

#[tokio::test]
async fn a_streaming_list_marks_where_its_initial_events_end() {
    let api = Api::start().await;
    let made = api.post(MAPS, named("a")).await.ok();
    let query = "watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan";
    let mut events = api.watch(&format!("{MAPS}?{query}")).await;
    let later = api.post(MAPS, named("b")).await.ok();
    assert_eq!(events.expect("ADDED").await, made);
    let end = events.expect("BOOKMARK").await;
    assert_eq!(end["metadata"]["annotations"], json!({"k8s.io/initial-events-end": "true"}));
    assert_eq!((version(&end), events.expect("ADDED").await), (version(&made), later));
}

#[tokio::test]
async fn a_quiet_watch_gets_bookmarks_and_then_times_out() {
    let api = Api::start().await;
    let mut marked = api.watch(&format!("{PODS}?watch=1&allowWatchBookmarks=true&timeoutSeconds=90")).await;
    let mut plain = api.watch(&format!("{PODS}?watch=1&timeoutSeconds=90")).await;
    let elsewhere = api.post(MAPS, named("a")).await.ok();
    tokio::time::pause();
    for _ in 0..2 {
        assert_eq!(version(&marked.expect("BOOKMARK").await), version(&elsewhere));
    }
    assert_eq!((marked.next().await, plain.next().await), (None, None));
}

#[tokio::test]
async fn what_history_no_longer_holds_is_gone() {
    let api = Api::start().await;
    api.post(MAPS, named("a")).await.ok();
    api.post(MAPS, named("b")).await.ok();
    let page = api.get(&format!("{MAPS}?limit=1")).await.ok();
    let generated = json!({"metadata": {"generateName": "c"}});
    futures::future::join_all((0..110).map(|_| api.post(MAPS, generated.clone()))).await;
    tokio::time::pause();
    tokio::time::timeout(std::time::Duration::from_secs(400), api.server.store.maintain()).await.unwrap_err();

    let mut events = api.watch(&format!("{MAPS}?watch=1&resourceVersion={}", version(&page))).await;
    let status = events.expect("ERROR").await;
    assert_eq!((&status["code"], &status["reason"], events.next().await), (&json!(410), &json!("Expired"), None));
    let after = |reply: &Value| format!("{MAPS}?limit=1&continue={}", reply["metadata"]["continue"].as_str().unwrap());
    let status = api.get(&after(&page)).await.refused(410, "too old");
    assert_eq!(names(&api.get(&after(&status)).await.ok()), ["b"]);
}
