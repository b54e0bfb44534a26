//! The front door: authenticates and authorizes a request, and hands it to whatever serves its path.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::request::Parts;
use http::{Method, StatusCode, header};
use percent_encoding::percent_decode_str;
use tokio::sync::{Mutex, RwLock};

use crate::admission::Admission;
use crate::aggregation::{self, Aggregation};
use crate::allocation::Allocator;
use crate::authentication::Authenticator;
use crate::authorization::{Authorizer, impersonation};
use crate::error::{ApiError, Result};
use crate::faults::{self, Caller, Faults};
use crate::journal::{self, Journal};
use crate::kinds::Subresource;
use crate::kubelets::{self, Kubelets};
use crate::openapi::{self, OpenApi};
use crate::operation::{Operation, Verb};
use crate::overload::Seats;
use crate::policies::Policies;
use crate::quota::Tallies;
use crate::registry::Registry;
use crate::response::gzip;
use crate::rest::{Body, Proxied, Route};
use crate::store::Store;
use crate::webhooks::Webhooks;
use crate::{Options, discovery, health, kinds, metrics, response, rest, snapshot};

pub struct Server {
    pub store: Store,
    pub registry: Arc<Registry>,
    pub authorizer: Authorizer,
    pub admission: Admission,
    pub allocator: Allocator,
    pub tallies: Tallies,
    pub webhooks: Webhooks,
    pub aggregation: Aggregation,
    pub policies: Policies,
    pub kubelets: Kubelets,
    pub faults: Faults,
    pub journal: Journal,
    pub event_ttl: Duration,
    /// Shared by creates, and taken alone to delete a namespace. Without it, an object admitted just before its
    /// namespace began to terminate could be committed after the namespace had been found empty.
    pub namespace_gate: RwLock<()>,
    /// The same between custom objects and their definitions: each is stored under the definition that is in force.
    pub definition_gate: RwLock<()>,
    /// Held to grant a definition its names, so that no two are granted the same.
    pub naming: Mutex<()>,
    pub authenticator: Authenticator,
    openapi: OpenApi,
    seats: Seats,
}

impl Server {
    /// Opens the store and makes sure that the system objects exist.
    pub async fn start(options: &Options) -> anyhow::Result<Arc<Self>> {
        let authenticator = Authenticator::new(options)?;
        let kubelets = Kubelets::new(options)?;
        let registry = Arc::new(Registry::new(&kinds::built_in())?);
        let openapi = OpenApi::new(registry.built_in().filter(|it| !it.kind.measured || it.kind.group.is_empty()).map(
            |resource| openapi::Resource {
                of: resource.schema,
                plural: resource.kind.plural.clone().leak(),
                namespaced: resource.kind.namespaced,
                describe: resource.kind.describe,
            },
        ));
        // Weak, because the registry watches the store.
        let describer = Arc::downgrade(&registry);
        let describe =
            move |key: &_, json: &_| describer.upgrade().map(|it| it.describe(key, json)).unwrap_or_default();
        let store = Store::open(&options.store, Box::new(describe)).await?;
        let server = Arc::new(Self {
            journal: Journal::new(&store),
            store,
            registry,
            authorizer: Authorizer::new(&options.authorization),
            admission: options.admission.clone(),
            allocator: Allocator::new(options.service_ranges.clone()),
            tallies: Tallies::default(),
            webhooks: Webhooks::default(),
            aggregation: Aggregation::default(),
            policies: Policies::default(),
            kubelets,
            faults: Faults::default(),
            event_ttl: options.event_ttl,
            namespace_gate: RwLock::default(),
            definition_gate: RwLock::default(),
            naming: Mutex::default(),
            authenticator,
            openapi,
            seats: Seats::new(&options.limits),
        });
        rest::furnish(&server).await.context("cannot create the system namespaces, classes and roles")?;
        Ok(server)
    }

    /// Resources are data rather than routes, since more of them can be added while the server runs.
    pub fn router(self: &Arc<Self>) -> Router {
        let handle = async |State(server): State<Arc<Self>>, request: Request| {
            let (began, method, mut operation) = (Instant::now(), request.method().clone(), None);
            let takes_gzip = gzip::is_accepted(request.headers());
            let mut response = server.serve(request, &mut operation).await.into_response();
            if takes_gzip && operation.as_ref().is_none_or(|it| it.subresource != Some(Subresource::Proxy)) {
                response = gzip::compress(response, operation.as_ref().is_some_and(|it| it.verb == Verb::List));
            }
            metrics::observe(&method, operation.as_ref(), began.elapsed(), response)
        };
        Router::new().fallback(handle).with_state(self.clone())
    }

    /// Fills in `operation` if the request turns out to be for a resource.
    async fn serve(self: Arc<Self>, request: Request, operation: &mut Option<Operation>) -> Result<Response> {
        let (mut request, body) = request.into_parts();
        let segments = request.uri.path().trim_matches('/').split('/');
        let segments: Vec<Cow<str>> = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let path: Vec<&str> = segments.iter().map(Cow::as_ref).collect();

        kubelets::refuse_own_request(&request.headers)?;
        // First, since who may do what, and which resources there are, can have changed through another apiserver.
        let is_for_health = matches!(*path, ["livez" | "readyz" | "healthz", ..] | ["version" | "metrics"]);
        let caught_up = if is_for_health { Ok(()) } else { self.store.catch_up().await };
        let identity = self.authenticator.identify(&self.store, &request)?;
        match *path {
            [endpoint @ ("livez" | "readyz" | "healthz")] => {
                return Ok(health::all(&self.store, endpoint, request.uri.query().unwrap_or_default()));
            }
            ["version"] => return Ok(Json(discovery::version()).into_response()),
            _ => {}
        }
        let sender = identity.map_or_else(|| self.authorizer.stranger().map(Arc::new), Ok)?;
        let identity = impersonation::resolve(&self, sender, &mut request.headers)?;
        self.authorize_request(&identity, &request, &path)?;
        // Not the query, where a command for exec may carry a password.
        tracing::debug!(user = identity.name, "{} {}", request.method, request.uri.path());

        let caller = Caller { user: &identity.name, agent: response::header(&request, header::USER_AGENT) };
        if path == ["coracle", "v1", "snapshot"] {
            caught_up?;
            return Box::pin(snapshot::serve(self.clone(), &identity, &request, body)).await;
        }
        // It lasts as long as the other server likes, so it takes no seat, and its body is not gathered.
        if let Some(proxied) = Proxied::parse(&self.registry, &path, &request)? {
            caught_up?;
            let operation = operation.insert(proxied.operation());
            let serve = Box::pin(proxied.serve(&self, identity.clone(), body));
            return self.faults.around(caller, operation, serve).await;
        }
        let _seat = self.seats.take(&identity.name, &request.method, &path).await?;
        let body = Body::read(&request, body).await?;
        if let ["apis", group, version, ..] = *path
            && let Some(api) = self.aggregation.find(&self.store, group, version)
        {
            return Box::pin(api.serve(&self, &identity, &request, body.bytes)).await;
        }
        if let (&Method::GET, ["openapi", "v3", "apis", group, version]) = (&request.method, &*path)
            && let Some(api) = self.aggregation.find(&self.store, group, version)
            && let Some(answer) = Box::pin(api.serve_openapi(&self, &identity, &request)).await
        {
            return answer;
        }
        if path.first() != Some(&"api") {
            drop(self.registry.catalog(&self.store));
        }
        let (group_version, rest) = match *path {
            ["api", version, ref rest @ ..] if !rest.is_empty() => (("", version), rest),
            ["apis", group, version, ref rest @ ..] if !group.is_empty() && !rest.is_empty() => {
                ((group, version), rest)
            }
            ["coracle", "v1", "faults", ref rest @ ..] => {
                return faults::serve(&self, &identity, rest, &request, &body);
            }
            ["coracle", "v1", "journal"] => return journal::serve(self.clone(), identity.clone(), &request),
            [endpoint @ ("livez" | "readyz" | "healthz"), check] => {
                return health::single(&self.store, endpoint, check);
            }
            _ => {
                let document = self.document(&path, &request).ok_or_else(ApiError::no_such_path)?;
                return if request.method == Method::GET { Ok(document) } else { Err(ApiError::method_not_allowed()) };
            }
        };
        caught_up?;
        let route = Route::parse(&self.registry, group_version, rest, &request)?;
        let operation = operation.insert(route.operation());
        let serve = std::pin::pin!(rest::serve(self.clone(), identity.clone(), route, &request, body));
        self.faults.around(caller, operation, serve).await
    }

    fn document(&self, path: &[&str], request: &Parts) -> Option<Response> {
        match path {
            ["metrics"] => Some(coracle_component::metrics::response()),
            // kubectl asks for this to validate a `kind: List`. Finding it empty, it leaves validation to the server.
            ["openapi", "v2"] => Some(Vec::<u8>::new().into_response()),
            ["openapi", "v3"] => {
                let aggregated = self.aggregation.openapi_entries(&self.store);
                Some(response::json(self.openapi.index(&self.registry.all(), &aggregated)))
            }
            ["openapi", "v3", rest @ ..] => {
                let custom = || openapi::custom::document(&self.registry, rest);
                Some(openapi_document(self.openapi.document(&rest.join("/")).or_else(custom)?, request))
            }
            [".well-known", "openid-configuration"] => Some(self.authenticator.tokens.configuration(host(request))),
            ["openid", "v1", "jwks"] => Some(self.authenticator.tokens.key_set()),
            _ => {
                let own = || Some(Json(discovery::document(&self.registry, path, host(request))?).into_response());
                aggregation::discovery::document(self, path, request).or_else(own)
            }
        }
    }
}

/// The address that the client used.
pub fn host(request: &Parts) -> &str {
    request.uri.authority().map_or(response::header(request, header::HOST), |host| host.as_str())
}

fn openapi_document(document: openapi::Document, request: &Parts) -> Response {
    let tag = format!("\"{}\"", document.hash);
    if response::header(request, header::IF_NONE_MATCH) == tag {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    let addressed_by_hash = request.uri.query().is_some_and(|query| query.contains(&document.hash));
    let caching = if addressed_by_hash { "public, immutable, max-age=31536000" } else { "no-cache" };
    ([(header::ETAG, tag.as_str()), (header::CACHE_CONTROL, caching)], response::json(document.json)).into_response()
}
