//! The apiservers that a client may use. It keeps to one for as long as that is ready.

use std::sync::{Arc, Weak};
use std::time::Duration;

use kube::client::Body;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Error;

/// A server that is frozen, or has lost its store, sends a watch nothing. So each client asks this often.
const PROBE_PERIOD: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Servers {
    /// Never empty.
    transports: Arc<[kube::Client]>,
    choice: Arc<Mutex<Choice>>,
}

#[derive(Clone, Default)]
struct Choice {
    index: usize,
    /// Cancelled when another server is chosen. Whatever still waits for this one then gives up.
    left: CancellationToken,
}

impl Servers {
    pub fn new(transports: Arc<[kube::Client]>) -> Self {
        let index = rand::random_range(0..transports.len());
        let servers = Self { transports, choice: Arc::new(Mutex::new(Choice { index, ..Choice::default() })) };
        if servers.transports.len() > 1 {
            tokio::spawn(probe(servers.transports.clone(), Arc::downgrade(&servers.choice)));
        }
        servers
    }

    /// The same servers, in the same order, with other credentials.
    pub fn through(&self, transports: Arc<[kube::Client]>) -> Self {
        Self { transports, choice: self.choice.clone() }
    }

    pub fn default_namespace(&self) -> &str {
        self.transports[0].default_namespace()
    }

    /// Goes on to the next server only if the request was never sent. With several servers, the reply comes with
    /// a token that is cancelled when its server is left.
    pub async fn send(
        &self,
        request: impl Fn() -> Result<http::Request<Body>, Error>,
    ) -> Result<(http::Response<Body>, Option<CancellationToken>), Error> {
        if let [only] = &*self.transports {
            return Ok((only.send(request()?).await.map_err(Error::from_transport)?, None));
        }
        let mut untried = self.transports.len();
        loop {
            let Choice { index, left } = self.choice.lock().clone();
            let reply = left.run_until_cancelled(self.transports[index].send(request()?)).await.ok_or_else(was_left)?;
            untried -= 1;
            match reply.map_err(Error::from_transport) {
                Err(Error::Unreachable(_)) if untried > 0 => {
                    switch(&self.choice, index, (index + 1) % self.transports.len());
                }
                outcome => return Ok((outcome?, Some(left))),
            }
        }
    }
}

pub(super) fn was_left() -> Error {
    Error::Unanswered("it is not ready, and was left for another".to_owned())
}

fn switch(choice: &Mutex<Choice>, from: usize, to: usize) {
    let mut choice = choice.lock();
    if choice.index == from {
        std::mem::replace(&mut *choice, Choice { index: to, ..Choice::default() }).left.cancel();
    }
}

async fn probe(transports: Arc<[kube::Client]>, choice: Weak<Mutex<Choice>>) {
    while let Some(choice) = choice.upgrade() {
        let current = choice.lock().index;
        for index in (current..transports.len()).chain(0..current) {
            if is_ready(&transports[index]).await {
                if index != current {
                    tracing::info!("moving to apiserver {} of {}, which is ready", index + 1, transports.len());
                    switch(&choice, current, index);
                }
                break;
            }
        }
        tokio::time::sleep(PROBE_PERIOD).await;
    }
}

async fn is_ready(transport: &kube::Client) -> bool {
    let mut request = http::Request::new(Body::empty());
    *request.uri_mut() = http::Uri::from_static("/readyz");
    let ask = async {
        let (head, body) = transport.send(request).await.ok()?.into_parts();
        // A connection whose reply was not read to its end is not used again.
        body.collect_bytes().await.ok().map(|_| head.status.is_success())
    };
    tokio::time::timeout(PROBE_TIMEOUT, ask).await == Ok(Some(true))
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use http::{Method, StatusCode};
    use tokio::io::AsyncReadExt;
    use tokio::sync::watch;

    use super::*;
    use crate::client::Client;

    /// Each server answers with its number, and never ends its reply to `/watch`. The one in `frozen` is silent.
    fn pair(frozen: &watch::Sender<Option<u8>>) -> Client {
        let server = |number: u8| {
            let frozen = frozen.subscribe();
            let serve = async move |request: axum::extract::Request| {
                frozen.clone().wait_for(|frozen| *frozen != Some(number)).await.ok();
                let endless = futures::stream::pending::<Result<Vec<u8>, Error>>();
                let is_watch = request.uri().path() == "/watch";
                (StatusCode::OK, if is_watch { axum::body::Body::from_stream(endless) } else { vec![number].into() })
            };
            kube::Client::new(Router::new().fallback(serve), "")
        };
        Client::of(Servers::new([server(0), server(1)].into()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_frozen_server_is_left_with_its_watches_and_its_writes_in_doubt() {
        let frozen = watch::Sender::new(None);
        let client = pair(&frozen);
        let ask = |method| client.request(method, "/".into()).bytes();
        let first = ask(Method::GET).await.unwrap()[0];
        let mut watch = client.request(Method::GET, "/watch".into()).stream().await.unwrap();

        frozen.send_replace(Some(first));
        let began = tokio::time::Instant::now();
        assert!(ask(Method::POST).await.unwrap_err().outcome_is_unknown());
        assert!(began.elapsed() <= PROBE_PERIOD + PROBE_TIMEOUT);
        assert!(watch.read_u8().await.unwrap_err().to_string().contains("left for another"));
        assert_eq!(ask(Method::GET).await.unwrap()[0], 1 - first);
    }
}
