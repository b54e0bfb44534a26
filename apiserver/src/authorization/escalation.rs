//! Nobody grants what they do not hold, unless they may `escalate` the role, or `bind` it.

use k8s_openapi::api::rbac::v1::{
    AggregationRule, ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef,
};
use serde_json::Value;

use super::rule::{self, Object as Target, TooMany};
use super::{Access, Rights};
use crate::error::{ApiError, Result, Subject};
use crate::kinds::Object;
use crate::kinds::rbac::GROUP;
use crate::kinds::zero::{Items, Text};
use crate::server::Server;
use crate::user::User;

/// What writing an object gives away.
enum Gift<'a> {
    Rules(&'a [PolicyRule]),
    /// Whatever other roles may come to hold.
    Aggregate,
    Role(&'a RoleRef),
}

/// Checks the write of `object`. `write` is the request as it was authorized.
pub fn check(
    server: &Server,
    user: &User,
    write: &Access,
    object: &dyn Object,
    old: Option<&dyn Object>,
) -> Result<()> {
    let Some(gift) = gift(object, old) else { return Ok(()) };
    let exemption = match gift {
        Gift::Role(role) => Access::to("bind", GROUP, plural(role)).named(write.namespace, &role.name),
        Gift::Rules(_) | Gift::Aggregate => Access { verb: "escalate", ..*write },
    };
    if server.allows(user, &exemption) || old.is_some_and(|old| is_housekeeping(object, old)) {
        return Ok(());
    }
    let (rbac, mut held) = (&server.authorizer.rbac, Rights::default());
    rbac.add_rights(&server.store, user, write.namespace, &mut held);
    let outcome = match gift {
        Gift::Rules(rules) => compare(user, &held, rules),
        Gift::Aggregate => compare(user, &held, &rule::everything())
            .map_err(|_| "must have cluster-admin privileges to use the aggregationRule".to_owned()),
        Gift::Role(role) => {
            let missing = || ApiError::not_found(Subject { group: GROUP, kind: write.resource, name: &role.name });
            compare(user, &held, &rbac.rules(&server.store, role, write.namespace).ok_or_else(missing)?)
        }
    };
    let subject = Subject { group: GROUP, kind: write.resource, name: object.meta().name.text() };
    outcome.map_err(|why| ApiError::forbidden(subject, why))
}

fn gift<'a>(object: &'a dyn Object, old: Option<&dyn Object>) -> Option<Gift<'a>> {
    if let Some(role) = object.downcast_ref::<ClusterRole>() {
        let selects = |rule: &AggregationRule| !rule.cluster_role_selectors.items().is_empty();
        let mut versions = [Some(role), old.and_then(|old| old.downcast_ref())].into_iter().flatten();
        let aggregates = versions.any(|role| role.aggregation_rule.as_ref().is_some_and(selects));
        return Some(if aggregates { Gift::Aggregate } else { Gift::Rules(role.rules.items()) });
    }
    (object.downcast_ref::<Role>().map(|role| Gift::Rules(role.rules.items())))
        .or_else(|| object.downcast_ref::<RoleBinding>().map(|binding| Gift::Role(&binding.role_ref)))
        .or_else(|| object.downcast_ref::<ClusterRoleBinding>().map(|binding| Gift::Role(&binding.role_ref)))
}

fn plural(role: &RoleRef) -> &'static str {
    if role.kind == "Role" { "roles" } else { "clusterroles" }
}

/// Whether only what the garbage collector writes has changed. Labels count, since they decide on aggregation.
fn is_housekeeping(object: &dyn Object, old: &dyn Object) -> bool {
    let essence = |object: &dyn Object| {
        let mut value = object.to_value().ok()?;
        let metadata = value.get_mut("metadata").and_then(Value::as_object_mut)?;
        metadata.retain(|field, _| matches!(field.as_str(), "labels" | "annotations"));
        Some(value)
    };
    essence(object).is_some_and(|new| Some(new) == essence(old))
}

fn compare(user: &User, held: &Rights, wanted: &[PolicyRule]) -> Result<(), String> {
    let lacking = rule::lacking(&held.rules, wanted).map_err(|TooMany| {
        "the role has too many permissions to compare with the user's own; that needs the verb escalate or bind"
    })?;
    if lacking.is_empty() {
        return Ok(());
    }
    let mut lines: Vec<_> = lacking.iter().map(|(target, verbs)| describe(*target, verbs)).collect();
    lines.sort();
    let mut why = format!(
        "user {:?} (groups={}) is attempting to grant RBAC permissions not currently held:\n{}",
        user.name,
        quoted(&user.groups),
        lines.join("\n")
    );
    if !held.problems.is_empty() {
        why += &format!("; resolution errors: [{}]", held.problems.join(" "));
    }
    Err(why)
}

fn describe(target: Target, verbs: &[&str]) -> String {
    let what = match target {
        Target::Url(url) => format!("NonResourceURLs:[{url:?}]"),
        Target::Resource { group, resource, name } => {
            let name = name.map(|name| format!(", ResourceNames:[{name:?}]")).unwrap_or_default();
            format!("APIGroups:[{group:?}], Resources:[{resource:?}]{name}")
        }
    };
    format!("{{{what}, Verbs:{}}}", quoted(verbs))
}

fn quoted(words: &[impl std::fmt::Debug]) -> String {
    format!("[{}]", Vec::from_iter(words.iter().map(|word| format!("{word:?}"))).join(" "))
}
