use base64::prelude::*;
use coracle_component::pki::Authority;
use rcgen::{CertificateParams, DnType, KeyPair};

use super::*;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const REQUEST: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests/a";

fn request(group: &str, more: Value) -> Value {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::OrganizationName, group);
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let signer = "kubernetes.io/kube-apiserver-client";
    let mut spec = json!({"request": BASE64_STANDARD.encode(pem), "signerName": signer, "usages": ["client auth"]});
    json_patch::merge(&mut spec, &more);
    json!({"metadata": {"name": "a"}, "spec": spec})
}

fn with_conditions(types: &[&str]) -> Value {
    json!({"status": {"conditions": Vec::from_iter(types.iter().map(|it| json!({"type": it, "status": "True"})))}})
}

fn with_certificate(pem: &str) -> Value {
    json!({"status": {"certificate": BASE64_STANDARD.encode(pem)}})
}

#[tokio::test]
async fn a_bad_signing_request_is_told_why() {
    let api = Api::start().await;
    let garbled = "-----BEGIN CERTIFICATE REQUEST-----\nMAA=\n-----END CERTIFICATE REQUEST-----\n";
    for (more, why) in [
        (json!({"request": "AA=="}), "PEM block type must be CERTIFICATE REQUEST"),
        (json!({"request": BASE64_STANDARD.encode(garbled)}), "asn1: syntax error"),
        (json!({"usages": null}), "spec.usages: Required"),
        (json!({"usages": ["flying"]}), "spec.usages[0]: Unsupported value"),
        (json!({"usages": ["any", "any"]}), "spec.usages[1]: Duplicate value"),
        (json!({"signerName": "me"}), "must be a fully qualified domain and path"),
        (json!({"signerName": "a.b/C"}), r#"validating label "C""#),
        (json!({"signerName": "kubernetes.io/legacy-unknown"}), "legacy signerName is not allowed"),
        (json!({"expirationSeconds": 599}), "less than 600 seconds"),
    ] {
        api.post(REQUESTS, request("team", more)).await.refused(422, why);
    }
    api.post(REQUESTS, request("system:masters", json!({}))).await.refused(403, "system:masters group is not allowed");
}

#[tokio::test]
async fn each_part_of_a_signing_request_has_its_own_writer_and_is_written_once() {
    let (api, [approval, status]) = (Api::start().await, ["approval", "status"].map(|it| format!("{REQUEST}/{it}")));
    let mut sent = request("team", json!({"username": "somebody", "expirationSeconds": 7200}));
    sent["status"] = with_conditions(&["Approved"])["status"].take();
    let created = api.post(REQUESTS, sent).await.ok();
    assert_eq!(json!([created["spec"]["username"], created["status"]]), json!(["admin", {}]));
    let [pem, other] = [(); 2].map(|()| Authority::generate().unwrap().pem().certificate.clone());
    for (url, ignored) in [
        (REQUEST, json!({"spec": {"usages": ["any"]}})),
        (REQUEST, with_conditions(&["Approved"])),
        (&*approval, with_certificate(&pem)),
    ] {
        let after = api.merge(url, ignored).await.ok();
        assert_eq!([&after["spec"], &after["status"]], [&created["spec"], &created["status"]]);
    }

    api.merge(&status, with_conditions(&["Approved"])).await.refused(422, "may not add a condition");
    let approved = api.merge(&approval, with_conditions(&["Approved"])).await.ok();
    assert!(approved["status"]["conditions"][0]["lastUpdateTime"].is_string());
    api.merge(&approval, with_conditions(&["Approved", "Denied"])).await.refused(422, "mutually exclusive");
    api.merge(&approval, with_conditions(&["Denied"])).await.refused(422, "may not remove a condition");
    api.merge(&status, with_conditions(&[])).await.refused(422, "may not remove a condition");
    api.merge(&status, with_certificate("text")).await.refused(422, "at least one CERTIFICATE");
    api.merge(&status, with_certificate(&pem)).await.ok();
    api.merge(&status, with_certificate(&other)).await.refused(422, "may not modify existing certificate");

    let table = admin("GET", REQUEST).header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
    let cells = api.send(table, "").await.ok()["rows"][0]["cells"].take();
    assert_eq!(cells.as_array().unwrap()[3..], ["admin", "120m", "Approved,Issued"]);
}

#[tokio::test]
async fn deciding_and_signing_take_a_right_to_the_signer() {
    let api = Api::start_with(&["--authorization-mode=Node,RBAC".into()]).await;
    api.post(REQUESTS, request("team", json!({}))).await.ok();
    let (rbac, group) = ("/apis/rbac.authorization.k8s.io/v1", ["certificates.k8s.io"]);
    let rules = json!([
        {"verbs": ["patch"], "apiGroups": group, "resources": ["*"]},
        {"verbs": ["approve"], "apiGroups": group, "resources": ["signers"], "resourceNames": ["kubernetes.io/*"]},
        {"verbs": ["sign"], "apiGroups": group, "resources": ["signers"], "resourceNames": ["example.com/*"]},
    ]);
    api.post(&format!("{rbac}/clusterroles"), json!({"metadata": {"name": "a"}, "rules": rules})).await.ok();
    let (role, alice) = (json!({"kind": "ClusterRole", "name": "a"}), json!({"kind": "User", "name": "alice"}));
    let binding = json!({"metadata": {"name": "a"}, "roleRef": role, "subjects": [alice]});
    api.post(&format!("{rbac}/clusterrolebindings"), binding).await.ok();
    let mark = async |part: &str, types: &[&str]| {
        let patch = Request::patch(format!("{REQUEST}/{part}")).header("content-type", "application/merge-patch+json");
        api.send(patch.header("authorization", "Bearer plain"), with_conditions(types).to_string()).await
    };
    mark("approval", &["Approved"]).await.ok();
    mark("status", &["Approved", "Failed"]).await.refused(403, "not permitted to sign requests with signerName");

    let node = admin("POST", REQUESTS).header("impersonate-user", "system:node:n");
    let foreign = request("system:nodes", json!({"signerName": "kubernetes.io/kubelet-serving"})).to_string();
    api.send(node.header("impersonate-group", "system:nodes"), foreign).await.refused(403, "with CN=system:node:n");
}
