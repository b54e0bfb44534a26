//! Spreads endpoints over slices. Every node hears of each write to a slice, so the aim is few writes rather than
//! full slices: an endpoint stays in the slice that it is in.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::{Index, Informer};
use coracle_component::queue::Queue;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::backend::Port;
use super::{Labels, stored};
use crate::kind::Target;
use crate::plan::{Action, Plan, Request};

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

/// What all the endpoints of a slice have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub address_type: String,
    pub ports: Vec<Port>,
}

/// A shape with no endpoints still gets a slice.
pub type Wanted = BTreeMap<Shape, Vec<Endpoint>>;

/// How one Service's slices are to look.
pub struct Packing {
    pub service: Key,
    pub manager: &'static str,
    pub owner: OwnerReference,
    pub labels: Labels,
    /// With none, each slice keeps its own.
    pub annotations: Option<Labels>,
    pub capacity: usize,
    /// An owner that is being deleted would wait for new slices, or leave them behind.
    pub may_create: bool,
}

/// A slice as it will be.
struct Draft<'a> {
    old: Option<&'a EndpointSlice>,
    endpoints: Vec<&'a Endpoint>,
    /// Whether it must be written in any case, so that adding to it costs nothing.
    is_changed: bool,
}

/// The slices of one manager, by their Service.
pub struct Managed {
    by_service: Index<EndpointSlice>,
    manager: &'static str,
}

impl Managed {
    /// Queues a Service when one of these slices changes, whoever changed it.
    pub fn new(queue: &Queue<Key>, slices: &Informer<EndpointSlice>, manager: &'static str) -> Self {
        let queue = queue.clone();
        slices.on_change(move |change| {
            let ours =
                change.before().into_iter().chain(change.after()).filter(|it| it.label(MANAGED_BY) == Some(manager));
            ours.filter_map(|slice| service_of(slice)).for_each(|key| queue.add(key));
        });
        let by_service = slices.index("service", |slice| Vec::from_iter(service_of(slice).map(|key| key.to_string())));
        Self { by_service, manager }
    }

    pub fn of(&self, service: &Key) -> Vec<Arc<EndpointSlice>> {
        let mut slices = self.by_service.get(&service.to_string());
        slices.retain(|slice| slice.label(MANAGED_BY) == Some(self.manager));
        slices
    }
}

fn service_of(slice: &EndpointSlice) -> Option<Key> {
    Some(Key::new(slice.namespace(), slice.label(SERVICE_NAME)?))
}

impl Shape {
    fn slice_ports(&self) -> Option<Vec<EndpointPort>> {
        stored(self.ports.iter().map(|port| EndpointPort {
            name: Some(port.name.clone().unwrap_or_default()),
            port: Some(port.number),
            protocol: port.protocol.clone(),
            app_protocol: port.app_protocol.clone(),
        }))
    }
}

/// What makes two endpoints the same one, whatever their conditions.
fn identity(endpoint: &Endpoint) -> (&[String], Option<&str>) {
    (&endpoint.addresses, endpoint.target_ref.as_ref().and_then(|target| target.uid.as_deref()))
}

pub fn delete(slice: &EndpointSlice, why: &str) -> Action {
    Request::delete(Target::of(slice)).because(why)
}

impl Packing {
    /// Makes the `existing` slices hold exactly the `wanted` endpoints.
    pub fn plan(&self, wanted: &Wanted, existing: &[Arc<EndpointSlice>]) -> Plan {
        let live = existing.iter().map(|slice| &**slice).filter(|slice| !slice.is_terminating());
        // The others are those of an earlier owner of this name, and the garbage collector is about to take them.
        let (mut spare, others): (Vec<_>, Vec<_>) =
            live.partition(|slice| slice.owners().iter().any(|owner| owner.uid == self.owner.uid));

        let mut drafts = Vec::new();
        for (shape, endpoints) in wanted {
            let ports = shape.slice_ports();
            let alike = spare.extract_if(.., |slice| slice.address_type == shape.address_type && slice.ports == ports);
            let (filled, emptied) = self.fill(alike.collect(), endpoints);
            drafts.extend(filled.into_iter().map(|draft| (shape, draft)));
            spare.extend(emptied);
        }

        let mut writes = Vec::new();
        for (shape, draft) in drafts {
            // Rewriting a slice that is no longer needed is one write instead of two.
            let old = draft.old.or_else(|| spare.extract_if(.., |it| it.address_type == shape.address_type).next());
            writes.extend(self.write(shape, &draft.endpoints, old));
        }
        // Last, so that an endpoint which moves is never in neither slice.
        let deletes = spare.into_iter().chain(others).map(|slice| delete(slice, "its Service does not need it"));
        Plan::default().then(writes).then(deletes)
    }

    /// Deals the endpoints of one shape to the slices that have it, and to new ones. Also returns those left empty.
    fn fill<'a>(
        &self,
        slices: Vec<&'a EndpointSlice>,
        endpoints: &'a [Endpoint],
    ) -> (Vec<Draft<'a>>, Vec<&'a EndpointSlice>) {
        // Reversed, so that of two with one identity the first counts.
        let mut unplaced: BTreeMap<_, _> = endpoints.iter().rev().map(|it| (identity(it), it)).collect();
        let (mut drafts, mut emptied) = (Vec::new(), Vec::new());
        for slice in slices {
            let listed = slice.endpoints.as_deref().unwrap_or_default();
            let kept: Vec<_> =
                listed.iter().filter_map(|it| unplaced.remove(&identity(it))).take(self.capacity).collect();
            if kept.is_empty() {
                emptied.push(slice);
            } else {
                let is_changed = !kept.iter().copied().eq(listed) || self.stamp(&slice.metadata) != slice.metadata;
                drafts.push(Draft { old: Some(slice), endpoints: kept, is_changed });
            }
        }

        let mut unplaced = unplaced.into_values();
        drafts.sort_by_key(|draft| Reverse(draft.endpoints.len()));
        for draft in drafts.iter_mut().filter(|draft| draft.is_changed) {
            draft.endpoints.extend(unplaced.by_ref().take(self.capacity - draft.endpoints.len()));
        }
        for batch in Vec::from_iter(unplaced).chunks(self.capacity) {
            // Into one slice that has room for it all: a new slice is cheaper than writes to several.
            match drafts.iter_mut().find(|draft| draft.endpoints.len() + batch.len() <= self.capacity) {
                Some(draft) => draft.endpoints.extend(batch),
                None => drafts.push(Draft { old: None, endpoints: batch.to_vec(), is_changed: true }),
            }
        }
        if drafts.is_empty() {
            drafts.push(Draft { old: emptied.pop(), endpoints: Vec::new(), is_changed: true });
        }
        (drafts, emptied)
    }

    fn write(&self, shape: &Shape, endpoints: &[&Endpoint], old: Option<&EndpointSlice>) -> Option<Action> {
        let fresh = || ObjectMeta {
            namespace: Some(self.service.namespace.clone()),
            generate_name: Some(format!("{}-", self.service.name)),
            owner_references: Some(vec![self.owner.clone()]),
            ..ObjectMeta::default()
        };
        let slice = EndpointSlice {
            metadata: old.map_or_else(|| self.stamp(&fresh()), |old| self.stamp(&old.metadata)),
            address_type: shape.address_type.clone(),
            ports: shape.slice_ports(),
            endpoints: stored(endpoints.iter().copied().cloned()),
        };
        let request = match old {
            Some(old) if *old != slice => Request::replace(&slice),
            None if self.may_create => Request::create(&slice),
            _ => return None,
        };
        Some(request.because(format!("Service {} has other endpoints than its slices list", self.service)))
    }

    fn stamp(&self, metadata: &ObjectMeta) -> ObjectMeta {
        let mut labels = self.labels.clone();
        labels.insert(SERVICE_NAME.to_owned(), self.service.name.clone());
        labels.insert(MANAGED_BY.to_owned(), self.manager.to_owned());
        let annotations = self.annotations.as_ref().or(metadata.annotations.as_ref());
        let annotations = annotations.filter(|annotations| !annotations.is_empty()).cloned();
        ObjectMeta { labels: Some(labels), annotations, ..metadata.clone() }
    }
}
