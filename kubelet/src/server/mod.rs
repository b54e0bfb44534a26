//! What the kubelet serves over HTTPS: containers' logs, streams and usage, to the apiserver.

mod dial;
pub mod log_file;
mod logs;
mod streams;
mod target;
#[cfg(test)]
mod tests;
mod usage;

use axum::Router;
use axum::extract::{Extension, Request};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use coracle_component::informer::Informer;
use coracle_component::tls::{ClientCertificate, Peer};
use k8s_openapi::api::core::v1::Pod;

use self::streams::{command, port_forward};
use self::target::Target;
use crate::PodsByNode;

const SERVED_GROUP: &str = "system:masters";

type Refusal = (StatusCode, String);

#[derive(Clone)]
struct Served {
    informer: Informer<Pod>,
    pods: PodsByNode,
}

pub fn router(informer: Informer<Pod>, pods: PodsByNode) -> Router {
    Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs::serve))
        .route("/exec/{namespace}/{pod}/{container}", get(command::exec).post(command::exec))
        .route("/exec/{namespace}/{pod}/{uid}/{container}", get(command::exec).post(command::exec))
        .route("/attach/{namespace}/{pod}/{container}", get(command::attach).post(command::attach))
        .route("/attach/{namespace}/{pod}/{uid}/{container}", get(command::attach).post(command::attach))
        .route("/portForward/{namespace}/{pod}", get(port_forward::serve).post(port_forward::serve))
        .route("/portForward/{namespace}/{pod}/{uid}", get(port_forward::serve).post(port_forward::serve))
        .route("/dial/{namespace}/{pod}", get(dial::serve))
        .route("/stats/summary", get(usage::summarize))
        .route("/usage/{node}", get(usage::serve))
        .layer(middleware::from_fn(authorize))
        .route("/healthz", get("ok"))
        .with_state(Served { informer, pods })
}

async fn authorize(Extension(peer): Extension<Peer>, request: Request, next: Next) -> Response {
    match peer.certificate {
        ClientCertificate::Trusted(who) if who.groups.iter().any(|group| group == SERVED_GROUP) => {
            next.run(request).await
        }
        ClientCertificate::Trusted(who) => {
            (StatusCode::FORBIDDEN, format!("Forbidden (user={} is not in {SERVED_GROUP})", who.user)).into_response()
        }
        ClientCertificate::Absent | ClientCertificate::Untrusted => {
            (StatusCode::UNAUTHORIZED, "Unauthorized").into_response()
        }
    }
}
