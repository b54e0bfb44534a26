//! The generic request path: one file for each verb and subresource, and none for any kind.

mod access_review;
mod apply;
mod binding;
mod body;
mod commit;
mod components;
mod connect;
mod create;
mod custom;
mod default_roles;
mod definitions;
mod delete;
mod deletion;
mod eviction;
mod guard;
mod lens;
mod list;
mod log;
mod lookup;
mod managers;
mod namespaces;
mod own_service;
mod owners;
mod patch;
mod peers;
mod policy_status;
mod proxy;
mod query;
mod quota;
mod review;
mod route;
mod scale;
mod selection;
mod system;
mod target;
mod token;
mod update;
mod upkeep;
mod usage;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{Method, StatusCode, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Status};
use parking_lot::Mutex;

pub use self::body::{Body, MAX_BODY_BYTES};
pub use self::create::{check_addressable, generate_name};
use self::definitions::tend_definitions;
pub use self::definitions::tend_others_definitions;
pub use self::own_service::OwnService;
pub use self::peers::{PEERS, Peer};
pub use self::policy_status::keep_policy_status;
pub use self::proxy::Proxied;
pub use self::query::Query;
use self::query::WriteOptions;
pub use self::route::Route;
use self::route::Verb;
pub use self::system::furnish;
use self::target::Target;
pub use self::watch::error_line;
use crate::allocation::{self, Reservation};
use crate::error::{ApiError, Result, Subject};
use crate::journal::Origin;
use crate::kinds::{Object, Part, Strategy};
use crate::response::{self, Accepted, Renderer};
use crate::server::Server;
use crate::store::{Key, Premise, Stored};
use crate::upgrade::Upgrade;
use crate::user::User;

/// How long a request is decided again while other apiservers keep getting in first.
const RIVALRY: Duration = Duration::from_secs(30);

/// One request for a resource, on its way through the server.
struct Call {
    server: Arc<Server>,
    user: Arc<User>,
    /// The client's `User-Agent`. Absent for a write by the server itself.
    agent: Option<String>,
    /// For the journal. Absent for a read, and for a write by the server itself.
    origin: Option<Arc<Origin>>,
    target: Target,
    query: Query,
    options: WriteOptions,
    renderer: Renderer,
    upgrade: Option<Upgrade>,
    warnings: Mutex<Vec<String>>,
    /// What its next commit rests on.
    premises: Mutex<Vec<Premise>>,
}

pub async fn serve(
    server: Arc<Server>,
    user: Arc<User>,
    route: Route,
    request: &Parts,
    body: Body,
) -> Result<Response> {
    let Route { target, query, verb } = route;
    let options = match verb {
        Verb::Create | Verb::Answer | Verb::Bind | Verb::Evict | Verb::IssueToken => {
            WriteOptions::parse(&query, "CreateOptions")?
        }
        Verb::Update(_) | Verb::UpdateScale => WriteOptions::parse(&query, "UpdateOptions")?,
        Verb::Patch(_) | Verb::PatchScale if apply::is_apply(&body) => WriteOptions::parse_apply(&query)?,
        Verb::Patch(_) | Verb::PatchScale => {
            // First, so that a patch of an unknown type is refused for that, rather than for its options.
            patch::patch_type(&body)?;
            WriteOptions::parse(&query, "PatchOptions")?
        }
        _ => WriteOptions::default(),
    };
    let accepted = match verb {
        Verb::Log | Verb::Connect(_) => Accepted::default(),
        _ => Accepted::negotiate(response::header(request, header::ACCEPT))?,
    };
    let renderer = Renderer::new(target.resource.clone(), accepted, query.text("includeObject"))?;
    let (agent, upgrade) = (Some(response::header(request, header::USER_AGENT).to_owned()), Upgrade::of(request));
    let (origin, (warnings, premises)) = (Origin::of(&user, request, &query, options.applies), Default::default());
    let call = Call { server, user, agent, origin, target, query, options, renderer, upgrade, warnings, premises };

    call.check_media_type(verb, &body)?;

    match verb {
        // The definitions' status follows, whether or not the client is still there.
        _ if request.method != Method::GET && call.is_for_definitions() => {
            let tend = tend_definitions(call.server.clone());
            tokio::spawn(async move { (call.answer(verb, body).await, tend.await).0 }).await.map_err(ApiError::internal)
        }
        // These may take several commits, and a client that hangs up must not leave them half done.
        Verb::Delete | Verb::DeleteCollection | Verb::Evict => {
            tokio::spawn(call.answer(verb, body)).await.map_err(ApiError::internal)
        }
        // Nor may it free an address, or a share of a quota, that the store is still about to write.
        Verb::Create | Verb::Update(_) | Verb::Patch(_)
            if allocation::applies_to(&call.target.resource.kind) || !call.quota_keys().is_empty() =>
        {
            tokio::spawn(call.answer(verb, body)).await.map_err(ApiError::internal)
        }
        _ => Ok(call.answer(verb, body).await),
    }
}

impl Call {
    /// For a write that no client has asked for.
    fn by_the_server(server: &Arc<Server>, target: Target) -> Result<Self> {
        let renderer = Renderer::new(target.resource.clone(), Accepted::default(), None)?;
        let (agent, origin, query, options, upgrade, warnings, premises) = Default::default();
        let (server, user) = (server.clone(), User::server().into());
        Ok(Self { server, user, agent, origin, target, query, options, renderer, upgrade, warnings, premises })
    }

    /// For a write by the server to the object at `key`.
    fn about(server: &Arc<Server>, key: &Key) -> Result<Self> {
        let mut resources = server.registry.stored();
        let resource = resources.find(|it| it.storage.name == key.resource()).ok_or_else(ApiError::no_such_path)?;
        let (resource, namespace, name) = (resource.clone(), key.namespace().to_owned(), key.name().to_owned());
        Self::by_the_server(server, Target { resource, namespace, name, subresource: None })
    }

    /// The same, for a write that a client's request entails.
    fn aside(&self, key: &Key) -> Result<Self> {
        let mut call = Self::about(&self.server, key)?;
        call.options.dry_run = self.options.dry_run;
        Ok(call)
    }

    async fn answer(mut self, verb: Verb, body: Body) -> Response {
        let (is_confidential, began) = (self.target.resource.kind.is_confidential(), Instant::now());
        let outcome = loop {
            *self.warnings.get_mut() = Vec::from_iter(self.target.resource.deprecation().map(str::to_owned));
            match self.perform(verb, &body).await {
                Err(error) if error.is_outdated && began.elapsed() < RIVALRY => {}
                outcome => break outcome,
            }
        };
        let mut response = outcome.map_err(|error| error.unlogged_if(is_confidential)).into_response();
        response::add_warnings(&mut response, self.warnings.get_mut());
        response
    }

    async fn perform(&mut self, verb: Verb, body: &Body) -> Result<Response> {
        match verb {
            Verb::Get => self.get().await,
            Verb::List => self.list().await,
            Verb::GetUsage if self.target.resource.kind.group.is_empty() => self.get_component(),
            Verb::ListUsage if self.target.resource.kind.group.is_empty() => self.list_components(),
            Verb::GetUsage => Box::pin(self.get_usage()).await,
            Verb::ListUsage => Box::pin(self.list_usage()).await,
            Verb::Watch => self.watch().await,
            Verb::Create => self.create(self.decode_object(body)?).await,
            Verb::Update(part) => self.update(part, body).await,
            Verb::Patch(part) if self.options.applies => self.serve_apply(part, body).await,
            Verb::PatchScale if self.options.applies => self.serve_apply(Part::Main, body).await,
            Verb::Patch(part) => self.patch(part, body).await,
            Verb::Delete => self.delete(body).await,
            Verb::DeleteCollection => self.delete_collection(body).await,
            Verb::GetScale => self.get_scale().await,
            Verb::UpdateScale => self.update_scale(body).await,
            Verb::PatchScale => self.patch_scale(body).await,
            Verb::Answer => self.answer_review(body),
            Verb::Bind => self.bind(body).await,
            // These are large, and every request's future would be as large.
            Verb::Evict => Box::pin(self.evict(body)).await,
            Verb::IssueToken => Box::pin(self.issue_token(body)).await,
            Verb::Log => Box::pin(self.log()).await,
            Verb::Connect(subresource) => Box::pin(self.connect(subresource)).await,
        }
    }

    async fn get(&self) -> Result<Response> {
        if let Some(revision) = self.query.revision()? {
            self.server.store.reach(revision).await?;
        }
        self.renderer.object(self.fetch(&self.key()).await?.json())
    }

    fn strategy(&self) -> &dyn Strategy {
        &*self.target.resource.kind.strategy
    }

    fn key(&self) -> Key {
        self.target.resource.key(&self.target.namespace, &self.target.name)
    }

    fn subject(&self) -> Subject<'_> {
        self.target.resource.subject(&self.target.name)
    }

    fn current(&self, key: &Key) -> Result<Arc<Stored>> {
        self.server.store.get(key).ok_or_else(|| ApiError::not_found(self.target.resource.subject(key.name())))
    }

    fn allocate(&self, object: &mut dyn Object, old: Option<&dyn Object>) -> Result<Option<Reservation<'_>>> {
        let since = self.server.store.revision();
        let reservation = self.server.allocator.allocate(&self.server.store, object, old, self.options.dry_run)?;
        for slot in reservation.iter().flat_map(|reservation| &reservation.slots) {
            self.presume(|| Premise::Unrivalled { family: "services", topic: slot.to_string(), since });
        }
        Ok(reservation)
    }

    /// Has the next commit fail if another apiserver undoes the `premise` first.
    fn presume(&self, premise: impl FnOnce() -> Premise) {
        if self.server.store.is_shared() {
            self.premises.lock().push(premise());
        }
    }

    fn presume_unchanged(&self, stored: &Stored) {
        self.presume(|| Premise::Unchanged { key: stored.key.clone(), revision: stored.revision });
    }

    fn warn(&self, warnings: Vec<String>) {
        self.warnings.lock().extend(warnings);
    }

    /// Gives an object the URL's namespace, and checks that it claims no other namespace or name.
    fn place(&self, metadata: &mut ObjectMeta) -> Result<()> {
        let Target { resource, namespace, name, .. } = &self.target;
        let sent_name = metadata.name.as_deref().unwrap_or_default();
        if !name.is_empty() && sent_name != name {
            return Err(ApiError::bad_request(format!(
                "the name of the object ({sent_name}) does not match the name on the URL ({name})"
            )));
        }
        if resource.kind.namespaced && metadata.namespace.as_ref().is_some_and(|sent| sent != namespace) {
            return Err(ApiError::bad_request(
                "the namespace of the provided object does not match the namespace sent on the request",
            ));
        }
        metadata.namespace = resource.kind.namespaced.then(|| namespace.clone());
        Ok(())
    }

    /// The answer to a request that creates no object of its own.
    fn done(&self) -> Result<Response> {
        let code = StatusCode::CREATED;
        let status = Status { status: Some("Success".into()), code: Some(code.as_u16().into()), ..Default::default() };
        Ok(with_status(code, self.renderer.plain(&status)?))
    }
}

fn with_status(code: StatusCode, mut response: Response) -> Response {
    *response.status_mut() = code;
    response
}
