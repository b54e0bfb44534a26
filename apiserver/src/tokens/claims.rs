//! What a token says, and the user that it stands for.

use coracle_api::ObjectExt;
use coracle_api::service_account::user_name;
use serde::{Deserialize, Serialize};

use crate::user::User;

/// Times are in seconds since 1970.
#[derive(Serialize, Deserialize)]
pub struct Claims {
    pub aud: Vec<String>,
    pub exp: i64,
    pub iat: i64,
    pub iss: String,
    #[serde(default)]
    pub jti: String,
    #[serde(rename = "kubernetes.io")]
    pub binding: Binding,
    pub nbf: i64,
    pub sub: String,
}

/// The objects that a token depends on.
#[derive(Default, Serialize, Deserialize)]
pub struct Binding {
    pub namespace: String,
    /// Beside a pod, it only tells where that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Reference>,
    pub serviceaccount: Reference,
    /// When the token would have expired, had it not been extended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnafter: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl Reference {
    pub fn to(object: &impl ObjectExt) -> Self {
        Self { name: object.name().to_owned(), uid: object.uid().to_owned() }
    }
}

impl Claims {
    pub fn user(&self) -> User {
        let Binding { namespace, serviceaccount, pod, node, .. } = &self.binding;
        let mut user = account_user(namespace, serviceaccount);
        let mut note = |key: &str, value: &str| {
            if !value.is_empty() {
                user.extra.insert(format!("authentication.kubernetes.io/{key}"), vec![value.to_owned()]);
            }
        };
        for (kind, Reference { name, uid }) in
            pod.iter().map(|it| ("pod", it)).chain(node.iter().map(|it| ("node", it)))
        {
            note(&format!("{kind}-name"), name);
            note(&format!("{kind}-uid"), uid);
        }
        if !self.jti.is_empty() {
            note("credential-id", &format!("JTI={}", self.jti));
        }
        user
    }
}

pub fn account_user(namespace: &str, account: &Reference) -> User {
    let groups = vec!["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")];
    User::authenticated(&user_name(namespace, &account.name), &account.uid, groups)
}
