use base64::prelude::*;
use serde_json::{Value, json};

use super::custom::{DEFINITIONS, WIDGET, definition};
use super::remote::Mock;
use super::{Api, DEPLOYMENT, MAP, MAPS, POD, Reply, admin, named, version};
use crate::kinds::tests::yaml;

const A_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
const A_DEPLOYMENT: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\n";
const A_POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";

impl Api {
    /// `manager` may be followed by more parameters.
    pub(super) async fn apply(&self, url: &str, manager: &str, config: &[&str]) -> Reply {
        let request = admin("PATCH", &format!("{url}?fieldManager={manager}"));
        self.send(request.header("content-type", "application/apply-patch+yaml"), config.concat()).await
    }
}

/// Each entry as `manager Operation subresource`, with its fields.
pub(super) fn entries(object: &Value) -> Value {
    let entry = |entry: &Value| {
        let words = ["manager", "operation", "subresource"].into_iter().filter_map(|field| entry[field].as_str());
        (words.collect::<Vec<_>>().join(" "), entry["fieldsV1"].clone())
    };
    object["metadata"]["managedFields"].as_array().into_iter().flatten().map(entry).collect()
}

#[tokio::test]
async fn an_apply_creates_conflicts_forces_and_prunes() {
    let api = Api::start().await;
    assert_eq!(api.apply(MAP, "one&dryRun=All", &[A_MAP]).await.code, 201);
    assert_eq!(api.apply(MAP, "one", &[A_MAP, "data: {a: a, b: b}"]).await.code, 201);
    let status = api.apply(MAP, "two", &[A_MAP, "data: {a: z}"]).await.refused(409, "Apply failed with 1 conflict");
    let cause = json!({"reason": "FieldManagerConflict", "message": r#"conflict with "one""#, "field": ".data.a"});
    assert_eq!((&status["reason"], &status["details"]), (&json!("Conflict"), &json!({"causes": [cause]})));
    assert_eq!(api.apply(MAP, "two&force=true", &[A_MAP, "data: {a: z}"]).await.code, 200);
    let map = api.apply(MAP, "one", &[A_MAP, "data: {c: c}"]).await.ok();
    assert_eq!(map["data"], json!({"a": "z", "c": "c"}));
    assert_eq!(entries(&map), json!({"one Apply": {"f:data": {"f:c": {}}}, "two Apply": {"f:data": {"f:a": {}}}}));
    assert_eq!(api.apply(MAP, "one&dryRun=All", &[A_MAP]).await.ok()["data"], json!({"a": "z"}));
    assert_eq!(api.get(MAP).await.ok(), map);
}

#[tokio::test]
async fn a_malformed_or_misdirected_apply_is_refused() {
    let api = Api::start().await;
    let with = |metadata: &str| A_MAP.replace("name: a", metadata);
    let cases = [
        ("", A_MAP.to_owned(), 422, "fieldManager: Required value: is required for apply patch"),
        ("a%07", A_MAP.to_owned(), 422, "invalid character U+0007"),
        ("m", "[".to_owned(), 400, "error decoding YAML"),
        ("m", "{}".to_owned(), 400, "invalid object type: /, Kind="),
        ("m", A_POD.to_owned(), 400, "invalid object type: /v1, Kind=Pod"),
        ("m", with(""), 400, "name must be provided"),
        ("m", with("name: b"), 400, "does not match the name on the URL"),
        ("m", with("name: a, managedFields: [{}]"), 400, "metadata.managedFields must be nil"),
        ("m", with("name: a, uid: u"), 409, "uid mismatch"),
        ("m", with("name: a, odd: 1"), 500, "(/a; /v1, Kind=ConfigMap): .metadata.odd: field not declared in schema"),
        ("m", with("name: a, labels: {/: a}"), 422, "metadata.labels"),
        ("m&fieldValidation=Strict", with("name: a, name: a"), 400, "error strict decoding YAML"),
    ];
    for (manager, config, code, text) in cases {
        api.apply(MAP, manager, &[&config]).await.refused(code, text);
    }
    api.apply(&format!("{DEPLOYMENT}/status"), "m", &[A_DEPLOYMENT]).await.refused(404, "not found");
    api.apply(MAP, "m", &[A_MAP]).await.ok();
    api.apply(MAP, "m", &[&with("name: a, resourceVersion: '1'")]).await.refused(409, "has been modified");
}

#[tokio::test]
async fn an_apply_that_creates_needs_the_right_to_create() {
    let api = Api::start_with(&["--authorization-mode=RBAC".into()]).await;
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let role = yaml("{metadata: {name: a}, rules: [{apiGroups: [''], resources: [configmaps], verbs: [patch]}]}");
    api.post(&format!("{rbac}/clusterroles"), role).await.ok();
    let binding = "{metadata: {name: a}, roleRef: {kind: ClusterRole, name: a}, subjects: [{kind: User, name: alice}]}";
    api.post(&format!("{rbac}/clusterrolebindings"), yaml(binding)).await.ok();
    let as_alice = || {
        let request = http::Request::patch(format!("{MAP}?fieldManager=alice")).header("authorization", "Bearer plain");
        api.send(request.header("content-type", "application/apply-patch+yaml"), A_MAP)
    };
    as_alice().await.refused(403, "cannot create resource");
    api.post(MAPS, named("a")).await.ok();
    as_alice().await.ok();
}

#[tokio::test]
async fn an_apply_that_changes_nothing_writes_nothing() {
    let api = Api::start().await;
    let url = "/api/v1/namespaces/default/resourcequotas/a";
    let config = ["{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {cpu: 0.5}}}"];
    let mut entries = api.apply(url, "one", &config).await.ok()["metadata"]["managedFields"].take();
    entries[0]["time"] = "2020-01-01T00:00:00Z".into();
    let aged = api.merge(url, json!({"metadata": {"managedFields": entries, "labels": {"a": "a"}}})).await.ok();
    assert_eq!(aged["metadata"]["managedFields"][0], entries[0]);
    assert_eq!(api.apply(url, "one", &config).await.ok(), aged);
    assert_eq!(version(&api.get(url).await.ok()), version(&aged));
}

#[tokio::test]
async fn entries_outlast_clients_that_ignore_them_and_yield_to_those_that_do_not() {
    let api = Api::start().await;
    let map = |entries: Value| json!({"metadata": {"name": "a", "managedFields": entries}, "data": {"a": "a"}});
    let request = admin("POST", MAPS).header("user-agent", "tool/1.0");
    let created = api.send(request, map(Value::Null).to_string()).await.ok();
    assert_eq!(entries(&created), json!({"tool Update": {"f:data": {".": {}, "f:a": {}}}}));
    for ignored in [Value::Null, json!([{"manager": "odd"}])] {
        assert_eq!(api.put(MAP, map(ignored)).await.ok(), created);
    }

    let rename = json!([{"op": "replace", "path": "/metadata/managedFields/0/manager", "value": "heir"}]);
    let request = admin("PATCH", MAP).header("content-type", "application/json-patch+json");
    assert!(entries(&api.send(request, rename.to_string()).await.ok())["heir Update"].is_object());

    for reset in [json!([]), json!([{}])] {
        api.apply(MAP, "one", &[A_MAP]).await.ok();
        assert_eq!(entries(&api.put(MAP, map(reset)).await.ok()), json!({}));
    }
    assert_eq!(entries(&api.merge(MAP, json!({"data": {"b": "b"}})).await.ok()), json!({}));
    api.apply(MAP, "one", &[A_MAP, "data: {b: z}"]).await.refused(409, r#""before-first-apply" using v1: .data.b"#);
}

#[tokio::test]
async fn an_object_too_large_for_its_entries_is_stored_without_them() {
    let mut map = named("a");
    map["data"] = (0..7000).map(|number| (format!("{number:0240}"), "")).collect();
    assert_eq!(entries(&Api::start().await.post(MAPS, map).await.ok()), json!({}));
}

#[tokio::test]
async fn a_subresource_owns_only_what_it_can_change() {
    let api = Api::start().await;
    api.create_deployment().await;
    let both = [A_DEPLOYMENT, "spec: {paused: true}\nstatus: {replicas: 1}"];
    api.apply(&format!("{DEPLOYMENT}/status"), "one", &both).await.ok();
    let owned = entries(&api.apply(DEPLOYMENT, "one", &both).await.ok());
    assert_eq!(owned["one Apply status"], json!({"f:status": {"f:replicas": {}}}));
    assert_eq!(owned["one Apply"], json!({"f:spec": {"f:paused": {}}}));

    api.create_pod(None).await;
    let debug = [A_POD, "spec: {ephemeralContainers: [{name: debug, image: x}]}"];
    let pod = api.apply(&format!("{POD}/ephemeralcontainers"), "one", &debug).await.ok();
    assert!(entries(&pod)["one Apply ephemeralcontainers"].is_object(), "{pod}");
    let resize = "spec: {containers: [{name: main, resources: {}}]}";
    let pod = api.apply(&format!("{POD}/resize"), "one", &[A_POD, resize]).await.ok();
    let container = json!({r#"k:{"name":"main"}"#: {".": {}, "f:name": {}, "f:resources": {}}});
    assert_eq!(entries(&pod)["one Apply resize"], json!({"f:spec": {"f:containers": container}}));
}

#[tokio::test]
async fn the_scale_shares_its_one_field_with_the_object() {
    let (api, scale) = (Api::start().await, format!("{DEPLOYMENT}/scale"));
    api.create_deployment().await;
    api.merge(&format!("{scale}?fieldManager=hand"), json!({"spec": {"replicas": 2}})).await.ok();
    let conflict = r#"conflict with "hand" with subresource "scale" using apps/v1: .spec.replicas"#;
    api.apply(DEPLOYMENT, "one", &[A_DEPLOYMENT, "spec: {replicas: 3}"]).await.refused(409, conflict);

    let config = ["{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: a}, spec: {replicas: 4}}"];
    api.apply(&scale, "auto", &config).await.refused(409, "using autoscaling/v1: .spec.replicas");
    assert_eq!(api.apply(&scale, "auto&force=true", &config).await.ok()["spec"]["replicas"], 4);
    let owned = entries(&api.get(DEPLOYMENT).await.ok());
    assert_eq!(owned["auto Apply scale"], json!({"f:spec": {"f:replicas": {}}}));
    assert_eq!(owned.as_object().unwrap().len(), 2, "{owned}");
}

#[tokio::test]
async fn managers_of_different_versions_meet_on_the_same_fields() {
    let api = Api::start().await;
    let apply = async |version: &str, manager: &str, more: &str| {
        let url = format!("/apis/autoscaling/{version}/namespaces/default/horizontalpodautoscalers/a");
        let head = format!("apiVersion: autoscaling/{version}\nkind: HorizontalPodAutoscaler\nmetadata: {{name: a}}\n");
        let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}";
        api.apply(&url, manager, &[&head, &format!("spec: {{{target}, maxReplicas: 9, {more}}}")]).await
    };
    apply("v1", "old", "minReplicas: 2, targetCPUUtilizationPercentage: 50").await.ok();
    let metrics =
        "metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]";
    apply("v2", "new", metrics).await.refused(409, r#""old": .spec.targetCPUUtilizationPercentage"#);
    apply("v2", "new", &metrics.replace("60", "50")).await.ok();
    let spec = apply("v2", "old", "").await.ok()["spec"].take();
    assert_eq!((&spec["minReplicas"], &spec["metrics"]), (&json!(1), &yaml(&metrics.replace("60", "50"))["metrics"]));

    let event = yaml("{metadata: {name: a}, involvedObject: {namespace: default}, message: a}");
    api.post("/api/v1/namespaces/default/events", event).await.ok();
    let config = ["{apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: a}, note: a}"];
    let event = api.apply("/apis/events.k8s.io/v1/namespaces/default/events/a", "new", &config).await.ok();
    assert_eq!(entries(&event), json!({"new Apply": {"f:note": {}}}));
}

#[tokio::test]
async fn a_custom_resource_is_applied_by_its_schema_in_any_version() {
    let (api, mut definition) = (Api::start().await, definition());
    let versions = definition["spec"]["versions"].as_array_mut().unwrap();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["tags"] =
        yaml("{type: array, x-kubernetes-list-type: set, items: {type: string}}");
    versions.push(versions[0].clone());
    (versions[1]["name"], versions[1]["storage"]) = (json!("v2"), json!(false));
    api.post(DEFINITIONS, definition).await.ok();
    let apply = async |version: &str, manager: &str, more: &str| {
        let head = format!("apiVersion: example.com/{version}\nkind: Widget\nmetadata: {{name: a}}\n");
        api.apply(&WIDGET.replace("v1", version), manager, &[&head, more]).await
    };
    apply("v1", "one", "spec: {size: 2, color: red, tags: [a]}").await.ok();
    apply("v1", "one", "spec: {odd: 1}").await.refused(500, ".spec.odd: field not declared in schema");
    apply("v2", "two", "spec: {color: blue}").await.refused(409, r#""one": .spec.color"#);
    let shared = apply("v2", "two", "spec: {color: red, tags: [b]}").await.ok();
    assert_eq!(shared["spec"]["tags"], json!(["a", "b"]));
    assert_eq!(apply("v2", "two", "spec: {color: red, tags: [b]}").await.ok(), shared);

    api.merge(&format!("{WIDGET}/scale?fieldManager=hand"), json!({"spec": {"replicas": 3}})).await.ok();
    api.merge(&format!("{WIDGET}/status?fieldManager=operator"), json!({"status": {"size": 3}})).await.ok();
    let widget = apply("v1", "one", "").await.ok();
    assert_eq!(widget["spec"], yaml("{size: 3, color: red, tags: [b]}"));
    let expected = json!({
        "hand Update scale": {"f:spec": {"f:size": {}}},
        "operator Update status": {"f:status": {"f:size": {}}},
        "two Apply": {"f:spec": {"f:color": {}, "f:tags": {r#"v:"b""#: {}}}},
    });
    assert_eq!(entries(&widget), expected);
}

#[tokio::test]
async fn a_null_that_an_apply_leaves_in_a_custom_object_is_refused() {
    let api = super::custom::start().await;
    let apply = async |more: &str| {
        api.apply(WIDGET, "one", &["apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\n", more]).await
    };
    apply("spec: {color: null}").await.refused(422, r#"spec.color in body must be of type string: "null""#);
    assert_eq!(apply("spec: {size: null}").await.ok()["spec"], json!({"size": 1}));
    apply("spec: {}").await.refused(422, r#"spec in body must be of type object: "null""#);
    assert_eq!(apply("").await.ok().get("spec"), None);
}

#[tokio::test]
async fn a_webhook_sees_the_entries_but_neither_owns_its_changes_nor_spoils_them() {
    fn answer(_: &str, _: &Value) -> Value {
        let patch = json!([
            {"op": "add", "path": "/data/hook", "value": "a"},
            {"op": "remove", "path": "/metadata/managedFields/0/fieldsType"},
        ]);
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
    }
    let (api, (mock, requests)) = (Api::start().await, Mock::reviewing(answer).await);
    let rule = json!({"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["configmaps"]});
    let mut hook = yaml("{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1]}");
    (hook["clientConfig"], hook["rules"]) = (mock.at("/"), json!([rule]));
    let url = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    api.post(url, json!({"metadata": {"name": "a"}, "webhooks": [hook]})).await.ok();

    let reply = api.apply(MAP, "one", &[A_MAP, "data: {a: a}"]).await;
    assert!(reply.headers["warning"].to_str().unwrap().contains("invalid state after admission"), "{reply:?}");
    let expected = json!({"one Apply": {"f:data": {"f:a": {}}}});
    assert_eq!((entries(&reply.json), &reply.json["data"]["hook"]), (expected.clone(), &json!("a")));
    assert_eq!(entries(&requests.lock()[0]["object"]), expected);
}
