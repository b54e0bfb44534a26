//! Approves a kubelet's client certificate, if whoever asked has the right to one.

use coracle_api::Key;
use coracle_api::certificate::{APPROVED, DENIED, KUBELET_CLIENT_SIGNER, SigningRequestExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use super::{policy, with_condition};
use crate::executor::{Context, Controller, queue_changes};
use crate::plan::{Action, Fact, Plan, Refusal, Request};

pub struct Approver {
    requests: Informer<CertificateSigningRequest>,
}

impl Controller for Approver {
    type Key = Key;
    const EVENT_SOURCE: &str = "csrapproving";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let requests = context.caches.informer();
        queue_changes(queue, &requests);
        Self { requests }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        Some(plan(&*self.requests.get(key)?, now))
    }
}

/// Without the right, the plan fails at its first step and is tried again, since the right may yet be granted.
pub(super) fn plan(request: &CertificateSigningRequest, now: Timestamp) -> Plan {
    let is_open = !request.is(APPROVED) && !request.is(DENIED) && request.certificate().is_empty();
    let spec = Some(&request.spec).filter(|spec| is_open && spec.signer_name == KUBELET_CLIENT_SIGNER);
    let Some(Ok(asked)) = spec.and_then(policy::check) else { return Plan::default() };
    let (rights, whose) = match asked.common_names.first() == request.spec.username.as_ref() {
        true => (vec!["selfnodeclient", "nodeclient"], "self kubelet"),
        false => (vec!["nodeclient"], "kubelet"),
    };
    let reviews = rights.into_iter().map(|right| review(request, right)).collect();
    let message = format!("Auto approving {whose} client certificate after SubjectAccessReview.");
    let approved = with_condition(request, (APPROVED, "AutoApproved"), message, now);
    Plan::default()
        .then([Action::confirm(Fact::AnyAllowed(reviews))])
        .then([Request::replace_part(&approved, "approval").because("its sender may have a kubelet's certificate")])
}

fn review(CertificateSigningRequest { spec, .. }: &CertificateSigningRequest, right: &str) -> SubjectAccessReview {
    let attributes = ResourceAttributes {
        verb: Some("create".into()),
        group: Some("certificates.k8s.io".into()),
        resource: Some("certificatesigningrequests".into()),
        subresource: Some(right.into()),
        ..Default::default()
    };
    let spec = SubjectAccessReviewSpec {
        user: spec.username.clone(),
        uid: spec.uid.clone(),
        groups: spec.groups.clone(),
        extra: spec.extra.clone(),
        resource_attributes: Some(attributes),
        non_resource_attributes: None,
    };
    SubjectAccessReview { spec, ..Default::default() }
}
