//! From a request's method and URL to the verb that serves it.

use http::Method;
use http::request::Parts;

use super::query::Query;
use super::target::Target;
use crate::error::{ApiError, Result};
use crate::kinds::{Part, Subresource};
use crate::operation::{self, Operation};
use crate::registry::Registry;

/// What a request's method and URL ask for.
pub struct Route {
    pub(super) target: Target,
    pub(super) query: Query,
    pub(super) verb: Verb,
}

impl Route {
    /// `path` is what follows the group and version in the URL.
    pub fn parse(registry: &Registry, group_version: (&str, &str), path: &[&str], request: &Parts) -> Result<Self> {
        // `watch/pods` is the older way to say `pods?watch=true`.
        let (watch_prefix, path) = path.strip_prefix(&["watch"]).map_or((false, path), |rest| (true, rest));
        let target = Target::parse(registry, group_version, path)?;
        let query = Query::parse(request.uri.query().unwrap_or_default());
        let verb = Verb::of(&request.method, &target, &query, watch_prefix).ok_or_else(ApiError::method_not_allowed)?;
        Ok(Self { target, query, verb })
    }

    pub fn operation(&self) -> Operation {
        let verb = match self.verb {
            Verb::Get | Verb::GetUsage | Verb::GetScale | Verb::Log => operation::Verb::Get,
            Verb::List | Verb::ListUsage => operation::Verb::List,
            Verb::Watch => operation::Verb::Watch,
            Verb::Answer | Verb::IssueToken => operation::Verb::Create,
            Verb::Create | Verb::Bind | Verb::Evict | Verb::Connect(_) => operation::Verb::Create,
            Verb::Update(_) | Verb::UpdateScale => operation::Verb::Update,
            Verb::Patch(_) | Verb::PatchScale => operation::Verb::Patch,
            Verb::Delete => operation::Verb::Delete,
            Verb::DeleteCollection => operation::Verb::DeleteCollection,
        };
        let Target { resource, namespace, name, subresource } = self.target.clone();
        Operation { verb, resource, subresource, namespace, name, continues: self.query.text("continue").is_some() }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update(Part),
    Patch(Part),
    Delete,
    DeleteCollection,
    GetScale,
    UpdateScale,
    PatchScale,
    Answer,
    Bind,
    Evict,
    IssueToken,
    GetUsage,
    ListUsage,
    Log,
    Connect(Subresource),
}

impl Verb {
    fn of(method: &Method, target: &Target, query: &Query, watch_prefix: bool) -> Option<Self> {
        use Subresource::{
            Attach, Binding, EphemeralContainers, Eviction, Exec, Finalize, Log, PortForward, Resize, Scale, Status,
        };
        if target.resource.kind.measured {
            let is_read = method == Method::GET && !watch_prefix && query.flag("watch") != Some(true);
            return is_read.then_some(if target.name.is_empty() { Self::ListUsage } else { Self::GetUsage });
        }
        if target.resource.kind.answered {
            let is_create = method == Method::POST && !watch_prefix && target.name.is_empty();
            return (is_create && !target.spans_namespaces()).then_some(Self::Answer);
        }
        if watch_prefix {
            return (method == Method::GET && target.subresource.is_none()).then_some(Self::Watch);
        }
        if target.name.is_empty() && target.subresource.is_none() {
            return match *method {
                Method::GET if query.flag("watch") == Some(true) => Some(Self::Watch),
                Method::GET => Some(Self::List),
                _ if target.spans_namespaces() => None,
                Method::POST => Some(Self::Create),
                Method::DELETE if target.resource.kind.delete_collection => Some(Self::DeleteCollection),
                _ => None,
            };
        }
        Some(match (method, target.subresource) {
            (&Method::GET, None | Some(Status | EphemeralContainers | Resize)) => Self::Get,
            (&Method::PUT, None) => Self::Update(Part::Main),
            (&Method::PATCH, None) => Self::Patch(Part::Main),
            (&Method::DELETE, None) => Self::Delete,
            (&Method::PUT, Some(Status)) => Self::Update(Part::Status),
            (&Method::PATCH, Some(Status)) => Self::Patch(Part::Status),
            (&Method::PUT, Some(Finalize)) => Self::Update(Part::Finalizers),
            (&Method::PUT, Some(EphemeralContainers)) => Self::Update(Part::EphemeralContainers),
            (&Method::PATCH, Some(EphemeralContainers)) => Self::Patch(Part::EphemeralContainers),
            (&Method::PUT, Some(Resize)) => Self::Update(Part::Resize),
            (&Method::PATCH, Some(Resize)) => Self::Patch(Part::Resize),
            (&Method::GET, Some(Subresource::Approval)) => Self::Get,
            (&Method::PUT, Some(Subresource::Approval)) => Self::Update(Part::Approval),
            (&Method::PATCH, Some(Subresource::Approval)) => Self::Patch(Part::Approval),
            (&Method::GET, Some(Scale)) => Self::GetScale,
            (&Method::PUT, Some(Scale)) => Self::UpdateScale,
            (&Method::PATCH, Some(Scale)) => Self::PatchScale,
            (&Method::POST, Some(Binding)) => Self::Bind,
            (&Method::POST, Some(Eviction)) => Self::Evict,
            (&Method::POST, Some(Subresource::Token)) => Self::IssueToken,
            (&Method::GET, Some(Log)) => Self::Log,
            (&Method::GET | &Method::POST, Some(streams @ (Exec | Attach | PortForward))) => Self::Connect(streams),
            _ => return None,
        })
    }
}
