//! What only a running cluster can tell: what pods use, and how much room the nodes have for more.

use std::collections::HashMap;

use coracle_api::affinity::NodeAffinity;
use coracle_api::quantity::Quantity;
use coracle_api::resources::{self, PODS, Resources};
use coracle_api::usage::PodMetrics;
use coracle_api::{Key, NodeExt, ObjectExt, PodExt, taint};
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::label_index::LabelIndex;
use super::workload::Workload;

/// Of a node's pod range, these are the network's, the gateway's and the broadcast address.
const RESERVED_ADDRESSES: usize = 3;

/// The default stands for no cluster, and leaves the live rules silent.
#[derive(Default)]
pub struct Cluster {
    /// Those that have not finished.
    pods: Vec<Pod>,
    index: LabelIndex,
    by_name: HashMap<Key, usize>,
    usage: HashMap<Key, PodMetrics>,
    /// Each with what is on it. None if they are not known.
    nodes: Option<Vec<(Node, Load)>>,
}

#[derive(Clone, Default)]
struct Load {
    requests: Resources,
    addresses: usize,
}

/// How many pods of a workload one node could hold, if only other workloads' pods were on it.
pub struct Room<'a> {
    pub node: &'a Node,
    /// Whether it fits the pod's node selector and affinity.
    pub is_selected: bool,
    /// Whether the pod tolerates its taints, and it is not cordoned.
    pub is_tolerated: bool,
    /// Zero unless both hold.
    pub pods: usize,
    /// What there is least of.
    pub scarcest: String,
    /// None if the node has no IPv4 range of its own.
    pub addresses: Option<usize>,
}

impl Load {
    fn of(pod: &Pod) -> Self {
        let mut requests = resources::reserved_for(pod);
        requests.add(&Resources::from_iter([(PODS.to_owned(), Quantity::from_value(1))]));
        Self { requests, addresses: pod.spec.iter().filter(|spec| spec.host_network != Some(true)).count() }
    }

    fn by_node<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> HashMap<&'a str, Self> {
        let mut loads: HashMap<_, Self> = HashMap::new();
        for (node, own) in pods.into_iter().filter_map(|pod| Some((pod.node_name()?, Self::of(pod)))) {
            let load = loads.entry(node).or_default();
            load.requests.add(&own.requests);
            load.addresses += own.addresses;
        }
        loads
    }
}

impl Cluster {
    /// With `nodes`, `pods` must be those of every namespace.
    pub fn new(mut pods: Vec<Pod>, usage: Vec<PodMetrics>, nodes: Option<Vec<Node>>) -> Self {
        pods.retain(|pod| !pod.is_finished());
        let mut index = LabelIndex::default();
        pods.iter().enumerate().for_each(|(position, pod)| index.insert(position, pod.namespace(), pod.labels()));
        let mut loads = Load::by_node(&pods);
        let mut loaded = |node: Node| {
            let load = loads.remove(node.name()).unwrap_or_default();
            (node, load)
        };
        Self {
            nodes: nodes.map(|nodes| nodes.into_iter().map(&mut loaded).collect()),
            by_name: pods.iter().enumerate().map(|(position, pod)| (pod.key(), position)).collect(),
            usage: usage.into_iter().map(|metrics| (metrics.key(), metrics)).collect(),
            index,
            pods,
        }
    }

    pub fn pods_of(&self, workload: &Workload) -> Vec<&Pod> {
        let (namespace, name) = (&workload.manifest.namespace, &workload.manifest.name);
        let named = self.by_name.get(&Key::new(namespace, name)).filter(|_| workload.is_pod()).copied();
        let selected = workload.selector.iter().flat_map(|selector| self.index.matching(namespace, selector));
        selected.chain(named).map(|position| &self.pods[position]).collect()
    }

    pub fn usage(&self, pod: &Pod) -> Option<&PodMetrics> {
        self.usage.get(&pod.key())
    }

    /// None if the nodes are not known.
    pub fn room_for(&self, workload: &Workload) -> Option<Vec<Room<'_>>> {
        let nodes = self.nodes.as_ref()?;
        let (own, wanted) = (Load::by_node(self.pods_of(workload)), Load::of(&workload.pod).requests);
        let (affinity, tolerations) = (NodeAffinity::of(&workload.pod), workload.pod.tolerations());
        let cordon = taint::new(taint::UNSCHEDULABLE, taint::NO_SCHEDULE);
        let rooms = nodes.iter().map(|(node, load)| {
            let own = own.get(node.name()).cloned().unwrap_or_default();
            let mut free = node.allocatable();
            free.subtract(&load.requests);
            free.add(&own.requests);
            let fits = wanted.iter().filter_map(|(name, each)| Some((times(each, free.get(name))?, name)));
            let (pods, scarcest) = fits.min().unwrap_or((0, PODS));

            let taints = node.taints().iter().chain(node.is_unschedulable().then_some(&cordon));
            let mut binding = taints.filter(|taint| taint.effect != taint::PREFER_NO_SCHEDULE);
            let (is_selected, is_tolerated) =
                (affinity.admits(node), binding.all(|it| taint::is_tolerated(it, tolerations)));
            let range = node.pod_cidr().and_then(|range| range.parse::<Ipv4Net>().ok());
            let taken = RESERVED_ADDRESSES + load.addresses - own.addresses;
            Room {
                node,
                is_selected,
                is_tolerated,
                pods: if is_selected && is_tolerated { pods } else { 0 },
                scarcest: scarcest.to_owned(),
                addresses: range.map(|range| (range.hostmask().to_bits() as usize + 1).saturating_sub(taken)),
            }
        });
        Some(rooms.collect())
    }
}

/// How many times `each` goes into `free`, up to the most replicas that there can be. None if it is nothing.
pub fn times(each: Quantity, free: Quantity) -> Option<usize> {
    let count = free.milli().checked_div(each.milli())?;
    usize::try_from(count.clamp(0, i32::MAX.into())).ok()
}
