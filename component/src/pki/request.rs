//! Reads a PKCS #10 request for a certificate.

use anyhow::{Context, Result, bail, ensure};
use x509_parser::prelude::{
    AttributeTypeAndValue, FromDer, GeneralName, ParsedExtension, X509CertificationRequest, X509Error,
};

/// All that a signer takes from a request. Whatever else it asks for, such as to be an authority, is dropped.
pub struct CertificateRequest {
    /// Each of them, since readers of a certificate disagree on which counts.
    pub common_names: Vec<String>,
    pub organizations: Vec<String>,
    pub alt_names: Vec<(AltName, Vec<u8>)>,
    /// These two are in DER.
    pub(super) subject: Vec<u8>,
    pub(super) public_key: Vec<u8>,
}

/// The kinds of subject alternative name, with their tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AltName {
    Email = 1,
    Dns = 2,
    Uri = 6,
    Ip = 7,
}

impl CertificateRequest {
    /// Fails unless the request is signed with its own key.
    pub fn from_pem(pem: &[u8]) -> Result<Self> {
        let block = pem::parse(pem).ok().filter(|block| block.tag() == "CERTIFICATE REQUEST");
        let block = block.context("PEM block type must be CERTIFICATE REQUEST")?;
        let (rest, request) =
            X509CertificationRequest::from_der(block.contents()).ok().context("asn1: syntax error")?;
        ensure!(rest.is_empty(), "asn1: syntax error: trailing data");
        match request.verify_signature() {
            Ok(()) => {}
            Err(X509Error::SignatureUnsupportedAlgorithm) => {
                bail!("x509: cannot verify signature: algorithm unimplemented")
            }
            Err(_) => bail!("x509: verification error: the signature is wrong, or by an RSA key of under 2048 bits"),
        }
        let names = request.requested_extensions().into_iter().flatten().flat_map(|extension| match extension {
            ParsedExtension::SubjectAlternativeName(names) => names.general_names.as_slice(),
            _ => &[],
        });
        let info = &request.certification_request_info;
        Ok(Self {
            common_names: info.subject.iter_common_name().map(text).collect::<Result<_>>()?,
            organizations: info.subject.iter_organization().map(text).collect::<Result<_>>()?,
            alt_names: names.filter_map(alt_name).collect(),
            subject: info.subject.as_raw().to_vec(),
            public_key: info.subject_pki.raw.to_vec(),
        })
    }

    pub fn has(&self, wanted: AltName) -> bool {
        self.alt_names.iter().any(|(kind, _)| *kind == wanted)
    }
}

/// A name that could not be checked here must not reach a certificate, where somebody else might read it.
fn text(attribute: &AttributeTypeAndValue) -> Result<String> {
    Ok(attribute.as_str().ok().context("x509: the subject has a name that is not in UTF-8")?.to_owned())
}

fn alt_name(name: &GeneralName) -> Option<(AltName, Vec<u8>)> {
    Some(match *name {
        GeneralName::RFC822Name(address) => (AltName::Email, address.into()),
        GeneralName::DNSName(host) => (AltName::Dns, host.into()),
        GeneralName::URI(uri) => (AltName::Uri, uri.into()),
        GeneralName::IPAddress(address) => (AltName::Ip, address.into()),
        _ => return None,
    })
}
