//! Decides whether to trust a server's certificate.
//!
//! Go also trusts a server that presents the authority itself, as one set up with a single
//! self-signed certificate does. rustls refuses that, so it is added here.

use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// Whose servers a client trusts.
#[derive(Clone, Copy)]
pub enum Trusted<'a> {
    Pem(&'a [u8]),
    /// The authorities that this machine does.
    System,
    Anybody,
}

/// `credential` is a certificate to present and its key, together in PEM.
pub fn client(trusted: Trusted, credential: Option<&[u8]>) -> anyhow::Result<ClientConfig> {
    let certificates = |pem| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let trust = |authorities: Vec<CertificateDer>| {
        ensure!(!authorities.is_empty(), "there is no authority to check the server's certificate against");
        Trust::new(authorities.iter().map(|authority| authority.to_vec()).collect())
    };
    let trust = match trusted {
        Trusted::Pem(pem) => trust(certificates(pem).context("the authorities are not in PEM")?)?,
        Trusted::System => trust(rustls_native_certs::load_native_certs().certs)?,
        Trusted::Anybody => Trust { authorities: Vec::new(), chains: None },
    };
    let builder = ClientConfig::builder_with_provider(super::crypto()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(trust));
    Ok(match credential {
        Some(pem) => builder.with_client_auth_cert(certificates(pem)?, PrivateKeyDer::from_pem_slice(pem)?)?,
        None => builder.with_no_client_auth(),
    })
}

#[derive(Debug)]
pub(crate) struct Trust {
    authorities: Vec<Vec<u8>>,
    /// Absent if any certificate will do.
    chains: Option<Arc<WebPkiServerVerifier>>,
}

impl Trust {
    /// `authorities` are certificates in DER.
    pub fn new(authorities: Vec<Vec<u8>>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        for authority in &authorities {
            roots.add(authority.as_slice().into())?;
        }
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), crate::tls::crypto()).build()?;
        Ok(Self { authorities, chains: Some(chains) })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        if !self.authorities.iter().any(|authority| authority == presented.as_ref()) {
            return chains.verify_server_cert(presented, intermediates, name, ocsp, now);
        }
        rustls::client::verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls12_signature(message, presented, signature, &algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, presented, signature, &algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    super::crypto().signature_verification_algorithms
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

    use super::*;

    fn self_signed() -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["api.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone()
    }

    #[test]
    fn the_authority_itself_is_trusted_for_its_own_names_only() {
        let authority = self_signed();
        let trust = Trust::new(vec![authority.to_vec()]).unwrap();
        let trusts = |presented, name: &str| {
            trust.verify_server_cert(presented, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
        };
        assert!(trusts(&authority, "api.test"));
        assert!(!trusts(&authority, "other.test"));
        let impostor = self_signed();
        assert!(!trusts(&impostor, "api.test"));
    }
}
