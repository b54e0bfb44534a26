//! Which apiservers share the store. Each keeps an entry there that expires soon after it has stopped.

use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::server::Server;
use crate::store::{Filter, Key, Store};

/// No resource has this name, so the API does not show the entries.
pub const PEERS: &str = "apiservers";
const LIFETIME: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Peer {
    /// Where pods reach it, if they can.
    pub address: Option<Ipv4Addr>,
    pub port: u16,
}

impl Peer {
    pub(super) async fn announce(self, store: &Store) {
        let name = format!("{}:{}", self.address.map_or("none".to_owned(), |ip| ip.to_string()), self.port);
        let (key, expires) = (Key::new(PEERS, "", &name), Some(Timestamp::now() + LIFETIME));
        if store.is_shared()
            && let Err(error) = store.note(key.clone(), store.get(&key).as_deref(), &self, expires).await
        {
            tracing::debug!(%error, "cannot tell the other apiservers of this one");
        }
    }

    /// Runs until dropped.
    pub(super) async fn keep_announcing(self, store: &Store) {
        while store.is_shared() {
            tokio::time::sleep(RENEWAL).await;
            self.announce(store).await;
        }
        std::future::pending().await
    }

    /// An entry outlasts its apiserver, so only a renewal tells.
    pub async fn is_any_running(store: &Store) -> bool {
        let (entries, mut changes) = store.watch_from_now(PEERS, Filter::default());
        let is_fresh = entries.select(&Filter::default(), None).any(|entry| entry.expires > Some(Timestamp::now()));
        is_fresh && tokio::time::timeout(2 * RENEWAL, changes.next()).await.is_ok()
    }

    /// In an order that they all agree on.
    pub(super) fn with_others(self, server: &Server) -> Vec<Self> {
        if server.store.is_shared() { server.read_all(PEERS, "") } else { vec![self] }
    }
}
