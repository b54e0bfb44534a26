//! CertificateSigningRequests: the built-in signers, and what has become of a request.

use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};

pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";
pub const KUBELET_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const KUBELET_SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

pub const APPROVED: &str = "Approved";
pub const DENIED: &str = "Denied";
pub const FAILED: &str = "Failed";

pub trait SigningRequestExt {
    fn conditions(&self) -> &[CertificateSigningRequestCondition];

    /// In PEM, and empty until it is issued.
    fn certificate(&self) -> &[u8];

    fn condition(&self, type_: &str) -> Option<&CertificateSigningRequestCondition> {
        self.conditions().iter().find(|condition| condition.type_ == type_)
    }

    /// The three conditions above can only be true.
    fn is(&self, type_: &str) -> bool {
        self.condition(type_).is_some()
    }
}

impl SigningRequestExt for CertificateSigningRequest {
    fn conditions(&self) -> &[CertificateSigningRequestCondition] {
        self.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default()
    }

    fn certificate(&self) -> &[u8] {
        self.status.as_ref().and_then(|status| status.certificate.as_ref()).map_or(&[], |pem| &pem.0)
    }
}
