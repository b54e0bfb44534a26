//! Graceful node shutdown. Whoever is about to cut the power asks first, on a Unix socket.
//!
//! The request is one line, the longest grace period in seconds. The answer is one line too, once the pods have
//! stopped and the API has been told: `done`, or what is left undone. The node takes no pod until the kubelet restarts.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use coracle_api::{CRITICAL_PRIORITY, NodeExt, ObjectExt, PodExt};
use coracle_component::events::Severity;
use coracle_component::informer::Informer;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use crate::pod::{Disruption, Pods};

const DONE: &str = "done";
const LONGEST_LINE: u64 = 1024;
/// How long each step waits for an apiserver that may be down.
const API_PATIENCE: Duration = Duration::from_secs(3);
/// The last one decides the outcome, and has several writes to wait for.
const REPORT_PATIENCE: Duration = Duration::from_secs(10);
/// Beyond the grace period: the 2 s that a stop signal always gets, and time for KILL to act.
const OVERRUN: Duration = Duration::from_secs(10);

/// Asks the kubelet at `socket` to stop its pods, and waits until it has.
pub async fn request(socket: &Path, grace_seconds: u32) -> Result<()> {
    let exchange = async {
        let (_folder, short) = short_path(socket)?;
        let mut stream = UnixStream::connect(short).await.context("its kubelet is not running")?;
        stream.write_all(format!("{grace_seconds}\n").as_bytes()).await?;
        let answer = line(&mut stream).await.unwrap_or_default();
        ensure!(!answer.is_empty(), "its kubelet ended before it had answered");
        ensure!(answer == DONE, "{answer}");
        Ok(())
    };
    let longest = (Duration::from_secs(grace_seconds.into()) + OVERRUN) * 2 + API_PATIENCE * 3 + REPORT_PATIENCE;
    timeout(longest, exchange).await.context("its kubelet did not answer")?
}

pub(crate) fn listen(socket: &Path) -> Result<UnixListener> {
    let bind = || {
        let (_folder, short) = short_path(socket)?;
        if short.symlink_metadata().is_ok_and(|old| old.file_type().is_socket()) {
            fs::remove_file(&short)?;
        }
        let listener = UnixListener::bind(&short)?;
        fs::set_permissions(&short, fs::Permissions::from_mode(0o600))?;
        anyhow::Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on {}", socket.display()))
}

/// A second request can shorten the grace period of the first.
pub(crate) async fn serve(listener: UnixListener, pods: Arc<Pods>, informer: Informer<Pod>) -> Result<()> {
    loop {
        let (mut stream, _) = listener.accept().await.context("cannot accept a request to shut down")?;
        let (pods, informer) = (pods.clone(), informer.clone());
        tokio::spawn(async move {
            let outcome = async {
                let seconds = line(&mut stream).await?.parse().context("expected a number of seconds")?;
                shut_down(&pods, &informer, seconds).await
            };
            let answer = outcome.await.map_or_else(|error| format!("{error:#}"), |()| DONE.to_owned());
            tracing::info!("the node's shutdown: {answer}");
            // Nobody may be waiting any more.
            stream.write_all(format!("{answer}\n").as_bytes()).await.ok();
        });
    }
}

async fn shut_down(pods: &Pods, informer: &Informer<Pod>, grace_seconds: u32) -> Result<()> {
    let node = pods.node();
    // A kubelet that has only just started does not know its pods yet.
    timeout(API_PATIENCE, pods.all_observed.cancelled()).await.ok();
    if !node.shutting_down.send_replace(true) {
        node.record(Severity::Normal, "Shutdown", "Shutdown manager detected shutdown event".into());
    }
    // First the node, so that the pods' replacements go elsewhere.
    let mut latest = node.latest.subscribe();
    timeout(API_PATIENCE, latest.wait_for(|it| it.as_ref().is_some_and(|it| !it.is_ready()))).await.ok();

    let disruption = Disruption {
        reason: "Terminated".into(),
        message: "Pod was terminated in response to imminent node shutdown.".into(),
        longest_grace_seconds: grace_seconds.into(),
        marks_target: true,
    };
    let (mut stopped, mut all_stopped) = (Vec::new(), true);
    // The others may need the critical pods until they have stopped.
    for critical in [false, true] {
        let mut group = pods.active();
        group.retain(|pod| (pod.priority() >= CRITICAL_PRIORITY) == critical);
        let stops = join_all(group.iter().map(|pod| pods.disrupt(pod.uid(), disruption.clone())));
        all_stopped &= timeout(Duration::from_secs(grace_seconds.into()) + OVERRUN, stops).await.is_ok();
        stopped.extend(group);
    }
    ensure!(all_stopped, "some pods did not stop");
    let reported =
        pods.all_observed.is_cancelled() && timeout(REPORT_PATIENCE, until_reported(&stopped, informer)).await.is_ok();
    ensure!(reported, "the apiserver could not be told of its pods");
    Ok(())
}

/// Waits until the API shows each pod as finished, or no longer has it.
async fn until_reported(stopped: &[Arc<Pod>], informer: &Informer<Pod>) {
    for pod in stopped {
        loop {
            let (revision, shown) = (informer.revision(), informer.get(&pod.key()));
            let is_it = |shown: &Arc<Pod>| shown.mirror_of().unwrap_or(shown.uid()) == pod.uid();
            // One that is being deleted has only its kubelet to finish the job.
            let is_settled = |it: Arc<Pod>| it.is_finished() && (!it.is_terminating() || !it.finalizers().is_empty());
            if shown.filter(is_it).is_none_or(is_settled) {
                break;
            }
            informer.reached(revision.saturating_add(1)).await;
        }
    }
}

async fn line(stream: &mut UnixStream) -> Result<String> {
    let mut line = String::new();
    BufReader::new(stream.take(LONGEST_LINE)).read_line(&mut line).await?;
    Ok(line.trim().to_owned())
}

/// A socket's path may not exceed 107 bytes, so this one goes through its open folder.
fn short_path(socket: &Path) -> Result<(File, PathBuf)> {
    let socket = std::path::absolute(socket)?;
    let (folder, name) = socket.parent().zip(socket.file_name()).context("it is not a file's path")?;
    let folder = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    let short = Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
    Ok((folder, short))
}
