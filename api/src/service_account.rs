//! What the components that give a pod its credentials must agree on.

use serde::{Deserialize, Serialize};

/// How the name of the volume that admission adds to a pod begins.
pub const VOLUME_PREFIX: &str = "kube-api-access-";
/// The lifetime that this volume asks for. The odd seconds tell it from one that a user chose.
pub const MOUNTED_SECONDS: i64 = 3607;
/// The ConfigMap, in every namespace, that holds the apiserver's authority.
pub const ROOT_CA: &str = "kube-root-ca.crt";
/// The issuer of the tokens in Secrets, which never expire.
pub const LEGACY_ISSUER: &str = "kubernetes/serviceaccount";

pub fn user_name(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

/// What the token in a `kubernetes.io/service-account-token` Secret says.
#[derive(Serialize, Deserialize)]
pub struct LegacyClaims {
    pub iss: String,
    pub sub: String,
    #[serde(rename = "kubernetes.io/serviceaccount/namespace")]
    pub namespace: String,
    #[serde(rename = "kubernetes.io/serviceaccount/secret.name")]
    pub secret: String,
    #[serde(rename = "kubernetes.io/serviceaccount/service-account.name")]
    pub account: String,
    #[serde(rename = "kubernetes.io/serviceaccount/service-account.uid")]
    pub account_uid: String,
}
