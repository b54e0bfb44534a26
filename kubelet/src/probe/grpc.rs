//! A probe by gRPC's health checking protocol.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::GRPCAction;
use tokio::time::{Instant, timeout_at};
use tonic::Code;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::action::{Answer, PROBE_AGENT};

pub async fn probe(action: &GRPCAction, pod_ip: IpAddr, timeout: Duration) -> Result<Answer, String> {
    let port = u16::try_from(action.port).map_err(|_| format!("invalid port number: {}", action.port))?;
    let target = SocketAddr::new(pod_ip, port).to_string();
    let endpoint = Endpoint::from_shared(format!("http://{target}")).and_then(|it| it.user_agent(PROBE_AGENT));
    let endpoint = endpoint.map_err(|error| format!("cannot address {target}: {error}"))?;
    let (deadline, allowed) = (Instant::now() + timeout, coracle_api::duration::format(timeout));

    let unreachable =
        format!("timeout: failed to connect service {target:?} within {allowed}: context deadline exceeded");
    let mut client = match timeout_at(deadline, endpoint.connect()).await {
        Ok(Ok(channel)) => HealthClient::new(channel),
        Ok(Err(_)) => return Ok(Answer::Refused(unreachable)),
        Err(_) => return Ok(Answer::Failed(unreachable)),
    };
    let request = HealthCheckRequest { service: action.service.clone().unwrap_or_default() };
    Ok(Answer::Failed(match timeout_at(deadline, client.check(request)).await {
        Ok(Ok(response)) => match response.into_inner().status() {
            ServingStatus::Serving => return Ok(Answer::Passed),
            other => format!("service unhealthy (responded with {:?})", other.as_str_name()),
        },
        Ok(Err(status)) if status.code() == Code::Unimplemented => format!(
            "error: this server does not implement the grpc health protocol (grpc.health.v1.Health): {}",
            status.message()
        ),
        Ok(Err(status)) => {
            format!("error: health rpc probe failed: rpc error: code = {:?} desc = {}", status.code(), status.message())
        }
        Err(_) => format!("timeout: health rpc did not complete within {allowed}"),
    }))
}
