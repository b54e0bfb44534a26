//! A server whose one place for writes is held by a request that waits for a webhook.

use axum::{Json, Router};
use futures::future::select_all;
use tokio::sync::Semaphore;

use super::remote::Mock;
use super::webhooks::{VALIDATING, configuration};
use super::*;

#[tokio::test]
async fn a_flood_gets_429_while_leases_health_and_reads_pass() {
    let api = Api::start_with(&["--max-mutating-requests-inflight=1".to_owned()]).await;
    let (arrivals, gate) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let (arrive, wait) = (arrivals.clone(), gate.clone());
    let hold = async move |Json(mut review): Json<Value>| {
        arrive.add_permits(1);
        drop(wait.acquire().await);
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": true});
        Json(review)
    };
    let hook = Mock::serve(Router::new().fallback(hold), None).await;
    api.post(VALIDATING, configuration("hold", hook.at("/"), &["configmaps"], "{timeoutSeconds: 30}")).await.ok();

    let front = Mock::serve(api.server.router(), None).await;
    let send = |method, url, name: &str| {
        let request = front.request(method, url).bearer_auth("secret").json(&named(name));
        tokio::spawn(async { request.send().await.unwrap() })
    };
    let held = send("POST", MAPS, "held");
    drop(arrivals.acquire().await);
    // Four may wait in line.
    let (first, ..) = select_all((0..5).map(|number| send("POST", MAPS, &format!("m{number}")))).await;
    let refusal = first.unwrap();
    assert_eq!((refusal.status().as_u16(), refusal.headers()["retry-after"].as_bytes()), (429, &b"1"[..]));
    assert_eq!(refusal.json::<Value>().await.unwrap()["reason"], "TooManyRequests");

    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    for (method, url) in [("POST", leases), ("GET", "/readyz"), ("GET", "/livez/ping"), ("GET", MAPS)] {
        assert!(send(method, url, "a").await.unwrap().status().is_success(), "{url}");
    }
    assert!(!held.is_finished());
    gate.add_permits(1);
    assert_eq!(held.await.unwrap().status(), 201);
}
