//! A supervisor as the other commands see it: started as a process, then reached through the control socket.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use coracle_component::backoff::Backoff;
use coracle_proto::supervisor::inflict_request::Fault as Kind;
use coracle_proto::supervisor::supervisor_client::SupervisorClient;
use coracle_proto::supervisor::*;
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tonic::transport::{Channel, Endpoint};
use tonic::{Response, Status, Streaming};

use super::Lifetime;
use crate::cluster::lock::RunLock;
use crate::cluster::log::{self, Log};
use crate::cluster::{Folder, KubeletFlags, Node};
use crate::target::Fault;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);

pub struct Remote {
    client: SupervisorClient<Channel>,
    /// As it was on connecting.
    pub state: WatchResponse,
    pub changes: Streaming<WatchResponse>,
}

impl Remote {
    /// Starts a supervisor, and returns once its control socket is open.
    pub async fn spawn(folder: &Folder, lock: RunLock, lifetime: &Lifetime) -> Result<Child> {
        let log = Log::of(folder, log::SUPERVISOR);
        let output = log.open().with_context(|| format!("cannot open {}", log.path.display()))?;
        let since = log.size();
        let mut command = tokio::process::Command::from(super::this_program());
        command.arg("supervise").arg(folder.path()).args(lifetime.as_flags()).current_dir("/");
        // None of our own streams: a caller that reads them to their end must not wait for the cluster's.
        command.stdin(lock.bequeath()?).stdout(Stdio::piped()).stderr(output);
        let mut child = command.spawn().context("cannot start the supervisor")?;
        if child.stdout.take().context("the supervisor has no output")?.read_u8().await.is_err() {
            bail!("the supervisor could not start ({}){}", child.wait().await?, log.last_words(since));
        }
        Ok(child)
    }

    /// `None` if no supervisor is running.
    pub async fn connect(folder: &Folder) -> Result<Option<Self>> {
        let answer = tokio::time::timeout(ANSWER_WITHIN, Self::first_answer(folder)).await;
        match answer.context("the cluster's supervisor does not answer")? {
            Ok(remote) => Ok(Some(remote)),
            // Asking again tells a supervisor that has gone, perhaps just now, from one that is broken.
            Err(error) => match tokio::net::UnixStream::connect(folder.control_socket()).await {
                Err(gone) if matches!(gone.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Ok(None),
                _ => Err(error.context("cannot reach the cluster's supervisor")),
            },
        }
    }

    async fn first_answer(folder: &Folder) -> Result<Self> {
        let channel = Endpoint::from_shared(format!("unix://{}", folder.control_socket()))?.connect().await?;
        let mut client = SupervisorClient::new(channel);
        let mut changes = client.watch(WatchRequest {}).await?.into_inner();
        let state = changes.message().await?.context("it said nothing")?;
        Ok(Self { client, state, changes })
    }

    pub async fn add_node(&mut self, wanted: Option<Node>, flags: KubeletFlags) -> Result<Node> {
        let request =
            AddNodeRequest { name: wanted.map(|node| node.to_string()), kubelet_flags: flags.0.into_iter().collect() };
        answer(self.client.add_node(request).await)?.name.parse()
    }

    pub async fn start_node(&mut self, node: Node) -> Result<()> {
        answer(self.client.start_node(StartNodeRequest { name: node.to_string() }).await).map(drop)
    }

    pub async fn stop_node(&mut self, node: Node) -> Result<()> {
        answer(self.client.stop_node(StopNodeRequest { name: node.to_string() }).await).map(drop)
    }

    pub async fn remove_node(&mut self, node: Node) -> Result<()> {
        answer(self.client.remove_node(RemoveNodeRequest { name: node.to_string() }).await).map(drop)
    }

    pub async fn invite(&mut self, wanted: Option<Node>) -> Result<Node> {
        answer(self.client.invite(InviteRequest { name: wanted.map(|node| node.to_string()) }).await)?.name.parse()
    }

    pub async fn inflict(&mut self, fault: &Fault) -> Result<()> {
        let kind = match fault {
            Fault::Kill { component, .. } => Kind::Kill(component.clone()),
            Fault::Pause { component, .. } => Kind::Pause(component.clone()),
            Fault::Partition { machine, .. } => Kind::Partition(machine.to_string()),
        };
        let request = InflictRequest { fault: Some(kind), milliseconds: fault.duration().as_millis().try_into()? };
        answer(self.client.inflict(request).await).map(drop)
    }

    pub async fn lift_faults(&mut self) -> Result<()> {
        answer(self.client.lift_faults(LiftFaultsRequest {}).await).map(drop)
    }

    /// Stops the cluster if it is running, and returns once all its components have ended.
    pub async fn stop(folder: &Folder) -> Result<RunLock> {
        let mut refusal = None;
        let ask = async {
            // A supervisor whose `up` was killed may hold the lock, and have yet to open its socket.
            let mut retry = Backoff::reconnecting();
            loop {
                match Self::connect(folder).await? {
                    Some(mut remote) => break refusal = remote.client.stop(StopRequest {}).await.err(),
                    None => retry.wait().await,
                }
            }
            std::future::pending().await
        };
        let lock = tokio::select! {
            biased;
            lock = RunLock::wait(folder) => lock,
            unreachable = ask => unreachable,
        };
        // A supervisor may end before its answer is out, so a failed call matters only if it lives on.
        lock.map_err(|error| match refusal {
            Some(status) => error.context(format!("the supervisor was not stopped: {}", status.message())),
            None => error,
        })
    }
}

fn answer<T>(outcome: Result<Response<T>, Status>) -> Result<T> {
    outcome.map(Response::into_inner).map_err(|status| match status.code() {
        tonic::Code::Unimplemented => anyhow!("an older Coracle started this cluster; stop it and start it again"),
        _ => anyhow!("{}", status.message()),
    })
}
