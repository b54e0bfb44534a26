//! What tells the machine that a node is on from one that it was on before, whose certificates have the same name
//! and cannot be revoked. A machine makes the key when it joins, and signs each of its requests with it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow};
use base64::prelude::*;
use coracle_component::private_file;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};

use crate::cluster::Folder;

const FILE: &str = "machine.key";
const KEY: &str = "coracle.dev/machine-key";
const SIGNATURE: &str = "coracle.dev/machine-signature";

pub struct MachineKey {
    seed: [u8; 32],
}

impl MachineKey {
    pub fn generate() -> Self {
        Self { seed: rand::random() }
    }

    pub fn load(folder: &Folder) -> Result<Self> {
        let path = folder.credential(FILE);
        let seed = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { seed: seed.try_into().map_err(|_| anyhow!("{} is damaged", path.display()))? })
    }

    pub fn keep(&self, folder: &Folder) -> Result<()> {
        Ok(private_file::write(&folder.credential(FILE), self.seed)?)
    }

    pub fn sign(&self, request: &mut CertificateSigningRequest, machine: Ipv4Addr) -> Result<()> {
        let pair = Ed25519KeyPair::from_seed_unchecked(&self.seed).ok().context("the machine's key is unusable")?;
        request.metadata.annotations = Some(BTreeMap::from([
            (KEY.to_owned(), BASE64_STANDARD.encode(pair.public_key())),
            (SIGNATURE.to_owned(), BASE64_STANDARD.encode(pair.sign(&signed_part(request, machine)))),
        ]));
        Ok(())
    }

    /// The public key of the machine that signed the request, in base64.
    pub fn signer(request: &CertificateSigningRequest, machine: Ipv4Addr) -> Result<String> {
        let read = |name| BASE64_STANDARD.decode(request.metadata.annotations.as_ref()?.get(name)?).ok();
        let holds = |(key, signature): &(Vec<u8>, Vec<u8>)| {
            UnparsedPublicKey::new(&ED25519, key).verify(&signed_part(request, machine), signature).is_ok()
        };
        let (key, _) = read(KEY).zip(read(SIGNATURE)).filter(holds).context("no machine has signed it")?;
        Ok(BASE64_STANDARD.encode(key))
    }
}

/// With the address, or a copy of the request could lead the tunnel elsewhere.
fn signed_part(request: &CertificateSigningRequest, machine: Ipv4Addr) -> Vec<u8> {
    [&machine.octets()[..], &request.spec.request.0].concat()
}
