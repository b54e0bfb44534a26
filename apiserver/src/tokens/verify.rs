//! Whether a token is good now. Its objects are read at each use, so it ends the moment that one of them does.

use coracle_api::service_account::{LEGACY_ISSUER, LegacyClaims};
use coracle_api::{ObjectExt, time};
use coracle_component::client::PartialObject;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Tokens;
use super::claims::{Binding, Claims, Reference, account_user};
use crate::store::{Key, Store};
use crate::user::User;

/// Allows for clocks that differ, and is how long a token outlasts its object's `deletionTimestamp`.
const LEEWAY_SECONDS: i64 = 60;
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
const INVALIDATED: &str = "service account token has been invalidated";

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Signed {
    Bound(Box<Claims>),
    Legacy(LegacyClaims),
}

/// The user and the token's audiences, or why it is no longer good.
type Verdict = Result<(User, Vec<String>), String>;

impl Tokens {
    /// `None` if the token is not one of this cluster's.
    pub fn verify(&self, store: &Store, token: &str, now: Timestamp) -> Option<Verdict> {
        let cutoff = time::after(now, -LEEWAY_SECONDS);
        match &*self.signatures.check(token, || self.keys().find_map(|key| key.open(token)))? {
            Signed::Bound(claims) => self.issuers.contains(&claims.iss).then(|| {
                check_time(claims, now)?;
                check_binding(store, &claims.binding, cutoff)?;
                Ok((claims.user(), claims.aud.clone()))
            }),
            Signed::Legacy(claims) => (claims.iss == LEGACY_ISSUER)
                .then(|| check_legacy(store, claims, token, now).map(|user| (user, self.audiences.clone()))),
        }
    }
}

fn check_time(claims: &Claims, now: Timestamp) -> Result<(), &'static str> {
    match now.as_second() {
        now if now - LEEWAY_SECONDS > claims.exp => Err("service account token has expired"),
        now if now + LEEWAY_SECONDS < claims.nbf => Err("service account token is not valid yet"),
        _ => Ok(()),
    }
}

fn check_binding(store: &Store, binding: &Binding, cutoff: Timestamp) -> Result<(), String> {
    let Binding { namespace, serviceaccount, pod, secret, node, .. } = binding;
    check_account(store, namespace, serviceaccount, cutoff)?;
    let node = node.as_ref().filter(|_| pod.is_none());
    for (kind, namespace, claim) in
        [("secret", &**namespace, secret.as_ref()), ("pod", &**namespace, pod.as_ref()), ("node", "", node)]
    {
        let Some(Reference { name, uid: claim }) = claim else { continue };
        let object = read::<PartialObject>(store, &format!("{kind}s"), namespace, name).ok_or(INVALIDATED)?;
        let uid = object.uid();
        if uid != claim {
            return Err(format!("{kind} UID ({uid}) does not match service account {kind} ref claim ({claim})"));
        }
        if was_deleted_by(&object, cutoff) {
            return Err(INVALIDATED.to_owned());
        }
    }
    Ok(())
}

fn check_account(store: &Store, namespace: &str, claim: &Reference, cutoff: Timestamp) -> Result<(), String> {
    let Reference { name, uid } = claim;
    match read::<PartialObject>(store, "serviceaccounts", namespace, name) {
        None => Err(format!("serviceaccounts {name:?} not found")),
        Some(account) if account.uid() != uid => {
            Err(format!("service account UID ({}) does not match claim ({uid})", account.uid()))
        }
        Some(account) if was_deleted_by(&account, cutoff) => {
            Err(format!("service account {namespace}/{name} has been deleted"))
        }
        Some(_) => Ok(()),
    }
}

fn check_legacy(store: &Store, claims: &LegacyClaims, token: &str, now: Timestamp) -> Result<User, String> {
    let LegacyClaims { namespace, secret: name, account, account_uid, .. } = claims;
    let secret = read::<Secret>(store, "secrets", namespace, name).filter(|secret| !secret.is_terminating());
    let secret = secret.ok_or("Token has been invalidated")?;
    if secret.data.as_ref().and_then(|data| data.get("token")).is_none_or(|held| held.0 != token.as_bytes()) {
        return Err("Token does not match server's copy".to_owned());
    }
    if secret.label(INVALID_SINCE).is_some_and(|date| !date.is_empty()) {
        return Err(format!("the token in secret {namespace}/{name} has been marked invalid with {INVALID_SINCE}"));
    }
    let account = Reference { name: account.clone(), uid: account_uid.clone() };
    check_account(store, namespace, &account, now).map(|()| account_user(namespace, &account))
}

fn was_deleted_by(object: &PartialObject, cutoff: Timestamp) -> bool {
    object.metadata.deletion_timestamp.as_ref().is_some_and(|deleted| deleted.0 <= cutoff)
}

fn read<K: DeserializeOwned>(store: &Store, resource: &str, namespace: &str, name: &str) -> Option<K> {
    serde_json::from_slice(store.get(&Key::new(resource, namespace, name))?.json()).ok()
}
