use base64::prelude::*;
use serde_json::{Value, json};

use super::custom::{self, WIDGETS, widget};
use super::remote::Mock;
use super::{Api, DEPLOYMENT, MAP, MAPS, NAMESPACES, POD, named};
use crate::kinds::tests::yaml;

pub const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
pub const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

fn answer(path: &str, request: &Value) -> Value {
    let patch = |patch: Value| json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
    let containers = &request["object"]["spec"]["containers"];
    match path {
        "/inject" => {
            patch(json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "side", "image": "x"}}]))
        }
        "/count" => {
            let labels = json!({"containers": containers.as_array().unwrap().len().to_string()});
            patch(json!([{"op": "add", "path": "/metadata/labels", "value": labels}]))
        }
        "/cap" => patch(json!([{"op": "replace", "path": "/spec/replicas", "value": 3}])),
        "/spec" => patch(json!([{"op": "add", "path": "/spec", "value": {}}])),
        "/null" => patch(json!([{"op": "add", "path": "/spec/color", "value": null}])),
        "/unknown" => patch(json!([{"op": "add", "path": "/spec/hue", "value": 1}])),
        "/number" => patch(json!([{"op": "replace", "path": "", "value": 1}])),
        "/astray" => patch(json!([{"op": "replace", "path": "/no/such", "value": 3}])),
        "/deny" => json!({"allowed": false, "warnings": ["careful"], "status": {"code": 403, "message": "not today"}}),
        "/confused" => json!({"allowed": true, "uid": "other"}),
        _ => json!({"allowed": true}),
    }
}

/// A configuration with one webhook, for everything that is done to `resources`.
pub fn configuration(name: &str, client: Value, resources: &[&str], more: &str) -> Value {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources});
    let mut hook = json!({
        "name": format!("{name}.example.com"), "clientConfig": client, "rules": [rule],
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    json_patch::merge(&mut hook, &yaml(more));
    json!({"metadata": {"name": name}, "webhooks": [hook]})
}

#[tokio::test]
async fn a_mutation_is_defaulted_and_admitted_again_and_earlier_hooks_may_see_it() {
    let (api, (mock, requests)) = (Api::start().await, Mock::reviewing(answer).await);
    let range = yaml("{metadata: {name: a}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}");
    api.post("/api/v1/namespaces/default/limitranges", range).await.ok();
    api.post(MUTATING, configuration("a", mock.at("/count"), &["pods"], "reinvocationPolicy: IfNeeded")).await.ok();
    api.post(MUTATING, configuration("b", mock.at("/inject"), &["pods"], "{}")).await.ok();
    api.post(VALIDATING, configuration("c", mock.at("/"), &["pods"], "{}")).await.ok();
    let pod = api.create_pod(None).await;
    let side = &pod["spec"]["containers"][1];
    assert_eq!((&side["imagePullPolicy"], &side["resources"]["limits"]["cpu"]), (&json!("Always"), &json!("1")));
    assert_eq!(pod["metadata"]["labels"]["containers"], "2");

    let requests = requests.lock();
    assert_eq!(
        Vec::from_iter(requests.iter().map(|it| it["object"]["metadata"]["uid"].is_string())),
        [false, false, false, true]
    );
    let facts = ["operation", "name", "namespace", "kind", "oldObject"].map(|field| &requests[3][field]);
    assert_eq!(json!(facts), json!(["CREATE", "a", "default", {"group": "", "version": "v1", "kind": "Pod"}, null]));
    assert_eq!(requests[3]["userInfo"]["groups"], json!(["system:masters", "system:authenticated"]));
}

#[tokio::test]
async fn a_hook_sees_the_defaults_of_what_an_earlier_one_added_to_a_custom_object() {
    let (api, (mock, requests)) = (custom::start().await, Mock::reviewing(answer).await);
    api.post(MUTATING, configuration("a", mock.at("/spec"), &["widgets"], "{}")).await.ok();
    api.post(MUTATING, configuration("b", mock.at("/"), &["widgets"], "{}")).await.ok();
    api.post(WIDGETS, widget("a", json!({"size": 5}))).await.ok();
    let object = requests.lock()[1]["object"].take();
    assert_eq!(object["spec"], json!({"size": 1}));
    assert!(object["metadata"]["managedFields"][0]["fieldsV1"].is_object());
}

#[tokio::test]
async fn what_a_hook_adds_to_a_custom_object_is_validated_before_it_is_pruned() {
    let (api, (mock, _)) = (custom::start().await, Mock::reviewing(answer).await);
    api.post(MUTATING, configuration("a", mock.at("/unknown"), &["widgets"], "{}")).await.ok();
    assert_eq!(api.post(WIDGETS, widget("a", json!({}))).await.ok()["spec"], json!({"size": 1}));
    api.post(MUTATING, configuration("b", mock.at("/null"), &["widgets"], "{}")).await.ok();
    api.post(WIDGETS, widget("b", json!({}))).await.refused(422, "spec.color in body must be of type string");
    api.post(MUTATING, configuration("c", mock.at("/number"), &["widgets"], "{}")).await.ok();
    api.post(WIDGETS, widget("b", json!({}))).await.refused(500, "the patch from admission webhook");
}

#[tokio::test]
async fn a_refusal_reaches_the_client_for_the_writes_that_are_selected() {
    let (api, (mock, _)) = (Api::start().await, Mock::reviewing(answer).await);
    api.create_pod(Some("node")).await;
    api.post(MAPS, named("a")).await.ok();
    let only = "{objectSelector: {matchLabels: {guarded: 'yes'}}, namespaceSelector: {matchLabels: {strict: 'yes'}}}";
    api.post(VALIDATING, configuration("a", mock.at("/deny"), &["*"], only)).await.ok();
    api.merge(MAP, json!({"metadata": {"labels": {"guarded": "yes"}}})).await.ok();
    api.merge(&format!("{NAMESPACES}/default"), json!({"metadata": {"labels": {"strict": "yes"}}})).await.ok();
    api.post(MAPS, named("b")).await.ok();
    api.merge(MAP, json!({"metadata": {"labels": null}})).await.refused(403, "denied the request: not today");
    let refusal = api.delete(MAP, json!({})).await;
    assert_eq!(refusal.headers["warning"], "299 - \"careful\"");
    refusal.refused(403, "admission webhook \"a.example.com\" denied");

    api.post(VALIDATING, configuration("b", mock.at("/deny"), &["*/*"], "{}")).await.ok();
    api.post(&format!("{POD}/eviction"), named("a")).await.refused(403, "not today");
    api.post(&format!("{POD}/binding"), json!({"metadata": {"name": "a"}, "target": {"name": "n"}}))
        .await
        .refused(403, "not today");
    api.get(&format!("{POD}/exec?command=ls")).await.refused(403, "not today");
    api.delete(&format!("{VALIDATING}/b"), json!({})).await.ok();
    api.post(&format!("{POD}/eviction"), named("a")).await.ok();
}

#[tokio::test]
async fn a_webhook_that_fails_stops_the_write_unless_it_may_be_ignored() {
    let (api, (mock, _)) = (Api::start().await, Mock::reviewing(answer).await);
    let service = |name| json!({"service": {"namespace": "default", "name": name, "port": mock.port}, "caBundle": mock.authority});
    let mut untrusted = mock.at("/");
    untrusted["caBundle"] = Mock::reviewing(answer).await.0.authority.into();
    for (client, cause) in [
        (mock.at("/silent"), "context deadline exceeded"),
        (mock.at("/confused"), "expected response.uid"),
        (untrusted, "invalid peer certificate"),
        (service("none"), "service \"none\" not found"),
    ] {
        for (policy, code) in [("Fail", 500), ("Ignore", 201)] {
            let more = format!(
                "{{timeoutSeconds: {}, failurePolicy: {policy}}}",
                if cause.contains("deadline") { 1 } else { 30 }
            );
            api.post(MUTATING, configuration("a", client.clone(), &["configmaps"], &more)).await.ok();
            let reply = api.post(&format!("{MAPS}?dryRun=All"), named("a")).await;
            assert!(
                reply.code == code && (code == 201 || reply.json["message"].as_str().unwrap().contains(cause)),
                "{reply:?}"
            );
            api.delete(MUTATING, json!({})).await.ok();
        }
    }
    mock.expose(&api).await;
    api.post(MUTATING, configuration("a", service("mock"), &["configmaps"], "{}")).await.ok();
    api.post(MAPS, named("a")).await.ok();
    api.post(MUTATING, configuration("b", mock.at("/astray"), &["configmaps"], "failurePolicy: Ignore")).await.ok();
    api.post(MAPS, named("b")).await.refused(500, "the patch from admission webhook \"b.example.com\" failed");
}

#[tokio::test]
async fn a_webhook_sees_a_scale_as_one_and_an_object_in_the_version_that_it_names() {
    let (api, (mock, requests)) = (Api::start().await, Mock::reviewing(answer).await);
    api.create_deployment().await;
    api.post(MUTATING, configuration("a", mock.at("/cap"), &["deployments/scale"], "{}")).await.ok();
    let scale = api.merge(&format!("{DEPLOYMENT}/scale"), json!({"spec": {"replicas": 9}})).await.ok();
    assert_eq!(scale["spec"]["replicas"], 3);

    let rules = "rules: [{apiGroups: [events.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [events]}]";
    api.post(VALIDATING, configuration("b", mock.at("/"), &[], rules)).await.ok();
    let event = json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}, "message": "hello"});
    api.post("/api/v1/namespaces/default/events", event).await.ok();
    let request = requests.lock().pop().unwrap();
    assert_eq!((&request["object"]["note"], &request["requestResource"]["group"]), (&json!("hello"), &json!("")));
}

#[tokio::test]
async fn mistakes_in_a_configuration_are_named() {
    let api = Api::start().await;
    for (resources, more, error) in [
        (&["pods"][..], "name: short.com", "at least three segments"),
        (&["pods/*", "pods/log"], "{}", "if 'pods/*' is present, must not specify pods/log"),
        (&["pods"], "clientConfig: {url: 'http://a/?b'}", "'https' is the only allowed URL scheme"),
        (&["pods"], "clientConfig: {url: null, service: {name: a, namespace: b, path: a}}", "must start with a '/'"),
        (&["pods"], "timeoutSeconds: 31", "between 1 and 30"),
        (&["pods"], "admissionReviewVersions: [v2]", "must include at least one of v1, v1beta1"),
    ] {
        let body = configuration("a", json!({"url": "https://127.0.0.1"}), resources, more);
        api.post(VALIDATING, body).await.refused(422, error);
    }
}

#[tokio::test]
async fn what_a_webhook_quotes_of_a_secret_is_not_logged() {
    use tracing_subscriber::fmt::writer::MakeWriterExt;

    let log = tempfile::NamedTempFile::new().unwrap();
    // A subscriber of this thread alone would not do: a log line that another test reached first stays switched off.
    let this_test = std::thread::current().id();
    let writer = log.reopen().unwrap().with_filter(move |_| std::thread::current().id() == this_test);
    tracing::subscriber::set_global_default(tracing_subscriber::fmt().with_writer(writer).finish()).unwrap();
    let quote = |path: &str, request: &Value| match path {
        "/garbled" => json!({"allowed": request["object"]["data"]["key"]}),
        _ => json!({"allowed": false, "status": {"code": 500, "message": request["object"].to_string()}}),
    };
    let (api, (mock, _)) = (Api::start().await, Mock::reviewing(quote).await);
    api.post(MUTATING, configuration("a", mock.at("/garbled"), &["secrets"], "failurePolicy: Ignore")).await.ok();
    api.post(VALIDATING, configuration("b", mock.at("/"), &["secrets"], "{}")).await.ok();
    let secret = json!({"metadata": {"name": "a"}, "data": {"key": "aHVzaCEh"}});
    api.post("/api/v1/namespaces/default/secrets", secret).await.refused(500, "aHVzaCEh");
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("going on without") && log.contains("withheld") && !log.contains("aHVzaCEh"), "{log}");
}
