//! What the journal records, and who may see it.

use base64::prelude::*;

use super::*;

const SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";
const EVENTS: &str = "/api/v1/namespaces/default/events";

fn url(group: &str, resource: &str, name: &str) -> String {
    format!("/coracle/v1/journal?group={group}&resource={resource}&namespace=default&name={name}")
}

fn of_map() -> String {
    url("", "configmaps", "a")
}

fn lines(reply: &Reply, kind: &str) -> Vec<Value> {
    assert_eq!(reply.code, 200, "{reply:?}");
    reply.text.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned()).collect()
}

/// As `NAME EFFECT`, where the effect of an Event is its reason.
fn story(reply: &Reply) -> Vec<String> {
    let tell = |entry: &Value| {
        let effect = entry["effect"].as_str().or(entry["effect"]["event"]["reason"].as_str()).unwrap();
        format!("{} {effect}", entry["object"]["name"].as_str().unwrap())
    };
    lines(reply, "entry").iter().map(tell).collect()
}

fn reference(object: &Value) -> Value {
    let (metadata, kind) = (&object["metadata"], &object["kind"]);
    json!({"apiVersion": object["apiVersion"], "kind": kind, "name": metadata["name"], "uid": metadata["uid"]})
}

fn owned(name: &str, owner: &Value) -> Value {
    json!({"metadata": {"name": name, "ownerReferences": [reference(owner)]}})
}

fn may(verb: &str, resource: &str) -> [Value; 1] {
    [json!({"verbs": [verb], "apiGroups": [""], "resources": [resource]})]
}

impl Events {
    /// The next line of the journal that is of this kind.
    async fn line(&mut self, kind: &str) -> Value {
        loop {
            let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') else {
                self.unread.extend(self.body.frame().await.unwrap().unwrap().into_data().unwrap());
                continue;
            };
            if let Some(line) = serde_json::from_slice::<Value>(self.unread.drain(..=end).as_slice()).unwrap().get(kind)
            {
                return line.clone();
            }
        }
    }
}

#[tokio::test]
async fn an_entry_says_who_changed_what_and_why_even_when_the_object_is_gone() {
    let api = Api::start().await;
    api.post(MAPS, named("a")).await.ok();
    let request = admin("PUT", MAP).header("user-agent", "operator/1.0");
    let request = request.header("x-coracle-reason", format!("100%25 %C3%A9{}", "x".repeat(5000)));
    api.send(request, json!({"metadata": {"name": "a"}, "data": {"k": "v"}}).to_string()).await.ok();
    api.merge(&format!("{MAP}?dryRun=All"), json!({"data": {"k": "dry"}})).await.ok();
    for _ in 0..3 {
        api.merge(MAP, json!({"data": {"k": "v"}})).await.ok();
    }
    api.delete(MAP, json!({})).await.ok();

    let reply = api.get(&of_map()).await;
    assert_eq!(story(&reply), ["a created", "a changed", "a unchanged", "a deleted"]);
    let entries = lines(&reply, "entry");
    assert_eq!(entries[1]["writer"], json!({"user": "admin", "program": "operator"}));
    assert_eq!(entries[1]["changes"], json!([{"path": "data.k", "from": null, "to": "v"}]));
    let reason = entries[1]["reason"].as_str().unwrap();
    assert!(reason.starts_with("100% éx") && reason.len() < 520, "{reason}");
    assert_eq!((&entries[2]["repeats"]["count"], lines(&reply, "gap").len()), (&json!(3), 0));
}

#[tokio::test]
async fn heartbeats_leave_no_entry() {
    let api = Api::start().await;
    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    api.post(leases, named("a")).await.ok();
    api.post("/api/v1/nodes", named("a")).await.ok();
    for (second, holder) in ["x", "x", "x", "y"].into_iter().enumerate() {
        let time = format!("2030-01-01T00:00:0{second}.000000Z");
        api.merge(&format!("{leases}/a"), json!({"spec": {"renewTime": time, "holderIdentity": holder}})).await.ok();
        let ready = json!({"type": "Ready", "status": "True", "reason": holder, "lastHeartbeatTime": time});
        api.merge("/api/v1/nodes/a/status", json!({"status": {"conditions": [ready]}})).await.ok();
    }
    for url in [&url("coordination.k8s.io", "leases", "a"), "/coracle/v1/journal?resource=nodes&name=a"] {
        assert_eq!(story(&api.get(url).await), ["a created", "a changed", "a changed"]);
    }
}

#[tokio::test]
async fn no_value_of_a_secret_is_kept() {
    let api = Api::start().await;
    let secrets = "/api/v1/namespaces/default/secrets";
    api.post(secrets, named("a")).await.ok();
    for value in ["hunter2", "hunter3"] {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": value, "token": value});
        let patch = json!({"metadata": {"annotations": annotations}, "stringData": {"password": value}});
        api.merge(&format!("{secrets}/a"), patch).await.ok();
    }
    let text = api.get(&url("", "secrets", "a")).await.text;
    assert!(text.contains(r#"{"path":"data.password","from":"(hidden)","to":"(hidden)"}"#), "{text}");
    assert!(!text.contains("hunter") && !text.contains(&BASE64_STANDARD.encode("hunter")), "{text}");
}

#[tokio::test]
async fn each_object_event_and_reason_needs_its_own_right() {
    let api = Api::with_rbac().await;
    let map = api.post(MAPS, named("a")).await.ok();
    let secret = api.post("/api/v1/namespaces/default/secrets", owned("secret", &map)).await.ok();
    api.send(admin("POST", MAPS).header("x-coracle-reason", "of the secret"), owned("b", &secret).to_string())
        .await
        .ok();
    let mut event = json!({"metadata": {"name": "e"}, "involvedObject": reference(&map), "reason": "Noticed"});
    event["involvedObject"]["namespace"] = "default".into();
    api.post(EVENTS, event).await.ok();

    let read = async |name| api.by_alice("GET", &url("", "configmaps", name), json!({})).await;
    read("a").await.refused(403, r#"cannot get resource "configmaps""#);
    read("absent").await.refused(403, r#"cannot get resource "configmaps""#);
    api.grant("maps", "default", &may("get", "configmaps")).await;
    assert_eq!(story(&read("a").await), ["a created"]);
    api.grant("events", "default", &may("list", "events")).await;
    assert_eq!(story(&read("a").await), ["a created", "a Noticed"]);
    assert_eq!(story(&read("b").await), ["b created"]);
    assert!(!read("b").await.text.contains("secret"));
    api.grant("secrets", "default", &may("get", "secrets")).await;
    assert_eq!(story(&read("a").await), ["a created", "secret created", "b created", "a Noticed"]);
    assert!(read("b").await.text.contains("of the secret"));

    // A right in the core group is none in another.
    api.grant("core", "default", &may("get", "*")).await;
    api.by_alice("GET", &url("", "deployments.apps", "a"), json!({})).await.refused(400, "bare plural");
}

#[tokio::test]
async fn an_event_folds_says_how_late_it_is_and_cannot_reach_into_another_namespace() {
    let api = Api::start().await;
    let mut about = reference(&api.post(MAPS, named("a")).await.ok());
    about["namespace"] = "default".into();
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(100);
    let mut event = json!({"metadata": {"name": "e"}, "involvedObject": about, "reason": "Own", "lastTimestamp": then});
    api.post(EVENTS, event.clone()).await.ok();
    api.merge(&format!("{EVENTS}/e"), json!({"count": 2})).await.ok();
    for (field, value) in [
        ("reason", "Foreign"),
        ("eventTime", "2030-01-01T00:00:00.000000Z"),
        ("action", "a"),
        ("reportingComponent", "c"),
        ("reportingInstance", "i"),
    ] {
        event[field] = value.into();
    }
    api.post(&EVENTS.replace("default", "kube-public"), event).await.ok();

    let reply = api.get(&of_map()).await;
    assert_eq!(story(&reply), ["a created", "a Own"]);
    let entry = &lines(&reply, "entry")[1];
    assert!(entry["repeats"]["count"] == 2 && entry["late"].as_u64() >= Some(99), "{entry}");
}

#[tokio::test]
async fn a_namespaces_next_tenant_sees_nothing_of_the_last() {
    let api = Api::start().await;
    let (shop, url) = (format!("{NAMESPACES}/shop"), of_map().replace("default", "shop"));
    api.post(NAMESPACES, named("shop")).await.ok();
    api.post(&format!("{shop}/configmaps"), named("a")).await.ok();
    api.delete(&format!("{shop}/configmaps/a"), json!({})).await.ok();
    let mut terminating = api.delete(&shop, json!({})).await.ok();
    terminating["spec"] = json!({});
    api.put(&format!("{shop}/finalize"), terminating).await.ok();
    assert_eq!(story(&api.get(&url).await), ["a created", "a deleted"]);
    api.post(NAMESPACES, named("shop")).await.ok();
    assert_eq!(story(&api.get(&url).await), [""; 0]);
}

#[tokio::test]
async fn after_a_restart_the_gap_is_named_and_quiet_owners_still_lead_to_their_dependents() {
    let api = Api::start().await;
    let deployment = api.create_deployment().await;
    let mut set = owned("set", &deployment);
    set["spec"] = json!({"selector": deployment["spec"]["selector"], "template": deployment["spec"]["template"]});
    let set = api.post(SETS, set).await.ok();

    let api = api.restart().await;
    api.post(MAPS, owned("a", &set)).await.ok();
    let reply = api.get(&url("apps", "deployments", "a")).await;
    assert_eq!(story(&reply), ["a created"]);
    assert_eq!(lines(&reply, "gap"), [json!({"restart": lines(&reply, "head")[0]["began"]})]);
    assert!(lines(&api.get(&of_map()).await, "gap").is_empty());
}

#[tokio::test]
async fn a_follower_gets_only_its_own_news_and_is_told_what_it_missed_while_it_stalled() {
    let api = Api::with_rbac().await;
    tokio::spawn(crate::journal::keep(api.server.clone()));
    api.grant("maps", "default", &may("get", "configmaps")).await;
    let request = Request::get(format!("{}&follow=true", of_map())).header("authorization", "Bearer plain");
    let mut follower = Events { body: api.respond(request, "").await.into_body(), unread: Vec::new() };
    let began = follower.line("head").await["began"].clone();

    api.post(MAPS, named("stranger")).await.ok();
    let map = api.post(MAPS, named("a")).await.ok();
    api.post("/api/v1/namespaces/default/secrets", owned("secret", &map)).await.ok();
    api.post(MAPS, owned("b", &map)).await.ok();
    let first = follower.line("entry").await;
    assert_eq!([&first["object"]["name"], &follower.line("entry").await["object"]["name"]], ["a", "b"]);
    let resumed = format!("{}&follow=true&began={}&after={}", of_map(), began.as_str().unwrap(), first["sequence"]);
    assert_eq!(api.watch(&resumed).await.line("entry").await["object"]["name"], "secret");

    for turn in 0..300 {
        api.merge(MAP, json!({"data": {"turn": turn.to_string()}})).await.ok();
    }
    api.get(&of_map()).await.ok();
    assert_eq!(follower.line("gap").await["busy"]["dropped"], 45);
}

#[tokio::test]
async fn a_bad_question_is_refused_with_its_cause() {
    let api = Api::start().await;
    api.get("/coracle/v1/journal?resource=pods").await.refused(400, "resource and name");
    api.get(&format!("{}&after=1", of_map())).await.refused(400, "to resume");
    api.post(&of_map(), json!({})).await.refused(405, "method");
}
