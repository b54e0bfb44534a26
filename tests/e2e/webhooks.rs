//! The apiserver's way to a server that runs in a pod.

use coracle_component::pki::Authority;
use k8s_openapi::ByteString;
use serde_json::json;

use crate::harness::{self, manifests, until_text};

/// The older review version lets the answer be the same for every request.
const NGINX: &str = r#"
daemon off;
user nobody nogroup;
pid /tmp/nginx.pid;
error_log stderr;
events {}
http { server {
    listen 8443 ssl;
    ssl_certificate /hook/certificate;
    ssl_certificate_key /hook/key;
    location /deny { return 200 '{"response": {"allowed": false, "status": {"message": "said the pod"}}}'; }
} }"#;

#[test]
#[ignore = "needs root"]
fn a_webhook_in_a_pod_is_reached_through_its_service() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let authority = Authority::generate().unwrap();
    let own = authority.issue_server("hook", vec!["hook.default.svc".into()]).unwrap();
    let files = json!({"nginx.conf": NGINX, "certificate": own.certificate, "key": own.key});
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hook"}, "stringData": files}));
    let mut pod = manifests::pod("hook");
    pod["spec"]["volumes"] = json!([{"name": "hook", "secret": {"secretName": "hook"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "hook", "mountPath": "/hook"}]);
    pod["spec"]["containers"][0]["command"] = json!(["nginx", "-c", "/hook/nginx.conf"]);
    kubectl.apply(&pod);
    kubectl.run("expose pod hook --port 443 --target-port 8443");

    let service = json!({"namespace": "default", "name": "hook", "path": "/deny"});
    let hook = json!({
        "name": "hook.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1beta1"],
        "clientConfig": {"service": service, "caBundle": ByteString(authority.pem().certificate.clone().into())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
    });
    kubectl.apply(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "hook"}, "webhooks": [hook],
    }));
    until_text(|| kubectl.refusal("create configmap a"), "denied the request: said the pod");
    kubectl.run("delete pod hook --now");
    until_text(|| kubectl.refusal("create configmap a"), "no endpoints available for service \"hook\"");
}
