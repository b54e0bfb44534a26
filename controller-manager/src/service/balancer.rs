//! There is no cloud to ask for a load balancer, so a LoadBalancer Service is published at the nodes' own addresses.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::{Key, NodeExt, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LoadBalancerIngress, Node, Service};

use super::{ServiceExt, stored};
use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Target;
use crate::plan::{Event, Plan, Refusal, Request};

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

pub struct LoadBalancers {
    services: Informer<Service>,
    nodes: Informer<Node>,
}

impl Controller for LoadBalancers {
    type Key = Key;
    const EVENT_SOURCE: &str = "service-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (services, nodes) = (context.caches.informer::<Service>(), context.caches.informer::<Node>());
        queue_changes(queue, &services);
        let (queue, ours) =
            (queue.clone(), services.index("balanced", |it| Vec::from_iter(is_ours(it).then(String::new))));
        nodes.on_change(move |change| {
            if change.before().and_then(|node| entrance(node)) != change.after().and_then(|node| entrance(node)) {
                ours.get("").iter().for_each(|service| queue.add(service.key()));
            }
        });
        Self { services, nodes }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        let service = self.services.get(key).filter(|service| is_ours(service))?;
        Some(plan(&service, &self.nodes.list()))
    }
}

/// One with a class is another controller's. The server clears the status of one that changes its type.
pub fn is_ours(service: &Service) -> bool {
    service.read(|spec| &spec.type_) == "LoadBalancer" && service.read(|spec| &spec.load_balancer_class).is_empty()
}

fn entrance(node: &Node) -> Option<IpAddr> {
    node.internal_ip().filter(|_| node.is_ready() && node.label(EXCLUDED).is_none())?.parse().ok()
}

pub fn plan(service: &Service, nodes: &[Arc<Node>]) -> Plan {
    let addresses: BTreeSet<_> = nodes.iter().filter_map(|node| entrance(node)).collect();
    let ingress = stored(addresses.iter().map(|ip| LoadBalancerIngress {
        ip: Some(ip.to_string()),
        ip_mode: Some("VIP".to_owned()),
        ..LoadBalancerIngress::default()
    }));
    let mut updated = service.clone();
    let published = &mut updated.status.get_or_insert_default().load_balancer.get_or_insert_default().ingress;
    if *published == ingress {
        return Plan::default();
    }
    *published = ingress;
    let mut write = Request::replace_part(&updated, "status").because("it is published at every Ready node");
    if !addresses.is_empty() {
        write = write.on_success(Event::normal(Target::of(service), "EnsuredLoadBalancer", "Ensured load balancer"));
    }
    Plan { status: Some(write), ..Plan::default() }
}
