use coracle_api::certificate::{CLIENT_SIGNER, KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER, SigningRequestExt};
use coracle_component::pki::{self, Authority, Signer};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use super::{approver, cleaner, signing};
use crate::model::{Model, at, object, with};
use crate::plan::{Fact, Plan, Request};

const NODE: (&str, &str) = ("system:node:a", "system:nodes");
const CLIENT: &[&str] = &["digital signature", "client auth"];
const SERVER: &[&str] = &["digital signature", "key encipherment", "server auth"];

fn request(signer: &str, (user, group): (&str, &str), hosts: &[&str], usages: &[&str]) -> Value {
    let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().map(|host| host.to_string()))).unwrap();
    params.distinguished_name.push(DnType::CommonName, user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let spec = json!({"request": ByteString(pem.into()), "signerName": signer, "usages": usages});
    object::<CertificateSigningRequest>("r", json!({"spec": spec}))
}

/// Since second 1,000.
fn marked(request: Value, type_: &str) -> Value {
    with(request, json!({"status": {"conditions": [{"type": type_, "status": "True", "lastUpdateTime": at(1000)}]}}))
}

/// At second 1,000, for at most a day.
fn signed(request: Value) -> CertificateSigningRequest {
    let own = Authority::generate().unwrap().pem().clone();
    let signer = Signer::from_pem(own.certificate.as_bytes(), own.key.as_bytes()).unwrap();
    let mut model = Model::of([request]);
    model.settle(|model| signing::plan(&model.all()[0], &signer, 86_400, at(1000)));
    CertificateSigningRequest::clone(&model.all()[0])
}

#[test]
fn each_signer_signs_only_what_it_is_for() {
    for (request, complaint) in [
        (request(CLIENT_SIGNER, ("alice", "team"), &[], &["client auth"]), None),
        (request(CLIENT_SIGNER, ("alice", "team"), &[], SERVER), Some("invalid usage")),
        (request(CLIENT_SIGNER, ("alice", "team"), &[], &["digital signature"]), Some("missing required usage")),
        (request(KUBELET_CLIENT_SIGNER, NODE, &[], CLIENT), None),
        (request(KUBELET_CLIENT_SIGNER, NODE, &["a.test"], CLIENT), Some("DNS subjectAltNames")),
        (request(KUBELET_CLIENT_SIGNER, (NODE.0, "system:masters"), &[], CLIENT), Some("subject organization")),
        (request(KUBELET_CLIENT_SIGNER, ("alice", NODE.1), &[], CLIENT), Some("subject common name")),
        (request(KUBELET_SERVING_SIGNER, NODE, &["10.0.0.1"], SERVER), None),
        (request(KUBELET_SERVING_SIGNER, NODE, &[], SERVER), Some("DNS or IP")),
        (request(KUBELET_SERVING_SIGNER, NODE, &["a.test"], CLIENT), Some("usages did not match")),
    ] {
        let answered = signed(marked(request, "Approved"));
        match (answered.condition("Failed").and_then(|it| it.message.as_deref()), complaint) {
            (None, None) => assert!(!answered.certificate().is_empty()),
            (Some(why), Some(start)) => assert!(why.starts_with(start) && answered.certificate().is_empty(), "{why}"),
            mismatch => panic!("{mismatch:?}"),
        }
    }
    let (own, foreign) = (request(CLIENT_SIGNER, NODE, &[], CLIENT), request("example.com/own", NODE, &[], CLIENT));
    for untouched in [own.clone(), marked(own, "Denied"), marked(foreign, "Approved")] {
        assert_eq!(json!(signed(untouched.clone()).status), untouched["status"]);
    }
}

#[test]
fn only_a_kubelets_own_request_is_judged_as_a_renewal() {
    let rights = |request: Value, sender: &str| {
        let mut model = Model::of([with(request, json!({"spec": {"username": sender}}))]);
        let plan = approver::plan(&model.all()[0], at(0));
        let Request::Confirm(Fact::AnyAllowed(reviews)) = &plan.stages.first()?[0].request else { panic!("{plan:?}") };
        model.settle(|model| approver::plan(&model.all()[0], at(0)));
        assert!(model.all::<CertificateSigningRequest>()[0].is("Approved"));
        assert!(reviews.iter().all(|review| review.spec.user.as_deref() == Some(sender)));
        Some(Value::from_iter(reviews.iter().map(|it| json!(it)["spec"]["resourceAttributes"]["subresource"].take())))
    };
    let renewal = request(KUBELET_CLIENT_SIGNER, NODE, &[], CLIENT);
    assert_eq!(rights(renewal.clone(), NODE.0), Some(json!(["selfnodeclient", "nodeclient"])));
    assert_eq!(rights(renewal.clone(), "system:node:b"), Some(json!(["nodeclient"])));
    assert_eq!(rights(marked(renewal, "Denied"), NODE.0), None);
    assert_eq!(rights(request(KUBELET_CLIENT_SIGNER, (NODE.0, "team"), &[], CLIENT), NODE.0), None);
    assert_eq!(rights(request(KUBELET_SERVING_SIGNER, NODE, &["a.test"], SERVER), NODE.0), None);
}

#[test]
fn a_request_is_deleted_once_it_is_over() {
    let pending = request(CLIENT_SIGNER, NODE, &[], CLIENT);
    let approved = marked(pending.clone(), "Approved");
    let lasting = |seconds: i32| signed(with(approved.clone(), json!({"spec": {"expirationSeconds": seconds}})));
    assert_eq!(pki::expiry(lasting(i32::MAX).certificate()).unwrap(), at(1000 + 86_400 - 300));
    for (request, end) in [
        (pending.clone(), 86_400),
        (approved.clone(), 87_400),
        (marked(pending.clone(), "Denied"), 4600),
        (marked(pending, "Failed"), 4600),
        (json!(lasting(7200)), 4600),
        (json!(lasting(600)), 1600),
    ] {
        let mut model = Model::of([request]);
        assert_eq!(cleaner::plan(&model.all()[0], at(end - 1)), Plan { wake_at: Some(at(end)), ..Plan::default() });
        model.apply(cleaner::plan(&model.all()[0], at(end)));
        assert!(model.objects.is_empty());
    }
}
