//! The connections to etcd's members. All requests go to one member until it fails, and then to the next.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use coracle_component::backoff::Backoff;
use coracle_component::reloaded::Reloaded;
use coracle_component::tls::{self, Trusted};
use coracle_proto::etcd::kv_client::KvClient;
use coracle_proto::etcd::watch_client::WatchClient;
use coracle_proto::etcd::*;
use futures::{StreamExt, stream};
use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status, Streaming};

use crate::store::EtcdOptions;

/// How long a request goes from member to member. An election takes etcd one to two seconds.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long one member has to take a connection, or to answer a small read.
pub(super) const PROMPTLY: Duration = Duration::from_millis(1500);
const RETRY: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(100));
/// etcd hangs up on a client that pings more often than every 5 s.
const PING_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Members {
    all: Vec<(String, Channel)>,
    /// How often a member has been left, which also says whose turn it is.
    turn: watch::Sender<usize>,
}

impl Members {
    /// No connection is made yet.
    pub fn new(options: &EtcdOptions) -> anyhow::Result<Self> {
        let member = |url: &String| Ok((url.clone(), channel(&url.parse()?, options)?));
        let all: Vec<_> = options.etcd_servers.iter().map(member).collect::<anyhow::Result<_>>()?;
        // So that several apiservers seldom lose their member at once.
        Ok(Self { turn: watch::Sender::new(rand::random_range(0..all.len())), all })
    }

    /// A read that sees every write which was acknowledged before it. Each member is given `time` for it.
    pub async fn range(&self, range: RangeRequest, time: Duration) -> Result<RangeResponse, Status> {
        let send = |channel| {
            let request = with_leader(range.clone());
            async move { KvClient::new(channel).max_decoding_message_size(usize::MAX).range(request).await }
        };
        self.ask(time, |_| true, send).await
    }

    /// It is sent again only if it certainly was not taken, since a second copy would conflict with the first.
    pub async fn txn(&self, txn: TxnRequest) -> Result<TxnResponse, Status> {
        let send = |channel| {
            let request = with_leader(txn.clone());
            async move { KvClient::new(channel).txn(request).await }
        };
        self.ask(PATIENCE, was_not_taken, send).await
    }

    pub async fn compact(&self, revision: i64) -> Result<(), Status> {
        let send =
            |channel| async move { KvClient::new(channel).compact(with_leader(CompactionRequest { revision })).await };
        self.ask(PATIENCE, |_| true, send).await.map(drop)
    }

    /// Every change to any key from `start_revision` on.
    pub async fn watch(&self, start_revision: i64) -> Result<Streaming<WatchResponse>, Status> {
        let send = |channel| async move {
            let create = watch_request::Create { key: vec![0].into(), range_end: vec![0].into(), start_revision };
            let requests = stream::iter([WatchRequest { create: Some(create) }]).chain(stream::pending());
            WatchClient::new(channel).max_decoding_message_size(usize::MAX).watch(with_leader(requests)).await
        };
        self.ask(PROMPTLY, |_| true, send).await
    }

    /// Changes whenever a member is left.
    pub fn turns(&self) -> watch::Receiver<usize> {
        self.turn.subscribe()
    }

    async fn ask<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        time: Duration,
        may_repeat: fn(&Status) -> bool,
        send: impl Fn(Channel) -> F,
    ) -> Result<T, Status> {
        let (deadline, mut retry) = (Instant::now() + PATIENCE, RETRY);
        loop {
            let turn = *self.turn.borrow();
            let (url, channel) = &self.all[turn % self.all.len()];
            let status = match timeout(time, send(channel.clone())).await {
                Ok(Ok(response)) => return Ok(response.into_inner()),
                Ok(Err(status)) if !is_members_fault(&status) => return Err(status),
                Ok(Err(status)) => status,
                Err(_) => Status::deadline_exceeded(format!("no answer within {time:?}")),
            };
            self.turn.send_if_modified(|now| std::mem::replace(now, (*now).max(turn + 1)) == turn);
            if !may_repeat(&status) || Instant::now() > deadline {
                let cause = causes(&status).last().map_or(status.message().to_owned(), ToString::to_string);
                return Err(Status::unavailable(format!("{url}: {cause}")));
            }
            retry.wait().await;
        }
    }
}

/// A member that is cut off from the others then refuses the request, or ends the watch, rather than keep it waiting.
fn with_leader<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
    request
}

fn is_members_fault(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Unavailable | Code::DeadlineExceeded | Code::Unknown | Code::Internal | Code::Cancelled
    )
}

fn was_not_taken(status: &Status) -> bool {
    status.message() == "etcdserver: no leader" || causes(status).any(|cause| cause.is::<tonic::ConnectError>())
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&cause| cause.source())
}

fn channel(url: &Uri, options: &EtcdOptions) -> anyhow::Result<Channel> {
    let address = url.authority().context("it names no host")?.clone();
    let tls = (url.scheme_str() == Some("https")).then(|| credentials(options)).transpose()?.map(Arc::new);
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?.connect_timeout(PROMPTLY);
    let connect = move |_: Uri| {
        let (address, tls) = (address.clone(), tls.as_ref().map(|tls| tls.current()));
        async move {
            let tcp = TcpStream::connect(address.as_str()).await?;
            tcp.set_nodelay(true)?;
            let Some(tls) = tls else { return Ok::<_, tower::BoxError>(TokioIo::new(Either::Left(tcp))) };
            let name = address.host().trim_matches(['[', ']']).to_owned().try_into()?;
            Ok(TokioIo::new(Either::Right(tls.connect(name, tcp).await?)))
        }
    };
    let endpoint = endpoint.http2_keep_alive_interval(PING_PERIOD).keep_alive_timeout(PATIENCE);
    Ok(endpoint.connect_with_connector_lazy(tower::service_fn(connect)))
}

fn credentials(options: &EtcdOptions) -> anyhow::Result<Reloaded<TlsConnector>> {
    let files = [&options.etcd_cafile, &options.etcd_certfile, &options.etcd_keyfile].map(Clone::clone);
    let read = |file: &Option<PathBuf>| {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        file.as_ref().map(read).transpose()
    };
    Reloaded::new(files.iter().flatten().cloned().collect(), move || {
        let [authority, certificate, key] = files.each_ref().map(read);
        let credential = certificate?.zip(key?).map(|(certificate, key)| [certificate, key].join(&b'\n'));
        let mut config =
            tls::client(authority?.as_deref().map_or(Trusted::System, Trusted::Pem), credential.as_deref())
                .context("cannot use --etcd-cafile, --etcd-certfile and --etcd-keyfile")?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    })
}
