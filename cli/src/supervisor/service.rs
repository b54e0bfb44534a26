//! The supervisor's side of the control socket.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_proto::supervisor::inflict_request::Fault as Kind;
use coracle_proto::supervisor::supervisor_server::{Supervisor, SupervisorServer};
use coracle_proto::supervisor::*;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::net::UnixListener;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio_stream::wrappers::{UnixListenerStream, WatchStream};
use tonic::{Request, Response, Status};

use super::machines::Machines;
use crate::cluster::{Folder, KubeletFlags, Node};
use crate::target::Fault;

type Answer<T> = Result<Response<T>, Status>;

struct Service {
    state: watch::Sender<WatchResponse>,
    machines: Arc<Mutex<Machines>>,
}

/// Listens at once, and serves in the background. Only the owner can enter the socket's folder.
pub fn serve(folder: &Folder, state: watch::Sender<WatchResponse>, machines: Arc<Mutex<Machines>>) -> Result<()> {
    let path = folder.control_socket();
    match std::fs::remove_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        other => other.context("cannot remove the old control socket")?,
    }
    let connections = UnixListenerStream::new(UnixListener::bind(&path).context("cannot create the control socket")?);
    let (server, service) = (tonic::transport::Server::builder(), SupervisorServer::new(Service { state, machines }));
    tokio::spawn(async move {
        if let Err(error) = server.serve_with_incoming(service, connections).await {
            tracing::error!(%error, "the control socket has failed");
        }
    });
    Ok(())
}

impl Service {
    /// Changes take turns, and each runs to its end even if its caller goes away.
    async fn change<T, F>(&self, change: impl FnOnce(OwnedMutexGuard<Machines>) -> F) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let machines = self.machines.clone().lock_owned().await;
        if self.state.borrow().stopping {
            return Err(Status::unavailable("the cluster is stopping"));
        }
        let outcome = tokio::spawn(change(machines)).await.map_err(|error| Status::internal(error.to_string()))?;
        outcome.map(Response::new).map_err(|error| Status::failed_precondition(format!("{error:#}")))
    }
}

#[tonic::async_trait]
impl Supervisor for Service {
    type WatchStream = BoxStream<'static, Result<WatchResponse, Status>>;

    async fn watch(&self, _: Request<WatchRequest>) -> Answer<Self::WatchStream> {
        Ok(Response::new(WatchStream::new(self.state.subscribe()).map(Ok).boxed()))
    }

    async fn stop(&self, _: Request<StopRequest>) -> Answer<StopResponse> {
        self.state.send_modify(|state| state.stopping = true);
        Ok(Response::new(StopResponse {}))
    }

    async fn add_node(&self, request: Request<AddNodeRequest>) -> Answer<AddNodeResponse> {
        let wanted = request.get_ref().name.as_deref().map(node).transpose()?;
        let flags = KubeletFlags(request.into_inner().kubelet_flags.into_iter().collect());
        self.change(async move |mut machines| {
            Ok(AddNodeResponse { name: machines.add_node(wanted, flags).await?.to_string() })
        })
        .await
    }

    async fn start_node(&self, request: Request<StartNodeRequest>) -> Answer<StartNodeResponse> {
        let node = node(&request.get_ref().name)?;
        self.change(async move |mut machines| machines.start_node(node).await.map(|()| StartNodeResponse {})).await
    }

    async fn stop_node(&self, request: Request<StopNodeRequest>) -> Answer<StopNodeResponse> {
        let node = node(&request.get_ref().name)?;
        self.change(async move |mut machines| machines.stop_node(node).await.map(|()| StopNodeResponse {})).await
    }

    async fn remove_node(&self, request: Request<RemoveNodeRequest>) -> Answer<RemoveNodeResponse> {
        let node = node(&request.get_ref().name)?;
        self.change(async move |mut machines| machines.remove_node(node).await.map(|()| RemoveNodeResponse {})).await
    }

    async fn invite(&self, request: Request<InviteRequest>) -> Answer<InviteResponse> {
        let wanted = request.get_ref().name.as_deref().map(node).transpose()?;
        self.change(async move |mut machines| Ok(InviteResponse { name: machines.invite(wanted)?.to_string() })).await
    }

    async fn inflict(&self, request: Request<InflictRequest>) -> Answer<InflictResponse> {
        let (fault, later) = (fault(request.into_inner())?, self.machines.clone());
        self.change(async move |mut machines| {
            let end = machines.faults.inflict(&fault).await?;
            tokio::spawn(async move {
                tokio::time::sleep_until(end).await;
                later.lock().await.faults.expire().await;
            });
            Ok(InflictResponse {})
        })
        .await
    }

    async fn lift_faults(&self, _: Request<LiftFaultsRequest>) -> Answer<LiftFaultsResponse> {
        self.change(async |mut machines| machines.faults.lift_all().await.map(|()| LiftFaultsResponse {})).await
    }
}

fn node(name: &str) -> Result<Node, Status> {
    name.parse().map_err(invalid)
}

fn fault(request: InflictRequest) -> Result<Fault, Status> {
    let duration = Fault::check_duration(Duration::from_millis(request.milliseconds)).map_err(invalid)?;
    match request.fault {
        Some(Kind::Kill(component)) => Ok(Fault::Kill { component, duration }),
        Some(Kind::Pause(component)) => Ok(Fault::Pause { component, duration }),
        Some(Kind::Partition(name)) => Ok(Fault::Partition { machine: name.parse().map_err(invalid)?, duration }),
        None => Err(Status::invalid_argument("this supervisor knows no such fault")),
    }
}

fn invalid(error: anyhow::Error) -> Status {
    Status::invalid_argument(error.to_string())
}
