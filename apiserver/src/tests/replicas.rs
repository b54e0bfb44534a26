//! Two apiservers on one etcd, which are given requests at the same time.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::etcd::Member;
use super::*;

const SERVICES: &str = "/api/v1/namespaces/default/services";

async fn pair(flags: &[&str]) -> (Member, [Api; 2]) {
    let member = Member::alone(&[]);
    let pair = tokio::join!(Api::start_on(&member, flags), Api::start_on(&member, flags));
    (member, pair.into())
}

/// Sends each apiserver half of the objects, all at once, and returns those that were created.
async fn race(pair: &[Api; 2], url: &str, objects: impl Iterator<Item = Value>) -> Vec<Value> {
    let replies = join_all(objects.zip(pair.iter().cycle()).map(|(object, api)| api.post(url, object))).await;
    replies.iter().for_each(|reply| assert_ne!(reply.code, 503, "{}", reply.text));
    replies.into_iter().filter(|reply| reply.code == 201).map(Reply::ok).collect()
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn what_is_written_through_one_holds_at_once_on_the_other() {
    let (_member, [one, other]) = pair(&["--authorization-mode=RBAC"]).await;
    let created = one.post(MAPS, named("a")).await.ok();
    assert_eq!(other.get(MAP).await.ok(), created);
    let changed = other.merge(MAP, json!({"data": {"by": "other"}})).await.ok();
    one.put(MAP, created.clone()).await.refused(409, "has been modified");
    let mut resumed = one.watch(&format!("{MAPS}?watch=true&resourceVersion={}", version(&created))).await;
    assert_eq!(resumed.expect("MODIFIED").await, changed);

    let as_alice = || Request::get(MAP).header("authorization", "Bearer plain");
    other.send(as_alice(), "").await.refused(403, "alice");
    let binding = json!({
        "metadata": {"name": "alice"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "alice"}],
    });
    one.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding).await.ok();
    other.send(as_alice(), "").await.ok();
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn no_address_and_no_port_is_given_out_twice() {
    let (_member, pair) =
        pair(&["--service-node-port-range=30000-30009", "--service-cluster-ip-range=10.96.0.0/28"]).await;
    let service = |number| json!({"metadata": {"name": format!("s{number}")}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    let created = race(&pair, SERVICES, (0..12).map(service)).await;
    let distinct =
        |pointer| BTreeSet::from_iter(created.iter().map(|it| it.pointer(pointer).unwrap().to_string())).len();
    assert_eq!((distinct("/spec/clusterIP"), distinct("/spec/ports/0/nodePort")), (created.len(), created.len()));
    // A port that a losing attempt held for a moment is free again.
    let mut count = created.len();
    while pair[count % 2].post(SERVICES, service(100 + count)).await.code == 201 {
        count += 1;
    }
    assert_eq!(count, 10);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_quota_is_not_exceeded() {
    let (_member, pair) = pair(&[]).await;
    let quota = json!({"metadata": {"name": "few"}, "spec": {"hard": {"configmaps": "7"}}});
    pair[0].post("/api/v1/namespaces/default/resourcequotas", quota).await.ok();
    assert_eq!(race(&pair, MAPS, (0..30).map(|number| named(&format!("m{number}")))).await.len(), 7);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn patches_through_both_are_all_kept() {
    let (_member, pair) = pair(&[]).await;
    pair[0].post(MAPS, named("a")).await.ok();
    let patches = (0..20).map(|number| pair[number % 2].merge(MAP, json!({"data": {format!("k{number}"): ""}})));
    join_all(patches).await.into_iter().for_each(|reply| drop(reply.ok()));
    assert_eq!(pair[1].get(MAP).await.ok()["data"].as_object().unwrap().len(), 20);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_event_expires_though_its_apiserver_has_gone() {
    let (_member, [one, other]) = pair(&["--event-ttl=1s"]).await;
    let (url, involved) = ("/api/v1/namespaces/default/events", json!({"namespace": "default"}));
    let created = one.post(url, json!({"metadata": {"name": "e"}, "involvedObject": involved})).await.ok();
    drop(one);
    let mut watch = other.watch(&format!("{url}?watch=true&resourceVersion={}", version(&created))).await;
    tokio::select! {
        () = other.server.store.maintain() => unreachable!(),
        deleted = watch.expect("DELETED") => assert_eq!(deleted["metadata"]["name"], "e"),
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn without_etcd_requests_fail_clearly_and_only_readiness_says_so() {
    let (mut member, [api, _]) = pair(&[]).await;
    member.kill();
    api.server.store.outage().wait_for(Option::is_some).await.unwrap();
    api.post(MAPS, named("a")).await.refused(503, "quorum");
    api.get(MAPS).await.refused(503, "quorum");
    assert_eq!((api.get("/readyz").await.code, api.get("/livez").await.code), (500, 200));
    assert!(api.get("/readyz/etcd").await.text.contains("quorum"));
    member.start();
    api.server.store.outage().wait_for(Option::is_none).await.unwrap();
    api.post(MAPS, named("a")).await.ok();
}
