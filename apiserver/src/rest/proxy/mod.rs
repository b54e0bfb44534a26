//! The `proxy` subresource of pods, Services and nodes, which passes any HTTP request on to one of their ports.

mod destination;
mod links;

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use coracle_component::tls::Peer;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use serde_json::json;

use self::destination::Destination;
use self::links::Links;
use super::Call;
use super::target::Target;
use crate::admission::review::Action;
use crate::authorization::Access;
use crate::error::{ApiError, Result};
use crate::kinds::Subresource;
use crate::operation::{Operation, Verb};
use crate::registry::Registry;
use crate::remote::relay;
use crate::response;
use crate::server::Server;
use crate::upgrade::Upgrade;
use crate::user::User;

const CORS: [&str; 4] = ["credentials", "headers", "methods", "origin"];

/// A request that is to be passed on.
pub struct Proxied<'a> {
    request: &'a Parts,
    verb: Verb,
    /// Its name is `[SCHEME:]NAME[:PORT]`.
    target: Target,
    /// The URL's path up to and including `proxy`.
    prefix: String,
    /// What follows that and a slash, as it was sent.
    rest: Option<&'a str>,
}

impl<'a> Proxied<'a> {
    /// `None` for any other request. `path` is the URL's decoded segments.
    pub fn parse(registry: &Registry, path: &[&str], request: &'a Parts) -> Result<Option<Self>> {
        let (own, inner) = match path {
            ["api", "v1", "namespaces", _, "pods" | "services", _, "proxy", ..] => (7, &path[2..7]),
            ["api", "v1", "nodes", _, "proxy", ..] => (5, &path[2..5]),
            _ => return Ok(None),
        };
        let verb = match request.method {
            Method::GET | Method::HEAD | Method::OPTIONS => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ => return Err(ApiError::method_not_allowed()),
        };
        let target = Target::parse(registry, ("", "v1"), inner)?;
        let rest = request.uri.path().trim_start_matches('/').splitn(own + 1, '/').nth(own);
        Ok(Some(Self { request, verb, target, prefix: format!("/api/v1/{}", inner.join("/")), rest }))
    }

    pub fn operation(&self) -> Operation {
        let Target { resource, namespace, name, subresource } = self.target.clone();
        Operation { verb: self.verb, resource, subresource, namespace, name, continues: false }
    }

    pub async fn serve(self, server: &Arc<Server>, user: Arc<User>, body: Body) -> Result<Response> {
        let agent = Some(response::header(self.request, header::USER_AGENT).to_owned());
        let mut call = Call { user, agent, ..Call::by_the_server(server, self.target.clone())? };
        let mut response = self.pass_on(&call, body).await.into_response();
        response::add_warnings(&mut response, call.warnings.get_mut());
        Ok(response)
    }

    async fn pass_on(&self, call: &Call, body: Body) -> Result<Response> {
        let Self { request, target, prefix, .. } = self;
        let (server, is_upgrade) = (&*call.server, Upgrade::of(request).is_some());
        let path = format!("/{}", self.rest.unwrap_or_default());
        let kind = format!("{}ProxyOptions", target.resource.kind.kind);
        call.vet_request(Action::Connect, &target.name, json!({"kind": kind, "apiVersion": "v1", "path": path}))
            .await?;

        let destination = Destination::find(server, target).await?;
        // A kubelet runs commands over a WebSocket, which opens with a GET.
        if is_upgrade && matches!(destination, Destination::Kubelet(_)) {
            let access = Access { subresource: Subresource::Proxy.name(), ..Access::to("create", "", "nodes") };
            server.authorize(&call.user, &access.named("", &target.name))?;
        }
        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        // A page's relative links work only from below the slash.
        if self.rest.is_none() && !is_upgrade && matches!(request.method, Method::GET | Method::HEAD) {
            let location = [(header::LOCATION, format!("{prefix}/{query}"))];
            return Ok((StatusCode::MOVED_PERMANENTLY, location).into_response());
        }

        let uri = Uri::builder().path_and_query(format!("{path}{query}")).build().map_err(ApiError::bad_request)?;
        let mut passed = relay::request(request, uri, body);
        self.describe_origin(passed.headers_mut()).map_err(ApiError::bad_request)?;
        let links = Links { prefix, hosts: [crate::server::host(request), &destination.authority()] };
        let mut answer = relay::answer(request, destination.send(server, passed).await?)?;
        for name in CORS {
            answer.headers_mut().remove(format!("access-control-allow-{name}"));
        }
        answer.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
        links.mend(answer).await
    }

    fn describe_origin(&self, headers: &mut HeaderMap) -> anyhow::Result<()> {
        headers.insert(header::HOST, crate::server::host(self.request).parse()?);
        headers.insert("x-forwarded-uri", self.request.uri.path().parse()?);
        if let Some(peer) = self.request.extensions.get::<Peer>() {
            let earlier = headers.get_all("x-forwarded-for").into_iter().filter_map(|list| list.to_str().ok());
            let chain = Vec::from_iter(earlier.map(str::to_owned).chain([peer.address.ip().to_string()]));
            headers.insert("x-forwarded-for", chain.join(", ").parse()?);
        }
        Ok(())
    }
}
