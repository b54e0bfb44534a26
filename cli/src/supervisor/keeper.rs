//! Keeps one component running: starts it, records its output, and starts it again when it ends.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use coracle_component::process::Announcement;
use coracle_proto::supervisor::Component;
use rustix::process::{Signal, WaitStatus};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::launch::Launch;
use super::reaper::Reaper;
use super::restart::RestartDelay;
use super::shared::Shared;
use crate::cluster::log::{self, Log};

/// How long a component has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(5);
/// How long to wait for the end of a dead component's output, which a child of its own may hold open.
const DRAIN: Duration = Duration::from_millis(250);

pub struct Keeper {
    launch: Launch,
    shared: Arc<Shared>,
}

/// A keeper at work.
pub struct Kept {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Kept {
    pub async fn stop(self) {
        self.stop.cancel();
        if let Err(error) = self.task.await {
            warn!(%error, "lost track of a component");
        }
    }
}

impl Keeper {
    pub fn new(launch: Launch, shared: Arc<Shared>) -> Self {
        Self::list(&launch, &shared);
        Self { launch, shared }
    }

    /// Publishes the component as not yet run, in its old place if it had one.
    pub fn list(launch: &Launch, shared: &Shared) {
        let (name, node) = (launch.name.clone(), launch.node.map(|node| node.to_string()));
        let fresh = Component { name, node, ..Component::default() };
        shared.state.send_modify(|state| match state.components.iter_mut().find(|listed| listed.name == fresh.name) {
            Some(listed) => *listed = fresh,
            None => state.components.push(fresh),
        });
    }

    /// Starts the component once `gate` has opened.
    pub fn start_after(self, gate: impl Future<Output = ()> + Send + 'static) -> Kept {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            if stopped.run_until_cancelled(gate).await.is_some() {
                self.keep(&stopped).await;
            }
        });
        Kept { stop, task }
    }

    async fn keep(&self, stop: &CancellationToken) {
        let (name, mut delays, mut restarts) = (&self.launch.name, RestartDelay::default(), 0_u32);
        while stop.run_until_cancelled(self.free_of_faults()).await.is_some() {
            self.update(|component| component.restarts = restarts);
            let started = Instant::now();
            let exit = self.run_once(stop).await.unwrap_or_else(|error| format!("could not be started: {error}"));
            // However often it is killed on purpose, that is no crash loop.
            let on_purpose = self.shared.component(name).is_some_and(|component| component.held_down);
            let delay = if on_purpose { Duration::ZERO } else { delays.after(started.elapsed()) };
            self.update(|component| {
                (component.pid, component.health_address) = (None, None);
                component.last_exit = Some(exit.clone());
            });
            if stop.is_cancelled() {
                return info!("stopped {name}");
            }
            self.bound_own_log();
            if !on_purpose {
                warn!("{name} {exit}; restarting it in {delay:?}");
                stop.run_until_cancelled(tokio::time::sleep(delay)).await;
            }
            restarts = restarts.saturating_add(1);
        }
    }

    /// A component that is meant to be frozen stays as silent by not being started.
    async fn free_of_faults(&self) {
        let shared = &self.shared;
        shared.until(&self.launch.name, |state, own| !own.held_down && !shared.is_frozen(state, own)).await;
    }

    /// Runs one process to its end, and says how it ended.
    async fn run_once(&self, stop: &CancellationToken) -> io::Result<String> {
        let ((announcements, stdout), (output, stderr)) = (io::pipe()?, io::pipe()?);
        let (announcements, output) = (reader(announcements)?, reader(output)?);
        let lock = self.shared.lock.bequeath()?;
        let stderr = (!self.shared.site.is_container()).then_some(stderr).map_or_else(Stdio::inherit, Stdio::from);
        let (child, ended) =
            self.shared.reaper.spawn(self.launch.command().stdin(lock).stdout(stdout).stderr(stderr))?;
        info!(pid = child.id(), "started {}", self.launch.name);
        self.update(|it| (it.pid, it.health_address) = (Some(child.id()), self.launch.health_address()));

        let recording = tokio::spawn(record(output, Log::of(&self.shared.folder, &self.launch.name)));
        let mut ending = std::pin::pin!(end_of(&self.shared.reaper, &child, ended, stop));
        let status = tokio::select! {
            status = &mut ending => status,
            () = self.note_addresses(announcements) => ending.await,
        };
        // Whoever hears of the exit will look for its cause in the log.
        timeout(DRAIN, recording).await.ok();
        Ok(describe(status))
    }

    async fn note_addresses(&self, announcements: BufReader<pipe::Receiver>) {
        let mut lines = announcements.lines();
        while let Ok(Some(line)) = lines.next_line().await {
            match serde_json::from_str(&line) {
                Ok(Announcement { listener, address }) if listener == "health" => {
                    self.update(|component| component.health_address = Some(address.to_string()));
                }
                Ok(_) => {}
                Err(_) => warn!("{} printed {line:?}", self.launch.name),
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut Component)) {
        self.shared.update_component(&self.launch.name, change);
    }

    /// Restarts are all that make the supervisor's own log grow.
    fn bound_own_log(&self) {
        if self.shared.site.is_container() {
            return;
        }
        let reopened = Log::of(&self.shared.folder, log::SUPERVISOR).open();
        if let Err(error) = reopened.and_then(|file| Ok(rustix::stdio::dup2_stderr(file)?)) {
            warn!(%error, "cannot reopen the supervisor's log");
        }
    }
}

fn reader(pipe: io::PipeReader) -> io::Result<BufReader<pipe::Receiver>> {
    pipe::Receiver::from_owned_fd(OwnedFd::from(pipe)).map(BufReader::new)
}

/// Keeps reading when the disk is full, or the component would block on its next line.
async fn record(mut output: BufReader<pipe::Receiver>, log: Log) {
    let mut failing = false;
    while let Ok(text @ [_, ..]) = output.fill_buf().await {
        let written = log.append(text);
        if let (Err(error), false) = (&written, failing) {
            warn!(%error, "dropping the output of {}", log.name);
        }
        failing = written.is_err();
        let length = text.len();
        output.consume(length);
    }
}

/// Waits for the process to end by itself, or ends it on `stop`.
async fn end_of(
    reaper: &Reaper,
    child: &Child,
    mut ended: oneshot::Receiver<WaitStatus>,
    stop: &CancellationToken,
) -> Option<WaitStatus> {
    if let Some(status) = stop.run_until_cancelled(&mut ended).await {
        return status.ok();
    }
    let signal = |signal| reaper.signal(child.id(), signal);
    signal(Signal::TERM);
    // A paused process cannot act on TERM.
    signal(Signal::CONT);
    if let Ok(status) = timeout(GRACE, &mut ended).await {
        return status.ok();
    }
    warn!(pid = child.id(), "still running {GRACE:?} after TERM; killing it");
    signal(Signal::KILL);
    ended.await.ok()
}

fn describe(status: Option<WaitStatus>) -> String {
    match status.map(|status| (status.exit_status(), status.terminating_signal())) {
        Some((Some(code), _)) => format!("exited with code {code}"),
        Some((_, Some(signal))) => format!("was killed by signal {signal}"),
        _ => "ended".to_owned(),
    }
}
