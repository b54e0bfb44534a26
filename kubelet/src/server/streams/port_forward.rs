//! `/portForward`: joins a client's streams to TCP connections inside a pod.
//!
//! Each connection takes two streams: one for its data, and one that says why it could not be made.

use std::collections::HashMap;
use std::io;
use std::num::NonZeroU16;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use coracle_api::ObjectExt;
use futures::future::BoxFuture;
use tokio::net::TcpStream;

use super::channels::{self, V4, V4_BASE64};
use super::handshake::{Handshake, Socket};
use super::spdy::Acceptor;
use super::stream::{Output, Stream};
use super::websocket;
use crate::runtime;
use crate::server::{Refusal, Served, Target};

const OVER_SPDY: &str = "portforward.k8s.io";
const TUNNELLED: &str = "SPDY/3.1+portforward.k8s.io";
/// Over WebSocket's channels, whose numbers must fit a character.
const MAX_PORTS: usize = 32;

/// Connects to a port of the pod.
#[derive(Clone)]
pub struct Forwarder(pub Arc<dyn Fn(u16) -> BoxFuture<'static, runtime::Result<TcpStream>> + Send + Sync>);

pub async fn serve(
    State(served): State<Served>,
    Path(target): Path<Target>,
    Query(parameters): Query<Vec<(String, String)>>,
    handshake: Handshake,
) -> Result<Response, Refusal> {
    let found = served.find(&target).await?;
    let (runtime, pod) = (found.pods.runtime(), found.view.report.pod.clone());
    let forwarder = Forwarder(Arc::new(move |port| {
        let (runtime, pod) = (runtime.clone(), pod.clone());
        Box::pin(async move {
            let context = || format!("error forwarding port {port} to pod {}, uid {}", pod.name(), pod.uid());
            runtime.connect(pod.uid(), port).await.map_err(|error| error.context(context()))
        })
    }));
    let supported: &[_] = if handshake.is_websocket() { &[TUNNELLED, V4, V4_BASE64, ""] } else { &[OVER_SPDY] };
    match handshake.negotiate(supported)? {
        OVER_SPDY => handshake.accept(OVER_SPDY, |socket| forwarder.over_spdy(socket)),
        TUNNELLED => {
            handshake.accept(TUNNELLED, |socket| async { forwarder.over_spdy(websocket::tunnel(socket).await).await })
        }
        protocol => {
            let ports = parse_ports(&parameters).map_err(|message| (StatusCode::BAD_REQUEST, message))?;
            handshake.accept(protocol, move |socket| forwarder.over_channels(socket, protocol, ports))
        }
    }
}

pub fn parse_ports(parameters: &[(String, String)]) -> Result<Vec<u16>, String> {
    let lists = parameters.iter().filter(|(name, _)| name == "port");
    let ports: Vec<_> = lists.flat_map(|(_, list)| list.split(',')).map(parse_port).collect::<Result<_, _>>()?;
    match ports.len() {
        0 => Err("query parameter \"port\" is required".to_owned()),
        1..=MAX_PORTS => Ok(ports),
        _ => Err(format!("at most {MAX_PORTS} ports can be forwarded at once")),
    }
}

fn parse_port(text: &str) -> Result<u16, String> {
    text.parse().map(NonZeroU16::get).map_err(|error| format!("unable to parse {text:?} as a port: {error}"))
}

impl Forwarder {
    /// One connection to each port, made at once.
    pub async fn over_channels(self, socket: impl Socket, protocol: &'static str, ports: Vec<u16>) {
        let mut channels = channels::open(socket, protocol, 2 * ports.len() as u32).await.into_iter();
        for port in ports {
            let (Some(data), Some(errors)) = (channels.next(), channels.next()) else { break };
            for channel in [&data, &errors] {
                channel.output.send(port.to_le_bytes().to_vec()).await;
            }
            tokio::spawn(self.clone().forward(Ok(port), data, errors.output));
        }
    }

    /// A connection for each pair of streams that the client opens with the same `requestID`.
    pub async fn over_spdy(self, socket: impl Socket) {
        let mut acceptor = Acceptor::start(socket);
        let (mut lone_data, mut lone_errors) = (HashMap::new(), HashMap::new());
        while let Some((headers, stream)) = acceptor.next().await {
            let header = |name: &str| headers.get(name).map_or("", String::as_str);
            let request = header("requestid").to_owned();
            // Streams that were reset while they waited no longer count against the connection's limit.
            lone_data.retain(|_, data: &mut Stream| !data.output.is_closed());
            lone_errors.retain(|_, errors: &mut Output| !errors.is_closed());
            let (data, errors) = match header("streamtype") {
                "data" => (Some(stream), lone_errors.remove(&request)),
                "error" => (lone_data.remove(&request), Some(stream.output)),
                other => {
                    tracing::warn!("a port-forward client opened a stream of the unknown type {other:?}");
                    stream.output.end().await;
                    continue;
                }
            };
            match (data, errors) {
                (Some(data), Some(errors)) => {
                    tokio::spawn(self.clone().forward(parse_port(header("port")), data, errors));
                }
                (data, errors) => {
                    lone_data.extend(data.map(|data| (request.clone(), data)));
                    lone_errors.extend(errors.map(|errors| (request, errors)));
                }
            }
        }
    }

    async fn forward(self, port: Result<u16, String>, Stream { input, output }: Stream, errors: Output) {
        let connect = async { self.0(port?).await.map_err(|error| format!("{error:#}")) };
        match connect.await {
            Ok(mut connection) => {
                let (from_pod, to_pod) = connection.split();
                let upload = async {
                    // A server may answer, and close, without reading the whole request.
                    note(input.copy_to(to_pod).await);
                    output.closed().await;
                };
                tokio::select! {
                    () = upload => {}
                    outcome = output.copy_from(from_pod) => note(outcome),
                }
            }
            Err(message) => errors.send(message).await,
        }
        output.end().await;
        errors.end().await;
    }
}

/// A connection that breaks just ends. Told of an error, kubectl would drop all the others too.
fn note(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::debug!("a forwarded connection broke: {error}");
    }
}
