use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_api::time;
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE, assert_mistakes, condition};

#[test]
fn a_bundle_holds_distinct_authorities_under_its_signers_name() {
    let certificate = |is_ca| {
        let mut params = CertificateParams::default();
        params.is_ca = is_ca;
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().pem()
    };
    let (authority, leaf) = (certificate(IsCa::Ca(BasicConstraints::Unconstrained)), certificate(IsCa::NoCa));
    let bundle = |text: &str| json!({"spec": {"trustBundle": text}}).to_string();
    let cases: [(&str, &str); 5] = [
        (&bundle("none"), "spec.trustBundle Invalid"),
        (&bundle(&leaf), "spec.trustBundle Invalid"),
        (&bundle(&authority.repeat(2)), "spec.trustBundle Invalid"),
        ("spec: {signerName: a.b/c}", "metadata.name Invalid"),
        ("{metadata: {name: 'a:c:d'}, spec: {signerName: a/c}}", "spec.signerName Invalid"),
    ];
    assert_mistakes("ClusterTrustBundle", &bundle(&authority), &cases);
}

#[test]
fn a_pods_request_is_answered_once_with_a_certificate_for_its_key() {
    let key = KeyPair::generate().unwrap();
    let stub = BASE64_STANDARD.encode(CertificateParams::default().serialize_request(&key).unwrap().der());
    let spec = json!({
        "signerName": "a.b/c", "podName": "a", "podUID": "1", "serviceAccountName": "b", "serviceAccountUID": "2",
        "nodeName": "c", "nodeUID": "3", "stubPKCS10Request": stub,
    });
    let manifest = json!({"spec": spec}).to_string();
    let cases = [
        ("spec: {stubPKCS10Request: YQ==}", "spec.stubPKCS10Request Invalid"),
        ("spec: {maxExpirationSeconds: 60}", "spec.maxExpirationSeconds Invalid"),
    ];
    assert_mistakes("PodCertificateRequest", &manifest, &cases);

    let request = Draft::create("PodCertificateRequest", &manifest, "{}");
    let now = time::stamp(Timestamp::now()).0;
    let issue = |key: &KeyPair| {
        let mut params = CertificateParams::default();
        params.not_before = std::time::SystemTime::from(now).into();
        params.not_after = params.not_before + Duration::from_secs(7200);
        let status = json!({
            "conditions": [condition("Issued")], "certificateChain": params.self_signed(key).unwrap().pem(),
            "notBefore": now, "beginRefreshAt": time::after(now, 3600), "notAfter": time::after(now, 7200),
        });
        request.update(Part::Status, &json!({"status": status}).to_string())
    };
    assert_eq!(issue(&KeyPair::generate().unwrap()).1, ["status.certificateChain Invalid"]);
    let (issued, errors) = issue(&key);
    assert_eq!(errors, NONE);
    assert_eq!(issued.update(Part::Status, "status: null").1, ["status Invalid"]);
}
