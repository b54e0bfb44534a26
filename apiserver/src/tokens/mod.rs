//! ServiceAccount tokens: signing them, and publishing the keys with which others can check them.
//!
//! No token is stored. `claims` is what one says, and `verify` decides whether that still holds.

pub mod bootstrap;
mod claims;
mod signatures;
mod verify;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::ensure;
use axum::response::{IntoResponse, Response};
use coracle_api::service_account::{MOUNTED_SECONDS, user_name};
use coracle_api::time;
use coracle_component::jwt::{PublicKey, SigningKey};
use coracle_component::pki;
use http::header::CACHE_CONTROL;
use jiff::Timestamp;
use serde_json::{Value, json};

use self::claims::Claims;
pub use self::claims::{Binding, Reference};
use self::signatures::Signatures;
use self::verify::Signed;
use crate::response;

pub const SHORTEST_SECONDS: i64 = 600;
pub const LONGEST_SECONDS: i64 = 1 << 32;
const EXTENDED_SECONDS: i64 = 365 * 24 * 3600;

#[derive(Clone, Debug, clap::Args)]
pub struct TokenOptions {
    /// The private key, in PEM, that signs ServiceAccount tokens [default: one that lasts as long as the process]
    #[arg(long, value_name = "FILE")]
    service_account_signing_key_file: Option<PathBuf>,
    /// Further keys, in PEM, whose tokens are accepted; may be repeated
    #[arg(long, value_name = "FILE")]
    service_account_key_file: Vec<PathBuf>,
    /// The issuer of new tokens; if repeated, the others are accepted too
    #[arg(long, value_name = "URL", default_value = "https://kubernetes.default.svc.cluster.local")]
    service_account_issuer: Vec<String>,
    /// Where issuer discovery says that the keys are [default: on this server]
    #[arg(long, value_name = "URL")]
    service_account_jwks_uri: Option<String>,
    /// The audiences of which a token must have one to be accepted here [default: the issuers]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    api_audiences: Vec<String>,
    /// The longest lifetime that a token is given, if there is to be one
    #[arg(long, value_name = "DURATION", value_parser = coracle_api::duration::parse)]
    service_account_max_token_expiration: Option<Duration>,
    /// Whether the token that every pod gets is good for a year, for clients that never read it again
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    service_account_extend_token_expiration: bool,
}

pub struct Tokens {
    signing_key: OnceLock<SigningKey>,
    other_keys: Vec<PublicKey>,
    signatures: Signatures<Signed>,
    issuers: Vec<String>,
    jwks_uri: Option<String>,
    /// Those of this server.
    pub audiences: Vec<String>,
    pub longest_seconds: i64,
    extends: bool,
}

impl Tokens {
    pub fn new(options: &TokenOptions) -> anyhow::Result<Self> {
        let signing_key = options.service_account_signing_key_file.as_deref().map(SigningKey::read).transpose()?;
        let other_keys = options.service_account_key_file.iter().map(|path| PublicKey::read_all(path));
        let longest = options.service_account_max_token_expiration.filter(|longest| !longest.is_zero());
        let longest_seconds = longest.map_or(LONGEST_SECONDS, |it| it.as_secs().try_into().unwrap_or(i64::MAX));
        ensure!(
            (3600..=LONGEST_SECONDS).contains(&longest_seconds),
            "--service-account-max-token-expiration must be between 1 hour and 2^32 seconds"
        );
        let issuers = options.service_account_issuer.clone();
        Ok(Self {
            signing_key: signing_key.map(OnceLock::from).unwrap_or_default(),
            other_keys: other_keys.collect::<anyhow::Result<Vec<_>>>()?.concat(),
            signatures: Signatures::new(),
            jwks_uri: options.service_account_jwks_uri.clone(),
            audiences: if options.api_audiences.is_empty() { issuers.clone() } else { options.api_audiences.clone() },
            extends: options.service_account_extend_token_expiration,
            issuers,
            longest_seconds,
        })
    }

    pub fn issue(
        &self,
        mut binding: Binding,
        audiences: &[String],
        mut seconds: i64,
        now: Timestamp,
    ) -> anyhow::Result<String> {
        let is_for_us = audiences.iter().all(|audience| self.audiences.contains(audience));
        if self.extends && is_for_us && binding.pod.is_some() && seconds == MOUNTED_SECONDS {
            binding.warnafter = Some(time::after(now, seconds).as_second());
            seconds = EXTENDED_SECONDS.min(self.longest_seconds);
        }
        self.signing_key()?.sign(&Claims {
            aud: audiences.to_vec(),
            exp: time::after(now, seconds).as_second(),
            iat: now.as_second(),
            iss: self.issuer().to_owned(),
            jti: uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string(),
            nbf: now.as_second(),
            sub: user_name(&binding.namespace, &binding.serviceaccount.name),
            binding,
        })
    }

    /// The part of OpenID Connect discovery that a relying party needs. `host` is the address that the client used.
    pub fn configuration(&self, host: &str) -> Response {
        let mut algorithms: Vec<_> = self.keys().filter_map(|key| key.jwk["alg"].as_str()).collect();
        algorithms.sort_unstable();
        algorithms.dedup();
        let configuration = json!({
            "issuer": self.issuer(),
            "jwks_uri": self.jwks_uri.clone().unwrap_or_else(|| format!("https://{host}/openid/v1/jwks")),
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": algorithms,
        });
        published("application/json", &configuration)
    }

    pub fn key_set(&self) -> Response {
        let mut keys: Vec<_> = self.keys().map(|key| &key.jwk).collect();
        keys.sort_by_key(|&key| key["kid"].as_str());
        keys.dedup();
        published("application/jwk-set+json", &json!({"keys": keys}))
    }

    fn issuer(&self) -> &str {
        self.issuers.first().map_or("", String::as_str)
    }

    fn keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.signing_key().ok().map(|key| &key.public).into_iter().chain(&self.other_keys)
    }

    fn signing_key(&self) -> anyhow::Result<&SigningKey> {
        if let Some(key) = self.signing_key.get() {
            return Ok(key);
        }
        tracing::warn!("without --service-account-signing-key-file, no ServiceAccount token outlasts this process");
        let key = SigningKey::from_pem(pki::generate_key()?.as_bytes())?;
        Ok(self.signing_key.get_or_init(|| key))
    }
}

fn published(media_type: &'static str, document: &Value) -> Response {
    ([(CACHE_CONTROL, "public, max-age=3600")], response::with_type(media_type, document.to_string())).into_response()
}
