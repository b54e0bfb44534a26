//! JSON Web Tokens, signed with ES256 or RS256, and the keys that check them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::digest::{SHA256, digest};
use ring::signature::{ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey, VerificationAlgorithm};
use rustls::SignatureScheme;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use x509_parser::oid_registry::OID_EC_P256;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::PublicKey as Parsed;
use x509_parser::signature_value::EcdsaSigValue;

use crate::pki::PrivateKey;

/// The size of a coordinate on P-256, and of each half of a signature.
const SCALAR_BYTES: usize = 32;

pub struct SigningKey {
    private: PrivateKey,
    pub public: PublicKey,
}

impl SigningKey {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::from_pem(&std::fs::read(path)?);
        read().with_context(|| format!("cannot sign tokens with {}", path.display()))
    }

    pub fn from_pem(pem: &[u8]) -> Result<Self> {
        let private = PrivateKey::from_pem(pem)?;
        Ok(Self { public: PublicKey::from_der(&private.public)?, private })
    }

    pub fn sign(&self, claims: &impl Serialize) -> Result<String> {
        let header = json!({"alg": self.public.jwk["alg"], "kid": self.public.jwk["kid"]});
        let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(serde_json::to_vec(claims)?));
        let mut signature = self.private.sign(signed.as_bytes())?;
        if self.private.scheme() == SignatureScheme::ECDSA_NISTP256_SHA256 {
            let (_, EcdsaSigValue { r, s }) = EcdsaSigValue::from_der(&signature).ok().context("bad signature")?;
            signature = [full_width(r.as_ref()), full_width(s.as_ref())].concat();
        }
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}

#[derive(Clone)]
pub struct PublicKey {
    /// Only the key decides the algorithm. What a token's header claims is never read.
    verifier: UnparsedPublicKey<Vec<u8>>,
    /// As a JSON Web Key.
    pub jwk: Value,
}

impl PublicKey {
    /// Every public key, certificate and private key in a PEM file.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let read = || {
            let blocks = pem::parse_many(std::fs::read(path)?).ok().context("it is not in PEM")?;
            let keys: Vec<_> = blocks.iter().filter_map(|it| Self::of_block(it).transpose()).collect::<Result<_>>()?;
            ensure!(!keys.is_empty(), "it holds no key");
            Ok(keys)
        };
        read().with_context(|| format!("cannot check tokens with {}", path.display()))
    }

    fn of_block(block: &pem::Pem) -> Result<Option<Self>> {
        Ok(Some(match block.tag() {
            "PUBLIC KEY" => Self::from_der(block.contents())?,
            "CERTIFICATE" => Self::from_der(x509_parser::parse_x509_certificate(block.contents())?.1.public_key().raw)?,
            tag if tag.ends_with("PRIVATE KEY") => SigningKey::from_pem(pem::encode(block).as_bytes())?.public,
            _ => return Ok(None),
        }))
    }

    fn from_der(der: &[u8]) -> Result<Self> {
        let (_, info) = SubjectPublicKeyInfo::from_der(der)?;
        let curve = info.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
        let (algorithm, mut jwk): (&'static dyn VerificationAlgorithm, _) = match info.parsed()? {
            Parsed::EC(point) if curve == Some(OID_EC_P256) => {
                let coordinates = point.data().strip_prefix(&[4]).and_then(|it| it.split_at_checked(SCALAR_BYTES));
                let (x, y) = coordinates.context("the key's point is compressed")?;
                let (x, y) = (BASE64.encode(x), BASE64.encode(y));
                (&ECDSA_P256_SHA256_FIXED, json!({"kty": "EC", "alg": "ES256", "crv": "P-256", "x": x, "y": y}))
            }
            Parsed::RSA(key) => {
                let [n, e] = [key.modulus, key.exponent].map(|number| BASE64.encode(magnitude(number)));
                (&RSA_PKCS1_2048_8192_SHA256, json!({"kty": "RSA", "alg": "RS256", "n": n, "e": e}))
            }
            _ => bail!("the key is neither RSA nor ECDSA on P-256"),
        };
        (jwk["use"], jwk["kid"]) = ("sig".into(), BASE64.encode(digest(&SHA256, der)).into());
        Ok(Self { verifier: UnparsedPublicKey::new(algorithm, info.subject_public_key.data.to_vec()), jwk })
    }

    /// The token's claims, if this key signed them.
    pub fn open<T: DeserializeOwned>(&self, token: &str) -> Option<T> {
        let (signed, signature) = token.rsplit_once('.')?;
        self.verifier.verify(signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&BASE64.decode(signed.split_once('.')?.1).ok()?).ok()
    }
}

/// A DER integer without the zero that keeps it positive.
fn magnitude(integer: &[u8]) -> &[u8] {
    integer.strip_prefix(&[0]).unwrap_or(integer)
}

fn full_width(integer: &[u8]) -> Vec<u8> {
    let digits = magnitude(integer);
    [&vec![0; SCALAR_BYTES.saturating_sub(digits.len())], digits].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::{self, Authority};

    fn new_key() -> SigningKey {
        SigningKey::from_pem(pki::generate_key().unwrap().as_bytes()).unwrap()
    }

    #[test]
    fn a_token_opens_only_unchanged_and_with_its_own_key() {
        let key = new_key();
        // Enough for some signatures to have a short half.
        for number in 0..600 {
            assert_eq!(key.public.open(&key.sign(&number).unwrap()), Some(number));
        }
        let token = key.sign(&1).unwrap();
        assert_eq!(new_key().public.open::<i32>(&token), None);
        let [header, claims, signature] = token.split('.').collect::<Vec<_>>()[..] else { panic!("{token}") };
        let (other, unsigned) = (BASE64.encode("2"), BASE64.encode(r#"{"alg":"none"}"#));
        for changed in [format!("{header}.{other}.{signature}"), format!("{unsigned}.{claims}."), "..".into()] {
            assert_eq!(key.public.open::<i32>(&changed), None);
        }
    }

    #[test]
    fn a_key_file_may_hold_private_keys_and_certificates() {
        let (authority, file) = (Authority::generate().unwrap(), tempfile::NamedTempFile::new().unwrap());
        assert!(format!("{:#}", PublicKey::read_all(file.path()).err().unwrap()).ends_with("it holds no key"));
        let pki::Certified { certificate, key } = authority.pem();
        std::fs::write(&file, format!("{certificate}{key}")).unwrap();
        let token = SigningKey::read(file.path()).unwrap().sign(&1).unwrap();
        let opened: Vec<_> = PublicKey::read_all(file.path()).unwrap().iter().map(|key| key.open(&token)).collect();
        assert_eq!(opened, [Some(1); 2]);
    }
}
