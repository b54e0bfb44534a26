//! Makes a certificate for somebody else's request.
//!
//! rcgen cannot: it keeps one value for each part of a subject, and a user's groups are several organizations.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustls::SignatureScheme;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::ParsedExtension;
use yasna::models::ObjectIdentifier;
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_UTCTIME};
use yasna::{DERWriter, DERWriterSeq, Tag};

use super::{CertificateRequest, PrivateKey};

/// The API's name for each bit of the key usage extension.
const KEY_USAGES: &[(&str, u32)] = &[
    ("signing", 0),
    ("digital signature", 0),
    ("content commitment", 1),
    ("key encipherment", 2),
    ("data encipherment", 3),
    ("key agreement", 4),
    ("cert sign", 5),
    ("crl sign", 6),
    ("encipher only", 7),
    ("decipher only", 8),
];
/// The extended usages that some signer here grants, with the last arc of their identifiers.
const PURPOSES: &[(&str, u64)] = &[("server auth", 1), ("client auth", 2)];
const OTHER_PURPOSES: &[&str] = &[
    "any",
    "code signing",
    "email protection",
    "ipsec end system",
    "ipsec tunnel",
    "ipsec user",
    "microsoft sgc",
    "netscape sgc",
    "ocsp signing",
    "s/mime",
    "timestamping",
];

/// All that a request may ask for, in order.
pub fn usages() -> Vec<&'static str> {
    let (bits, purposes) = (KEY_USAGES.iter().map(|it| it.0), PURPOSES.iter().map(|it| it.0));
    let mut all: Vec<_> = bits.chain(purposes).chain(OTHER_PURPOSES.iter().copied()).collect();
    all.sort_unstable();
    all
}

pub struct Signer {
    key: PrivateKey,
    /// In DER.
    name: Vec<u8>,
    key_identifier: Option<Vec<u8>>,
    expiry: Timestamp,
}

impl Signer {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self> {
        let der = CertificateDer::from_pem_slice(certificate).ok().context("there is no certificate in PEM")?;
        let ((_, certificate), key) = (x509_parser::parse_x509_certificate(&der)?, PrivateKey::from_pem(key)?);
        ensure!(certificate.public_key().raw == key.public, "the key is not the certificate's");
        let key_identifier = certificate.extensions().iter().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(identifier) => Some(identifier.0.to_vec()),
            _ => None,
        });
        Ok(Self { key, name: certificate.subject().as_raw().to_vec(), key_identifier, expiry: super::expiry_of(&der)? })
    }

    /// A certificate in PEM. It does not outlast the signer's own.
    pub fn sign(&self, request: &CertificateRequest, usages: &[String], validity: Range<Timestamp>) -> Result<String> {
        ensure!(validity.start < self.expiry, "the signer has expired: NotAfter={}", self.expiry);
        let signed = yasna::construct_der(|certificate| {
            certificate.write_sequence(|fields| {
                fields.next().write_tagged(Tag::context(0), |version| version.write_u8(2));
                fields.next().write_bigint_bytes(&rand::random::<[u8; 16]>(), true);
                self.write_algorithm(fields.next());
                fields.next().write_der(&self.name);
                fields.next().write_sequence(|times| {
                    write_time(times.next(), validity.start);
                    write_time(times.next(), validity.end.min(self.expiry));
                });
                fields.next().write_der(&request.subject);
                fields.next().write_der(&request.public_key);
                fields.next().write_tagged(Tag::context(3), |extensions| {
                    extensions.write_sequence(|extensions| self.write_extensions(extensions, request, usages));
                });
            });
        });
        let signature = self.key.sign(&signed)?;
        Ok(super::certificate_pem(&yasna::construct_der(|certificate| {
            certificate.write_sequence(|fields| {
                fields.next().write_der(&signed);
                self.write_algorithm(fields.next());
                fields.next().write_bitvec_bytes(&signature, signature.len() * 8);
            });
        })))
    }

    fn write_algorithm(&self, writer: DERWriter) {
        writer.write_sequence(|fields| match self.key.scheme() {
            SignatureScheme::ECDSA_NISTP256_SHA256 => write_oid(fields.next(), &[1, 2, 840, 10045, 4, 3, 2]),
            SignatureScheme::ECDSA_NISTP384_SHA384 => write_oid(fields.next(), &[1, 2, 840, 10045, 4, 3, 3]),
            _rsa_with_sha256 => {
                write_oid(fields.next(), &[1, 2, 840, 113549, 1, 1, 11]);
                fields.next().write_null();
            }
        });
    }

    fn write_extensions(&self, list: &mut DERWriterSeq, request: &CertificateRequest, usages: &[String]) {
        let is_asked = |name: &str| usages.iter().any(|usage| usage == name);
        let bits = KEY_USAGES.iter().filter(|it| is_asked(it.0)).fold(0_u16, |bits, (_, bit)| bits | 0x8000 >> bit);
        if bits != 0 {
            let length = 16 - bits.trailing_zeros() as usize;
            let bytes = &bits.to_be_bytes()[..length.div_ceil(8)];
            write_extension(list, Extension::KeyUsage, true, |value| value.write_bitvec_bytes(bytes, length));
        }
        write_extension(list, Extension::Purposes, false, |value| {
            value.write_sequence(|purposes| {
                for &(_, arc) in PURPOSES.iter().filter(|it| is_asked(it.0)) {
                    write_oid(purposes.next(), &[1, 3, 6, 1, 5, 5, 7, 3, arc]);
                }
            });
        });
        // Empty, which says that this is no authority.
        write_extension(list, Extension::BasicConstraints, true, |value| value.write_sequence(|_| {}));
        if let Some(identifier) = &self.key_identifier {
            write_extension(list, Extension::AuthorityKey, false, |value| {
                value.write_sequence(|fields| write_as(fields.next(), Tag::context(0), identifier));
            });
        }
        if !request.alt_names.is_empty() {
            write_extension(list, Extension::AltNames, false, |value| {
                value.write_sequence(|names| {
                    for (kind, name) in &request.alt_names {
                        write_as(names.next(), Tag::context(*kind as u64), name);
                    }
                });
            });
        }
    }
}

/// By the last arc of their identifiers.
enum Extension {
    KeyUsage = 15,
    AltNames = 17,
    BasicConstraints = 19,
    AuthorityKey = 35,
    Purposes = 37,
}

fn write_extension(list: &mut DERWriterSeq, extension: Extension, is_critical: bool, value: impl FnOnce(DERWriter)) {
    list.next().write_sequence(|fields| {
        write_oid(fields.next(), &[2, 5, 29, extension as u64]);
        if is_critical {
            fields.next().write_bool(true);
        }
        fields.next().write_bytes(&yasna::construct_der(value));
    });
}

fn write_time(writer: DERWriter, time: Timestamp) {
    let text = time.strftime("%Y%m%d%H%M%SZ").to_string();
    // Until 2050 the century must be left out.
    match text.strip_prefix("20").filter(|rest| *rest < "50") {
        Some(short) => write_as(writer, TAG_UTCTIME, short.as_bytes()),
        None => write_as(writer, TAG_GENERALIZEDTIME, text.as_bytes()),
    }
}

fn write_oid(writer: DERWriter, arcs: &[u64]) {
    writer.write_oid(&ObjectIdentifier::from_slice(arcs));
}

fn write_as(writer: DERWriter, tag: Tag, bytes: &[u8]) {
    writer.write_tagged_implicit(tag, |writer| writer.write_bytes(bytes));
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};

    use super::*;
    use crate::pki::{self, Authority};

    #[test]
    fn a_certificate_has_the_requests_names_and_never_its_powers_or_more_time_than_the_signer() {
        let own = Authority::generate().unwrap().pem().clone();
        assert!(Signer::from_pem(own.certificate.as_bytes(), pki::generate_key().unwrap().as_bytes()).is_err());
        let signer = Signer::from_pem(own.certificate.as_bytes(), own.key.as_bytes()).unwrap();
        let mut params = CertificateParams::new(["node.test".to_owned(), "10.0.0.1".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::OrganizationName, "a");
        params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), "b");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let request = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let request = CertificateRequest::from_pem(request.as_bytes()).unwrap();
        assert_eq!(request.organizations, ["a", "b"]);

        let usages = ["digital signature", "key encipherment", "server auth"].map(String::from);
        let issued = signer.sign(&request, &usages, Timestamp::now()..Timestamp::MAX).unwrap();
        assert_eq!(pki::expiry(issued.as_bytes()).unwrap(), pki::expiry(own.certificate.as_bytes()).unwrap());
        let ders = [issued, own.certificate].map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap());
        let [issued, root] = ders.each_ref().map(|der| x509_parser::parse_x509_certificate(der).unwrap().1);
        issued.verify_signature(Some(root.public_key())).unwrap();
        assert_eq!((issued.subject().iter_organization().count(), issued.is_ca()), (2, false));
        assert_eq!(issued.subject_alternative_name().unwrap().unwrap().value.general_names.len(), 2);
        assert_eq!(issued.key_usage().unwrap().unwrap().value.flags, 0b101);
        let purposes = issued.extended_key_usage().unwrap().unwrap().value;
        assert!(purposes.server_auth && !purposes.client_auth);
    }
}
