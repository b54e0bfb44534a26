//! The endpoints controller keeps the older form of a Service's slices: one Endpoints object, with no conditions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coracle_api::{Key, ObjectExt, PodExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{EndpointAddress, EndpointPort, EndpointSubset, Endpoints, Pod, Service};
use parking_lot::Mutex;

use super::backend::{Backend, Port, backends};
use super::selection::Selection;
use super::{ServiceExt, stored};
use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Target;
use crate::plan::{Action, Event, Fact, Plan, Refusal, Request};

const MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";
const MANAGER: &str = "endpoint-controller";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
const CAPACITY: usize = 1000;

pub struct LegacyEndpoints {
    services: Informer<Service>,
    selection: Selection,
    endpoints: Informer<Endpoints>,
    /// The UID of each Endpoints whose Service was seen to go. One that a user wrote has nothing else to tell it from
    /// one whose Service has yet to come.
    outlived: Arc<Mutex<HashMap<Key, String>>>,
}

impl Controller for LegacyEndpoints {
    type Key = Key;
    const EVENT_SOURCE: &str = MANAGER;

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (services, endpoints) = (context.caches.informer::<Service>(), context.caches.informer::<Endpoints>());
        let outlived = Arc::<Mutex<HashMap<Key, String>>>::default();
        let (noted, cached) = (outlived.clone(), endpoints.clone());
        services.on_change(move |change| {
            let (key, mut noted) = (change.object().key(), noted.lock());
            match cached.get(&key).filter(|_| change.after().is_none()) {
                Some(endpoints) => noted.insert(key, endpoints.uid().to_owned()),
                None => noted.remove(&key),
            };
        });
        let noted = outlived.clone();
        endpoints.on_change(move |change| {
            if change.after().is_none() {
                noted.lock().remove(&change.object().key());
            }
        });
        queue_changes(queue, &endpoints);
        Self { selection: Selection::new(queue, &services, &context.caches.informer()), services, endpoints, outlived }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        let endpoints = self.endpoints.get(key);
        if let Some(service) = self.services.get(key) {
            return Some(plan(&service, &self.selection.pods_of(&service), endpoints.as_deref()));
        }
        let endpoints = endpoints?;
        Some(plan_without_service(&endpoints, self.outlived.lock().get(key).is_some_and(|uid| uid == endpoints.uid())))
    }
}

/// Endpoints have no owner, so the garbage collector does not do this.
pub fn plan_without_service(endpoints: &Endpoints, has_outlived_one: bool) -> Plan {
    if endpoints.is_terminating() || !(has_outlived_one || endpoints.label(MANAGED_BY) == Some(MANAGER)) {
        return Plan::default();
    }
    Plan::default()
        .then([Action::confirm(Fact::as_cached::<Service>(endpoints.key(), None))])
        .then([Request::delete(Target::of(endpoints)).because("its Service is gone")])
}

pub fn plan(service: &Service, pods: &[Arc<Pod>], old: Option<&Endpoints>) -> Plan {
    if service.selector().is_none() {
        return Plan::default();
    }
    let mut listed = backends(service, pods, service.families().first().unwrap_or(&"IPv4"));
    listed.retain(|backend| service.publishes_unready() || !backend.pod.is_terminating());
    listed.retain(|backend| service.ports().is_empty() || !backend.ports.is_empty());
    let is_truncated = listed.len() > CAPACITY;
    listed.sort_by_key(|backend| (!backend.is_ready, backend.ip));
    listed.truncate(CAPACITY);

    let mut metadata = old.map(|old| old.metadata.clone()).unwrap_or_default();
    (metadata.namespace, metadata.name) = (service.metadata.namespace.clone(), service.metadata.name.clone());
    metadata.labels.insert(service.inherited_labels()).insert(MANAGED_BY.to_owned(), MANAGER.to_owned());
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.remove(OVER_CAPACITY);
    annotations.extend(is_truncated.then(|| (OVER_CAPACITY.to_owned(), "truncated".to_owned())));
    metadata.annotations.take_if(|annotations| annotations.is_empty());
    let new = Endpoints { metadata, subsets: subsets(&listed) };

    let (request, reason, failure) = match old {
        Some(old) if *old == new => return Plan::default(),
        Some(_) => (Request::replace(&new), "FailedToUpdateEndpoint", "Failed to update endpoint"),
        None => (Request::create(&new), "FailedToCreateEndpoint", "Failed to create endpoint for service"),
    };
    let failure = Event::warning(Target::of(&new), reason, format!("{failure} {}", service.key()));
    Plan::default().then([request.because("its Service has other endpoints than it lists").on_failure(failure)])
}

/// Ports that have just the same backends share a subset.
fn subsets(backends: &[Backend]) -> Option<Vec<EndpointSubset>> {
    let mut by_port = BTreeMap::<Option<&Port>, Vec<usize>>::new();
    for (position, backend) in backends.iter().enumerate() {
        let ports = backend.ports.iter().map(Some).chain(backend.ports.is_empty().then_some(None));
        ports.for_each(|port| by_port.entry(port).or_default().push(position));
    }
    let mut by_backends = BTreeMap::<Vec<usize>, Vec<&Port>>::new();
    for (port, positions) in by_port {
        by_backends.entry(positions).or_default().extend(port);
    }
    stored(by_backends.into_iter().map(|(positions, ports)| {
        let members = positions.iter().filter_map(|position| backends.get(*position));
        EndpointSubset {
            addresses: stored(members.clone().filter(|backend| backend.is_ready).map(address)),
            not_ready_addresses: stored(members.filter(|backend| !backend.is_ready).map(address)),
            ports: stored(ports.into_iter().cloned().map(|Port { name, number, protocol, app_protocol }| {
                EndpointPort { name, port: number, protocol, app_protocol }
            })),
        }
    }))
}

fn address(backend: &Backend) -> EndpointAddress {
    EndpointAddress {
        ip: backend.ip.to_string(),
        hostname: backend.hostname.clone(),
        node_name: backend.pod.node_name().map(str::to_owned),
        target_ref: Some(backend.reference()),
    }
}
