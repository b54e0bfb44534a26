//! Issues the certificate of an approved request to a built-in signer, or says why not.

use std::sync::Arc;

use coracle_api::certificate::{APPROVED, DENIED, FAILED, SigningRequestExt};
use coracle_api::{Key, time};
use coracle_component::informer::Informer;
use coracle_component::pki::Signer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use super::{policy, with_condition};
use crate::executor::{Context, Controller, queue_changes};
use crate::plan::{Plan, Refusal, Request};

/// For a machine whose clock is behind.
const BACKDATING_SECONDS: i64 = 5 * 60;
/// A certificate that lasts less is not also shortened by the backdating.
const SHORT_SECONDS: i64 = 8 * 3600;

pub struct Signing {
    requests: Informer<CertificateSigningRequest>,
    signer: Option<Arc<Signer>>,
    longest_seconds: i64,
}

impl Controller for Signing {
    type Key = Key;
    const EVENT_SOURCE: &str = "csrsigning";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let requests = context.caches.informer();
        queue_changes(queue, &requests);
        Self {
            requests,
            signer: context.credentials.signer.clone(),
            longest_seconds: context.credentials.signing_seconds,
        }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        Some(plan(&*self.requests.get(key)?, self.signer.as_deref()?, self.longest_seconds, now))
    }
}

pub(super) fn plan(request: &CertificateSigningRequest, signer: &Signer, longest_seconds: i64, now: Timestamp) -> Plan {
    let is_due = request.is(APPROVED) && !request.is(DENIED) && !request.is(FAILED) && request.certificate().is_empty();
    let Some(checked) = Some(&request.spec).filter(|_| is_due).and_then(policy::check) else { return Plan::default() };
    let seconds = request.spec.expiration_seconds.map_or(longest_seconds, |asked| longest_seconds.min(asked.into()));
    let start = time::after(now, -BACKDATING_SECONDS);
    let end = time::after(if seconds < SHORT_SECONDS { now } else { start }, seconds);
    let usages = request.spec.usages.as_deref().unwrap_or_default();
    let answered = match checked.and_then(|asked| signer.sign(&asked, usages, start..end).map_err(|it| it.to_string()))
    {
        Ok(certificate) => {
            let mut issued = request.clone();
            issued.status.get_or_insert_default().certificate = Some(ByteString(certificate.into()));
            issued
        }
        Err(why) => with_condition(request, (FAILED, "SignerValidationFailure"), why, now),
    };
    Plan::default().then([Request::replace_part(&answered, "status").because("it has been approved")])
}
