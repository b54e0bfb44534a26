//! Proxies read only slices, so the Endpoints that a user writes for a Service with no selector are copied into some.

use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{EndpointAddress, EndpointPort, Endpoints, Service};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointSlice};

use super::backend::{Port, family_of};
use super::packing::{self, Managed, Packing, Shape, Wanted};
use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Target;
use crate::ownership::controller_reference;
use crate::plan::{Event, Plan, Refusal};

pub const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const SKIP: &str = "endpointslice.kubernetes.io/skip-mirror";
/// Marks Endpoints that serve as a lock.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";
const NOT_COPIED: [&str; 2] =
    ["endpoints.kubernetes.io/last-change-trigger-time", "kubectl.kubernetes.io/last-applied-configuration"];
/// Of a slice, and of what is copied from one subset.
const CAPACITY: usize = 1000;

pub struct Mirroring {
    services: Informer<Service>,
    endpoints: Informer<Endpoints>,
    slices: Managed,
}

impl Controller for Mirroring {
    type Key = Key;
    const EVENT_SOURCE: &str = "endpoint-slice-mirroring-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (services, endpoints) = (context.caches.informer(), context.caches.informer());
        queue_changes(queue, &services);
        queue_changes(queue, &endpoints);
        Self { services, endpoints, slices: Managed::new(queue, &context.caches.informer(), MANAGER) }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan(self.services.get(key).as_deref(), self.endpoints.get(key).as_deref(), &self.slices.of(key)))
    }
}

pub fn plan(service: Option<&Service>, endpoints: Option<&Endpoints>, slices: &[Arc<EndpointSlice>]) -> Plan {
    let is_manual = service.and_then(|service| service.spec.as_ref()).is_some_and(|spec| spec.selector.is_none());
    let is_mirrored = |it: &&Endpoints| is_manual && it.label(SKIP) != Some("true") && it.annotation(LEADER).is_none();
    let Some(endpoints) = endpoints.filter(is_mirrored) else {
        let live = slices.iter().filter(|slice| !slice.is_terminating());
        return Plan::default().then(live.map(|slice| packing::delete(slice, "there is nothing for it to mirror")));
    };

    let (mut wanted, mut skipped) = (Wanted::new(), 0);
    for subset in endpoints.subsets.iter().flatten() {
        let mut ports = Vec::from_iter(subset.ports.iter().flatten().cloned().map(port));
        ports.sort();
        let ready = subset.addresses.iter().flatten().map(|address| (address, true));
        let mut all = ready.chain(subset.not_ready_addresses.iter().flatten().map(|address| (address, false)));
        for (address, is_ready) in all.by_ref().take(CAPACITY) {
            let Ok(ip) = address.ip.parse() else { continue };
            let shape = Shape { address_type: family_of(ip).to_owned(), ports: ports.clone() };
            wanted.entry(shape).or_default().push(endpoint(ip.to_string(), address, is_ready));
        }
        skipped += all.count();
    }

    let mut annotations = endpoints.annotations().clone();
    annotations.retain(|key, _| !NOT_COPIED.contains(&key.as_str()));
    let packing = Packing {
        service: endpoints.key(),
        manager: MANAGER,
        owner: controller_reference(endpoints),
        labels: endpoints.labels().clone(),
        annotations: Some(annotations),
        capacity: CAPACITY,
        may_create: !endpoints.is_terminating(),
    };
    let mut plan = packing.plan(&wanted, slices);
    if skipped > 0 {
        let message = format!(
            "A max of {CAPACITY} addresses can be mirrored to EndpointSlices per Endpoints subset. \
             {skipped} addresses were skipped"
        );
        plan.events.push(Event::warning(Target::of(endpoints), "TooManyAddressesToMirror", message));
    }
    plan
}

fn port(EndpointPort { name, port, protocol, app_protocol }: EndpointPort) -> Port {
    Port { name, number: port, protocol, app_protocol }
}

fn endpoint(ip: String, address: &EndpointAddress, is_ready: bool) -> Endpoint {
    Endpoint {
        addresses: vec![ip],
        conditions: Some(EndpointConditions { ready: Some(is_ready), ..EndpointConditions::default() }),
        hostname: address.hostname.clone(),
        node_name: address.node_name.clone(),
        target_ref: address.target_ref.clone(),
        ..Endpoint::default()
    }
}
