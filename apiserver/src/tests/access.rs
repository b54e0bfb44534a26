use coracle_component::tls::{ClientCertificate, Identity, Peer};

use super::*;

#[tokio::test]
async fn strangers_get_only_health_and_version() {
    let api = Api::start().await;
    for path in ["/livez", "/readyz", "/healthz"] {
        assert_eq!(api.send(Request::get(path), "").await.text, "ok");
        let verbose = api.send(Request::get(format!("{path}?verbose")), "").await.text;
        assert!(verbose.ends_with(&format!("ok\n{} check passed\n", &path[1..])), "{verbose}");
    }
    assert_eq!(api.send(Request::get("/version"), "").await.ok()["minor"], "37");
    for path in [MAPS, "/api", "/openapi/v3", "/healthz/../api"] {
        api.send(Request::get(path), "").await.refused(401, "Unauthorized");
    }
    api.send(Request::get("/version").header("authorization", "Bearer guess"), "").await.refused(401, "Unauthorized");
}

#[tokio::test]
async fn only_a_trusted_certificate_admits() {
    let api = Api::start().await;
    let with = |certificate| Request::get(MAPS).extension(Peer { address: ([127, 0, 0, 1], 1).into(), certificate });
    let alice = Identity { user: "alice".into(), groups: Vec::new() };
    api.send(with(ClientCertificate::Trusted(alice.into())), "").await.ok();
    api.send(with(ClientCertificate::Untrusted), "").await.refused(401, "Unauthorized");
}

#[tokio::test]
async fn wrong_paths_and_methods_are_told_apart() {
    let api = Api::start().await;
    for path in
        ["/x", "/api/v2", "/api/v1/x", "/api/v1/configmaps/a", "/api/v1/namespaces/default/nodes", "/apis//v1/pods"]
    {
        api.get(path).await.refused(404, "could not find the requested resource");
    }
    api.get(&format!("{MAP}/status")).await.refused(404, "could not find the requested resource");
    api.get(&format!("{MAPS}/a%2Fb")).await.refused(400, "may not contain '/'");
    api.post("/api/v1/configmaps", named("a")).await.refused(405, "does not allow");
    api.delete(NAMESPACES, json!({})).await.refused(405, "does not allow");
}

#[tokio::test]
async fn every_resource_in_discovery_can_be_listed() {
    let api = Api::start().await;
    let groups = api.get("/apis").await.ok();
    let versions = groups["groups"].as_array().unwrap().iter().flat_map(|group| group["versions"].as_array().unwrap());
    let prefix = |version: &Value| format!("/apis/{}", version["groupVersion"].as_str().unwrap());
    let mut listed = 0;
    for prefix in versions.map(prefix).chain(["/api/v1".to_owned()]) {
        if !prefix.contains("metrics.k8s.io") {
            api.get(&format!("/openapi/v3{prefix}")).await.ok();
        }
        for resource in api.get(&prefix).await.ok()["resources"].as_array().unwrap() {
            if resource["verbs"].as_array().unwrap().contains(&json!("list")) {
                let list = api.get(&format!("{prefix}/{}", resource["name"].as_str().unwrap())).await.ok();
                assert_eq!(list["kind"], format!("{}List", resource["kind"].as_str().unwrap()));
                listed += 1;
            }
        }
    }
    assert_eq!(listed, api.server.registry.built_in().filter(|resource| !resource.kind.answered).count());
    assert_eq!(names(&api.get(NAMESPACES).await.ok()), ["default", "kube-node-lease", "kube-public", "kube-system"]);
}
