//! The `proxy` subresources. A mock kubelet on loopback stands in for the node and, through `/dial`, for the pod, so no
//! pod's address is ever dialled.

use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::{any, get};
use axum::{Json, Router};
use base64::prelude::*;
use bytes::Bytes;
use coracle_api::KUBERNETES_VERSION;
use futures::StreamExt;
use http::StatusCode;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::remote::Mock;
use super::*;

const NODE: &str = "/api/v1/nodes/n";
const SERVICES: &str = "/api/v1/namespaces/default/services";
const ADDRESS: &str = "192.0.2.1";

fn site(port: String) -> Router {
    let describe = async move |request: Request| {
        let headers = request.headers().iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap()));
        let line = format!("{} {}", request.method(), request.uri());
        let seen = json!({"port": port, "line": line, "headers": headers.collect::<Value>()});
        ([("access-control-allow-origin", "*")], Json(seen))
    };
    let switch = async |request: Request| {
        let offered = request.headers()["sec-websocket-protocol"].clone();
        tokio::spawn(async {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.unwrap()));
            tokio::io::copy(&mut from, &mut to).await.ok();
        });
        (StatusCode::SWITCHING_PROTOCOLS, switching("websocket"), [("sec-websocket-protocol", offered)], ())
    };
    Router::new()
        .route("/echo", any(async |body: Body| body))
        .route("/switch", get(switch))
        .route("/page", get(axum::response::Html("<a href=/x>")))
        .route("/moved", get(axum::response::Redirect::to("/page")))
        .fallback(describe)
}

fn switching(protocol: &'static str) -> [(&'static str, &'static str); 2] {
    [("connection", "Upgrade"), ("upgrade", protocol)]
}

async fn dial(request: Request) -> impl IntoResponse {
    let pod = TowerToHyperService::new(site(request.uri().query().unwrap().replace("port=", "")));
    tokio::spawn(async {
        let stream = hyper::upgrade::on(request).await.unwrap();
        hyper::server::conn::http1::Builder::new().serve_connection(stream, pod).with_upgrades().await.ok();
    });
    (StatusCode::SWITCHING_PROTOCOLS, switching("tcp"))
}

/// With the node `n`, and on it [`POD`], whose first port is 8080.
async fn cluster() -> (Api, Mock) {
    coracle_component::tls::install_crypto();
    let kubelet = Mock::serve(site("kubelet".into()).route("/dial/default/a", get(dial)), None).await;
    let directory = tempfile::tempdir().unwrap();
    let authority = directory.path().join("kubelets.pem");
    std::fs::write(&authority, BASE64_STANDARD.decode(&kubelet.authority).unwrap()).unwrap();
    let flags =
        [format!("--kubelet-certificate-authority={}", authority.display()), "--authorization-mode=RBAC".to_owned()];
    let api = Api::start_in(directory, &flags).await;
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}}, "nodeInfo": {"kubeletVersion": KUBERNETES_VERSION},
    });
    let node = api.post("/api/v1/nodes", json!({"metadata": {"name": "n"}, "status": status})).await.ok();
    assert_eq!(
        node["status"]["nodeInfo"]["kubeletVersion"], KUBERNETES_VERSION,
        "or the pod would be dialled directly"
    );
    api.post("/api/v1/namespaces/default/serviceaccounts", named("default")).await.ok();
    let container = json!({"name": "main", "image": "x", "ports": [{"containerPort": 8080}]});
    api.post(PODS, json!({"metadata": {"name": "a"}, "spec": {"nodeName": "n", "containers": [container]}})).await.ok();
    api.get(&format!("{POD}/proxy/")).await.refused(400, "address not allowed");
    api.merge(&format!("{POD}/status"), json!({"status": {"podIP": ADDRESS, "podIPs": [{"ip": ADDRESS}]}})).await.ok();
    (api, kubelet)
}

#[tokio::test]
async fn any_method_reaches_a_pod_or_a_kubelet_without_the_callers_credentials() {
    let (api, _kubelet) = cluster().await;
    for (object, port) in [(POD, "8080"), (&*format!("{POD}:81"), "81"), (NODE, "kubelet")] {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] {
            let url = format!("{object}/proxy/a%2Fb//c/?watch=1");
            let request = admin(method, &url).header("x-own", "kept").header("connection", "x-hop");
            let secrets = ["x-hop", "proxy-authorization", "x-remote-user", "impersonate-user"];
            let request = secrets.iter().fold(request, |request, name| request.header(*name, "secret"));
            let reply = api.send(request.header("impersonate-group", "system:masters"), "").await;
            assert!(!reply.headers.contains_key("access-control-allow-origin"));
            let seen = reply.ok();
            assert_eq!(json!([seen["port"], seen["line"]]), json!([port, format!("{method} /a%2Fb//c/?watch=1")]));
            assert_eq!(seen["headers"]["x-own"], "kept");
            assert_eq!(seen["headers"]["x-forwarded-uri"], url.replace("?watch=1", ""));
            assert!(!seen.to_string().contains("secret") && !seen.to_string().contains("masters"), "{seen}");
        }
        let prefix = format!("{object}/proxy");
        assert_eq!(api.get(&format!("{prefix}?a=b")).await.headers["location"], format!("{prefix}/?a=b"));
        assert_eq!(api.get(&format!("{prefix}/moved")).await.headers["location"], format!("{prefix}/page"));
        assert_eq!(api.get(&format!("{prefix}/page")).await.text, format!("<a href={prefix}/x>"));
        assert_eq!(api.send(admin("HEAD", &format!("{prefix}/page")), "").await.headers["content-length"], "11");
        api.send(admin("TRACE", &prefix), "").await.refused(405, "");
    }
    api.get(&format!("{PODS}/ftp:a:80/proxy/")).await.refused(400, r#"invalid pod request "ftp:a:80""#);
    api.get(&format!("{PODS}/a:web/proxy/")).await.refused(400, "invalid pod request");
    api.get(&format!("{PODS}/b:80/proxy/")).await.refused(404, r#"pods "b" not found"#);
    api.get(&format!("{PODS}/https:a:/proxy/")).await.refused(503, "error trying to reach service: tls");
    assert!(api.get("/api/v1").await.text.contains("ServiceProxyOptions"));

    // As it would arrive at an apiserver that a node had named as its kubelet.
    let forwarded = api.get(&format!("{NODE}/proxy/")).await.ok();
    let again =
        |request: request::Builder, (name, value): (&String, &Value)| request.header(name, value.as_str().unwrap());
    let again = forwarded["headers"].as_object().unwrap().iter().fold(admin("GET", MAPS), again);
    api.send(again, "").await.refused(400, "meant for a kubelet");
}

#[tokio::test]
async fn a_service_leads_only_to_ready_pods_of_its_own_namespace() {
    let (api, _kubelet) = cluster().await;
    let spec = json!({"ports": [{"name": "web", "port": 80}]});
    api.post(SERVICES, json!({"metadata": {"name": "s"}, "spec": spec})).await.ok();
    let slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
    let genuine = json!({"addresses": [ADDRESS], "targetRef": {"kind": "Pod", "namespace": "default", "name": "a"}});
    let slice = json!({
        "metadata": {"name": "s", "labels": {"kubernetes.io/service-name": "s"}}, "addressType": "IPv4",
        "ports": [{"name": "web", "port": 90}], "endpoints": [genuine],
    });
    api.post(slices, slice).await.ok();
    let ask = async |name: &str| api.get(&format!("{SERVICES}/{name}/proxy/")).await;
    for name in ["s:web", "http:s:80"] {
        assert_eq!(ask(name).await.ok()["port"], "90");
    }
    ask("s").await.refused(503, r#"no endpoints available for service "s""#);
    ask("s:81").await.refused(503, r#"no service port 81 found for service "s""#);
    ask("t").await.refused(404, r#"services "t" not found"#);

    for flaw in [
        json!({"conditions": {"ready": false}}),
        json!({"targetRef": null}),
        json!({"targetRef": {"namespace": "kube-system"}}),
        json!({"addresses": ["192.0.2.2"]}),
    ] {
        let mut endpoint = genuine.clone();
        json_patch::merge(&mut endpoint, &flaw);
        api.merge(&format!("{slices}/s"), json!({"endpoints": [endpoint]})).await.ok();
        ask("s:web").await.refused(503, r#"no endpoints available for service "s:web""#);
    }
}

#[tokio::test]
async fn a_body_streams_both_ways_and_has_no_limit() {
    let (api, _kubelet) = cluster().await;
    for object in [POD, NODE] {
        let (pieces, body) = tokio::sync::mpsc::channel::<std::io::Result<Bytes>>(1);
        pieces.send(Ok("first".into())).await.unwrap();
        let body = Body::from_stream(tokio_stream::wrappers::ReceiverStream::new(body));
        let answer = api.respond(admin("POST", &format!("{object}/proxy/echo")), body).await;
        let mut echo = answer.into_body().into_data_stream();
        assert_eq!(echo.next().await.unwrap().unwrap(), "first");
        pieces.send(Ok(vec![0; 4 << 20].into())).await.unwrap();
        drop(pieces);
        assert_eq!(echo.fold(0_usize, |sum, piece| async move { sum + piece.unwrap().len() }).await, 4 << 20);
    }
}

#[tokio::test]
async fn rights_go_by_the_method_and_switching_protocols_with_a_kubelet_needs_create() {
    let (api, _kubelet) = cluster().await;
    let rule = |verb| json!({"verbs": [verb], "apiGroups": [""], "resources": ["pods/proxy", "nodes/proxy"]});
    api.by_alice("GET", &format!("{POD}/proxy/"), json!({})).await.refused(403, r#"cannot get resource "pods/proxy""#);
    api.grant("read", "", &[rule("get")]).await;
    api.by_alice("PUT", &format!("{POD}/proxy/a/b"), json!({})).await.refused(403, "cannot update");

    let front = Mock::serve(api.server.router(), None).await;
    let switch = async |object: &str| {
        let request = front.request("GET", &format!("{object}/proxy/switch")).bearer_auth("plain");
        let request = switching("websocket").into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let offered = "chat, base64url.bearer.authorization.k8s.io.cGxhaW4";
        request.header("sec-websocket-protocol", offered).send().await.unwrap()
    };
    let (with_pod, refused) = (switch(POD).await, switch(NODE).await);
    assert_eq!(refused.status(), 403);
    api.grant("write", "", &[rule("create")]).await;
    for answer in [with_pod, switch(NODE).await] {
        assert_eq!(answer.headers()["sec-websocket-protocol"], "chat");
        let mut stream = answer.upgrade().await.unwrap();
        stream.write_u8(42).await.unwrap();
        assert_eq!(stream.read_u8().await.unwrap(), 42);
    }
}
