//! The life of a CertificateSigningRequest: `approver` decides on those of kubelets, `signing` issues what is approved
//! and within its signer's `policy`, and `cleaner` deletes what is over.

mod approver;
mod cleaner;
mod policy;
mod signing;
#[cfg(test)]
mod tests;

use coracle_api::{condition, time};
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};

pub use self::approver::Approver;
pub use self::cleaner::Cleaner;
pub use self::signing::Signing;

fn with_condition(
    request: &CertificateSigningRequest,
    (type_, reason): (&str, &str),
    message: String,
    now: Timestamp,
) -> CertificateSigningRequest {
    let mut request = request.clone();
    request.status.get_or_insert_default().conditions.get_or_insert_default().push(
        CertificateSigningRequestCondition {
            type_: type_.to_owned(),
            status: condition::status(true),
            reason: Some(reason.to_owned()),
            message: Some(message),
            last_update_time: Some(time::stamp(now)),
            last_transition_time: None,
        },
    );
    request
}
