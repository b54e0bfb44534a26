//! Bootstrap tokens, with which a new node asks for its certificate. Each is a Secret in kube-system.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use subtle::ConstantTimeEq;

use crate::store::{Key, Store};
use crate::user::User;

const GROUP: &str = "system:bootstrappers";

/// Whom `ID.SECRET` stands for, if it is a token that is in force.
pub fn bearer(store: &Store, token: &str, now: Timestamp) -> Option<User> {
    let (id, claimed) = token.split_once('.').filter(|(id, secret)| (id.len(), secret.len()) == (6, 16))?;
    let stored = store.get(&Key::new("secrets", "kube-system", &format!("bootstrap-token-{id}")))?;
    let Secret { metadata, type_, data, .. } = serde_json::from_slice(stored.json()).ok()?;
    let data = data?;
    let text = |name: &str| data.get(name).map_or("".into(), |value| String::from_utf8_lossy(&value.0));
    let extra_groups = text("auth-extra-groups");
    let extra_groups = extra_groups.split(',').filter(|group| !group.is_empty());
    let is_in_force = type_.as_deref() == Some("bootstrap.kubernetes.io/token")
        && metadata.deletion_timestamp.is_none()
        && text("token-id") == id
        && bool::from(text("token-secret").as_bytes().ct_eq(claimed.as_bytes()))
        && text("usage-bootstrap-authentication") == "true"
        && (text("expiration").is_empty() || text("expiration").parse().is_ok_and(|end: Timestamp| now < end))
        // Or whoever may write a Secret there could join system:masters.
        && extra_groups.clone().all(|group| group.strip_prefix(GROUP).is_some_and(|rest| rest.starts_with(':')));
    let groups = [GROUP].into_iter().chain(extra_groups).map(str::to_owned).collect();
    is_in_force.then(|| User::authenticated(&format!("system:bootstrap:{id}"), "", groups))
}
