//! A cluster's certificate authority, the certificates it signs, and kubeconfigs that carry them.
//!
//! Keys are ECDSA P-256: generating RSA keys, or shaking hands with P-384 ones, would take longer than the
//! rest of start-up.

mod key;
mod request;
mod signer;

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::json;
use x509_parser::time::ASN1Time;

pub use rcgen::Error;

pub(crate) use self::key::PrivateKey;
pub use self::request::{AltName, CertificateRequest};
pub use self::signer::{Signer, usages};

/// The authority's own, which nothing renews.
pub const LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// Certificates are dated back, so that a machine whose clock is behind accepts them.
const BACKDATING: SignedDuration = SignedDuration::from_hours(24);

/// A certificate and its private key, both in PEM.
#[derive(Clone)]
pub struct Certified {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    pem: Certified,
    issuer: Issuer<'static, KeyPair>,
    /// Of the certificates that it issues.
    lifetime: Duration,
}

impl Authority {
    pub fn generate() -> Result<Self, Error> {
        let mut params = params("coracle-ca", Vec::new(), LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = new_key()?;
        let pem = Certified { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok(Self { pem, issuer: Issuer::new(params, key), lifetime: LIFETIME })
    }

    pub fn load(pem: Certified) -> Result<Self, Error> {
        let issuer = Issuer::from_ca_cert_pem(&pem.certificate, KeyPair::from_pem(&pem.key)?)?;
        Ok(Self { pem, issuer, lifetime: LIFETIME })
    }

    #[must_use]
    pub fn issuing_for(self, lifetime: Duration) -> Self {
        Self { lifetime: lifetime.min(LIFETIME), ..self }
    }

    pub fn pem(&self) -> &Certified {
        &self.pem
    }

    /// A certificate that authenticates as `user`, in `group` if one is given.
    pub fn issue_client(&self, user: &str, group: Option<&str>) -> Result<Certified, Error> {
        let mut params = params(user, Vec::new(), self.lifetime)?;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.issue(params, &[ClientAuth])
    }

    /// A certificate for a server reached at any of `hosts`, which are DNS names or IP addresses.
    pub fn issue_server(&self, name: &str, hosts: Vec<String>) -> Result<Certified, Error> {
        self.issue(params(name, hosts, self.lifetime)?, &[ServerAuth])
    }

    /// The same, for a server that also calls its peers.
    pub fn issue_peer(&self, name: &str, hosts: Vec<String>) -> Result<Certified, Error> {
        self.issue(params(name, hosts, self.lifetime)?, &[ServerAuth, ClientAuth])
    }

    fn issue(&self, mut params: CertificateParams, purposes: &[ExtendedKeyUsagePurpose]) -> Result<Certified, Error> {
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages.extend_from_slice(purposes);
        let key = new_key()?;
        Ok(Certified { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

/// A private key, in PEM.
pub fn generate_key() -> Result<String, Error> {
    Ok(new_key()?.serialize_pem())
}

/// A new key, and a request for a certificate for it in place of the certificate.
pub fn request(user: &str, group: Option<&str>, hosts: Vec<String>) -> Result<Certified, Error> {
    let (mut params, key) = (CertificateParams::new(hosts)?, new_key()?);
    params.distinguished_name = DistinguishedName::new();
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    params.distinguished_name.push(DnType::CommonName, user);
    Ok(Certified { certificate: params.serialize_request(&key)?.pem()?, key: key.serialize_pem() })
}

/// `sha256:` and the hash of the public key of the one certificate in `pem`, as kubeadm writes it.
pub fn fingerprint(pem: &str) -> anyhow::Result<String> {
    let [block] = &pem::parse_many(pem)?[..] else { anyhow::bail!("expected exactly one certificate") };
    let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok().context("no certificate")?;
    let hash = ring::digest::digest(&ring::digest::SHA256, certificate.public_key().raw);
    Ok(hash.as_ref().iter().fold("sha256:".to_owned(), |text, byte| format!("{text}{byte:02x}")))
}

pub(crate) fn certificate_pem(der: &[u8]) -> String {
    let lines = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("CERTIFICATE", der), lines)
}

/// When the first of some certificates in PEM expires. An error says what is wrong with any of them.
pub fn expiry(pem: &[u8]) -> anyhow::Result<Timestamp> {
    let check = |block: &pem::Pem| {
        ensure!(block.tag() == "CERTIFICATE", "only CERTIFICATE PEM blocks are allowed, found {:?}", block.tag());
        ensure!(block.headers().iter().next().is_none(), "no PEM block headers are permitted");
        expiry_of(block.contents())
    };
    let expiries = pem::parse_many(pem)?.iter().map(check).collect::<anyhow::Result<Vec<_>>>()?;
    expiries.first().copied().context("must contain at least one CERTIFICATE PEM block")
}

pub(crate) fn expiry_of(der: &[u8]) -> anyhow::Result<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok().context("x509: malformed certificate")?;
    Ok(Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX))
}

fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(common_name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams, Error> {
    let date = |instant: Timestamp| ASN1Time::from_timestamp(instant.as_second()).map_err(|_| Error::Time);
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    params.not_before = date(Timestamp::now() - BACKDATING)?.to_datetime();
    params.not_after = date(Timestamp::now() + lifetime)?.to_datetime();
    Ok(params)
}

/// How a kubeconfig's user proves who they are.
#[derive(Clone, Copy)]
pub enum Credential<'a> {
    Certificate(&'a Certified),
    Token(&'a str),
}

/// A self-contained kubeconfig for `server` (a URL), whose certificate `authority` (in PEM) signed.
///
/// It is written as JSON, which every reader of YAML accepts.
pub fn kubeconfig(server: &str, authority: &str, user: &str, credential: Credential<'_>) -> String {
    let encoded = |pem: &str| BASE64_STANDARD.encode(pem);
    let proof = match credential {
        Credential::Token(token) => json!({"token": token}),
        Credential::Certificate(Certified { certificate, key }) => {
            json!({"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)})
        }
    };
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "coracle",
        "contexts": [{"name": "coracle", "context": {"cluster": "coracle", "user": user}}],
        "clusters": [{"name": "coracle", "cluster": {"server": server, "certificate-authority-data": encoded(authority)}}],
        "users": [{"name": user, "user": proof}],
    });
    format!("{config:#}\n")
}
