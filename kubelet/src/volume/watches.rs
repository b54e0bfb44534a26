//! One watch for each ConfigMap and Secret that some pod mounts, lasting as long as one does.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use coracle_api::{Key, ObjectExt};
use coracle_component::client::{Client, Filter, Object};
use coracle_component::informer::Informer;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::start::{Source, SourceKind};

pub type Data = BTreeMap<String, Bytes>;

/// What is known of an object. While the apiserver is away, it is what was known before.
#[derive(Clone, Debug, Default)]
pub enum Seen {
    #[default]
    NotYet,
    Missing,
    Present(Arc<Data>),
}

type Identity = (SourceKind, Key);

/// Shared by all the nodes of the process.
#[derive(Clone)]
pub struct Watches {
    client: Client,
    open: Arc<Mutex<HashMap<Identity, watch::Sender<Seen>>>>,
}

impl Watches {
    pub fn new(client: Client) -> Self {
        Self { client, open: Arc::default() }
    }

    pub fn follow(&self, namespace: &str, source: &Source) -> watch::Receiver<Seen> {
        let (identity, mut open) = ((source.kind, Key::new(namespace, &source.name)), self.open.lock());
        if let Some(seen) = open.get(&identity) {
            return seen.subscribe();
        }
        let (seen, receiver) = watch::channel(Seen::NotYet);
        open.insert(identity.clone(), seen.clone());
        tokio::spawn(self.clone().keep_open(identity, seen));
        receiver
    }

    async fn keep_open(self, identity: Identity, seen: watch::Sender<Seen>) {
        let (kind, key) = &identity;
        tokio::select! {
            () = self.relay(key, &seen, config_map_data), if *kind == SourceKind::ConfigMap => {}
            () = self.relay(key, &seen, secret_data), if *kind == SourceKind::Secret => {}
            () = self.forget_when_unused(&identity, &seen) => {}
        }
    }

    async fn forget_when_unused(&self, identity: &Identity, seen: &watch::Sender<Seen>) {
        loop {
            seen.closed().await;
            // Another pod may have come since the last one left.
            let mut open = self.open.lock();
            if seen.is_closed() {
                open.remove(identity);
                return;
            }
        }
    }

    async fn relay<K: Object>(&self, key: &Key, seen: &watch::Sender<Seen>, data_of: fn(&K) -> Data) {
        let name = key.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let filter = Filter { fields: format!("metadata.name={name}"), ..Filter::namespace(&*key.namespace) };
        let informer = Informer::<K>::start(&self.client, filter);
        informer.synced().await;
        if informer.get(key).is_none() {
            seen.send_replace(Seen::Missing);
        }
        let seen = seen.clone();
        informer.on_change(move |change| {
            tracing::debug!("{} {} has changed", K::KIND, change.object().key());
            seen.send_replace(change.after().map_or(Seen::Missing, |object| Seen::Present(Arc::new(data_of(object)))));
        });
        std::future::pending().await
    }
}

fn config_map_data(map: &ConfigMap) -> Data {
    let text = map.data.iter().flatten().map(|(key, text)| (key.clone(), text.clone().into()));
    binary(&map.binary_data).chain(text).collect()
}

fn secret_data(secret: &Secret) -> Data {
    binary(&secret.data).collect()
}

fn binary(entries: &Option<BTreeMap<String, ByteString>>) -> impl Iterator<Item = (String, Bytes)> {
    entries.iter().flatten().map(|(key, bytes)| (key.clone(), bytes.0.clone().into()))
}
