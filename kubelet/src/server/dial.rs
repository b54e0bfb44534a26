//! `/dial`: a plain TCP connection to a port at a pod's address, by which the apiserver reaches servers in pods.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::net::TcpStream;

use super::{Refusal, Served, Target};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Parameters {
    port: u16,
}

pub async fn serve(
    State(served): State<Served>,
    Path(target): Path<Target>,
    Query(Parameters { port }): Query<Parameters>,
    request: Request,
) -> Result<Response, Refusal> {
    let refuse = |why: String| (StatusCode::BAD_GATEWAY, why);
    let found = served.find(&target).await?;
    if found.pods.runtime().name() == "simulated" {
        return Err(refuse("the pod is on a simulated node, so nothing runs in it".to_owned()));
    }
    // The kubelet's own record, since anything can be written in a pod's status.
    let address: Option<IpAddr> = found.view.report.status.pod_ip.as_ref().and_then(|ip| ip.parse().ok());
    let address = address.ok_or_else(|| refuse("the pod has no address yet".to_owned()))?;
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((address, port))).await;
    let mut pod = connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| refuse(error.to_string()))?;
    let relay = async move {
        pod.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut TokioIo::new(hyper::upgrade::on(request).await?), &mut pod).await?;
        anyhow::Ok(())
    };
    tokio::spawn(async {
        relay.await.unwrap_or_else(|error| tracing::debug!("a relayed connection broke: {error:#}"))
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "Upgrade"), (header::UPGRADE, "tcp")]).into_response())
}
