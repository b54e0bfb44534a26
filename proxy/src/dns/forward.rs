//! Passes questions on to the host's resolvers.
//!
//! A node may be a network namespace of its own, from which a resolver on the host's loopback or behind its VPN is out
//! of reach. So the asking is done by one thread, which can live in the host's namespace.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hickory_server::proto::op::{Message, MessageType, ResponseCode};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, oneshot};

pub const LARGEST_DATAGRAM: u16 = 4096;
pub const MOST_IN_FLIGHT: usize = 256;
/// As in the C library.
const MOST_RESOLVERS: usize = 3;
/// How long a resolver may be silent before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(300);
/// Below the five seconds that clients wait, so that they hear of the failure.
const DEADLINE: Duration = Duration::from_secs(2);

pub struct Resolvers {
    /// In the format of resolv.conf. It is read for each question, since a laptop changes networks.
    pub file: PathBuf,
    pub port: u16,
    /// This server's address. A question passed on to it would go round for ever.
    pub own: Option<IpAddr>,
}

#[derive(Clone)]
pub struct Forwarder(Arc<Shared>);

struct Shared {
    resolvers: Resolvers,
    thread: Handle,
    in_flight: Semaphore,
    /// So that an outage is logged once.
    is_failing: AtomicBool,
    /// The thread ends when this is dropped.
    _alive: oneshot::Sender<()>,
}

impl Forwarder {
    pub fn start(resolvers: Resolvers, namespace: Option<&Path>) -> Result<Self> {
        let (path, (alive, dropped)) = (namespace.map(Path::to_owned), oneshot::channel());
        let (report, started) = std::sync::mpsc::channel();
        std::thread::Builder::new().name("dns-forwarder".into()).spawn(move || {
            let entered = path.as_deref().map_or(Ok(()), enter);
            match entered.and_then(|()| Ok(Builder::new_current_thread().enable_all().build()?)) {
                Ok(runtime) => {
                    report.send(Ok(runtime.handle().clone())).ok();
                    runtime.block_on(dropped).ok();
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let (thread, in_flight) = (started.recv()??, Semaphore::new(MOST_IN_FLIGHT));
        Ok(Self(Arc::new(Shared { resolvers, thread, in_flight, is_failing: AtomicBool::new(false), _alive: alive })))
    }

    /// The first response, whatever its code, or else the code to give the client.
    pub async fn ask(&self, query: Message) -> Result<Message, ResponseCode> {
        let _permit = self.0.in_flight.try_acquire().map_err(|_| ResponseCode::Refused)?;
        let shared = self.0.clone();
        let asking = self.0.thread.spawn(async move {
            let outcome = tokio::time::timeout(DEADLINE, ask_in_turn(&shared.resolvers.list()?, &query)).await;
            outcome.map_err(|_| anyhow!("no resolver answered within {DEADLINE:?}"))?
        });
        let outcome = asking.await.unwrap_or_else(|error| Err(error.into()));
        let was_failing = self.0.is_failing.swap(outcome.is_err(), Ordering::Relaxed);
        outcome.map_err(|error| {
            if !was_failing {
                tracing::warn!("cannot resolve names outside the cluster: {error:#}");
            }
            ResponseCode::ServFail
        })
    }
}

impl Resolvers {
    fn list(&self) -> Result<Vec<SocketAddr>> {
        let text = std::fs::read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let text = String::from_utf8_lossy(&text);
        let named = text.lines().filter_map(|line| {
            let mut words = line.split(|it: char| it.is_whitespace() || "#;".contains(it));
            words.next().filter(|keyword| *keyword == "nameserver")?;
            words.find(|word| !word.is_empty())?.parse::<IpAddr>().ok()
        });
        let others = named.filter(|address| Some(*address) != self.own).take(MOST_RESOLVERS);
        let found: Vec<_> = others.map(|address| SocketAddr::new(address, self.port)).collect();
        if found.is_empty() {
            bail!("{} names no other resolver", self.file.display());
        }
        Ok(found)
    }
}

fn enter(namespace: &Path) -> Result<()> {
    File::open(namespace)
        .and_then(|file| Ok(move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network))?))
        .with_context(|| format!("cannot enter the network namespace {}", namespace.display()))
}

async fn ask_in_turn(resolvers: &[SocketAddr], query: &Message) -> Result<Message> {
    let (mut waiting, mut asked) = (resolvers.iter(), FuturesUnordered::new());
    loop {
        asked.extend(waiting.next().map(|&resolver| async move {
            exchange(resolver, query).await.with_context(|| format!("cannot ask {resolver}"))
        }));
        let is_last = waiting.len() == 0;
        tokio::select! {
            outcome = asked.next() => match outcome.context("there is no resolver")? {
                Err(_) if !is_last || !asked.is_empty() => {}
                outcome => return outcome,
            },
            () = tokio::time::sleep(HEAD_START), if !is_last => {}
        }
    }
}

async fn exchange(resolver: SocketAddr, query: &Message) -> io::Result<Message> {
    let bytes = query.to_vec().map_err(io::Error::other)?;
    let response = over_udp(resolver, query, &bytes).await?;
    if response.metadata.truncation {
        // A part of the answer is better than none.
        return Ok(over_tcp(resolver, query, &bytes).await.unwrap_or(response));
    }
    Ok(response)
}

async fn over_udp(resolver: SocketAddr, query: &Message, bytes: &[u8]) -> io::Result<Message> {
    let any = if resolver.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    // A new socket has a port that is hard to guess. A connected one hears at once if nothing listens.
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(resolver).await?;
    socket.send(bytes).await?;
    let mut datagram = Vec::with_capacity(LARGEST_DATAGRAM.into());
    loop {
        datagram.clear();
        socket.recv_buf(&mut datagram).await?;
        if let Some(response) = response_to(query, &datagram) {
            return Ok(response);
        }
    }
}

async fn over_tcp(resolver: SocketAddr, query: &Message, bytes: &[u8]) -> io::Result<Message> {
    let mut stream = TcpStream::connect(resolver).await?;
    let length = u16::try_from(bytes.len()).map_err(io::Error::other)?;
    stream.write_all(&[length.to_be_bytes().as_slice(), bytes].concat()).await?;
    let mut response = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut response).await?;
    response_to(query, &response).ok_or(ErrorKind::InvalidData.into())
}

fn response_to(query: &Message, bytes: &[u8]) -> Option<Message> {
    let message = Message::from_vec(bytes).ok()?;
    let is_response = message.metadata.message_type == MessageType::Response;
    // A resolver that rejects a query need not repeat it.
    let is_bare_error = message.queries.is_empty() && message.metadata.response_code != ResponseCode::NoError;
    let matches = message.metadata.id == query.metadata.id && (message.queries == query.queries || is_bare_error);
    (is_response && matches).then_some(message)
}
