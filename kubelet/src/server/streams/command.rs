//! `/exec` and `/attach`: joins a client's streams to those of a process in a container.

use std::future::pending;
use std::time::Duration;

use anyhow::anyhow;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use futures::future::{BoxFuture, OptionFuture};
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncRead;
use tokio::sync::watch;

use super::channels::{self, V1, V1_BASE64, V4, V4_BASE64, V5};
use super::handshake::{Handshake, Socket};
use super::spdy::Acceptor;
use super::stream::{Input, Output, Stream};
use crate::runtime::{self, ExecSpec, Session, TerminalSize};
use crate::server::{Refusal, Served, Target};

/// The streams, by their names in SPDY and in the order of their channels in WebSocket.
const STREAMS: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];
/// How long a SPDY client has to open them.
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a process has to take the last input of a client that has gone.
const LAST_INPUT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_RESIZE_BYTES: usize = 1 << 10;

type Parameters = Vec<(String, String)>;

pub struct Request {
    /// None to attach.
    command: Option<Vec<String>>,
    stdin: bool,
    stdout: bool,
    stderr: bool,
    tty: bool,
}

pub async fn exec(
    State(served): State<Served>,
    Path(target): Path<Target>,
    Query(parameters): Query<Parameters>,
    handshake: Handshake,
) -> Result<Response, Refusal> {
    let command: Vec<_> = parameters.iter().filter(|(name, _)| name == "command").map(|(_, it)| it.clone()).collect();
    if command.is_empty() {
        return Err((StatusCode::BAD_REQUEST, "you must specify at least one command for the container".to_owned()));
    }
    serve(served, target, Request::parse(Some(command), &parameters)?, handshake).await
}

pub async fn attach(
    State(served): State<Served>,
    Path(target): Path<Target>,
    Query(parameters): Query<Parameters>,
    handshake: Handshake,
) -> Result<Response, Refusal> {
    serve(served, target, Request::parse(None, &parameters)?, handshake).await
}

async fn serve(served: Served, target: Target, request: Request, handshake: Handshake) -> Result<Response, Refusal> {
    let (found, name) = (served.find(&target).await?, &target.container);
    let running = found.view.containers.iter().find(|container| container.name == *name && container.exit.is_none());
    let container =
        running.ok_or_else(|| (StatusCode::INTERNAL_SERVER_ERROR, format!("container not found ({name:?})")))?.clone();
    let (runtime, command, stdin, tty) = (found.pods.runtime(), request.command.clone(), request.stdin, request.tty);
    let start = Box::pin(async move {
        match command {
            Some(command) => runtime.exec(&container, &ExecSpec { command, stdin, tty }).await,
            None => runtime.attach(&container, stdin).await,
        }
    });
    if handshake.is_websocket() {
        let protocol = handshake.negotiate(&[V5, V4, V4_BASE64, V1, V1_BASE64, ""])?;
        handshake.accept(protocol, move |socket| request.over_channels(socket, protocol, start))
    } else {
        let protocol = handshake.negotiate(&[V4])?;
        handshake.accept(protocol, move |socket| request.over_spdy(socket, start))
    }
}

/// Starts the process, or attaches to it, once the client's streams are open.
type Start = BoxFuture<'static, runtime::Result<Session>>;

impl Request {
    pub fn parse(command: Option<Vec<String>>, parameters: &[(String, String)]) -> Result<Self, Refusal> {
        let flag = |wanted: &str| parameters.iter().any(|(name, value)| name == wanted && value == "1");
        let (stdin, stdout, tty) = (flag("input"), flag("output"), flag("tty"));
        // A terminal has only one output.
        let stderr = flag("error") && !tty;
        if !(stdin || stdout || stderr) {
            return Err((StatusCode::BAD_REQUEST, "you must specify at least 1 of stdin, stdout, stderr".to_owned()));
        }
        Ok(Self { command, stdin, stdout, stderr, tty })
    }

    /// Which of `STREAMS` the client uses.
    fn wanted(&self) -> [bool; 5] {
        [self.stdin, self.stdout, self.stderr, true, self.tty]
    }

    pub async fn over_channels(self, socket: impl Socket, protocol: &'static str, start: Start) {
        let mut channels = channels::open(socket, protocol, STREAMS.len() as u32).await.into_iter();
        let streams = self.wanted().map(|wanted| channels.next().filter(|_| wanted));
        // Clients wait for an empty message on the first channel that they read.
        if let Some(first) = streams.iter().skip(1).flatten().next() {
            first.output.send("").await;
        }
        self.run(streams, protocol, start).await;
    }

    pub async fn over_spdy(self, socket: impl Socket, start: Start) {
        let (mut acceptor, wanted) = (Acceptor::start(socket), self.wanted());
        let gather = async move {
            let mut streams = STREAMS.map(|_| None);
            while streams.each_ref().map(Option::is_some) != wanted {
                let (headers, stream) = acceptor.next().await?;
                let name = headers.get("streamtype").map_or("", String::as_str);
                match STREAMS.iter().position(|known| *known == name).filter(|&index| wanted[index]) {
                    Some(index) => streams[index] = Some(stream),
                    None => stream.output.end().await,
                }
            }
            Some(streams)
        };
        match tokio::time::timeout(OPENING_TIMEOUT, gather).await {
            Ok(Some(streams)) => self.run(streams, V4, start).await,
            _ => tracing::warn!("a client left, or took {OPENING_TIMEOUT:?}, without opening its command's streams"),
        }
    }

    async fn run(&self, streams: [Option<Stream>; 5], protocol: &str, start: Start) {
        let [stdin, stdout, stderr, error, resize] = streams;
        // What a client sends on a stream that is only for output is discarded with that stream's input.
        let [stdout, stderr, error] = [stdout, stderr, error].map(|stream| stream.map(|stream| stream.output));
        let [stdin, resize] = [stdin, resize].map(|stream| stream.map(|stream| stream.input));
        let Some(error) = error else { return };
        let converse = async {
            let session = start.await?;
            let outputs = async { tokio::join!(show(session.stdout, &stdout), show(session.stderr, &stderr)) };
            let inputs = async {
                // Input that only one side has a use for is closed at once.
                let typing = OptionFuture::from(stdin.zip(session.stdin).map(|(from, to)| from.copy_to(to)));
                let resizing = OptionFuture::from(resize.map(|sizes| follow_sizes(sizes, session.resize)));
                if let (Some(Err(error)), _) = tokio::join!(typing, resizing) {
                    tracing::debug!("a process did not take all its input: {error}");
                }
                pending().await
            };
            tokio::select! {
                (_, code) = async { tokio::join!(outputs, session.exit) } => code,
                never = inputs => never,
                // As upstream, a command outlives its client, who may have sent it a file and left.
                () = hang_up(&error), if self.tty || self.command.is_none() => Err(anyhow!("the client has gone")),
            }
        };
        let outcome = converse.await;
        for output in [stdout, stderr].into_iter().flatten() {
            output.end().await;
        }
        let status = self.status(outcome);
        match status["message"].as_str() {
            _ if matches!(protocol, V5 | V4 | V4_BASE64) => error.send(status.to_string()).await,
            Some(message) => error.send(message.to_owned()).await,
            None => {}
        }
        error.end().await;
    }

    fn status(&self, outcome: runtime::Result<i32>) -> serde_json::Value {
        let (command, doing) = match &self.command {
            Some(command) => (command.join(" "), "executing command in"),
            None => (String::new(), "attaching to"),
        };
        match outcome {
            Ok(0) => json!({"metadata": {}, "status": "Success"}),
            Ok(code) => json!({
                "metadata": {}, "status": "Failure", "reason": "NonZeroExitCode",
                "message": format!(
                    "command terminated with non-zero exit code: error executing command [{command}], exit code {code}"
                ),
                "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
            }),
            Err(error) => {
                let cause = format!("error {doing} container: {error:#}");
                json!({
                    "metadata": {}, "status": "Failure", "reason": "InternalError", "code": 500,
                    "message": format!("Internal error occurred: {cause}"), "details": {"causes": [{"message": cause}]},
                })
            }
        }
    }
}

async fn hang_up(client: &Output) {
    client.closed().await;
    tokio::time::sleep(LAST_INPUT_TIMEOUT).await;
}

/// Output that the client did not ask for is still read, or the process would block on it.
async fn show(mut source: impl AsyncRead + Unpin, client: &Option<Output>) {
    let outcome = match client {
        Some(client) => client.copy_from(source).await,
        None => tokio::io::copy(&mut source, &mut tokio::io::sink()).await.map(drop),
    };
    if let Err(error) = outcome {
        tracing::warn!("cannot read a process's output: {error}");
    }
}

/// The sizes are JSON objects, one after another, and may be cut anywhere.
async fn follow_sizes(mut sizes: Input, terminal: watch::Sender<TerminalSize>) {
    #[derive(Deserialize)]
    struct Size {
        #[serde(default, alias = "Width")]
        width: u16,
        #[serde(default, alias = "Height")]
        height: u16,
    }

    let mut text = Vec::new();
    while let Some(chunk) = sizes.next().await {
        text.extend_from_slice(&chunk);
        let mut objects = serde_json::Deserializer::from_slice(&text).into_iter();
        let failure = objects.by_ref().find_map(|object| {
            object.map(|Size { width, height }| terminal.send_replace(TerminalSize { width, height })).err()
        });
        let used = objects.byte_offset();
        text.drain(..used);
        if let Some(error) = failure.filter(|error| !error.is_eof() || text.len() > MAX_RESIZE_BYTES) {
            return tracing::warn!("a terminal will no longer be resized, since its size is malformed: {error}");
        }
    }
}
