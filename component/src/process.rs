//! The life of a component's process: logging, the async runtime, the health server, and a clean stop.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::health::Health;

/// How long a component may take to wind down once it is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(3);

/// The flags that every component takes.
#[derive(Clone, Debug, clap::Args)]
pub struct ProcessOptions {
    /// Where to serve gRPC health and /metrics, in plain text. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    pub health_address: SocketAddr,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "CORACLE_LOG_LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

/// How many threads run a component's tasks. One is quicker to start, smaller, and enough for most.
#[derive(Clone, Copy, Debug)]
pub enum Threads {
    One,
    PerCore,
}

/// What a component's body is given.
#[derive(Clone)]
pub struct Process {
    pub health: Health,
    /// Cancelled by TERM or INT. The body should then return.
    pub shutdown: CancellationToken,
}

/// A line on a component's standard output, which tells its supervisor where it listens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    pub listener: String,
    pub address: SocketAddr,
}

/// Runs `body` as the whole process. An error from it is logged with its causes and becomes exit code 1.
pub fn run(
    options: &ProcessOptions,
    threads: Threads,
    body: impl AsyncFnOnce(Process) -> anyhow::Result<()>,
) -> ExitCode {
    start_logging(options.log_level);
    crate::tls::install_crypto();
    let mut builder = match threads {
        Threads::One => Builder::new_current_thread(),
        Threads::PerCore => Builder::new_multi_thread(),
    };
    builder.enable_all().on_thread_park(crate::heap::trim_if_due);
    let outcome = builder.build().context("cannot start the async runtime").and_then(|runtime| {
        let outcome = runtime.block_on(serve(options.health_address, body));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(address: SocketAddr, body: impl AsyncFnOnce(Process) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let process = Process { health: Health::default(), shutdown: CancellationToken::new() };
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot serve health on {address}"))?;
    announce("health", listener.local_addr()?);

    let told_to_stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        process.shutdown.cancel();
        tokio::time::sleep(STOP_GRACE).await;
    };
    tokio::select! {
        outcome = body(process.clone()) => outcome,
        outcome = process.health.serve(listener) => outcome.context("the health server failed"),
        () = told_to_stop => anyhow::bail!("still busy {STOP_GRACE:?} after being told to stop"),
    }
}

/// For a server, which the usual soft limit of 1,024 open files would leave with none for its own work.
pub fn allow_many_sockets() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// Says on standard output that `listener` is bound to `address`.
pub fn announce(listener: &str, address: SocketAddr) {
    tracing::info!("serving {listener} on {address}");
    let announcement = Announcement { listener: listener.to_owned(), address };
    let written = serde_json::to_string(&announcement)
        .map_err(std::io::Error::from)
        .and_then(|line| writeln!(std::io::stdout(), "{line}"));
    if let Err(error) = written {
        tracing::warn!("cannot write to standard output: {error}");
    }
}

/// Logs to standard error. Libraries are heard only from warnings up: below that they may print credentials.
pub fn start_logging(level: LevelFilter) {
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("coracle", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()))
        .with_target(false)
        // A full disk or a closed pipe must not take the component down with its log.
        .log_internal_errors(false);
    // This fails only when logging has already been started.
    tracing_subscriber::registry().with(filter).with(lines).with(crate::diagnostics::LastError).try_init().ok();
}
