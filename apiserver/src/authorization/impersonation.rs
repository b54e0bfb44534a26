//! The `Impersonate-*` headers, by which a user who may do so acts as another.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;

use super::Access;
use crate::error::{ApiError, Result};
use crate::server::Server;
use crate::user::{ANONYMOUS, AUTHENTICATED, UNAUTHENTICATED, User};
use crate::validation::syntax;

const PREFIX: &str = "impersonate-";
const GROUP: &str = "authentication.k8s.io";

/// Who the request is to be served as. The headers are removed, so that no server behind this one acts on them again.
pub fn resolve(server: &Server, sender: Arc<User>, headers: &mut HeaderMap) -> Result<Arc<User>> {
    let Some(mut user) = take(headers)? else { return Ok(sender) };
    let may = |group, resource, subresource, namespace, name| {
        let access = Access { subresource, ..Access::to("impersonate", group, resource) };
        server.authorize(&sender, &access.named(namespace, name))
    };
    let account = service_account(&user.name);
    match account {
        Some((namespace, name)) => may("", "serviceaccounts", "", namespace, name)?,
        None => may("", "users", "", "", &user.name)?,
    }
    user.groups.iter().try_for_each(|group| may("", "groups", "", "", group))?;
    for (key, values) in &user.extra {
        values.iter().try_for_each(|value| may(GROUP, "userextras", key, "", value))?;
    }
    if !user.uid.is_empty() {
        may(GROUP, "uids", "", "", &user.uid)?;
    }

    if let Some((namespace, _)) = account.filter(|_| user.groups.is_empty()) {
        user.groups = vec!["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")];
    }
    let standing = if user.name == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED };
    if !user.is_in(standing) && !user.is_in(UNAUTHENTICATED) {
        user.groups.push(standing.to_owned());
    }
    Ok(user.into())
}

fn take(headers: &mut HeaderMap) -> Result<Option<User>> {
    let names: Vec<_> = headers.keys().filter(|name| name.as_str().starts_with(PREFIX)).cloned().collect();
    let mut user = User::default();
    for name in names {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let values: Vec<_> = headers.get_all(&name).iter().map(text).collect();
        headers.remove(&name);
        match name.as_str().strip_prefix(PREFIX).unwrap_or_default() {
            "user" => user.name = values.into_iter().next().unwrap_or_default(),
            "uid" => user.uid = values.into_iter().next().unwrap_or_default(),
            "group" => user.groups = values,
            other => {
                if let Some(key) = other.strip_prefix("extra-") {
                    user.extra.entry(percent_decode_str(key).decode_utf8_lossy().into()).or_default().extend(values);
                }
            }
        }
    }
    match user.name.as_str() {
        "" if user == User::default() => Ok(None),
        "" => Err(ApiError::bad_request("requested groups, a UID or extra fields without impersonating a user")),
        _ => Ok(Some(user)),
    }
}

/// The namespace and name of the ServiceAccount that has this user name.
fn service_account(user: &str) -> Option<(&str, &str)> {
    let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    (syntax::dns_label(namespace).is_empty() && syntax::dns_subdomain(name).is_empty()).then_some((namespace, name))
}
