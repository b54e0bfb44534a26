//! PodCertificateRequests: a kubelet asks a signer for a certificate that names one of its pods.

use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{
    PodCertificateRequest, PodCertificateRequestSpec, PodCertificateRequestStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use x509_parser::error::X509Error;
use x509_parser::prelude::{FromDer, X509CertificationRequest};
use x509_parser::public_key::PublicKey;

use super::pem_blocks;
use crate::kinds::Part;
use crate::kinds::parts::{Status, status};
use crate::kinds::signing_request::validate_signer_name;
use crate::kinds::table::Printer;
use crate::kinds::typed::{Rules, Selectable};
use crate::kinds::zero::{Entries, Items, Text, fill};
use crate::validation::{Field, conditions, metadata, syntax};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i32 = 86_400;
const MAX_REQUEST_BYTES: usize = 10 << 10;
const MAX_CHAIN_BYTES: usize = 100 << 10;

/// `Issued`, `Denied` or `Failed`, once it is any of them.
fn outcome(request: &PodCertificateRequest) -> Option<&str> {
    Some(&request.status.as_ref()?.conditions.items().first()?.type_)
}

impl Rules for PodCertificateRequest {
    const STATUS: Option<Status<Self>> = status!(None);
    const STATUS_WRITES_METADATA: bool = false;
    const STORED_ONLY: Option<&'static str> = Some("No kubelet collects the certificate");
    const FIELDS: &'static [Selectable<Self>] = &[
        ("spec.signerName", |request| request.spec.signer_name.clone()),
        ("spec.podName", |request| request.spec.pod_name.clone()),
        ("spec.nodeName", |request| request.spec.node_name.clone()),
    ];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("PodName", "The pod that it is for.", |it, _| it.spec.pod_name.as_str().into()),
        Printer::<Self>::text("ServiceAccountName", "The pod's account.", |it, _| {
            it.spec.service_account_name.as_str().into()
        }),
        Printer::<Self>::text("NodeName", "The pod's node.", |it, _| it.spec.node_name.as_str().into()),
        Printer::<Self>::text("SignerName", "Who is asked.", |it, _| it.spec.signer_name.as_str().into()),
        Printer::<Self>::text("State", "What the signer answered.", |it, _| outcome(it).unwrap_or("Pending").into()),
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.spec.max_expiration_seconds, DAY);
    }

    fn validate(&self, at: Field) {
        let (spec, at) = (&self.spec, at.child("spec"));
        validate_signer_name(&spec.signer_name, at.child("signerName"));
        metadata::annotations(spec.unverified_user_annotations.entries(), at.child("unverifiedUserAnnotations"));
        for (what, name, uid) in [
            ("pod", &spec.pod_name, &spec.pod_uid),
            ("serviceAccount", &spec.service_account_name, &spec.service_account_uid),
            ("node", &spec.node_name, &spec.node_uid),
        ] {
            at.child(&format!("{what}Name")).follows(name, syntax::dns_subdomain);
            let field = format!("{what}UID");
            at.child(&field).max_bytes(uid.len(), 128);
            if uid.is_empty() {
                at.child(&field).invalid(uid, "must not be empty");
            }
        }
        let domain = spec.signer_name.split('/').next().unwrap_or_default();
        let days = if domain == "kubernetes.io" || domain.ends_with(".kubernetes.io") { 1 } else { 91 };
        at.child("maxExpirationSeconds").within(spec.max_expiration_seconds, HOUR..=i64::from(days * DAY));
        let (der, at) = (&spec.stub_pkc_s10_request.0, at.child("stubPKCS10Request"));
        if at.passes(|| at.max_bytes(der.len(), MAX_REQUEST_BYTES)) {
            check_key(der).unwrap_or_else(|problem| at.inconsistent(problem));
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            return at.child("spec").immutable(&self.spec, &old.spec);
        }
        let (status, at) = (self.status.clone().unwrap_or_default(), at.child("status"));
        if self.status == old.status || !at.passes(|| validate_conditions(&status, at)) {
            return;
        }
        let bare = PodCertificateRequestStatus { conditions: status.conditions.clone(), ..Default::default() };
        match (outcome(old), outcome(self)) {
            (Some(_), _) => at.inconsistent("immutable after PodCertificateRequest is issued, denied, or failed"),
            (None, None) => {
                at.inconsistent(r#"status is immutable unless transitioning to "Issued", "Denied", or "Failed""#)
            }
            (None, Some("Issued")) => {
                at.child("certificateChain").max_bytes(status.certificate_chain.text().len(), MAX_CHAIN_BYTES);
                match validity(status.certificate_chain.text(), &self.spec) {
                    Ok(validity) => validate_times(&status, validity, at),
                    Err(problem) => at.child("certificateChain").inconsistent(problem),
                }
            }
            (None, Some(_)) if status == bare => {}
            (None, Some(_)) => {
                at.inconsistent(
                    "non-condition status fields must be empty when denying or failing the PodCertificateRequest",
                );
            }
        }
    }
}

/// The request is only there to carry a key, and to prove that the kubelet has it.
fn check_key(der: &[u8]) -> Result<(), &'static str> {
    let (_, request) = X509CertificationRequest::from_der(der).map_err(|_| "must be a valid PKCS#10 CSR")?;
    if let Ok(PublicKey::RSA(key)) = request.certification_request_info.subject_pki.parsed()
        && !matches!(key.key_size(), 3072 | 4096)
    {
        return Err("RSA keys must have modulus size 3072 or 4096");
    }
    match request.verify_signature() {
        // P-521 is allowed, but cannot be verified here.
        Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm) => Ok(()),
        Err(_) => Err("invalid signature"),
    }
}

fn validate_conditions(status: &PodCertificateRequestStatus, at: Field) {
    conditions::validate(status.conditions.items(), at);
    for (index, (at, condition)) in at.each("conditions", status.conditions.items()).enumerate() {
        at.child("type").one_of(&condition.type_, &["Issued", "Denied", "Failed"]);
        at.child("status").one_of(&condition.status, &["True"]);
        if index > 0 {
            let detail = r#"There may be at most one condition with type "Issued", "Denied", or "Failed""#;
            at.child("type").invalid(&condition.type_, detail);
        }
    }
}

/// The first and last second of the chain's leaf, if that is what `spec` asked for.
fn validity(chain: &str, spec: &PodCertificateRequestSpec) -> Result<(i64, i64), &'static str> {
    let blocks = pem_blocks(chain);
    if blocks.iter().any(|block| block.label != "CERTIFICATE" || block.parse_x509().is_err()) {
        return Err("issued certificate chain must consist entirely of CERTIFICATE PEM blocks");
    }
    let leaf = blocks.first().and_then(|block| block.parse_x509().ok());
    let leaf = leaf.ok_or("issued certificate chain must contain at least one certificate")?;
    let asked = X509CertificationRequest::from_der(&spec.stub_pkc_s10_request.0);
    if !asked.is_ok_and(|(_, it)| it.certification_request_info.subject_pki.raw == leaf.public_key().raw) {
        return Err("leaf certificate was not issued to the requested public key");
    }
    let (first, last) = (leaf.validity().not_before.timestamp(), leaf.validity().not_after.timestamp());
    match last - first {
        ..HOUR => Err("leaf certificate lifetime must be >= 1 hour"),
        lifetime if Some(lifetime) > spec.max_expiration_seconds.map(i64::from) => {
            Err("leaf certificate lifetime must be <= spec.maxExpirationSeconds")
        }
        _ => Ok((first, last)),
    }
}

fn validate_times(status: &PodCertificateRequestStatus, (first, last): (i64, i64), at: Field) {
    let check = |field: &str, time: &Option<Time>, allowed: (i64, i64), rule: &str| match time {
        None => at.child(field).required(rule),
        Some(time) if !(allowed.0..=allowed.1).contains(&time.0.as_second()) => at.child(field).invalid(time, rule),
        Some(_) => {}
    };
    let now = Timestamp::now().as_second();
    let (recent, middle) = ((now - 5 * MINUTE, now + 5 * MINUTE), (first + 10 * MINUTE, last - 10 * MINUTE));
    check(
        "notBefore",
        &status.not_before,
        (first, first),
        "must be set to the NotBefore time encoded in the leaf certificate",
    );
    check("notBefore", &status.not_before, recent, "must be set to within 5 minutes of kube-apiserver's current time");
    check(
        "notAfter",
        &status.not_after,
        (last, last),
        "must be set to the NotAfter time encoded in the leaf certificate",
    );
    check(
        "beginRefreshAt",
        &status.begin_refresh_at,
        middle,
        "must be present and in the range [notbefore+10min, notafter-10min]",
    );
}
