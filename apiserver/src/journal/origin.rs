//! Who makes a write, and the reason that they give.

use std::sync::{Arc, LazyLock};

use coracle_api::REASON_HEADER;
use coracle_model::ownership::manager_from_agent;
use http::request::Parts;
use http::{Method, header};
use percent_encoding::percent_decode;

use super::Writer;
use super::entry::clipped;
use crate::faults::Client;
use crate::response;
use crate::rest::Query;
use crate::user::User;

const MAX_REASON_BYTES: usize = 512;
const MAX_NAME_BYTES: usize = 384;

static SERVER: LazyLock<Arc<Origin>> = LazyLock::new(|| {
    let (user, program) = (User::server().name, "kube-apiserver".to_owned());
    let writer = Writer { user, program, component: Some("apiserver".to_owned()) };
    Arc::new(Origin { writer: writer.into(), verb: None, reason: None })
});

pub struct Origin {
    pub(super) writer: Arc<Writer>,
    /// None for a write that no client has asked for.
    pub(super) verb: Option<&'static str>,
    pub(super) reason: Option<Arc<str>>,
}

impl Origin {
    pub fn server() -> Arc<Self> {
        SERVER.clone()
    }

    /// None for a request that writes nothing.
    pub fn of(user: &User, request: &Parts, query: &Query, applies: bool) -> Option<Arc<Self>> {
        let verb = match request.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH if applies => "apply",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ => return None,
        };
        let by_agent = || manager_from_agent(response::header(request, header::USER_AGENT));
        let writer = Writer {
            user: clipped(&user.name, MAX_NAME_BYTES),
            program: query.text("fieldManager").map_or_else(by_agent, |manager| clipped(manager, MAX_NAME_BYTES)),
            component: component(&user.name),
        };
        let reason = request.headers.get(REASON_HEADER).filter(|reason| !reason.is_empty());
        let reason = reason.map(|it| clipped(&percent_decode(it.as_bytes()).decode_utf8_lossy(), MAX_REASON_BYTES));
        Some(Arc::new(Self { writer: writer.into(), verb: Some(verb), reason: reason.map(Arc::from) }))
    }
}

/// By the user alone, since anybody can send any user agent.
fn component(user: &str) -> Option<String> {
    let kubelet = user.strip_prefix("system:node:").map(|node| Client::Kubelet(Some(clipped(node, MAX_NAME_BYTES))));
    let others = [Client::Scheduler, Client::Proxy, Client::ControllerManager];
    kubelet.or_else(|| others.into_iter().find(|client| client.is(user, ""))).map(String::from)
}
