//! Refuses a request for a certificate in `system:masters`, whose rights nothing could take away again.

use coracle_api::certificate::CLIENT_SIGNER;
use coracle_component::pki::CertificateRequest;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use super::Forbidden;
use crate::user::MASTERS;

pub fn check_subject(CertificateSigningRequest { spec, .. }: &CertificateSigningRequest) -> Result<(), Forbidden> {
    let request = (spec.signer_name == CLIENT_SIGNER).then(|| CertificateRequest::from_pem(&spec.request.0).ok());
    if request.flatten().is_some_and(|request| request.organizations.iter().any(|group| group == MASTERS)) {
        return Err(Forbidden(format!("use of {CLIENT_SIGNER} signer with {MASTERS} group is not allowed")));
    }
    Ok(())
}
