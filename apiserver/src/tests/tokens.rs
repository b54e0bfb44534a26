use base64::prelude::*;
use coracle_component::jwt::SigningKey;
use coracle_component::pki;
use jiff::{SignedDuration, Timestamp};

use super::*;

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const ACCOUNT: &str = "/api/v1/namespaces/default/serviceaccounts/default";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

impl Api {
    async fn ask_for_token(&self, spec: Value) -> Reply {
        self.post(&format!("{ACCOUNT}/token"), json!({"spec": spec})).await
    }

    async fn token(&self, spec: Value) -> String {
        self.ask_for_token(spec).await.ok()["status"]["token"].as_str().unwrap().to_owned()
    }

    async fn code_for(&self, token: &str) -> u16 {
        self.send(Request::get("/api").header("authorization", format!("Bearer {token}")), "").await.code
    }
}

fn bound_to(kind: &str) -> Value {
    json!({"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": "a"}})
}

fn part(token: &str, index: usize) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(index).unwrap()).unwrap()).unwrap()
}

fn lifetime(token: &str) -> i64 {
    part(token, 1)["exp"].as_i64().unwrap() - part(token, 1)["iat"].as_i64().unwrap()
}

#[tokio::test]
async fn a_token_names_its_account_pod_and_node() {
    let api = Api::start().await;
    let node = api.post("/api/v1/nodes", named("n")).await.ok();
    let pod = api.create_pod(Some("n")).await;
    let token = api.token(bound_to("Pod")).await;
    let refer = |object: &Value| json!({"name": object["metadata"]["name"], "uid": object["metadata"]["uid"]});
    let (claims, account) = (part(&token, 1), refer(&api.get(ACCOUNT).await.ok()));
    let binding = json!({"namespace": "default", "serviceaccount": account, "pod": refer(&pod), "node": refer(&node)});
    assert_eq!(json!([claims["iss"], claims["aud"], claims["kubernetes.io"]]), json!([ISSUER, [ISSUER], binding]));

    let user = api.server.authenticator.review(&api.server.store, &token, &[]).unwrap().user;
    assert_eq!([&user.name, claims["sub"].as_str().unwrap()], ["system:serviceaccount:default:default"; 2]);
    assert_eq!(user.groups, ["system:serviceaccounts", "system:serviceaccounts:default", "system:authenticated"]);
    let extra: Vec<_> = user.extra.keys().filter_map(|key| key.strip_prefix("authentication.kubernetes.io/")).collect();
    assert_eq!(extra, ["credential-id", "node-name", "node-uid", "pod-name", "pod-uid"]);
    api.delete("/api/v1/nodes/n", json!({})).await.ok();
    assert_eq!(api.code_for(&token).await, 200);

    let configuration = api.get("/.well-known/openid-configuration").await.ok();
    assert_eq!(configuration["issuer"], ISSUER);
    let key = &api.get("/openid/v1/jwks").await.ok()["keys"][0];
    assert_eq!(part(&token, 0), json!({"alg": "ES256", "kid": key["kid"]}));
}

#[tokio::test]
async fn a_token_ends_with_its_object_and_is_not_revived_by_a_namesake() {
    let api = Api::start().await;
    let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "main", "image": "x"}]}});
    for (collection, object, spec) in [
        (ACCOUNTS, named("default"), json!({})),
        (PODS, pod, bound_to("Pod")),
        (SECRETS, named("a"), bound_to("Secret")),
        ("/api/v1/nodes", named("a"), bound_to("Node")),
    ] {
        api.post(collection, object.clone()).await.ok();
        let token = api.token(spec).await;
        assert_eq!(api.code_for(&token).await, 200, "{collection}");
        api.delete(&format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap()), json!({})).await.ok();
        assert_eq!(api.code_for(&token).await, 401, "{collection}");
        api.post(collection, object).await.ok();
        assert_eq!(api.code_for(&token).await, 401, "{collection}");
    }
}

#[tokio::test]
async fn a_token_is_good_only_in_its_time_and_for_its_audiences() {
    let api = Api::start().await;
    api.create_pod(Some("n")).await;
    let (authenticator, store) = (&api.server.authenticator, &api.server.store);
    let is_good = |token: &str, seconds| {
        authenticator
            .tokens
            .verify(store, token, Timestamp::now() + SignedDuration::from_secs(seconds))
            .unwrap()
            .is_ok()
    };
    let token = api.token(json!({"audiences": ["vault", "db"], "expirationSeconds": 600})).await;
    assert_eq!([-300, 0, 300, 700].map(|seconds| is_good(&token, seconds)), [false, true, true, false]);
    assert_eq!(api.code_for(&token).await, 401);
    let review = json!({"spec": {"token": token, "audiences": ["db", "web"]}});
    let reviewed = api.post("/apis/authentication.k8s.io/v1/tokenreviews", review).await.ok();
    assert_eq!(reviewed["status"]["audiences"], json!(["db"]));
    assert!(authenticator.review(store, "secret", &["db".into()]).is_err());

    // A pod that is stopping keeps its token for its grace period, and a minute more.
    let token = api.token(bound_to("Pod")).await;
    api.delete(POD, json!({"gracePeriodSeconds": 300})).await.ok();
    assert_eq!([200, 400].map(|seconds| is_good(&token, seconds)), [true, false]);
}

#[tokio::test]
async fn only_the_mounted_token_is_extended_and_none_outlasts_the_limit() {
    let api = Api::start_with(&["--service-account-max-token-expiration=2h".into()]).await;
    let mut spec = bound_to("Pod");
    let mounted = &api.create_pod(None).await["spec"]["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"];
    assert_eq!(lifetime(&api.token(spec.clone()).await), 3600);
    spec["expirationSeconds"] = mounted["expirationSeconds"].clone();
    assert_eq!(lifetime(&api.token(spec.clone()).await), 7200);
    spec["audiences"] = json!(["vault"]);
    assert_eq!(lifetime(&api.token(spec).await), 3607);
    let long = api.ask_for_token(json!({"expirationSeconds": 9000})).await;
    assert!(long.headers["warning"].to_str().unwrap().contains("9000 seconds shortened to 7200"));
    assert_eq!(lifetime(long.ok()["status"]["token"].as_str().unwrap()), 7200);
}

#[tokio::test]
async fn a_bad_request_for_a_token_is_told_why() {
    let api = Api::start().await;
    api.ask_for_token(json!({})).await.refused(404, r#"serviceaccounts "default" not found"#);
    api.create_pod(None).await;
    for (spec, code, why) in [
        (json!({"expirationSeconds": 599}), 422, "less than 10 minutes"),
        (json!({"expirationSeconds": i64::MAX}), 422, "larger than 2^32 seconds"),
        (bound_to("Secret"), 404, r#"secrets "a" not found"#),
        (bound_to("ConfigMap"), 400, "object of type /v1, Kind=ConfigMap"),
        (json!({"boundObjectRef": {"kind": "Pod", "name": "a", "uid": "old"}}), 409, "(old) does not match"),
    ] {
        api.ask_for_token(spec).await.refused(code, why);
    }
    api.post(ACCOUNTS, named("other")).await.ok();
    let url = format!("{ACCOUNTS}/other/token");
    api.post(&url, json!({"spec": bound_to("Pod")})).await.refused(400, "different serviceaccount name");
    api.post(&url, named("default")).await.refused(422, "must match the service account name");
    api.get(&url).await.refused(405, "does not allow");
}

#[tokio::test]
async fn a_legacy_token_is_good_while_its_secret_holds_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, pki::generate_key().unwrap()).unwrap();
    let api = Api::start_with(&[format!("--service-account-key-file={}", file.path().display())]).await;
    let account = api.post(ACCOUNTS, named("default")).await.ok();
    let claims = coracle_api::service_account::LegacyClaims {
        iss: "kubernetes/serviceaccount".into(),
        sub: "system:serviceaccount:default:default".into(),
        namespace: "default".into(),
        secret: "a".into(),
        account: "default".into(),
        account_uid: account["metadata"]["uid"].as_str().unwrap().into(),
    };
    let token = SigningKey::read(file.path()).unwrap().sign(&claims).unwrap();
    assert_eq!(api.code_for(&token).await, 401);
    api.post(SECRETS, named("a")).await.ok();
    let revoked = json!({"metadata": {"labels": {"kubernetes.io/legacy-token-invalid-since": "2026-01-01"}}});
    let holding = |token: &str| json!({"stringData": {"token": token}});
    for (patch, code) in [(holding("another"), 401), (holding(&token), 200), (revoked, 401)] {
        api.merge(&format!("{SECRETS}/a"), patch).await.ok();
        assert_eq!(api.code_for(&token).await, code);
    }
}

#[tokio::test]
async fn a_node_gets_only_the_tokens_that_its_own_pods_ask_for() {
    let api = Api::start_with(&["--authorization-mode=Node,RBAC".into()]).await;
    let own = api.create_pod(Some("n")).await;
    let spec = json!({"nodeName": "other", "containers": [{"name": "main", "image": "x"}]});
    let foreign = api.post(PODS, json!({"metadata": {"name": "b"}, "spec": spec})).await.ok();
    let ask = async |spec: Value| {
        let request = admin("POST", &format!("{ACCOUNT}/token")).header("impersonate-user", "system:node:n");
        api.send(request.header("impersonate-group", "system:nodes"), json!({"spec": spec}).to_string()).await
    };
    let of = |pod: &Value, audiences: &[&str]| {
        let (name, uid) = (&pod["metadata"]["name"], &pod["metadata"]["uid"]);
        json!({"audiences": audiences, "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}})
    };
    ask(of(&own, &[])).await.ok();
    ask(of(&own, &["vault"])).await.refused(403, "not found in pod spec volume");
    ask(of(&foreign, &[])).await.refused(403, "on a different node");
    ask(bound_to("Pod")).await.refused(403, "without a uid");
    ask(json!({})).await.refused(403, "not bound to a pod");
}

#[tokio::test]
async fn a_pods_token_opens_the_chaos_routes_only_with_a_right_to_them() {
    let faults = crate::faults::PATH;
    for (api, has_rbac) in [(Api::start().await, false), (Api::with_rbac().await, true)] {
        api.create_pod(None).await;
        let token = api.token(bound_to("Pod")).await;
        let ask = async |method: &str| {
            let request = Request::builder().method(method).uri(faults);
            api.send(request.header("authorization", format!("Bearer {token}")), "{}").await
        };
        for method in ["GET", "POST", "DELETE"] {
            ask(method).await.refused(403, "system:serviceaccount:default:default");
        }
        if has_rbac {
            let binding = json!({
                "metadata": {"name": "a"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "default"}],
            });
            let rbac = "/apis/rbac.authorization.k8s.io/v1";
            api.post(&format!("{rbac}/namespaces/default/rolebindings"), binding.clone()).await.ok();
            ask("GET").await.refused(403, "cannot get path");
            api.post(&format!("{rbac}/clusterrolebindings"), binding).await.ok();
            ask("GET").await.ok();
        }
    }
}
