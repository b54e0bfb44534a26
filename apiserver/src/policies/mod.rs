//! Admission policies: expressions that refuse or change a write, without a call to another server.

pub mod access;
mod conditions;
mod definition;
mod inputs;
mod mutating;
mod params;
pub mod spec;
pub mod type_checking;
mod validating;

use std::sync::Arc;

use http::StatusCode;
use imbl::OrdMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::StatusCause;

pub use self::conditions::Conditions;
use self::definition::{Binding, Policy};
pub use self::inputs::{Declarations, Inputs};
pub use self::mutating::Mutation;
use crate::admission::review::Review;
use crate::error::ApiError;
use crate::registry::Resource;
use crate::server::Server;
use crate::store::{Key, Mirror, Reflection};

const MUTATING_POLICIES: &str = "mutatingadmissionpolicies.admissionregistration.k8s.io";
pub const VALIDATING_POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";

#[derive(Default)]
pub struct Policies {
    mutating: Family<true>,
    validating: Family<false>,
}

#[derive(Default)]
struct Family<const MUTATING: bool> {
    policies: Mirror<Definitions<MUTATING>>,
    bindings: Mirror<Bindings<MUTATING>>,
}

#[derive(Default)]
struct Definitions<const MUTATING: bool>(OrdMap<String, Arc<Policy>>);

#[derive(Default)]
struct Bindings<const MUTATING: bool>(OrdMap<String, Arc<Binding>>);

impl<const MUTATING: bool> Reflection for Definitions<MUTATING> {
    const RESOURCE: &str = if MUTATING { MUTATING_POLICIES } else { VALIDATING_POLICIES };

    fn reflect(&mut self, key: &Key, json: Option<&[u8]>) {
        keep(&mut self.0, key, json.map(Policy::read));
    }
}

impl<const MUTATING: bool> Reflection for Bindings<MUTATING> {
    const RESOURCE: &str = match MUTATING {
        true => "mutatingadmissionpolicybindings.admissionregistration.k8s.io",
        false => "validatingadmissionpolicybindings.admissionregistration.k8s.io",
    };

    fn reflect(&mut self, key: &Key, json: Option<&[u8]>) {
        keep(&mut self.0, key, json.map(Binding::read));
    }
}

fn is_policy_or_binding(resource: &Resource) -> bool {
    resource.kind.group == "admissionregistration.k8s.io" && resource.kind.kind.contains("Policy")
}

fn keep<T>(all: &mut OrdMap<String, Arc<T>>, key: &Key, read: Option<serde_json::Result<T>>) {
    match read {
        Some(Ok(it)) => drop(all.insert(key.name().to_owned(), Arc::new(it))),
        Some(Err(error)) => tracing::error!(%error, %key, "cannot read a stored object"),
        None => drop(all.remove(key.name())),
    }
}

/// A policy that is in force, with one of its bindings.
pub struct Bound {
    policy: Arc<Policy>,
    binding: Arc<Binding>,
}

impl<const MUTATING: bool> Family<MUTATING> {
    /// Those with a rule that names `resource`, by the names of policy and binding.
    fn about(&self, server: &Server, resource: &Resource) -> Vec<Bound> {
        let bindings = self.bindings.read(&server.store).0.clone();
        // A broken policy must not keep itself from being mended.
        if bindings.is_empty() || is_policy_or_binding(resource) {
            return Vec::new();
        }
        let policies = self.policies.read(&server.store).0.clone();
        let bound = bindings.values().filter_map(|binding| {
            let policy = policies.get(&binding.policy).filter(|policy| policy.may_concern(&resource.kind.plural))?;
            Some(Bound { policy: policy.clone(), binding: binding.clone() })
        });
        let mut bound: Vec<_> = bound.collect();
        bound.sort_by(|one, other| one.policy.name.cmp(&other.policy.name));
        bound
    }
}

impl Policies {
    pub fn any_validates(&self, server: &Server, resource: &Resource) -> bool {
        !self.validating.about(server, resource).is_empty()
    }
}

impl Bound {
    /// The resource as the policy knows it, if the write concerns both policy and binding. A policy whose kind of
    /// parameters does not exist fails whatever its bindings select.
    fn find(&self, server: &Server, review: &Review) -> Option<Arc<Resource>> {
        let is_broken =
            || self.policy.spec.param_kind.as_ref().is_some_and(|it| params::resource(server, it).is_none());
        let known = self.policy.matcher.find(server, review)?;
        (self.binding.matcher.find(server, review).is_some() || is_broken()).then_some(known)
    }

    /// `what` is how upstream's message calls a policy.
    fn denial(&self, what: &str, review: &Review, failure: &Failure) -> ApiError {
        let binding =
            if failure.is_of_policy { String::new() } else { format!(" with binding '{}'", self.binding.name) };
        let message = format!("{what} '{}'{binding} denied request: {}", self.policy.name, failure.message);
        let code = match failure.reason.as_str() {
            "Unauthorized" => StatusCode::UNAUTHORIZED,
            "Forbidden" => StatusCode::FORBIDDEN,
            "RequestEntityTooLarge" => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        let mut status = ApiError::forbidden(review.subject(), &message).into_status();
        status.reason = Some(failure.reason.clone());
        let cause = StatusCause { message: Some(message), ..Default::default() };
        status.details.get_or_insert_default().causes = Some(vec![cause]);
        ApiError::relayed(code, status)
    }
}

/// What a policy has against a write.
struct Failure {
    message: String,
    reason: String,
    /// Whether the fault lies with the policy, whatever binds it.
    is_of_policy: bool,
}

impl Failure {
    fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), reason: "Invalid".to_owned(), is_of_policy: false }
    }
}
