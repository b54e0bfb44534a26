//! The keys that controllers sign with, and the authority that they hand out.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use coracle_component::client::Client;
use coracle_component::jwt::SigningKey;
use coracle_component::pki::Signer;

#[derive(Clone, Debug, clap::Args)]
pub struct CredentialFiles {
    /// The authority, in PEM, against which pods are to check the apiserver [default: the kubeconfig's]
    #[arg(long, value_name = "FILE")]
    root_ca_file: Option<PathBuf>,
    /// The private key, in PEM, that signs the tokens in Secrets. Without it, none is filled in
    #[arg(long, value_name = "FILE")]
    service_account_private_key_file: Option<PathBuf>,
    /// The authority, in PEM, that signs approved CertificateSigningRequests. Without it, none is signed
    #[arg(long, value_name = "FILE", requires = "cluster_signing_key_file")]
    cluster_signing_cert_file: Option<PathBuf>,
    /// That authority's key, in PEM
    #[arg(long, value_name = "FILE", requires = "cluster_signing_cert_file")]
    cluster_signing_key_file: Option<PathBuf>,
    /// How long a signed certificate lasts, unless its request asks for less
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = coracle_api::duration::parse)]
    cluster_signing_duration: Duration,
}

#[derive(Clone, Default)]
pub struct Credentials {
    root_ca: Option<String>,
    pub token_key: Option<Arc<SigningKey>>,
    pub signer: Option<Arc<Signer>>,
    pub signing_seconds: i64,
}

impl CredentialFiles {
    pub fn read(&self) -> anyhow::Result<Credentials> {
        let read_authority = |path: &PathBuf| {
            let pem = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            let is_public = pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY");
            ensure!(is_public, "every pod gets {}, so it must hold certificates and no key", path.display());
            Ok(pem)
        };
        let read_signer = |(certificate, key): (&PathBuf, &PathBuf)| {
            let read = || Signer::from_pem(&std::fs::read(certificate)?, &std::fs::read(key)?);
            read()
                .map(Arc::new)
                .with_context(|| format!("cannot sign with {} and {}", certificate.display(), key.display()))
        };
        let signer = self.cluster_signing_cert_file.as_ref().zip(self.cluster_signing_key_file.as_ref());
        Ok(Credentials {
            signer: signer.map(read_signer).transpose()?,
            signing_seconds: self.cluster_signing_duration.as_secs().try_into().unwrap_or(i64::MAX),
            root_ca: self.root_ca_file.as_ref().map(read_authority).transpose()?,
            token_key: self
                .service_account_private_key_file
                .as_deref()
                .map(SigningKey::read)
                .transpose()?
                .map(Arc::new),
        })
    }
}

impl Credentials {
    pub fn root_ca(&self, client: &Client) -> String {
        self.root_ca.as_deref().unwrap_or(client.authorities()).to_owned()
    }
}
