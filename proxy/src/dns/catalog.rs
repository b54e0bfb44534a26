//! What DNS knows of the cluster, filed so that a query reads only what it will answer with.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Change;
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Debug, Default, PartialEq)]
pub struct Catalog {
    /// The revision of the latest change.
    pub revision: u64,
    namespaces: HashSet<String>,
    services: HashMap<Key, Arc<Service>>,
    services_by_address: BTreeSet<(IpAddr, Key)>,
    /// As they were filed. A deleted slice may be reported with contents that it never had here.
    slices: HashMap<Key, Arc<EndpointSlice>>,
    /// The ready endpoints of each Service, with the slice that gives their ports.
    hosts: HashMap<Key, BTreeMap<Host, Arc<EndpointSlice>>>,
    hosts_by_address: BTreeSet<(IpAddr, Key, Host)>,
}

/// One address of a ready endpoint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    /// Its name under the Service's: its `hostname`, or else its address with dashes.
    pub label: String,
    pub address: IpAddr,
    /// An endpoint that moves is in two slices for a while, and must outlast the one that it leaves.
    slice: String,
}

impl Host {
    /// Sorts before every host with this label.
    fn before(label: &str) -> Self {
        Self { label: label.to_owned(), address: IpAddr::from([0; 4]), slice: String::new() }
    }
}

impl Catalog {
    pub fn observe_namespace(&mut self, change: &Change<Namespace>) {
        let namespace = change.object();
        match change.after() {
            Some(_) => self.namespaces.insert(namespace.name().to_owned()),
            None => self.namespaces.remove(namespace.name()),
        };
        self.revision = self.revision.max(namespace.revision());
    }

    pub fn observe_service(&mut self, change: &Change<Service>) {
        let key = change.object().key();
        for address in self.services.remove(&key).iter().flat_map(|old| cluster_ips(old)) {
            self.services_by_address.remove(&(address, key.clone()));
        }
        if let Some(new) = change.after() {
            self.services_by_address.extend(cluster_ips(new).into_iter().map(|address| (address, key.clone())));
            self.services.insert(key, new.clone());
        }
        self.revision = self.revision.max(change.object().revision());
    }

    pub fn observe_slice(&mut self, change: &Change<EndpointSlice>) {
        let key = change.object().key();
        if let Some(old) = self.slices.remove(&key) {
            self.unfile(&old);
        }
        if let Some(new) = change.after() {
            self.file(new);
            self.slices.insert(key, new.clone());
        }
        self.revision = self.revision.max(change.object().revision());
    }

    fn file(&mut self, slice: &Arc<EndpointSlice>) {
        let Some(service) = service_of(slice) else { return };
        for host in ready_hosts(slice) {
            self.hosts_by_address.insert((host.address, service.clone(), host.clone()));
            self.hosts.entry(service.clone()).or_default().insert(host, slice.clone());
        }
    }

    fn unfile(&mut self, slice: &EndpointSlice) {
        let Some(service) = service_of(slice) else { return };
        let Some(hosts) = self.hosts.get_mut(&service) else { return };
        for host in ready_hosts(slice) {
            hosts.remove(&host);
            self.hosts_by_address.remove(&(host.address, service.clone(), host));
        }
        if hosts.is_empty() {
            self.hosts.remove(&service);
        }
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.contains(name)
    }

    pub fn service(&self, key: &Key) -> Option<&Service> {
        self.services.get(key).map(Arc::as_ref)
    }

    /// A Service's ready endpoints: those with this label, or all.
    pub fn hosts(&self, service: &Key, label: Option<&str>) -> Vec<(&Host, &EndpointSlice)> {
        let first = Host::before(label.unwrap_or_default());
        let from_first = self.hosts.get(service).into_iter().flat_map(|hosts| hosts.range(&first..));
        let wanted = from_first.take_while(|(host, _)| label.is_none_or(|label| host.label == label));
        wanted.map(|(host, slice)| (host, slice.as_ref())).collect()
    }

    pub fn service_at(&self, address: IpAddr) -> Option<&Key> {
        let (found, service) = self.services_by_address.range((address, Key::new("", ""))..).next()?;
        (*found == address).then_some(service)
    }

    pub fn hosts_at(&self, address: IpAddr) -> impl Iterator<Item = (&Key, &Host)> {
        let from_first = self.hosts_by_address.range((address, Key::new("", ""), Host::before(""))..);
        from_first.take_while(move |(found, ..)| *found == address).map(|(_, service, host)| (service, host))
    }
}

/// A headless Service has none.
pub fn cluster_ips(service: &Service) -> Vec<IpAddr> {
    let Some(spec) = &service.spec else { return Vec::new() };
    let all = spec.cluster_ips.as_deref().unwrap_or(spec.cluster_ip.as_slice());
    all.iter().filter_map(|address| address.parse().ok()).collect()
}

fn service_of(slice: &EndpointSlice) -> Option<Key> {
    slice.label(SERVICE_LABEL).map(|name| Key::new(slice.namespace(), name))
}

/// `publishNotReadyAddresses` needs no case here: the controller marks all such endpoints ready.
fn ready_hosts(slice: &EndpointSlice) -> impl Iterator<Item = Host> {
    let endpoints = slice.endpoints.iter().flatten();
    let ready = endpoints.filter(|endpoint| endpoint.conditions.as_ref().and_then(|it| it.ready) != Some(false));
    ready.flat_map(move |endpoint| {
        endpoint.addresses.iter().filter_map(move |text| {
            let hostname = endpoint.hostname.clone().filter(|name| !name.is_empty());
            let label = hostname.unwrap_or_else(|| text.replace(['.', ':'], "-"));
            Some(Host { label, address: text.parse().ok()?, slice: slice.name().to_owned() })
        })
    })
}
