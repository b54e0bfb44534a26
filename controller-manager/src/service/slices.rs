//! The EndpointSlice controller lists the pods that a Service selects, ready or not, each with its conditions.

use std::sync::Arc;

use coracle_api::{Key, ObjectExt, PodExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointHints, EndpointSlice, ForNode, ForZone};

use super::ServiceExt;
use super::backend::{Backend, backends};
use super::packing::{Managed, Packing, Shape, Wanted};
use super::selection::Selection;
use crate::executor::{Context, Controller};
use crate::kind::Target;
use crate::ownership::controller_reference;
use crate::plan::{Event, Plan, Refusal};
use crate::pod_control;

pub const MANAGER: &str = "endpointslice-controller.k8s.io";
const CAPACITY: usize = 100;
const ZONE: &str = "topology.kubernetes.io/zone";

pub struct EndpointSlices {
    services: Informer<Service>,
    selection: Selection,
    slices: Managed,
    nodes: Informer<Node>,
}

impl Controller for EndpointSlices {
    type Key = Key;
    const EVENT_SOURCE: &str = "endpoint-slice-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (services, pods) = (context.caches.informer(), context.caches.informer());
        let (selection, nodes) = (Selection::new(queue, &services, &pods), context.caches.informer::<Node>());
        let (own, by_node) = (selection.clone(), pod_control::by_node(&pods));
        nodes.on_change(move |change| {
            if change.before().map(|node| node.label(ZONE)) != change.after().map(|node| node.label(ZONE)) {
                by_node.get(change.object().name()).iter().for_each(|pod| own.queue_services_of(pod));
            }
        });
        Self { services, selection, slices: Managed::new(queue, &context.caches.informer(), MANAGER), nodes }
    }

    /// The slices of a deleted Service are the garbage collector's.
    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        let service = self.services.get(key)?;
        let node = |name: &str| self.nodes.get(&Key::cluster(name));
        Some(plan(&service, &self.selection.pods_of(&service), node, &self.slices.of(key)))
    }
}

pub fn plan(
    service: &Service,
    pods: &[Arc<Pod>],
    node: impl Fn(&str) -> Option<Arc<Node>>,
    slices: &[Arc<EndpointSlice>],
) -> Plan {
    if service.selector().is_none() {
        return Plan::default();
    }
    let (mut wanted, mut stranded) = (Wanted::new(), None);
    for family in service.families() {
        let (shape, before) = (|ports| Shape { address_type: family.to_owned(), ports }, wanted.len());
        for backend in backends(service, pods, family) {
            let node = backend.pod.node_name().and_then(&node);
            // The pod may look ready only because nobody is left to say otherwise.
            if node.is_none() && !service.publishes_unready() {
                stranded = Some(backend.pod);
                continue;
            }
            let endpoint = endpoint(service, &backend, node.as_ref().and_then(|node| node.label(ZONE)));
            wanted.entry(shape(backend.ports)).or_default().push(endpoint);
        }
        // An empty slice tells a reader that there are no endpoints, rather than none yet.
        if wanted.len() == before {
            wanted.insert(shape(Vec::new()), Vec::new());
        }
    }

    let packing = Packing {
        service: service.key(),
        manager: MANAGER,
        owner: controller_reference(service),
        labels: service.inherited_labels(),
        annotations: None,
        capacity: CAPACITY,
        may_create: !service.is_terminating(),
    };
    let mut plan = packing.plan(&wanted, slices);
    let failure = |detail: String| {
        let message = format!("Error updating Endpoint Slices for Service {}{detail}", service.key());
        Event::warning(Target::of(service), "FailedToUpdateEndpointSlices", message)
    };
    plan.stages.iter_mut().flatten().for_each(|action| action.on_failure = Some(failure(String::new())));
    plan.events.extend(stranded.map(|pod| {
        let node = pod.node_name().unwrap_or_default();
        failure(format!(": skipping Pod {} for Service {}: Node {node} Not Found", pod.name(), service.key()))
    }));
    plan
}

fn endpoint(service: &Service, backend: &Backend, zone: Option<&str>) -> Endpoint {
    let pod = backend.pod;
    Endpoint {
        addresses: vec![backend.ip.to_string()],
        conditions: Some(EndpointConditions {
            ready: Some(backend.is_ready),
            // It goes on following the probe while the pod stops, so that a proxy with nothing better can use it.
            serving: Some(pod.is_ready()),
            terminating: Some(pod.is_terminating()),
        }),
        hints: hints(service, pod.node_name(), zone).filter(|_| backend.is_ready),
        hostname: backend.hostname.clone(),
        node_name: pod.node_name().map(str::to_owned),
        target_ref: Some(backend.reference()),
        zone: zone.map(str::to_owned),
        deprecated_topology: None,
    }
}

/// Which clients should prefer an endpoint in this place.
fn hints(service: &Service, node: Option<&str>, zone: Option<&str>) -> Option<EndpointHints> {
    let node = match service.read(|spec| &spec.traffic_distribution) {
        "PreferSameNode" => node,
        "PreferSameZone" | "PreferClose" => None,
        _ => return None,
    };
    let hints = EndpointHints {
        for_nodes: node.map(|name| vec![ForNode { name: name.to_owned() }]),
        for_zones: zone.filter(|name| !name.is_empty()).map(|name| vec![ForZone { name: name.to_owned() }]),
    };
    (hints != EndpointHints::default()).then_some(hints)
}
