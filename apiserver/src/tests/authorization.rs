//! RBAC, escalation, impersonation and the reviews.

use base64::prelude::*;

use super::*;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1";
const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// Without a namespace, for the cluster's.
fn collection(namespace: &str, plural: &str) -> String {
    if namespace.is_empty() {
        format!("{RBAC}/cluster{plural}")
    } else {
        format!("{RBAC}/namespaces/{namespace}/{plural}")
    }
}

fn rule(verbs: &[&str], group: &str, resource: &str, names: &[&str]) -> Value {
    json!({"verbs": verbs, "apiGroups": [group], "resources": [resource], "resourceNames": names})
}

fn role(name: &str, rules: &[Value]) -> Value {
    json!({"metadata": {"name": name}, "rules": rules})
}

fn binding(role: &str, user: &str) -> Value {
    let (role_ref, subject) = (json!({"kind": "ClusterRole", "name": role}), json!({"kind": "User", "name": user}));
    json!({"metadata": {"name": role}, "roleRef": role_ref, "subjects": [subject]})
}

fn alice(method: &str, url: &str) -> request::Builder {
    let request = Request::builder().method(method).uri(url).header("authorization", "Bearer plain");
    request.header("content-type", if method == "PATCH" { "application/merge-patch+json" } else { "application/json" })
}

impl Api {
    pub(super) async fn with_rbac() -> Self {
        Self::start_with(&["--authorization-mode=Node,RBAC".to_owned()]).await
    }

    /// Gives alice a new ClusterRole, in one namespace or in all.
    pub(super) async fn grant(&self, name: &str, namespace: &str, rules: &[Value]) {
        self.post(&collection("", "roles"), role(name, rules)).await.ok();
        self.post(&collection(namespace, "rolebindings"), binding(name, "alice")).await.ok();
    }

    pub(super) async fn by_alice(&self, method: &str, url: &str, body: Value) -> Reply {
        self.send(alice(method, url), body.to_string()).await
    }

    async fn shown_to_alice(&self, url: &str) -> Reply {
        self.send(alice("GET", url), "").await
    }
}

#[tokio::test]
async fn a_binding_takes_effect_at_once_and_only_where_it_is() {
    let api = Api::with_rbac().await;
    let refusal = r#"configmaps is forbidden: User "alice" cannot list resource "configmaps" in API group "" in the namespace "default""#;
    assert_eq!(api.shown_to_alice(MAPS).await.refused(403, "")["message"], refusal);
    api.post(&collection("default", "rolebindings"), binding("view", "alice")).await.ok();
    api.shown_to_alice(MAPS).await.ok();
    api.shown_to_alice("/api/v1/namespaces/default").await.ok();
    api.shown_to_alice("/api/v1/configmaps").await.refused(403, "at the cluster scope");
    api.shown_to_alice("/api/v1/namespaces//configmaps").await.refused(403, "at the cluster scope");
    api.shown_to_alice("/api/v1/namespaces/kube-system/configmaps").await.refused(403, "kube-system");
    api.shown_to_alice("/api/v1/namespaces/default/secrets/a").await.refused(403, r#"secrets "a" is forbidden"#);
    api.shown_to_alice("/apis/example.com/v1/unknowns").await.refused(403, "unknowns.example.com is forbidden");
    api.by_alice("POST", MAPS, named("a")).await.refused(403, "cannot create");

    let own = format!("{}/view", collection("default", "rolebindings"));
    api.put(&own, binding("view", "bob")).await.ok();
    api.shown_to_alice(MAPS).await.refused(403, refusal);
    api.put(&own, binding("view", "alice")).await.ok();
    api.delete(&format!("{RBAC}/clusterroles/view"), json!({})).await.ok();
    api.shown_to_alice(MAPS).await.refused(403, r#"RBAC: clusterrole.rbac.authorization.k8s.io "view" not found"#);
    api.delete(&own, json!({})).await.ok();
    assert_eq!(api.shown_to_alice(MAPS).await.refused(403, "")["message"], refusal);
}

#[tokio::test]
async fn names_subresources_and_creating_each_need_their_own_rule() {
    let api = Api::with_rbac().await;
    api.create_pod(None).await;
    api.create_deployment().await;
    let rules = [
        rule(&["list"], "", "pods", &["a"]),
        rule(&["get"], "*", "*/scale", &[]),
        rule(&["get"], "", "pods/exec", &[]),
        rule(&["update"], "coordination.k8s.io", "leases", &[]),
    ];
    api.grant("some", "default", &rules).await;
    assert_eq!(names(&api.shown_to_alice(&format!("{PODS}?fieldSelector=metadata.name=a")).await.ok()), ["a"]);
    api.shown_to_alice(PODS).await.refused(403, "cannot list");
    api.shown_to_alice(&format!("{DEPLOYMENT}/scale")).await.ok();
    api.shown_to_alice(DEPLOYMENT).await.refused(403, "cannot get");
    api.shown_to_alice(&format!("{POD}/exec?command=id")).await.refused(403, r#"cannot create resource "pods/exec""#);
    let lease = "/apis/coordination.k8s.io/v1/namespaces/default/leases/a";
    api.by_alice("PUT", lease, named("a")).await.refused(403, r#"cannot create resource "leases""#);
}

#[tokio::test]
async fn paths_are_authorized_too_and_a_stranger_is_anonymous() {
    let api = Api::with_rbac().await;
    api.shown_to_alice("/apis/apps/v1").await.ok();
    api.send(Request::get("/version"), "").await.ok();
    api.send(Request::get("/api"), "")
        .await
        .refused(403, r#"forbidden: User "system:anonymous" cannot get path "/api""#);
    api.shown_to_alice("/metrics").await.refused(403, "cannot get path");
    api.post(&collection("", "rolebindings"), binding("admin", "alice")).await.ok();
    api.shown_to_alice(crate::faults::PATH).await.refused(403, "cannot get path");
    api.grant("faults", "", &[json!({"verbs": ["get"], "nonResourceURLs": ["/coracle/*"]})]).await;
    api.shown_to_alice(crate::faults::PATH).await.ok();
    api.by_alice("POST", crate::faults::PATH, json!({})).await.refused(403, "cannot post path");

    let closed = Api::start_with(&["--authorization-mode=RBAC", "--anonymous-auth=false"].map(String::from)).await;
    closed.send(Request::get("/api"), "").await.refused(401, "Unauthorized");
}

#[tokio::test]
async fn nobody_grants_what_they_lack_without_escalate_or_bind() {
    let api = Api::with_rbac().await;
    let (roles, bindings) = (collection("default", "roles"), collection("default", "rolebindings"));
    api.post(&bindings, binding("admin", "alice")).await.ok();
    api.by_alice("POST", &roles, role("a", &[rule(&["get"], "", "pods", &[])])).await.ok();
    api.by_alice("POST", &bindings, binding("edit", "bob")).await.ok();

    let more = role("a", &[rule(&["get", "update", "delete"], "", "resourcequotas", &[])]);
    let lacking =
        "not currently held:\n{APIGroups:[\"\"], Resources:[\"resourcequotas\"], Verbs:[\"update\" \"delete\"]}";
    for method in ["PUT", "PATCH"] {
        api.by_alice(method, &format!("{roles}/a"), more.clone()).await.refused(403, lacking);
    }
    api.by_alice("POST", &bindings, binding("cluster-admin", "alice")).await.refused(403, "not currently held");
    api.by_alice("POST", &bindings, binding("later", "alice")).await.refused(404, r#""later" not found"#);

    // Letting go of a finalizer grants nothing, whatever the role holds.
    api.put(&format!("{roles}/a"), more.clone()).await.ok();
    api.by_alice("PATCH", &format!("{roles}/a"), json!({"metadata": {"finalizers": ["a/b"]}})).await.ok();
    api.by_alice("PATCH", &format!("{roles}/a"), json!({"metadata": {"labels": {"a": "b"}}}))
        .await
        .refused(403, lacking);

    let group = "rbac.authorization.k8s.io";
    api.grant(
        "trusted",
        "default",
        &[rule(&["escalate"], group, "roles", &[]), rule(&["bind"], group, "clusterroles", &["later"])],
    )
    .await;
    api.by_alice("PATCH", &format!("{roles}/a"), role("a", &[rule(&["*"], "*", "*", &[])])).await.ok();
    api.by_alice("POST", &bindings, binding("later", "alice")).await.ok();
    api.by_alice("POST", &bindings, binding("cluster-admin", "alice")).await.refused(403, "not currently held");

    api.grant("maker", "", &[rule(&["create"], group, "clusterroles", &[])]).await;
    let aggregate = json!({"metadata": {"name": "all"}, "aggregationRule": {"clusterRoleSelectors": [{}]}});
    api.by_alice("POST", &collection("", "roles"), aggregate).await.refused(403, "cluster-admin privileges");
}

#[tokio::test]
async fn each_part_of_an_impersonation_needs_its_right() {
    let api = Api::with_rbac().await;
    let acting = async |headers: &[(&str, &str)]| {
        let with = |request: request::Builder, (part, value): &(&str, &str)| {
            request.header(format!("impersonate-{part}"), *value)
        };
        api.send(headers.iter().fold(alice("POST", WHO_AM_I), with), "{}").await
    };
    let all = [("user", "bob"), ("group", "a"), ("extra-example.com%2fscope", "b"), ("uid", "7")];
    let rights = [
        ("", "users", "bob"),
        ("", "groups", "a"),
        ("authentication.k8s.io", "userextras/example.com/scope", "b"),
        ("authentication.k8s.io", "uids", "7"),
    ];
    for (group, resource, name) in rights {
        acting(&all).await.refused(403, &format!(r#"User "alice" cannot impersonate resource "{resource}""#));
        api.grant(name, "", &[rule(&["impersonate"], group, resource, &[name])]).await;
    }
    let bob = json!({"username": "bob", "uid": "7", "groups": ["a", "system:authenticated"], "extra": {"example.com/scope": ["b"]}});
    assert_eq!(acting(&all).await.ok()["status"]["userInfo"], bob);
    acting(&[("user", "bob"), ("group", "system:masters")])
        .await
        .refused(403, r#"groups "system:masters" is forbidden"#);
    acting(&[("group", "a")]).await.refused(400, "without impersonating a user");

    api.post(&collection("default", "rolebindings"), binding("edit", "alice")).await.ok();
    let account = acting(&[("user", "system:serviceaccount:default:a")]).await.ok();
    let groups = json!(["system:serviceaccounts", "system:serviceaccounts:default", "system:authenticated"]);
    assert_eq!(account["status"]["userInfo"]["groups"], groups);
    acting(&[("user", "system:serviceaccount:kube-system:a")]).await.refused(403, "kube-system");
    api.send(admin("GET", MAPS).header("impersonate-user", "bob"), "").await.refused(403, r#"User "bob" cannot list"#);
}

#[tokio::test]
async fn reviews_are_answered_and_not_stored() {
    let api = Api::with_rbac().await;
    api.grant("reader", "default", &[rule(&["get"], "", "pods", &[])]).await;
    let spec = |verb| json!({"user": "alice", "resourceAttributes": {"namespace": "default", "verb": verb, "resource": "pods"}});
    let yes = json!({"allowed": true, "reason": r#"RBAC: allowed by RoleBinding "reader/default" of ClusterRole "reader" to User "alice""#});
    for url in
        ["subjectaccessreviews", "namespaces/default/localsubjectaccessreviews"].map(|it| format!("{REVIEWS}/{it}"))
    {
        assert_eq!(api.post(&url, json!({"spec": spec("get")})).await.ok()["status"], yes);
        assert_eq!(api.post(&url, json!({"spec": spec("list")})).await.ok()["status"], json!({"allowed": false}));
        api.post(&url, json!({"spec": {"user": "alice"}})).await.refused(422, "exactly one of");
        api.by_alice("POST", &url, json!({"spec": spec("get")})).await.refused(403, "cannot create");
        api.get(&url).await.refused(405, "does not allow");
    }
    let elsewhere = format!("{REVIEWS}/namespaces/kube-system/localsubjectaccessreviews");
    api.post(&elsewhere, json!({"spec": spec("get")})).await.refused(422, "must match metadata.namespace");
    let own = api.by_alice("POST", &format!("{REVIEWS}/selfsubjectaccessreviews"), json!({"spec": spec("get")})).await;
    assert_eq!(own.ok()["status"], yes);

    let rules = json!({"spec": {"namespace": "default"}});
    let rules = api.by_alice("POST", &format!("{REVIEWS}/selfsubjectrulesreviews"), rules).await.ok();
    let reading = json!({"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]});
    assert_eq!(rules["status"]["resourceRules"].as_array().unwrap().last(), Some(&reading));

    let token =
        async |token| api.post("/apis/authentication.k8s.io/v1/tokenreviews", json!({"spec": {"token": token}})).await;
    assert_eq!(token("plain").await.ok()["status"]["user"]["username"], "alice");
    assert_eq!(token("guess").await.ok()["status"]["authenticated"], Value::Null);
    token("").await.refused(400, "token is required");
}

#[tokio::test]
async fn a_start_restores_what_the_defaults_lost_and_keeps_what_they_gained() {
    let api = Api::with_rbac().await;
    let revision = async || version(&api.get(MAPS).await.ok());
    let before = revision().await;
    crate::rest::furnish(&api.server).await.unwrap();
    assert_eq!(revision().await, before);

    let [roles, bindings] = ["roles", "rolebindings"].map(|plural| collection("", plural));
    let added = rule(&["get"], "", "nodes", &[]);
    api.merge(&format!("{roles}/system:discovery"), json!({"rules": [added]})).await.ok();
    api.merge(&format!("{bindings}/system:discovery"), json!({"subjects": [{"kind": "User", "name": "bob"}]}))
        .await
        .ok();
    api.delete(&format!("{roles}/system:basic-user"), json!({})).await.ok();
    let opt_out = json!({"annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}});
    api.merge(&format!("{roles}/system:heapster"), json!({"metadata": opt_out, "rules": null})).await.ok();
    api.delete(&format!("{bindings}/cluster-admin"), json!({})).await.ok();
    let mut namesake = binding("view", "alice");
    namesake["metadata"]["name"] = "cluster-admin".into();
    api.post(&bindings, namesake).await.ok();
    api.shown_to_alice("/api").await.refused(403, "cannot get path");

    crate::rest::furnish(&api.server).await.unwrap();
    api.shown_to_alice("/api").await.ok();
    api.by_alice("POST", WHO_AM_I, json!({})).await.ok();
    api.shown_to_alice("/api/v1/nodes/a").await.refused(404, "not found");
    api.shown_to_alice("/api/v1/secrets").await.refused(403, "cannot list");
    assert_eq!(api.get(&format!("{bindings}/system:discovery")).await.ok()["subjects"][0]["name"], "bob");
    assert_eq!(api.get(&format!("{roles}/system:heapster")).await.ok()["rules"], Value::Null);
}

#[tokio::test]
async fn a_role_is_judged_as_a_webhook_has_left_it() {
    let widen = |_: &str, _: &Value| {
        let patch = json!([{"op": "add", "path": "/rules", "value": [rule(&["get"], "", "secrets", &[])]}]);
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
    };
    let (api, (mock, _)) = (Api::with_rbac().await, remote::Mock::reviewing(widen).await);
    api.grant("author", "default", &[rule(&["create", "patch"], "rbac.authorization.k8s.io", "roles", &[])]).await;
    let roles = collection("default", "roles");
    api.by_alice("POST", &roles, role("a", &[])).await.ok();
    api.post(webhooks::MUTATING, webhooks::configuration("widen", mock.at("/"), &["roles"], "{}")).await.ok();
    api.by_alice("POST", &roles, role("b", &[])).await.refused(403, "not currently held");
    api.by_alice("PATCH", &format!("{roles}/a"), json!({})).await.refused(403, "not currently held");
}

#[tokio::test]
async fn each_controller_has_an_account_with_the_rights_to_its_own_job_only() {
    let api = Api::with_rbac().await;
    let accounts = api.get("/api/v1/namespaces/kube-system/serviceaccounts").await.ok();
    assert!(names(&accounts).len() > 30);
    for name in names(&accounts) {
        let binding = api.get(&format!("{RBAC}/clusterrolebindings/system:controller:{name}")).await.ok();
        assert_eq!(binding["subjects"], json!([{"kind": "ServiceAccount", "namespace": "kube-system", "name": name}]));
        let role = api.get(&format!("{RBAC}/clusterroles/{}", binding["roleRef"]["name"].as_str().unwrap())).await;
        assert!(role.ok()["rules"][0]["resources"].is_array(), "{name}");
    }
    let account = |name| format!("system:serviceaccount:kube-system:{name}");
    for (user, may, may_not) in [
        (account("replicaset-controller"), "create|pods|", "create|replicasets|apps"),
        (account("deployment-controller"), "create|replicasets|apps", "create|pods|"),
        (account("job-controller"), "create|events|events.k8s.io", "get|secrets|"),
        (account("namespace-controller"), "deletecollection|widgets|example.com", "create|events|"),
        (account("generic-garbage-collector"), "patch|widgets|example.com", "create|pods|"),
        (account("local-folder-controller"), "create|persistentvolumes|", "delete|persistentvolumeclaims|"),
        ("system:kube-controller-manager".to_owned(), "watch|pods|", "delete|pods|"),
    ] {
        for (access, is_allowed) in [(may, true), (may_not, false)] {
            let parts: Vec<_> = access.split('|').collect();
            let attributes = json!({"verb": parts[0], "resource": parts[1], "group": parts[2]});
            let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
            let answer = api.post(&format!("{REVIEWS}/subjectaccessreviews"), review).await.ok();
            assert_eq!(answer["status"]["allowed"], is_allowed, "{user} {access}");
        }
    }
}
