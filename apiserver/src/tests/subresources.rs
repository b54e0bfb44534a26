use axum::{Extension, Router};
use coracle_component::pki::Authority;
use coracle_component::tls::{self, ClientCertificate, Peer};
use http::{StatusCode, Uri};
use tokio::net::TcpListener;

use super::*;

#[tokio::test]
async fn spec_and_status_are_written_apart() {
    let api = Api::start().await;
    api.create_deployment().await;
    let both = |number| json!({"spec": {"replicas": number}, "status": {"collisionCount": number}});
    api.merge(&format!("{DEPLOYMENT}/status"), both(7)).await.ok();
    assert_eq!(api.get(DEPLOYMENT).await.ok()["spec"]["replicas"], 1);
    let changed = api.merge(DEPLOYMENT, both(3)).await.ok();
    assert_eq!(
        [&changed["spec"]["replicas"], &changed["status"]["collisionCount"], &changed["metadata"]["generation"]],
        [3, 7, 2]
    );
}

#[tokio::test]
async fn scale_reads_and_writes_the_replica_count() {
    let api = Api::start().await;
    api.create_deployment().await;
    let url = format!("{DEPLOYMENT}/scale");
    let mut scale = api.get(&url).await.ok();
    assert_eq!((&scale["kind"], &scale["status"]["selector"]), (&json!("Scale"), &json!("app=a")));
    scale["spec"]["replicas"] = json!(5);
    assert_eq!(api.put(&url, scale.clone()).await.ok()["spec"]["replicas"], 5);
    api.put(&url, scale).await.refused(409, "has been modified");
    api.merge(&url, json!({"spec": {"replicas": -1}})).await.refused(422, "spec.replicas");
    api.merge(&url, json!({"spec": {"replicas": 0}})).await.ok();
    let scaled = api.get(DEPLOYMENT).await.ok();
    assert_eq!([&scaled["spec"]["replicas"], &scaled["metadata"]["generation"]], [0, 3]);
}

#[tokio::test]
async fn a_scale_has_a_table_of_its_own() {
    let api = Api::start().await;
    api.create_deployment().await;
    let request = admin("GET", &format!("{DEPLOYMENT}/scale"));
    let table = api.send(request.header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io"), "").await.ok();
    let columns: Vec<_> = table["columnDefinitions"].as_array().unwrap().iter().map(|column| &column["name"]).collect();
    assert_eq!(columns, ["Name", "Desired", "Available", "Age"]);
    assert_eq!(table["rows"][0]["cells"].as_array().unwrap()[..3], [json!("a"), json!(1), json!(0)]);
    assert_eq!(table["rows"][0]["object"]["metadata"]["namespace"], "default");
}

#[tokio::test]
async fn creating_a_binding_binds_the_pod_that_it_names() {
    let api = Api::start().await;
    api.create_pod(None).await;
    let url = "/api/v1/namespaces/default/bindings";
    let binding = |name| json!({"metadata": {"name": name}, "target": {"name": "node-1"}});
    api.post(url, binding("b")).await.refused(404, r#"pods "b" not found"#);
    api.get(url).await.refused(405, "does not allow");
    api.delete(url, json!({})).await.refused(405, "does not allow");
    api.post(url, binding("a")).await.ok();
    assert_eq!(api.get(POD).await.ok()["spec"]["nodeName"], "node-1");
}

#[tokio::test]
async fn a_pod_is_bound_once_and_its_kubelet_is_told() {
    let api = Api::start().await;
    let uid = api.create_pod(None).await["metadata"]["uid"].clone();
    let mut kubelet = api.watch("/api/v1/pods?watch=1&fieldSelector=spec.nodeName=node-1").await;
    let url = format!("{POD}/binding");
    let binding = |uid| json!({"metadata": {"name": "a", "uid": uid}, "target": {"name": "node-1"}});
    api.post(&url, binding(json!("other"))).await.refused(409, "UID in precondition");
    assert_eq!(api.post(&url, binding(uid.clone())).await.code, 201);
    api.post(&url, binding(uid)).await.refused(409, "already assigned");
    assert_eq!(kubelet.expect("ADDED").await["spec"]["nodeName"], "node-1");
}

/// An apiserver with the pod `a`, on a node whose kubelet is `routes`.
async fn with_kubelet(routes: Router) -> Api {
    tls::install_crypto();
    let authority = Authority::generate().unwrap();
    let root = &authority.pem().certificate;
    let serving = authority.issue_server("kubelet", vec!["127.0.0.1".into()]).unwrap();
    let kubelet = tls::Server::from_pem(serving.certificate.as_bytes(), serving.key.as_bytes(), Some(root.as_bytes()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(kubelet.unwrap().serve(listener, routes));

    let (files, client) = (tempfile::tempdir().unwrap(), authority.issue_client("apiserver", None).unwrap());
    let flag = |(name, pem): (&str, &String)| {
        std::fs::write(files.path().join(name), pem).unwrap();
        format!("--kubelet-{name}={}", files.path().join(name).display())
    };
    let flags =
        [("certificate-authority", root), ("client-certificate", &client.certificate), ("client-key", &client.key)];
    let api = Api::start_with(&flags.map(flag)).await;
    let addresses = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    let status = json!({"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
    api.post("/api/v1/nodes", json!({"metadata": {"name": "node-1"}, "status": status})).await.ok();
    api.create_pod(Some("node-1")).await;
    api
}

#[tokio::test]
async fn logs_come_from_the_pods_kubelet() {
    let echo = async |Extension(peer): Extension<Peer>, uri: Uri| match peer.certificate {
        _ if uri.query() == Some("previous=true") => (StatusCode::BAD_REQUEST, "no previous container\n".to_owned()),
        ClientCertificate::Trusted(_) => (StatusCode::OK, uri.path_and_query().unwrap().to_string()),
        _ => (StatusCode::UNAUTHORIZED, String::new()),
    };
    let api = with_kubelet(Router::new().fallback(echo)).await;
    let log = async |query| api.get(&format!("{POD}/log?{query}")).await;
    assert_eq!(log("tailLines=3&follow=1&x=y").await.text, "/containerLogs/default/a/main?follow=true&tailLines=3");
    log("previous=true").await.refused(400, "no previous container");
    log("container=other").await.refused(400, "container other is not valid for pod a");
    log("tailLines=-1").await.refused(422, "tailLines");
}

#[tokio::test]
async fn a_stream_request_reaches_the_kubelet_without_its_credentials() {
    let echo = async |uri: Uri, headers: HeaderMap| {
        (StatusCode::NOT_FOUND, format!("{} {headers:?}", uri.path_and_query().unwrap()))
    };
    let api = with_kubelet(Router::new().fallback(echo)).await;
    let upgrade = async |method, path: &str| {
        let request = admin(method, &format!("{POD}/{path}")).extension(hyper::upgrade::on(Request::new(())));
        let protocols = "base64url.bearer.authorization.k8s.io.secret, v4.channel.k8s.io";
        api.send(request.header("upgrade", "websocket").header("sec-websocket-protocol", protocols), "").await
    };
    for (method, path, relayed) in [
        ("GET", "exec?command=a%26b&command=&stdin=true&tty=0", "/exec/default/a/main?input=1&command=a%26b&command= "),
        ("POST", "attach?container=main&stdout=1&stderr=1", "/attach/default/a/main?output=1&error=1 "),
        ("GET", "portforward?ports=80", "/portForward/default/a?port=80 "),
    ] {
        let Reply { code, text, .. } = upgrade(method, path).await;
        assert!(code == 404 && text.starts_with(relayed), "{text}");
        assert!(text.contains("\"v4.channel.k8s.io\"") && !text.contains("secret"), "{text}");
    }
    upgrade("GET", "exec?container=other").await.refused(400, "container other is not valid for pod a");
    api.get(&format!("{POD}/exec?command=a")).await.refused(400, "Upgrade request required");
}

#[tokio::test]
async fn streams_need_a_pod_that_has_a_node() {
    let (api, url) = (Api::start().await, format!("{POD}/attach"));
    api.get(&url).await.refused(404, "pods \"a\" not found");
    api.create_pod(None).await;
    api.get(&url).await.refused(400, "pod a does not have a host assigned");
}
