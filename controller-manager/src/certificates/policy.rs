//! What each built-in signer is willing to sign.

use coracle_api::certificate::{CLIENT_SIGNER, KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER};
use coracle_component::pki::{AltName, CertificateRequest};
use k8s_openapi::api::certificates::v1::CertificateSigningRequestSpec;

const SIGNATURE: &str = "digital signature";
/// Only an RSA key has a use for it.
const ENCIPHERMENT: &str = "key encipherment";
const CLIENT: &str = "client auth";
const SERVER: &str = "server auth";

/// The request, or what is wrong with it. `None` if it is for another signer.
pub fn check(spec: &CertificateSigningRequestSpec) -> Option<Result<CertificateRequest, String>> {
    let rule = match spec.signer_name.as_str() {
        CLIENT_SIGNER => client,
        KUBELET_CLIENT_SIGNER => kubelet_client,
        KUBELET_SERVING_SIGNER => kubelet_serving,
        _ => return None,
    };
    let usages: Vec<_> = spec.usages.iter().flatten().map(String::as_str).collect();
    let request = CertificateRequest::from_pem(&spec.request.0).map_err(|error| error.to_string());
    Some(request.and_then(|request| rule(&request, &usages).map(|()| request)))
}

fn client(_: &CertificateRequest, usages: &[&str]) -> Result<(), String> {
    if let Some(usage) = usages.iter().find(|usage| ![SIGNATURE, ENCIPHERMENT, CLIENT].contains(usage)) {
        return Err(format!("invalid usage for client certificate: {usage}"));
    }
    ensure(usages.contains(&CLIENT), &format!("missing required usage for client certificate: {CLIENT}"))
}

fn kubelet_client(request: &CertificateRequest, usages: &[&str]) -> Result<(), String> {
    ensure(!request.has(AltName::Dns), "DNS subjectAltNames are not allowed")?;
    ensure(!request.has(AltName::Ip), "IP subjectAltNames are not allowed")?;
    kubelet(request, usages, CLIENT)
}

fn kubelet_serving(request: &CertificateRequest, usages: &[&str]) -> Result<(), String> {
    ensure(request.has(AltName::Dns) || request.has(AltName::Ip), "DNS or IP subjectAltName is required")?;
    kubelet(request, usages, SERVER)
}

fn kubelet(request: &CertificateRequest, usages: &[&str], purpose: &str) -> Result<(), String> {
    ensure(request.organizations == ["system:nodes"], "subject organization is not system:nodes")?;
    ensure(!request.has(AltName::Email), "email subjectAltNames are not allowed")?;
    ensure(!request.has(AltName::Uri), "URI subjectAltNames are not allowed")?;
    let is_node = matches!(&request.common_names[..], [name] if name.starts_with("system:node:"));
    ensure(is_node, "subject common name does not begin with system:node:")?;
    let mut wanted = [SIGNATURE, ENCIPHERMENT, purpose];
    wanted.sort_unstable();
    let fits = usages.contains(&SIGNATURE) && usages.contains(&purpose) && usages.iter().all(|it| wanted.contains(it));
    ensure(fits, &format!("usages did not match [{}]", wanted.join(" ")))
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}
