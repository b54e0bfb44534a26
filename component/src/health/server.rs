//! What a component serves at its health address: `grpc.health.v1` and `coracle.component.v1`, with
//! reflection so that grpcurl needs no definitions, and `/metrics` over plain HTTP.

use coracle_proto::component::component_server::{Component, ComponentServer};
use coracle_proto::component::{GetStatusRequest, GetStatusResponse};
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::{Checks, Health, all_pass};
use crate::{diagnostics, metrics};

impl Health {
    pub async fn serve(&self, listener: TcpListener) -> anyhow::Result<()> {
        let (reporter, service) = tonic_health::server::health_reporter();
        reporter.set_service_status("", ServingStatus::NotServing).await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(coracle_proto::component::DESCRIPTORS)
        };
        let routes = Routes::new(service)
            .add_service(ComponentServer::new(self.clone()))
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .into_axum_router()
            .route("/metrics", axum::routing::get(async || metrics::response()));
        let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
        let server = Server::builder().accept_http1(true).add_routes(routes.into()).serve_with_incoming(connections);
        tokio::select! {
            biased;
            () = self.report(reporter) => Ok(()),
            outcome = server => Ok(outcome?),
        }
    }

    /// Passes on each change, and only changes: a `Watch` client is sent every status that is set.
    async fn report(&self, reporter: HealthReporter) {
        let mut checks = self.0.subscribe();
        let mut reported = Checks::from([(String::new(), false)]);
        loop {
            let mut current = checks.borrow_and_update().clone();
            current.insert(String::new(), all_pass(&current));
            for withdrawn in reported.keys() {
                current.entry(withdrawn.clone()).or_insert(false);
            }
            for (name, &passes) in current.iter().filter(|(name, passes)| reported.get(*name) != Some(passes)) {
                let status = if passes { ServingStatus::Serving } else { ServingStatus::NotServing };
                reporter.set_service_status(name, status).await;
            }
            reported = current;
            if checks.changed().await.is_err() {
                return;
            }
        }
    }
}

#[tonic::async_trait]
impl Component for Health {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Result<Response<GetStatusResponse>, Status> {
        let failing = self.0.borrow().iter().filter(|(_, passes)| !**passes).map(|(name, _)| name.clone()).collect();
        Ok(Response::new(diagnostics::status(failing)))
    }
}

#[cfg(test)]
mod tests {
    use tonic::transport::Endpoint;
    use tonic_health::pb::HealthCheckRequest;
    use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};
    use tonic_health::pb::health_client::HealthClient;

    use super::*;

    #[tokio::test]
    async fn the_component_serves_while_every_check_passes() {
        let health = Health::default();
        let (caches, store) = (health.check("caches"), health.check("store"));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::try_from(format!("http://{}", listener.local_addr().unwrap())).unwrap();
        let served = health.clone();
        tokio::spawn(async move { served.serve(listener).await });

        let mut client = HealthClient::new(endpoint.connect().await.unwrap());
        let mut changes = client.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
        let mut next = async || changes.message().await.unwrap().unwrap().status();
        assert_eq!(next().await, NotServing);
        caches.set(true);
        assert!(!health.is_serving());
        store.set(true);
        assert_eq!(next().await, Serving);
        caches.set(false);
        assert_eq!(next().await, NotServing);
    }
}
