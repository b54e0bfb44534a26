//! Feeds the table changes from the API, and the kernel changes from the table.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use coracle_api::{Key, ObjectExt};
use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Filter, Object};
use coracle_component::health::Check;
use coracle_component::informer::{Index, Informer, Informers};
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};
use tracing::{debug, error, info, warn};

use crate::conntrack::{self, Destinations};
use crate::rule::Rules;
use crate::table::{Owner, Table};
use crate::{Options, Site, host_port, nft, service};

const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

struct Driver<'a> {
    site: &'a Site,
    services: Informer<Service>,
    slices: Index<EndpointSlice>,
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    table: Table,
    /// Passes while the kernel has what it was last told.
    applied: Check,
    udp_changes: UnboundedSender<Destinations>,
}

pub async fn run(options: &Options, client: &Client, informers: &Informers, caches: Check, applied: Check) {
    let site = &options.site;
    let (services, slices) = (informers.get::<Service>(), informers.get::<EndpointSlice>());
    let pods = Informer::<Pod>::start(client, Filter::fields(format!("spec.nodeName={}", site.node)));
    let (sender, changed) = unbounded_channel();
    follow(&services, &sender, |service| Some(Owner::Service(service.key())));
    follow(&slices, &sender, |slice| service_of(slice).map(Owner::Service));
    follow(&pods, &sender, |pod| Some(Owner::Pod(pod.key())));
    let nodes = informers.get::<Node>();
    follow_zone(&nodes, site.node.clone(), services.clone(), sender);
    // Until all is known, the rules of the last run are better than any that this one could write.
    tokio::join!(services.synced(), slices.synced(), pods.synced(), nodes.synced());

    let links = vec![services.link(), slices.link(), pods.link(), nodes.link()];
    let slices = slices.index("proxied-service", |slice| service_of(slice).iter().map(Key::to_string).collect());
    let (udp_changes, udp_changed) = unbounded_channel();
    let driver = Driver { site, services, slices, pods, nodes, table: Table::default(), applied, udp_changes };
    tokio::join!(caches.follow(links), conntrack::run(udp_changed), driver.run(changed, options.propagation_delay));
}

fn follow<K: Object>(informer: &Informer<K>, changed: &UnboundedSender<Owner>, owner_of: fn(&K) -> Option<Owner>) {
    let changed = changed.clone();
    informer.on_change(move |change| {
        for owner in change.before().into_iter().chain(change.after()).filter_map(|object| owner_of(object)) {
            // It fails only when the proxy is stopping.
            changed.send(owner).ok();
        }
    });
}

/// Any Service may have endpoints that are meant for one zone.
fn follow_zone(nodes: &Informer<Node>, own: String, services: Informer<Service>, changed: UnboundedSender<Owner>) {
    nodes.on_change(move |change| {
        let [before, after] = [change.before(), change.after()].map(|node| node?.label(ZONE_LABEL));
        if change.object().name() == own && before != after {
            for service in services.list() {
                changed.send(Owner::Service(service.key())).ok();
            }
        }
    });
}

fn service_of(slice: &EndpointSlice) -> Option<Key> {
    Some(Key::new(slice.namespace(), slice.label(SERVICE_NAME_LABEL)?))
}

impl Driver<'_> {
    async fn run(mut self, mut changed: UnboundedReceiver<Owner>, delay: Duration) {
        for owner in waiting(&mut changed) {
            self.set(&owner, self.rules(&owner));
        }
        self.replace().await;

        // Each Service's rules as they were worked out at the time, so that the past is replayed in order.
        let mut delayed = VecDeque::<(Instant, Owner, Rules)>::new();
        loop {
            let due = delayed.front().map(|(due, ..)| *due);
            let first = tokio::select! {
                owner = changed.recv() => owner,
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => None,
            };
            let (mut owners, now) = (waiting(&mut changed), Instant::now());
            owners.extend(first);
            for owner in owners {
                let rules = self.rules(&owner);
                match owner {
                    Owner::Service(_) => delayed.push_back((now + delay, owner, rules)),
                    Owner::Pod(_) => self.set(&owner, rules),
                }
            }
            while let Some((_, owner, rules)) = delayed.pop_front_if(|(due, ..)| *due <= now) {
                self.set(&owner, rules);
            }
            self.update().await;
        }
    }

    fn rules(&self, owner: &Owner) -> Rules {
        let rules = match owner {
            Owner::Service(key) => {
                let slices = self.slices.get(&key.to_string());
                let node = self.nodes.get(&Key::cluster(&self.site.node));
                let zone = node.as_ref().and_then(|node| node.label(ZONE_LABEL));
                self.services.get(key).map(|service| service::rules(&service, &slices, self.site, zone))
            }
            Owner::Pod(key) => self.pods.get(key).map(|pod| host_port::rules(&pod, self.site)),
        };
        rules.unwrap_or_default()
    }

    fn set(&mut self, owner: &Owner, rules: Rules) {
        let (Owner::Service(key) | Owner::Pod(key)) = owner;
        for frontend in self.table.set(owner, rules) {
            warn!("{key} asks for {frontend}, and so does another Service or pod; only one gets its traffic");
        }
    }

    async fn update(&mut self) {
        let update = self.table.changes();
        if update.script.is_empty() {
            return;
        }
        debug!("updating the rules:\n{}", update.script);
        if let Err(error) = nft::apply(&update.script).await {
            warn!("writing all rules again, since they are not as they were left: {error:#}");
            self.replace().await;
        }
        self.udp_changes.send(update.udp).ok();
    }

    async fn replace(&mut self) {
        let update = self.table.everything(self.site);
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
        while let Err(error) = nft::replace(&update.script).await {
            self.applied.set(false);
            error!("cannot write the rules: {error:#}");
            backoff.wait().await;
        }
        info!("wrote all rules");
        self.applied.set(true);
        self.udp_changes.send(update.udp).ok();
    }
}

fn waiting(changed: &mut UnboundedReceiver<Owner>) -> BTreeSet<Owner> {
    std::iter::from_fn(|| changed.try_recv().ok()).collect()
}
