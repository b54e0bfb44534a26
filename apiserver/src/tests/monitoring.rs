//! Health and metrics.

use super::*;

#[tokio::test]
async fn health_lists_excludes_and_singles_out_its_checks() {
    let api = Api::start().await;
    assert_eq!(api.get("/readyz?verbose").await.text, "[+]ping ok\n[+]store ok\nreadyz check passed\n");
    assert_eq!(api.get("/livez?verbose=1").await.text, "[+]ping ok\nlivez check passed\n");
    assert_eq!(
        api.get("/healthz?verbose&exclude=etcd&exclude=other").await.text,
        "[+]ping ok\n[+]store excluded: ok\n\
         warn: some health checks cannot be excluded: no matches for \"other\"\nhealthz check passed\n"
    );
    assert_eq!(api.get("/readyz/store").await.text, "ok");
    api.get("/readyz/other").await.refused(404, "could not find");
    api.send(Request::get("/readyz/store"), "").await.refused(401, "Unauthorized");
}

/// Metrics belong to the process, so this is the only test that may watch ReplicaSets or list them in a namespace.
#[tokio::test]
async fn metrics_count_requests_and_open_watches_and_repeat_nothing_that_a_client_made_up() {
    const SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";
    let api = Api::start().await;
    let has = async |name: &str, verb: &str, rest: &str| {
        let labels = r#"group="apps",resource="replicasets",scope="namespace",subresource="""#;
        let line = format!(r#"{name}{{{labels},verb="{verb}",version="v1"{rest}"#);
        let page = api.get("/metrics").await.text;
        assert!(page.lines().any(|found| found == line), "no {line} in {page}");
    };
    api.get(SETS).await.ok();
    has("apiserver_request_total", "LIST", r#",code="200"} 1"#).await;
    has("apiserver_request_duration_seconds_count", "LIST", "} 1").await;
    let watch = api.watch(&format!("{SETS}?watch")).await;
    has("apiserver_longrunning_requests", "WATCH", "} 1").await;
    drop(watch);
    has("apiserver_longrunning_requests", "WATCH", "} 0").await;

    api.send(admin("madeup", "/apis/madeup/v1/madeup"), "").await.refused(404, "could not find");
    assert!(!api.get("/metrics").await.text.contains("madeup"));
    api.send(Request::get("/metrics"), "").await.refused(401, "Unauthorized");
}
