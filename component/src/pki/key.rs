//! A private key that signs, from any of the forms in which OpenSSL and Go write one.

use anyhow::Context;
use rustls::SignatureScheme::{self, ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, RSA_PKCS1_SHA256};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;

pub struct PrivateKey {
    signer: Box<dyn Signer>,
    /// Its SubjectPublicKeyInfo, in DER.
    pub public: Vec<u8>,
}

impl PrivateKey {
    pub fn from_pem(pem: &[u8]) -> anyhow::Result<Self> {
        const UNSUPPORTED: &str = "the key is neither RSA of 2048 to 4096 bits, nor ECDSA on P-256 or P-384";
        // The parser's own message could quote the key.
        let der = PrivateKeyDer::from_pem_slice(pem).ok().context("there is no private key in PEM")?;
        let key = crate::tls::crypto().key_provider.load_private_key(der).ok().context(UNSUPPORTED)?;
        let signer = key.choose_scheme(&[ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, RSA_PKCS1_SHA256]);
        Ok(Self { signer: signer.context(UNSUPPORTED)?, public: key.public_key().context(UNSUPPORTED)?.to_vec() })
    }

    pub fn scheme(&self) -> SignatureScheme {
        self.signer.scheme()
    }

    /// An ECDSA signature is in DER.
    pub fn sign(&self, message: &[u8]) -> anyhow::Result<Vec<u8>> {
        Ok(self.signer.sign(message)?)
    }
}
