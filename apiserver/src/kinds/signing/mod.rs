//! What signers of certificates publish and are asked for by pods.

mod bundle;
mod pod_request;
#[cfg(test)]
mod tests;

use k8s_openapi::api::certificates::v1::{ClusterTrustBundle, PodCertificateRequest};
use x509_parser::pem::Pem;

use super::{Kind, Subresource};

pub fn kinds() -> [Kind; 2] {
    let request = Kind { subresources: vec![Subresource::Status], ..Kind::of::<PodCertificateRequest>() };
    [Kind::of::<ClusterTrustBundle>(), request].map(|kind| Kind { unconditional_update: false, ..kind })
}

/// The blocks up to the first that is malformed.
fn pem_blocks(text: &str) -> Vec<Pem> {
    Pem::iter_from_buffer(text.as_bytes()).map_while(Result::ok).collect()
}
