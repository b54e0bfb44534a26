//! Finds out whether an aggregated server answers, and says so in its APIService.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use axum::body::Body;
use coracle_api::{condition, time};
use coracle_component::backoff::Backoff;
use http::Request;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceCondition};
use serde_json::{Value, json};

use super::{API_SERVICES, Api, proxy};
use crate::kinds::api_service;
use crate::kinds::zero::{Items, Text};
use crate::remote::{self, NoEndpoints};
use crate::server::Server;
use crate::store::{Filter, Key};
use crate::user::User;

/// Nothing tells of a server that hangs, or that gains a resource, so a healthy one is asked again after this long.
const PERIOD: Duration = Duration::from_secs(30);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), PERIOD);
const PATIENCE: Duration = Duration::from_secs(5);

/// A condition's reason and message.
type Trouble = (&'static str, String);

/// Runs until dropped.
pub async fn follow(server: Arc<Server>, api: Arc<Api>) {
    let ((namespace, name, _), mut retry) = (api.service(), RETRY);
    let here = Filter::namespace(namespace);
    let service = Filter { fields: format!("metadata.name={name}").parse().unwrap_or_default(), ..here.clone() };
    let slices = Filter { labels: format!("kubernetes.io/service-name={name}").parse().unwrap_or_default(), ..here };
    loop {
        let (_, mut service) = server.store.watch_from_now("services", service.clone());
        let (_, mut slices) = server.store.watch_from_now("endpointslices.discovery.k8s.io", slices.clone());
        let outcome = look(&server, &api).await;
        *api.resources.lock() = outcome.as_ref().ok().cloned();
        *api.openapi.lock() = if outcome.is_ok() { find_openapi(&server, &api).await } else { None };
        let reported = report(&server, &api, outcome.as_ref().err()).await;
        let wait = if outcome.is_ok() && reported { PERIOD } else { retry.next_delay() };
        tokio::select! {
            () = tokio::time::sleep(wait) => {}
            _ = service.next() => retry.reset(),
            _ = slices.next() => retry.reset(),
        }
    }
}

/// The server's discovery document.
async fn look(server: &Server, api: &Api) -> Result<Value, Trouble> {
    let (namespace, name, port) = api.service();
    let service = format!("service/{name} in {namespace:?}");
    let spec = server.read::<Service>(&Key::new("services", namespace, name)).and_then(|service| service.spec);
    let spec = spec.ok_or_else(|| ("ServiceNotFound", format!("{service} is not present")))?;
    let own = spec.ports.items().iter().find(|own| own.port == port);
    if own.is_none() && spec.type_.text() != "ExternalName" {
        return Err(("ServicePortError", format!("{service} is not listening on port {port}")));
    }
    let path = format!("/{}", api.path());
    ask(server, api, &path).await.map_err(|error| {
        if error.is::<NoEndpoints>() {
            let port = own.map_or("", |port| port.name.text());
            return (
                "MissingEndpoints",
                format!("endpointslices for {service} have no addresses with port name {port:?}"),
            );
        }
        (
            "FailedDiscoveryCheck",
            format!("failing or missing response from https://{name}.{namespace}.svc:{port}{path}: {error:#}"),
        )
    })
}

/// A server is available without such a document.
async fn find_openapi(server: &Server, api: &Api) -> Option<String> {
    let index = ask(server, api, "/openapi/v3").await;
    let index = index.inspect_err(|error| tracing::debug!("{} has no OpenAPI index: {error:#}", api.name)).ok()?;
    index["paths"][api.path()]["serverRelativeURL"].as_str().map(str::to_owned)
}

async fn ask(server: &Server, api: &Api, path: &str) -> anyhow::Result<Value> {
    let ask = async {
        let mut request = Request::get(path).header("accept", "application/json").body(Body::empty())?;
        proxy::introduce(&User { name: "system:kube-aggregator".into(), ..User::server() }, request.headers_mut())?;
        let (head, body) = api.remote(&server.store).send(server, request).await?.into_parts();
        ensure!(head.status.is_success(), "bad status: {}", head.status.as_u16());
        Ok(serde_json::from_slice(&remote::read(body).await?)?)
    };
    tokio::time::timeout(PATIENCE, ask).await?
}

/// False if the status could not be written.
async fn report(server: &Arc<Server>, api: &Api, trouble: Option<&Trouble>) -> bool {
    let key = Key::new(API_SERVICES, "", &api.name);
    let stored = server.read::<APIService>(&key).unwrap_or_default();
    let (reason, message) = trouble.cloned().unwrap_or(("Passed", "all checks passed".to_owned()));
    let status = condition::status(trouble.is_none());
    let since = api_service::availability(&stored).filter(|old| old.status == status);
    let available = APIServiceCondition {
        type_: "Available".into(),
        last_transition_time: since.map_or(Some(time::stamp(Timestamp::now())), |old| old.last_transition_time.clone()),
        reason: Some(reason.into()),
        message: Some(message),
        status,
    };
    let written = server.amend_status(&key, &json!({"status": {"conditions": [available]}})).await;
    written.inspect_err(|error| tracing::warn!(%error, %key, "cannot report availability")).is_ok()
}
