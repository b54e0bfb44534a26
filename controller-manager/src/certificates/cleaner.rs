//! Deletes a request an hour after it was answered, after a day without an answer, or when its certificate expires.

use coracle_api::certificate::{APPROVED, DENIED, FAILED, SigningRequestExt};
use coracle_api::{Key, ObjectExt, time};
use coracle_component::informer::Informer;
use coracle_component::pki;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Target;
use crate::plan::{Cascade, Plan, Refusal, Request};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

pub struct Cleaner {
    requests: Informer<CertificateSigningRequest>,
}

impl Controller for Cleaner {
    type Key = Key;
    const EVENT_SOURCE: &str = "csrcleaner";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let requests = context.caches.informer();
        queue_changes(queue, &requests);
        Self { requests }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        Some(plan(&*self.requests.get(key)?, now))
    }
}

pub(super) fn plan(request: &CertificateSigningRequest, now: Timestamp) -> Plan {
    if request.is_terminating() {
        return Plan::default();
    }
    let after = |type_, seconds| {
        let updated = request.condition(type_)?.last_update_time.as_ref();
        Some(time::after(updated.map_or(request.created(), |time| time.0), seconds))
    };
    let expiry = pki::expiry(request.certificate()).ok();
    let ends = [after(APPROVED, if expiry.is_some() { HOUR } else { DAY }), after(DENIED, HOUR), after(FAILED, HOUR)];
    let end = ends.into_iter().flatten().min().unwrap_or(time::after(request.created(), DAY));
    let end = end.min(expiry.unwrap_or(Timestamp::MAX));
    if now < end {
        return Plan { wake_at: Some(end), ..Plan::default() };
    }
    let (target, revision) = (Target::of(request), Some(request.revision()));
    let delete = Request::Delete { target, cascade: Cascade::Background, revision, grace_seconds: None };
    Plan::default().then([delete.because("it is finished or expired")])
}
