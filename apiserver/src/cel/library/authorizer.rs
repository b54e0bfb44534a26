//! `authorizer.group('apps').resource('deployments').check('create').allowed()`: each method adds a field to a
//! question, and `check` asks it.

use crate::cel::value::Map;
use crate::cel::{Budget, Error, Outcome, Type, Value};

const AUTHORIZER: &str = "authorization.Authorizer";
const RESOURCE_CHECK: &str = "authorization.ResourceCheck";
/// So that an expression can make two.
const CHECK_COST: u64 = 350_000;

/// Its parts go by the names of the methods that set them, and `verb`, `accountNamespace` and `accountName`.
pub struct Question<'a>(&'a Value);

impl Question<'_> {
    pub fn part(&self, name: &str) -> Option<&str> {
        let Value::Map(parts) = self.0 else { return None };
        parts.entries.get(&Value::from(name))?.as_str()
    }
}

/// Says whether it is allowed, and why.
pub type Authorize<'a> = &'a dyn Fn(Question) -> (bool, String);

pub fn declaration() -> Type {
    Type::object(AUTHORIZER, [("requestResource".to_owned(), Type::named(RESOURCE_CHECK))])
}

/// `request` has the parts of the question about the request itself.
pub fn value<'a>(request: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    let request = Value::record(RESOURCE_CHECK, request.into_iter().map(|(name, text)| (name, text.into())));
    Value::record(AUTHORIZER, [("requestResource", request)])
}

pub(in crate::cel) fn call(
    name: &str,
    target: &Map,
    rest: &[Value],
    authorize: Option<Authorize>,
    budget: &mut Budget,
) -> Outcome {
    let with = |type_name: &'static str, parts: &[&str]| {
        let mut entries = target.entries.clone();
        entries.extend(parts.iter().map(|part| Value::from(*part)).zip(rest.iter().cloned()));
        Value::map(type_name, entries)
    };
    budget.charge(30)?;
    Ok(match (name, rest) {
        ("serviceAccount", [Value::String(_), Value::String(_)]) => {
            with(AUTHORIZER, &["accountNamespace", "accountName"])
        }
        ("path", [Value::String(_)]) => with("authorization.PathCheck", &[name]),
        ("group", [Value::String(_)]) => with("authorization.GroupCheck", &[name]),
        ("resource" | "subresource" | "namespace" | "name" | "fieldSelector" | "labelSelector", [Value::String(_)]) => {
            with(RESOURCE_CHECK, &[name])
        }
        ("check", [Value::String(_)]) => {
            budget.charge(CHECK_COST)?;
            let authorize = authorize.ok_or_else(Error::no_overload)?;
            let (allowed, reason) = authorize(Question(&with(RESOURCE_CHECK, &["verb"])));
            let flags = [("allowed", Value::Bool(allowed)), ("errored", Value::Bool(false))];
            Value::record(
                "authorization.Decision",
                flags.into_iter().chain([("reason", reason.into()), ("error", "".into())]),
            )
        }
        _ => target.entries.get(&Value::from(name)).cloned().ok_or_else(Error::no_overload)?,
    })
}
