use super::*;

#[tokio::test]
async fn pages_come_from_one_snapshot() {
    let api = Api::start().await;
    for name in ["a", "b", "c", "d", "e"] {
        api.post(MAPS, named(name)).await.ok();
    }
    let after = |page: &Value| format!("{MAPS}?limit=2&continue={}", page["metadata"]["continue"].as_str().unwrap());
    let first = api.get(&format!("{MAPS}?limit=2")).await.ok();
    api.delete(&format!("{MAPS}/d"), json!({})).await.ok();
    api.post(MAPS, named("f")).await.ok();
    let second = api.get(&after(&first)).await.ok();
    let third = api.get(&after(&second)).await.ok();

    let pages = [&first, &second, &third];
    assert_eq!(pages.map(names).concat(), ["a", "b", "c", "d", "e"]);
    assert_eq!(pages.map(|page| page["metadata"]["remainingItemCount"].as_i64()), [Some(3), Some(1), None]);
    assert_eq!((version(&third), &third["metadata"]["continue"]), (version(&first), &Value::Null));
    let exact =
        api.get(&format!("{MAPS}?resourceVersionMatch=Exact&resourceVersion={}", version(&first) - 3)).await.ok();
    assert_eq!(names(&exact), ["a", "b"]);
}

#[tokio::test]
async fn a_long_list_arrives_whole() {
    let api = Api::start().await;
    for name in ["a", "b", "c", "d", "e"] {
        api.post(MAPS, json!({"metadata": {"name": name}, "data": {"x": "x".repeat(150_000)}})).await.ok();
    }
    assert_eq!(names(&api.get(MAPS).await.ok()), ["a", "b", "c", "d", "e"]);
}

#[tokio::test]
async fn bad_list_options_are_refused() {
    let api = Api::start().await;
    for (query, code, text) in [
        ("limit=x", 400, "limit"),
        ("continue=x", 400, "continue token"),
        ("resourceVersion=x", 400, "invalid resource version"),
        ("labelSelector=a+in+(b", 400, "unable to parse"),
        ("fieldSelector=data.x=1", 400, "not a known field selector"),
        ("resourceVersionMatch=Exact", 422, "unless resourceVersion is provided"),
        ("sendInitialEvents=true", 422, "forbidden for list"),
        ("watch=1&sendInitialEvents=true", 422, "NotOlderThan"),
    ] {
        api.get(&format!("{MAPS}?{query}")).await.refused(code, text);
    }
    tokio::time::pause();
    api.get(&format!("{MAPS}?resourceVersion=999")).await.refused(504, "Too large resource version");
}

#[tokio::test]
async fn answers_come_in_the_form_asked_for() {
    let api = Api::start().await;
    let made = api.post(MAPS, json!({"metadata": {"name": "a"}, "data": {"x": "1"}})).await.ok();
    let accepting = async |url: &str, accept: &str| api.send(admin("GET", url).header("accept", accept), "").await;
    let form = |name| format!("application/vnd.kubernetes.protobuf,application/json;as={name};v=v1;g=meta.k8s.io,*/*");
    let partial =
        json!({"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": made["metadata"]});

    assert_eq!(accepting(MAP, &form("PartialObjectMetadata")).await.ok(), partial);
    assert_eq!(accepting(MAPS, &form("PartialObjectMetadataList")).await.ok()["items"][0], partial);
    accepting(MAP, &form("PartialObjectMetadataList")).await.refused(406, "is not a list");
    for url in [MAP, MAPS] {
        let table = accepting(url, &form("Table")).await.ok();
        assert_eq!((version(&table), &table["columnDefinitions"][1]["name"]), (version(&made), &json!("Data")));
        assert_eq!((&table["rows"][0]["cells"][1], &table["rows"][0]["object"]), (&json!(1), &partial));
    }
    assert_eq!(
        accepting(&format!("{MAPS}?includeObject=Object"), &form("Table")).await.ok()["rows"][0]["object"],
        made
    );
    assert!(accepting(MAP, "application/json;q=0.5, application/yaml").await.text.contains("kind: ConfigMap\n"));
    accepting(MAP, "text/html").await.refused(406, "application/json");
}
