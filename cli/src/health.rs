//! Asks a component for its gRPC health, and for what it is doing.

use std::time::Duration;

use anyhow::{Result, bail};
use coracle_proto::component::component_client::ComponentClient;
use coracle_proto::component::{GetStatusRequest, GetStatusResponse};
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const PING_AFTER: Duration = Duration::from_secs(10);

/// A component that is not listening is not serving. Of one that does not answer, nothing is known.
pub async fn check(address: Option<&str>) -> ServingStatus {
    let Some(address) = address else { return ServingStatus::NotServing };
    let ask = async { Ok(HealthClient::new(connect(address).await?).check(HealthCheckRequest::default()).await?) };
    in_time(ask).await.map_or(ServingStatus::Unknown, |answer| answer.status())
}

/// `None` if it does not answer, which [`check`] also shows.
pub async fn status(address: Option<&str>) -> Option<GetStatusResponse> {
    let address = address?;
    in_time(async { Ok(ComponentClient::new(connect(address).await?).get_status(GetStatusRequest {}).await?) }).await
}

/// Fails if the component ends first.
pub async fn until_serving(address: &str) -> Result<()> {
    let mut client = HealthClient::new(connect(address).await?);
    let mut answers = client.watch(HealthCheckRequest::default()).await?.into_inner();
    while let Some(answer) = answers.message().await? {
        if answer.status() == ServingStatus::Serving {
            return Ok(());
        }
    }
    bail!("it has stopped reporting its health")
}

/// Tells `heard` whether it serves, at once and on each change, until it ends or stops answering pings.
pub async fn follow(address: &str, mut heard: impl FnMut(bool)) -> Result<()> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?.connect_timeout(ANSWER_WITHIN);
    let channel = endpoint.http2_keep_alive_interval(PING_AFTER).keep_alive_timeout(PING_AFTER).connect().await?;
    let mut answers = HealthClient::new(channel).watch(HealthCheckRequest::default()).await?.into_inner();
    while let Some(answer) = answers.message().await? {
        heard(answer.status() == ServingStatus::Serving);
    }
    Ok(())
}

async fn connect(address: &str) -> Result<Channel> {
    Ok(Endpoint::from_shared(format!("http://{address}"))?.connect().await?)
}

async fn in_time<T>(call: impl Future<Output = Result<tonic::Response<T>>>) -> Option<T> {
    Some(tokio::time::timeout(ANSWER_WITHIN, call).await.ok()?.ok()?.into_inner())
}
