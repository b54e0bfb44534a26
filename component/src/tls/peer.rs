//! Who a client is, going by its certificate.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::crypto;

/// The other end of a connection. Every request carries it as an extension.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub certificate: ClientCertificate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClientCertificate {
    Absent,
    /// Expired, or not signed by the client authority.
    Untrusted,
    Trusted(Arc<Identity>),
}

/// A certificate's common name and organisations, which Kubernetes reads as a user and their groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub user: String,
    pub groups: Vec<String>,
}

pub(super) fn judge(
    clients: Option<&dyn ClientCertVerifier>,
    chain: Option<&[CertificateDer<'_>]>,
) -> ClientCertificate {
    let (Some(clients), Some([leaf, intermediates @ ..])) = (clients, chain) else {
        return ClientCertificate::Absent;
    };
    let verified = clients.verify_client_cert(leaf, intermediates, UnixTime::now()).ok();
    verified
        .and_then(|_| identity(leaf))
        .map_or(ClientCertificate::Untrusted, |who| ClientCertificate::Trusted(who.into()))
}

/// Resolves when a trusted client's certificate expires, and for any other client never.
pub(super) fn expiry(chain: Option<&[CertificateDer<'_>]>, peer: &Peer) -> tokio::time::Sleep {
    let leaf =
        chain.and_then(|chain| chain.first()).filter(|_| matches!(peer.certificate, ClientCertificate::Trusted(_)));
    // A certificate is good to the end of its last second.
    let end = leaf.and_then(|leaf| crate::pki::expiry_of(leaf).ok()).map(|last| coracle_api::time::after(last, 1));
    let left = |end| jiff::Timestamp::now().duration_until(end).try_into().unwrap_or_default();
    tokio::time::sleep(end.map_or(Duration::MAX, left))
}

pub(super) fn verifier(authority: &[u8]) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(authority) {
        roots.add(certificate?)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), crypto()).build()?)
}

fn identity(certificate: &CertificateDer<'_>) -> Option<Identity> {
    let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
    let subject = certificate.subject();
    // Of several, Go reads the last, and so that is the one which kubectl shows to whoever approves the request.
    let user = subject.iter_common_name().last()?.as_str().ok()?.to_owned();
    let groups = subject.iter_organization().filter_map(|group| Some(group.as_str().ok()?.to_owned())).collect();
    Some(Identity { user, groups })
}

/// Has a client prove that it holds its certificate's key, and leaves whether to trust the certificate to
/// [`judge`]. A stranger then gets a 401 that says so, as from upstream, and not a broken handshake.
#[derive(Debug)]
pub(super) struct JudgedLater(pub Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for JudgedLater {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_several_common_names_the_last_is_the_user() {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, "first");
        params.distinguished_name.push(rcgen::DnType::CustomDnType(vec![2, 5, 4, 3]), "last");
        let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
        assert_eq!(identity(certificate.der()).unwrap().user, "last");
    }
}
