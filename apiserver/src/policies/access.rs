//! A policy's messages can quote its parameters, so whoever points it at some must be allowed to read them.

use k8s_openapi::api::admissionregistration::v1::ParamKind;
use serde::Deserialize;
use serde_json::Value as Json;

use super::spec::{BindingSpec, PolicySpec};
use super::{MUTATING_POLICIES, VALIDATING_POLICIES, params};
use crate::authorization::Access;
use crate::error::{Result, ensure_valid};
use crate::kinds::Object;
use crate::kinds::zero::Text;
use crate::registry::Resource;
use crate::server::Server;
use crate::store::Key;
use crate::user::User;
use crate::validation::FieldError;

pub fn check(
    server: &Server,
    user: &User,
    resource: &Resource,
    object: &dyn Object,
    old: Option<&dyn Object>,
) -> Result<()> {
    if !super::is_policy_or_binding(resource) {
        return Ok(());
    }
    let (new, old) = (object.to_value()?["spec"].take(), old.map(|old| old.to_value()).transpose()?);
    let is_same = |field: &str| old.as_ref().is_some_and(|old| old["spec"][field] == new[field]);
    if ["paramKind", "paramRef", "policyName"].into_iter().all(is_same) {
        return Ok(());
    }
    // What is not known yet may turn out to be anything.
    let may_get = |kind: Option<&ParamKind>, namespace: &str, name: &str| {
        let known = kind.and_then(|kind| params::resource(server, kind));
        let group = kind.map_or("*", |it| it.api_version.text().split_once('/').map_or("", |(group, _)| group));
        let plural = known.as_ref().map_or("*", |it| it.kind.plural.as_str());
        server.allows(user, &Access::to("get", group, plural).named(namespace, name))
    };
    let (binding, who) = (BindingSpec::deserialize(&new)?, &user.name);
    let error = match (PolicySpec::deserialize(&new)?.param_kind, &binding.param_ref) {
        (Some(kind), _) if !may_get(Some(&kind), "*", "*") => {
            let named = format!("kind={}, apiVersion={}", kind.kind.text(), kind.api_version.text());
            let why =
                format!("user {who} must have \"get\" permission on all objects of the referenced paramKind ({named})");
            FieldError::forbidden("spec.paramKind", why)
        }
        (_, Some(reference)) => {
            let policies =
                if resource.kind.kind.starts_with("Mutating") { MUTATING_POLICIES } else { VALIDATING_POLICIES };
            let policy = server.read::<Json>(&Key::new(policies, "", binding.policy_name.text()));
            let kind = policy.and_then(|policy| ParamKind::deserialize(&policy["spec"]["paramKind"]).ok());
            if may_get(kind.as_ref(), reference.namespace.text(), reference.name.text()) {
                return Ok(());
            }
            let why = format!("user {who} does not have \"get\" permission on the object referenced by paramRef");
            FieldError::forbidden("spec.paramRef", why)
        }
        _ => return Ok(()),
    };
    ensure_valid(resource.kind_subject(object.meta().name.text()), &[error])
}
