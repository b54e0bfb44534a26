//! Injected faults.

use std::time::Duration;

use futures::FutureExt;

use super::*;
use crate::faults::PATH;

impl Api {
    /// Sets a fault for an hour, and returns its URL.
    async fn inject(&self, effect: Value, mut rule: Value) -> String {
        (rule["effect"], rule["duration"]) = (effect, "1h".into());
        format!("{PATH}/{}", self.post(PATH, rule).await.ok()["id"].as_str().unwrap())
    }

    async fn hits(&self, fault: &str) -> u64 {
        self.get(fault).await.ok()["hits"].as_u64().unwrap()
    }
}

fn error(code: u16) -> Value {
    json!({"type": "error", "code": code})
}

#[tokio::test]
async fn a_fault_hits_only_what_every_one_of_its_lists_admits() {
    let api = Api::start().await;
    let rule = json!({"clients": ["agent:helm"], "verbs": ["list"], "kinds": ["cm"], "namespaces": ["default"]});
    let fault = api.inject(error(429), rule).await;
    let helm = async |url| api.send(admin("GET", url).header("user-agent", "helm/4"), "").await;

    let reply = helm(MAPS).await;
    assert_eq!(reply.headers["retry-after"], "1");
    assert_eq!(reply.refused(429, "injected by fault")["reason"], "TooManyRequests");
    api.get(MAPS).await.ok();
    helm(MAP).await.refused(404, "not found");
    helm(PODS).await.ok();
    helm("/api/v1/namespaces/kube-system/configmaps").await.ok();
    assert_eq!(api.delete(&fault, json!({})).await.ok()["hits"], 1);
    helm(MAPS).await.ok();
    api.get(&fault).await.refused(404, "not found");
}

#[tokio::test]
async fn a_kind_includes_its_subresources_and_a_subresource_stands_alone() {
    let api = Api::start().await;
    api.create_deployment().await;
    api.inject(error(500), json!({"kinds": ["Deployment.apps/scale"]})).await;
    api.get(DEPLOYMENT).await.ok();
    api.get(&format!("{DEPLOYMENT}/scale")).await.refused(500, "injected");
    api.inject(error(503), json!({"kinds": ["deploy"]})).await;
    api.get(&format!("{DEPLOYMENT}/status")).await.refused(503, "injected");
}

#[tokio::test]
async fn a_count_and_a_probability_limit_the_hits() {
    let api = Api::start().await;
    api.inject(json!({"type": "conflict"}), json!({"count": 2})).await;
    for _ in 0..2 {
        api.post(MAPS, named("a")).await.refused(409, "Operation cannot be fulfilled");
        api.get(MAP).await.refused(404, "not found");
    }
    api.post(MAPS, named("a")).await.ok();

    let fault = api.inject(error(500), json!({"probability": 0.5})).await;
    let mut refused = 0;
    for _ in 0..100 {
        refused += u64::from(api.get(MAP).await.code == 500);
    }
    assert!((1..100).contains(&refused), "{refused}");
    assert_eq!(api.hits(&fault).await, refused);
}

#[tokio::test]
async fn only_a_write_that_commits_loses_its_reply() {
    let api = Api::start().await;
    api.inject(json!({"type": "lost-reply"}), json!({"count": 1})).await;
    api.post(MAPS, named("not a name")).await.refused(422, "is invalid");
    let response = api.respond(admin("POST", MAPS), named("a").to_string()).await;
    assert!(!response.status().is_success() && response.into_body().collect().await.is_err());
    api.get(MAP).await.ok();
}

#[tokio::test]
async fn latency_holds_a_request_until_the_delay_or_the_fault_is_over() {
    let api = Api::start().await;
    tokio::time::pause();
    api.inject(json!({"type": "latency", "delay": "2m"}), json!({})).await;
    let began = tokio::time::Instant::now();
    api.get(MAPS).await.ok();
    assert_eq!(began.elapsed().as_secs(), 120);

    let mut held = Box::pin(api.get(MAPS));
    assert!((&mut held).now_or_never().is_none());
    api.delete(PATH, json!({})).await.ok();
    held.await.ok();
    assert_eq!(began.elapsed().as_secs(), 120);
}

#[tokio::test]
async fn open_and_new_watches_are_cut_and_others_go_on() {
    let api = Api::start().await;
    let watch = format!("{PODS}?watch");
    let (open, mut spared) = (api.watch(&watch).await, api.watch(&format!("{MAPS}?watch")).await);
    api.inject(json!({"type": "cut-watch"}), json!({"kinds": ["pods"]})).await;
    assert!(open.body.collect().await.is_err());
    assert!(api.watch(&watch).await.body.collect().await.is_err());
    api.post(MAPS, named("a")).await.ok();
    spared.expect("ADDED").await;
}

#[tokio::test]
async fn gone_ends_watches_and_continued_lists_but_not_fresh_lists() {
    let api = Api::start().await;
    let watch = format!("{MAPS}?watch");
    let open = api.watch(&watch).await;
    api.inject(json!({"type": "gone"}), json!({})).await;
    for mut events in [open, api.watch(&watch).await] {
        let status = events.expect("ERROR").await;
        assert_eq!((&status["code"], &status["reason"]), (&json!(410), &json!("Expired")));
        assert_eq!(events.next().await, None);
    }
    let page = api.get(&format!("{NAMESPACES}?limit=1")).await.ok();
    let token = page["metadata"]["continue"].as_str().unwrap();
    api.get(&format!("{NAMESPACES}?limit=1&continue={token}")).await.refused(410, "injected");
}

#[tokio::test]
async fn a_fault_expires_and_never_hits_health_discovery_or_its_own_routes() {
    let api = Api::start().await;
    tokio::time::pause();
    api.inject(error(503), json!({})).await;
    api.get(MAPS).await.refused(503, "injected");
    for url in ["/readyz", "/version", "/api/v1", PATH] {
        api.get(url).await.ok();
    }
    tokio::time::sleep(Duration::from_secs(3601)).await;
    api.get(MAPS).await.ok();
    assert_eq!(api.get(PATH).await.ok(), json!({"items": []}));
}

#[tokio::test]
async fn only_an_administrator_may_touch_faults() {
    let api = Api::start().await;
    let rule = json!({"effect": error(500), "duration": "1m"}).to_string();
    for method in ["GET", "POST", "DELETE"] {
        let request = || Request::builder().method(method).uri(PATH);
        api.send(request(), rule.clone()).await.refused(401, "Unauthorized");
        api.send(request().header("authorization", "Bearer plain"), rule.clone()).await.refused(403, "system:masters");
    }
    api.get(MAPS).await.ok();
}

#[tokio::test]
async fn a_bad_rule_is_refused_with_its_cause() {
    let api = Api::start().await;
    let cases = [
        ("effect", error(200), 422, "between 400 and 599"),
        ("effect", json!({"type": "latency", "delay": "1h"}), 422, "at most 5m0s"),
        ("effect", json!({"type": "gone", "code": 500}), 400, "unknown field `code`"),
        ("duration", json!("0"), 422, "above 0"),
        ("duration", json!("2000000h"), 422, "at most 24h"),
        ("probability", json!(1.5), 422, "at most 1"),
        ("count", json!(0), 400, "nonzero"),
        ("verbs", json!(["get"]), 422, "conflict does not apply"),
        ("kinds", json!(["pods/scale"]), 422, "no such kind"),
        ("kinds", json!(vec!["pods"; 5000]), 413, "at most 16384 bytes"),
        ("clients", json!(["schedular"]), 400, "is not a client"),
        ("client", json!("scheduler"), 400, "unknown field `client`"),
    ];
    let good = json!({"effect": {"type": "conflict"}, "duration": "1h"});
    for (field, value, code, cause) in cases {
        let mut rule = good.clone();
        rule[field] = value;
        api.post(PATH, rule).await.refused(code, cause);
    }
    api.post(&format!("{PATH}?dryRun=All"), good.clone()).await.refused(400, "no query");
    for _ in 0..100 {
        api.post(PATH, good.clone()).await.ok();
    }
    api.post(PATH, good).await.refused(409, "the limit");
}
