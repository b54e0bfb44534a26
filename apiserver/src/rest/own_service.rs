//! The `default/kubernetes` Service, through which pods reach the apiserver, and its endpoints. No controller knows
//! where the apiserver listens, so it keeps them itself.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use coracle_component::backoff::Backoff;
use futures::future::{join_all, select_all};
use serde_json::{Value, json};

use super::peers::{PEERS, Peer};
use crate::error::Result;
use crate::server::Server;
use crate::store::{Filter, Key, Watch};

const NAMESPACE: &str = "default";
const NAME: &str = "kubernetes";
const RESOURCES: [&str; 3] = ["services", "endpoints", "endpointslices.discovery.k8s.io"];
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

pub struct OwnService {
    server: Arc<Server>,
    cluster_ip: Ipv4Addr,
    itself: Peer,
}

struct Kept {
    resource: &'static str,
    /// What it is created from.
    whole: Value,
    /// A merge patch with what must stay so.
    essentials: Value,
}

impl OwnService {
    pub fn new(server: Arc<Server>, cluster_ip: Ipv4Addr, itself: Peer) -> Self {
        Self { server, cluster_ip, itself }
    }

    /// Adds this apiserver to the endpoints.
    pub async fn enlist(&self) {
        self.itself.announce(&self.server.store).await;
        self.restore().await;
    }

    /// The same on every apiserver, or they would undo each other's writes. A Service has one target port, so those
    /// that listen on another than the first are left out.
    fn objects(&self) -> Option<[Kept; 3]> {
        let peers = self.itself.with_others(&self.server);
        let (port, cluster_ip) = (peers.first()?.port, self.cluster_ip);
        let addresses = Vec::from_iter(peers.iter().filter(|peer| peer.port == port).filter_map(|peer| peer.address));
        let each = |entry: fn(&Ipv4Addr) -> Value| {
            (!addresses.is_empty()).then(|| Value::from_iter(addresses.iter().map(entry)))
        };
        let metadata = |labels: Value| json!({"namespace": NAMESPACE, "name": NAME, "labels": labels});
        let ports = json!([{"name": "https", "port": port}]);
        // With a selector, the endpoints controller and this server would take turns at the Endpoints for ever.
        let spec = json!({"type": "ClusterIP", "selector": null, "ports": [{"name": "https", "port": 443, "targetPort": port}]});
        let mut service = json!({
            "metadata": metadata(json!({"component": "apiserver", "provider": "kubernetes"})),
            "spec": spec,
        });
        json_patch::merge(&mut service, &json!({"spec": {"clusterIP": cluster_ip}}));
        let endpoints = json!({
            "metadata": metadata(json!({"endpointslice.kubernetes.io/skip-mirror": "true"})),
            "subsets": each(|ip| json!({"ip": ip})).map(|addresses| json!([{"addresses": addresses, "ports": ports}])),
        });
        let slice = json!({
            "metadata": metadata(json!({"kubernetes.io/service-name": NAME})),
            "addressType": "IPv4",
            "endpoints": each(|ip| json!({"addresses": [ip], "conditions": {"ready": true}})),
            "ports": ports,
        });
        let [services, endpoint_lists, slices] = RESOURCES;
        Some([
            Kept { resource: services, whole: service, essentials: json!({"spec": spec}) },
            Kept { resource: endpoint_lists, whole: endpoints.clone(), essentials: endpoints },
            Kept { resource: slices, whole: slice.clone(), essentials: slice },
        ])
    }

    /// Creates or corrects the objects, and tells whether all are now right. A failure, such as a full disk, must not
    /// stop the server.
    pub async fn restore(&self) -> bool {
        let objects = self.objects();
        let outcomes = join_all(objects.iter().flatten().map(|kept| self.restore_one(kept))).await;
        let errors = outcomes.into_iter().filter_map(Result::err);
        errors.inspect(|error| tracing::warn!(%error, "cannot restore the kubernetes Service")).count() == 0
    }

    /// Runs until dropped.
    pub async fn keep(&self) {
        tokio::join!(self.restore_on_change(), self.itself.keep_announcing(&self.server.store));
    }

    async fn restore_on_change(&self) {
        let mut retry = RETRY;
        loop {
            // Opened first, so that no change falls between the look and the wait.
            let mut watches: Vec<_> = RESOURCES.into_iter().filter_map(|resource| self.watch(resource)).collect();
            watches.push(self.server.store.watch_from_now(PEERS, Filter::default()).1);
            if self.restore().await {
                retry.reset();
                select_all(watches.iter_mut().map(|watch| Box::pin(watch.next()))).await;
            } else {
                retry.wait().await;
            }
        }
    }

    fn watch(&self, resource: &str) -> Option<Watch> {
        let fields = format!("metadata.name={NAME}").parse().ok()?;
        Some(self.server.store.watch_from_now(resource, Filter { fields, ..Filter::namespace(NAMESPACE) }).1)
    }

    async fn restore_one(&self, kept: &Kept) -> Result<()> {
        self.server.ensure(&Key::new(kept.resource, NAMESPACE, NAME), &kept.whole, &kept.essentials).await
    }
}
