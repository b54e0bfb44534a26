//! The objects that a binding hands to its policy as `params`.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::ParamKind;
use serde_json::Value as Json;

use super::{Bound, Failure};
use crate::admission::review::{Review, selector};
use crate::cel::Value;
use crate::error::Result;
use crate::kinds::zero::Text;
use crate::registry::Resource;
use crate::server::Server;
use crate::store::{Filter, Stored};

pub fn resource(server: &Server, kind: &ParamKind) -> Option<Arc<Resource>> {
    let (group, version) = kind.api_version.text().split_once('/').unwrap_or(("", kind.api_version.text()));
    let mut resources = server.registry.group(group).into_iter().filter(|it| !it.kind.measured && !it.kind.answered);
    resources.find(|it| it.kind.version == version && it.kind.kind == kind.kind.text())
}

/// What one evaluation of a policy gets, if anything.
pub struct Param(Option<(Arc<Resource>, Arc<Stored>)>);

impl Param {
    pub async fn value(&self, server: &Server) -> Result<Value> {
        let Some((resource, stored)) = &self.0 else { return Ok(Value::Null) };
        let mut stored = stored.clone();
        if let Some(custom) = &resource.custom {
            custom.present(server, std::slice::from_mut(&mut stored)).await?;
        }
        Ok(Value::from(&serde_json::from_slice::<Json>(&resource.present(stored.json())?)?))
    }
}

impl Bound {
    /// The policy is evaluated once for each.
    pub(super) fn params(&self, server: &Server, review: &Review) -> Result<Vec<Param>, Failure> {
        let Some(kind) = &self.policy.spec.param_kind else { return Ok(vec![Param(None)]) };
        let resource = resource(server, kind).ok_or_else(|| {
            let (version, kind) = (kind.api_version.text(), kind.kind.text());
            let named = format!("{}{version}, Kind={kind}", if version.contains('/') { "" } else { "/" });
            let why = format!("failed to configure policy: failed to find resource referenced by paramKind: '{named}'");
            Failure { is_of_policy: true, ..Failure::new(why) }
        })?;
        let Some(reference) = &self.binding.params else { return Ok(vec![Param(None)]) };
        let refuse = |why| Err(Failure::new(format!("failed to configure binding: {why}")));
        let namespace = match (resource.kind.namespaced, reference.namespace.text()) {
            (true, "") if review.namespace.is_empty() => {
                return refuse(
                    "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources",
                );
            }
            (true, "") => review.namespace.as_str(),
            (true, namespace) | (false, namespace @ "") => namespace,
            (false, _) => return refuse("paramRef.namespace must not be provided for a cluster-scoped `paramKind`"),
        };
        let found: Vec<_> = match &reference.name {
            Some(name) => server.store.get(&resource.key(namespace, name)).into_iter().collect(),
            None => {
                let filter = Filter { labels: selector(&reference.selector), ..Filter::namespace(namespace) };
                server.store.snapshot(&resource.storage.name).select(&filter, None).cloned().collect()
            }
        };
        if found.is_empty() && reference.parameter_not_found_action.text() == "Deny" {
            return refuse("no params found for policy binding with `Deny` parameterNotFoundAction");
        }
        Ok(found.into_iter().map(|stored| Param(Some((resource.clone(), stored)))).collect())
    }
}
