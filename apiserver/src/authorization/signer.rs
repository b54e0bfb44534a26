//! Deciding on a CertificateSigningRequest, or answering it, takes a right to its signer as well.

use coracle_api::ObjectExt;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use super::Access;
use crate::error::{ApiError, Result, Subject};
use crate::kinds::Object;
use crate::server::Server;
use crate::user::User;

pub fn check(server: &Server, user: &User, access: &Access, new: &dyn Object, old: Option<&dyn Object>) -> Result<()> {
    let old = old.and_then(|old| old.downcast_ref::<CertificateSigningRequest>());
    let Some((old, new)) = old.zip(new.downcast_ref::<CertificateSigningRequest>()) else { return Ok(()) };
    let verb = match access.subresource {
        "approval" => "approve",
        "status" if new.status != old.status => "sign",
        _ => return Ok(()),
    };
    let signer = &old.spec.signer_name;
    let whole_domain = format!("{}/*", signer.split('/').next().unwrap_or_default());
    let may = |name: &str| server.allows(user, &Access::to(verb, access.group, "signers").named("", name));
    if may(signer) || may(&whole_domain) {
        return Ok(());
    }
    let subject = Subject { group: access.group, kind: access.resource, name: old.name() };
    Err(ApiError::forbidden(subject, format!("user not permitted to {verb} requests with signerName {signer:?}")))
}
