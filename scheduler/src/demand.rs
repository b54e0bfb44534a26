//! What a pod takes up on a node, worked out once so that comparing it with each node is cheap.

use std::collections::BTreeMap;

use coracle_api::resources::{self, CPU, MEMORY, PODS, Resources};
use coracle_api::{Key, PodExt, storage};
use k8s_openapi::api::core::v1::{ContainerPort, Pod};

/// When scoring, a pod that requests nothing counts for this much, or such pods would pile up on one node.
const ASSUMED_CPU: i128 = 100;
const ASSUMED_MEMORY: i128 = 200 << 20;

/// CPU in thousandths and everything else in whole units. Sums of 64-bit amounts cannot overflow these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    pub pods: i128,
    pub cpu: i128,
    pub memory: i128,
    pub others: BTreeMap<String, i128>,
}

impl Amounts {
    pub fn new(resources: &Resources) -> Self {
        let others = resources.iter().filter(|(name, _)| ![PODS, CPU, MEMORY].contains(name));
        Self {
            pods: resources.get(PODS).value().into(),
            cpu: resources.get(CPU).milli().into(),
            memory: resources.get(MEMORY).value().into(),
            others: others.map(|(name, amount)| (name.to_owned(), amount.value().into())).collect(),
        }
    }

    pub fn other(&self, name: &str) -> i128 {
        self.others.get(name).copied().unwrap_or(0)
    }

    /// Adds `other` this many `times`, which is -1 to take it away.
    pub fn add(&mut self, other: &Self, times: i128) {
        self.pods += times * other.pods;
        self.cpu += times * other.cpu;
        self.memory += times * other.memory;
        for (name, amount) in &other.others {
            *self.others.entry(name.clone()).or_default() += times * amount;
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    number: i32,
    protocol: String,
    /// `None` is every address.
    address: Option<String>,
}

impl HostPort {
    fn new(port: &ContainerPort) -> Option<Self> {
        Some(Self {
            number: port.host_port.filter(|number| *number > 0)?,
            protocol: port.protocol.clone().unwrap_or_else(|| "TCP".to_owned()),
            address: port.host_ip.clone().filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
        })
    }

    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    pub requests: Amounts,
    /// `requests`, with the assumed amounts in place of those it lacks.
    pub weight: Amounts,
    pub host_ports: Vec<HostPort>,
    pub claims: Vec<Key>,
}

impl Demand {
    pub fn of(pod: &Pod) -> Self {
        let requests = Amounts { pods: 1, ..Amounts::new(&resources::reserved_for(pod)) };
        let or = |amount: i128, assumed: i128| if amount == 0 { assumed } else { amount };
        let (cpu, memory) = (or(requests.cpu, ASSUMED_CPU), or(requests.memory, ASSUMED_MEMORY));
        let sidecars = pod.init_containers().iter().filter(|container| resources::is_sidecar(container));
        let ports = pod.containers().iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
        Self {
            requests,
            weight: Amounts { cpu, memory, ..Amounts::default() },
            host_ports: ports.filter_map(HostPort::new).collect(),
            claims: storage::claims_of(pod).map(|(key, _)| key).collect(),
        }
    }
}

/// The sum of the demands on one node.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub requests: Amounts,
    pub weight: Amounts,
    pub host_ports: Vec<HostPort>,
}

impl Load {
    /// Adds `demand` or, with `times` -1, takes it away.
    pub fn count(&mut self, demand: &Demand, times: i64) {
        self.requests.add(&demand.requests, times.into());
        self.weight.add(&demand.weight, times.into());
        for port in &demand.host_ports {
            if times > 0 {
                self.host_ports.push(port.clone());
            } else if let Some(position) = self.host_ports.iter().position(|held| held == port) {
                self.host_ports.swap_remove(position);
            }
        }
    }
}
