//! Serves HTTPS, and tells each handler who is at the other end.

use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use futures::TryFutureExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::crypto;
use super::idleness::{Activity, Lasting};
use super::peer::{ClientCertificate, JudgedLater, Peer, expiry, judge, verifier};
use crate::reloaded::Reloaded;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may sit between requests, or take over a request's headers.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client may leave what it is sent unread, or be silent at the level of TCP.
const STALL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Further clients wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 16_384;
/// The pause after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Server {
    acceptor: TlsAcceptor,
    clients: Option<Arc<dyn ClientCertVerifier>>,
    idle_timeout: Duration,
    /// What stands in for the above, if they came from files.
    latest: Option<Arc<Reloaded<Self>>>,
}

impl Server {
    /// Reads PEM files, and again when they change. With no `client_authority`, no client is asked for a certificate.
    pub fn from_files(certificate: &Path, key: &Path, client_authority: Option<&Path>) -> anyhow::Result<Self> {
        let files = [certificate, key].into_iter().chain(client_authority).map(Path::to_owned).collect();
        let (certificate, key, clients) =
            (certificate.to_owned(), key.to_owned(), client_authority.map(Path::to_owned));
        let latest = Arc::new(Reloaded::new(files, move || Self::read(&certificate, &key, clients.as_deref()))?);
        Ok(Self { latest: Some(latest.clone()), ..latest.current() })
    }

    fn read(certificate: &Path, key: &Path, client_authority: Option<&Path>) -> anyhow::Result<Self> {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        Self::from_pem(&read(certificate)?, &read(key)?, client_authority.map(read).transpose()?.as_deref())
            .with_context(|| format!("cannot serve TLS with {} and {}", certificate.display(), key.display()))
    }

    pub fn from_pem(certificate: &[u8], key: &[u8], client_authority: Option<&[u8]>) -> anyhow::Result<Self> {
        let clients = client_authority.map(verifier).transpose().context("the client authority is unusable")?;
        let mut provider = Arc::unwrap_or_clone(crypto());
        // A server that has it asks for it whatever the client offered first, at many times the cost.
        provider.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
        let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let builder = match clients.clone() {
            Some(clients) => builder.with_client_cert_verifier(Arc::new(JudgedLater(clients))),
            None => builder.with_no_client_auth(),
        };
        let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(key).context("no private key in PEM")?;
        let mut config = builder.with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), clients, idle_timeout: IDLE_TIMEOUT, latest: None })
    }

    /// Accepts connections until this future is dropped.
    pub async fn serve(self, listener: TcpListener, router: Router) {
        let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        while let Ok(place) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, address)) => {
                    let server = self.latest.as_ref().map_or_else(|| self.clone(), |latest| latest.current());
                    let router = router.clone();
                    tokio::spawn(async move {
                        if let Err(error) = server.converse(stream, address, router).await {
                            tracing::debug!("connection from {address} failed: {error}");
                        }
                        drop(place);
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn converse(&self, stream: TcpStream, address: SocketAddr, router: Router) -> Result<(), tower::BoxError> {
        stream.set_nodelay(true)?;
        rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL_TIMEOUT.as_millis().try_into()?)?;
        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.acceptor.accept(stream)).await??;
        let peer =
            Peer { address, certificate: judge(self.clients.as_deref(), stream.get_ref().1.peer_certificates()) };
        let expired = expiry(stream.get_ref().1.peer_certificates(), &peer);
        let activity = Activity::default();
        let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(peer.clone());
            let busy = activity.begin();
            router.clone().oneshot(request).map_ok(|response| response.map(|body| Lasting { body, _busy: busy }))
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(self.idle_timeout);
        // The client may have a renewed certificate by its next request, and only a new connection can show it.
        builder.http1().keep_alive(peer.certificate != ClientCertificate::Untrusted);
        builder.http2().timer(TokioTimer::new()).max_concurrent_streams(1000);
        let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            outcome = &mut connection => return outcome,
            () = activity.idle_for(self.idle_timeout) => connection.as_mut().graceful_shutdown(),
            // A certificate is judged only once, so its connection must take no request after it has expired.
            () = expired => connection.as_mut().graceful_shutdown(),
        }
        // A request that crossed the goodbye is still answered, but a client that ignores it is not waited for.
        tokio::select! {
            outcome = connection => outcome,
            () = activity.idle_for(self.idle_timeout.min(HANDSHAKE_TIMEOUT)) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::Extension;
    use http::Method;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::client::Client;
    use crate::pki::{self, Authority, Credential};
    use crate::tls::{Trusted, client};

    #[tokio::test]
    async fn a_handshake_takes_one_round_trip_and_a_client_that_asks_for_nothing_is_hung_up_on() {
        let own = Authority::generate().unwrap().issue_server("test", vec!["127.0.0.1".into()]).unwrap();
        let server = Server::from_pem(own.certificate.as_bytes(), own.key.as_bytes(), None).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(Server { idle_timeout: Duration::from_millis(10), ..server }.serve(listener, Router::new()));
        for greeting in ["", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "GET / HTTP/1.1\r\n"] {
            let connector = tokio_rustls::TlsConnector::from(Arc::new(client(Trusted::Anybody, None).unwrap()));
            let plain = TcpStream::connect(address).await.unwrap();
            let mut stream = connector.connect(address.ip().into(), plain).await.unwrap();
            assert_eq!(stream.get_ref().1.handshake_kind(), Some(rustls::HandshakeKind::Full), "a second round trip");
            stream.write_all(greeting.as_bytes()).await.ok();
            assert!(tokio::time::timeout(IDLE_TIMEOUT / 2, stream.read_to_end(&mut Vec::new())).await.is_ok());
        }
    }

    #[tokio::test]
    async fn only_a_certificate_from_the_authority_gives_an_identity() {
        let authority = Authority::load(Authority::generate().unwrap().pem().clone()).unwrap();
        let root = authority.pem().certificate.clone();
        let own = authority.issue_server("test", vec!["127.0.0.1".into()]).unwrap();
        let server = Server::from_pem(own.certificate.as_bytes(), own.key.as_bytes(), Some(root.as_bytes())).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let describe = async |Extension(peer): Extension<Peer>| axum::Json(format!("{:?}", peer.certificate));
        tokio::spawn(server.serve(listener, Router::new().fallback(describe)));

        let seen_as = async |credential| {
            let client = Client::from_kubeconfig_text(&pki::kubeconfig(&url, &root, "u", credential), "test").await;
            client.unwrap().request(Method::GET, "/".into()).send::<String>().await.unwrap()
        };
        let member = authority.issue_client("alice", Some("admins")).unwrap();
        let stranger = Authority::generate().unwrap().issue_client("alice", Some("admins")).unwrap();
        let trusted = r#"Trusted(Identity { user: "alice", groups: ["admins"] })"#;
        assert_eq!(seen_as(Credential::Certificate(&member)).await, trusted);
        assert_eq!(seen_as(Credential::Certificate(&stranger)).await, "Untrusted");
        assert_eq!(seen_as(Credential::Certificate(&own)).await, "Untrusted");
        assert_eq!(seen_as(Credential::Token("t")).await, "Absent");
    }
}
