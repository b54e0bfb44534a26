use std::io::Read;

use axum::{Extension, Json, Router};
use coracle_component::tls::Peer;
use http::{HeaderMap, Uri};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::remote::Mock;
use super::{Api, MAPS, admin, names};

const SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const ALL_IN_ONE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

async fn echo(uri: Uri, headers: HeaderMap, Extension(peer): Extension<Peer>) -> Json<Value> {
    let seen = headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
    let resources = json!([{"name": "pods/load", "namespaced": true, "kind": "Load", "verbs": ["get"]}]);
    let caller = format!("{:?}", peer.certificate);
    let paths = json!({"apis/load.example.com/v1": {"serverRelativeURL": "/elsewhere"}, "apis/other/v1": {}});
    let headers = seen.collect::<Value>();
    Json(json!({"uri": uri.to_string(), "headers": headers, "caller": caller, "resources": resources, "paths": paths}))
}

impl Api {
    async fn until(&self, collection: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut events = self.watch(&format!("{collection}?watch=true&fieldSelector=metadata.name={name}")).await;
        loop {
            let (_, object) = events.next().await.unwrap();
            if holds(&object) {
                return object;
            }
        }
    }

    async fn all_in_one(&self, path: &str) -> Value {
        self.send(admin("GET", path).header("accept", ALL_IN_ONE), "").await.ok()["items"].take()
    }
}

#[tokio::test]
async fn a_request_is_passed_on_with_its_user_once_the_other_server_answers() {
    let api = Api::start().await;
    let server = api.server.clone();
    let _keeper = AbortOnDropHandle::new(tokio::spawn(async move { crate::aggregation::keep(&server, None).await }));
    let trust =
        api.until("/api/v1/namespaces/kube-system/configmaps", "extension-apiserver-authentication", |_| true).await;
    let mock = Mock::serve(Router::new().fallback(echo), trust["data"]["requestheader-client-ca-file"].as_str()).await;
    let spec = json!({
        "group": "load.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": {"namespace": "default", "name": "mock", "port": mock.port}, "caBundle": mock.authority,
    });
    api.post(SERVICES, json!({"metadata": {"name": "load"}, "spec": spec})).await.refused(422, "v1.load.example.com");
    api.post(SERVICES, json!({"metadata": {"name": "v1.load.example.com"}, "spec": spec})).await.ok();
    let says = |reason| {
        api.until(SERVICES, "v1.load.example.com", move |it| it["status"]["conditions"][0]["reason"] == reason)
    };
    let last_version =
        async || api.all_in_one("/apis").await.as_array_mut().unwrap().pop().unwrap()["versions"][0].take();

    says("ServiceNotFound").await;
    api.get("/apis/load.example.com/v1/things").await.refused(503, "is not available");
    assert_eq!(last_version().await["freshness"], "Stale");
    mock.expose(&api).await;
    says("Passed").await;
    assert_eq!(last_version().await["resources"][0]["subresources"][0]["subresource"], "load");
    assert_eq!(api.get("/apis/load.example.com").await.ok()["preferredVersion"]["version"], "v1");

    let request = admin("GET", "/apis/load.example.com/v1/things?a=b").header("x-remote-group", "forged");
    let seen = api.send(request, "").await.ok();
    let headers = seen["headers"].to_string();
    assert!(
        headers.contains("x-remote-user: admin") && headers.contains("x-remote-group: system:masters"),
        "{headers}"
    );
    assert!(!headers.contains("forged") && !headers.contains("secret"), "{headers}");
    assert_eq!(seen["uri"], "/apis/load.example.com/v1/things?a=b");
    assert!(seen["caller"].as_str().unwrap().contains("front-proxy-client"));
    api.get("/apis/load.example.com/v1/things/%2E%2E/others").await.refused(400, "segments");

    let index = api.get("/openapi/v3").await.ok();
    let document = index["paths"]["apis/load.example.com/v1"]["serverRelativeURL"].as_str().unwrap();
    assert_eq!(api.get(document).await.ok()["uri"], "/openapi/v3/apis/load.example.com/v1");
    assert!(index["paths"].get("apis/other/v1").is_none() && index["paths"].get("apis/apps/v1").is_some());

    let all = api.get(SERVICES).await.ok();
    assert!(["v1.", "v1.apps"].iter().all(|own| names(&all).contains(own)));
    api.delete(&format!("{SERVICES}/v1.load.example.com"), json!({})).await.ok();
    api.get("/apis/load.example.com/v1").await.refused(404, "could not find");
    api.get(document).await.refused(404, "could not find");
}

#[tokio::test]
async fn all_of_discovery_comes_in_two_answers_that_can_be_cached() {
    let api = Api::start().await;
    let apps = &api.all_in_one("/apis").await[0];
    let resources = apps["versions"][0]["resources"].as_array().unwrap();
    let deployments = resources.iter().find(|resource| resource["resource"] == "deployments").unwrap();
    let scale = json!({"group": "autoscaling", "version": "v1", "kind": "Scale"});
    assert_eq!(
        (&deployments["shortNames"], &deployments["subresources"][0]["responseKind"]),
        (&json!(["deploy"]), &scale)
    );
    assert!(api.all_in_one("/api").await.to_string().contains(r#""subresource":"eviction""#));

    let ask = || admin("GET", "/api").header("accept", ALL_IN_ONE);
    let tag = api.send(ask(), "").await.headers["etag"].clone();
    assert_eq!(api.send(ask().header("if-none-match", tag), "").await.code, 304);
}

#[tokio::test]
async fn long_answers_are_compressed_on_request() {
    let api = Api::start().await;
    for name in ["a", "b", "c"] {
        api.post(MAPS, json!({"metadata": {"name": name}, "data": {"text": "x".repeat(200_000)}})).await.ok();
    }
    let ask = |path: &str| api.respond(admin("GET", path).header("accept-encoding", "gzip"), "");
    for path in [MAPS.to_owned(), format!("{MAPS}/a")] {
        let (body, mut text) = (ask(&path).await.into_body().collect().await.unwrap().to_bytes(), String::new());
        flate2::read::GzDecoder::new(&body[..]).read_to_string(&mut text).unwrap();
        assert!(text == api.get(&path).await.text);
    }
    for path in ["/api/v1/namespaces".to_owned(), format!("{MAPS}?watch=true")] {
        assert!(!ask(&path).await.headers().contains_key("content-encoding"));
    }
}
