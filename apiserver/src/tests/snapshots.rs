use super::etcd::Member;
use super::*;
use crate::snapshot::PATH;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler";

async fn restore(api: &Api, file: String) -> Reply {
    api.send(admin("PUT", PATH), file).await
}

#[tokio::test]
async fn a_restore_brings_objects_back_under_later_revisions_and_keeps_the_leader() {
    let api = Api::start().await;
    let saved = api.post(MAPS, named("a")).await.ok();
    api.post(LEASE.trim_end_matches("/kube-scheduler"), named("kube-scheduler")).await.ok();
    let file = api.get(PATH).await.text;
    api.delete(MAP, json!({})).await.ok();
    api.merge(LEASE, json!({"spec": {"holderIdentity": "present"}})).await.ok();
    let last = version(&api.post(MAPS, named("b")).await.ok());

    restore(&api, file).await.ok();
    let api = api.restart().await;
    assert_eq!(names(&api.get(MAPS).await.ok()), ["a"]);
    let restored = api.get(MAP).await.ok();
    assert!(restored["metadata"]["uid"] == saved["metadata"]["uid"] && version(&restored) > last);
    assert_eq!(
        api.watch(&format!("{MAPS}?watch=true&resourceVersion={last}")).await.expect("ERROR").await["code"],
        410
    );
    assert_eq!(api.get(LEASE).await.ok()["spec"]["holderIdentity"], "present");
}

#[tokio::test]
async fn the_key_for_aggregated_servers_stays_in_its_cluster() {
    let (api, key) = (Api::start().await, crate::aggregation::FRONT_PROXY.into());
    api.server.store.note(Clone::clone(&key), None, &json!({"credential": "PRIVATE KEY"}), None).await.unwrap();
    let file = api.get(PATH).await.text;
    assert!(!file.contains("PRIVATE KEY"));
    restore(&api, file).await.ok();
    assert!(api.server.store.get(&key).is_some());
}

#[tokio::test]
async fn a_damaged_file_a_dry_run_or_a_lesser_user_changes_nothing() {
    let api = Api::start().await;
    let file = api.get(PATH).await.text;
    let kept = api.post(MAPS, named("a")).await.ok();
    restore(&api, file.replace("kube-public", "kube-publik")).await.refused(400, "checksum");
    api.send(admin("PUT", &format!("{PATH}?dryRun=All")), file.clone()).await.refused(400, "no query");
    for method in ["GET", "PUT"] {
        let request = Request::builder().method(method).uri(PATH).header("authorization", "Bearer plain");
        api.send(request, file.clone()).await.refused(403, "alice");
    }
    assert_eq!(api.get(MAP).await.ok(), kept);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn objects_move_from_sled_to_every_apiserver_of_an_etcd_and_back() {
    let (member, on_sled) = (Member::alone(&[]), Api::start().await);
    let (one, other) = tokio::join!(Api::start_on(&member, &[]), Api::start_on(&member, &[]));
    on_sled.post(MAPS, named("a")).await.ok();
    let mut watch = other.watch(&format!("{MAPS}?watch=true")).await;
    restore(&one, on_sled.get(PATH).await.text).await.ok();
    other.post(MAPS, named("b")).await.ok();
    assert_eq!(watch.next().await, None);
    restore(&on_sled, one.get(PATH).await.text).await.ok();
    assert_eq!(names(&on_sled.get(MAPS).await.ok()), ["a", "b"]);
}
