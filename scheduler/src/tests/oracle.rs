//! A small model of a cluster, and the hard rules stated over it by brute force. It shares no code with the scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use proptest::option::weighted;
use proptest::prelude::*;
use serde_json::{Value, json};

pub const NODES: u8 = 5;
pub const APPS: u8 = 3;

#[derive(Clone, Debug)]
pub struct Machine {
    zone: Option<u8>,
    cpu: u32,
    is_tainted: bool,
}

#[derive(Clone, Copy, Debug)]
enum Scope {
    Own,
    Named(u8),
    Labelled,
}

#[derive(Clone, Copy, Debug)]
struct Term {
    app: u8,
    /// Picks every app but `app`, which no index can answer.
    is_negated: bool,
    by_zone: bool,
    scope: Scope,
}

#[derive(Clone, Copy, Debug)]
struct Spread {
    term: Term,
    max_skew: usize,
    min_domains: usize,
    honours_affinity: bool,
    honours_taints: bool,
}

#[derive(Clone, Debug)]
pub struct Workload {
    namespace: u8,
    pub app: u8,
    pub priority: i32,
    cpu: u32,
    has_port: bool,
    is_tolerant: bool,
    zone: Option<u8>,
    wants: Option<Term>,
    shuns: Option<Term>,
    spread: Option<Spread>,
    pub node: Option<u8>,
    pub is_terminating: bool,
}

pub fn machines() -> impl Strategy<Value = Machine> {
    (weighted(0.9, 0_u8..3), 2_u32..7, prop::bool::weighted(0.15)).prop_map(|(zone, cpu, is_tainted)| Machine {
        zone,
        cpu,
        is_tainted,
    })
}

fn terms() -> impl Strategy<Value = Term> {
    let scope = prop_oneof![3 => Just(Scope::Own), 1 => (0_u8..2).prop_map(Scope::Named), 1 => Just(Scope::Labelled)];
    let parts = (0..APPS, prop::bool::weighted(0.2), any::<bool>(), scope);
    parts.prop_map(|(app, is_negated, by_zone, scope)| Term { app, is_negated, by_zone, scope })
}

fn spreads() -> impl Strategy<Value = Spread> {
    let parts = (terms(), prop_oneof![3 => Just(1_usize), 1 => Just(2)], 1_usize..5, any::<[bool; 2]>());
    parts.prop_map(|(term, max_skew, min_domains, [honours_affinity, honours_taints])| Spread {
        term: Term { scope: Scope::Own, ..term },
        max_skew,
        min_domains,
        honours_affinity,
        honours_taints,
    })
}

/// Pods that have no node yet.
pub fn workloads() -> impl Strategy<Value = Workload> {
    let identity = (prop::bool::weighted(0.2), 0..APPS, 0..3);
    let demands = (0_u32..4, prop::bool::weighted(0.1), any::<bool>(), weighted(0.15, 0_u8..3));
    let rules = (weighted(0.2, terms()), weighted(0.3, terms()), weighted(0.5, spreads()));
    (identity, demands, rules).prop_map(
        |((namespace, app, priority), (cpu, has_port, is_tolerant, zone), (wants, shuns, spread))| Workload {
            namespace: namespace.into(),
            app,
            priority,
            cpu,
            has_port,
            is_tolerant,
            zone,
            wants,
            shuns,
            spread,
            node: None,
            is_terminating: false,
        },
    )
}

#[derive(Clone, Debug, Default)]
pub struct World {
    pub nodes: BTreeMap<u8, Machine>,
    pub pods: BTreeMap<usize, Workload>,
    pub labelled_namespaces: BTreeSet<u8>,
}

impl World {
    /// Whether the pod `id`, which has no node, could be bound to `node`.
    pub fn fits(&self, id: usize, node: u8) -> bool {
        let (pod, machine) = (&self.pods[&id], &self.nodes[&node]);
        let here = || self.pods.values().filter(|other| other.node == Some(node));
        (pod.is_tolerant || !machine.is_tainted)
            && (pod.zone.is_none() || pod.zone == machine.zone)
            && (pod.cpu == 0 || here().map(|other| other.cpu).sum::<u32>() + pod.cpu <= machine.cpu)
            && here().count() < 6
            && !(pod.has_port && here().any(|other| other.has_port))
            && pod.spread.is_none_or(|spread| self.is_even(pod, spread, node))
            && pod.wants.is_none_or(|term| self.has_company(pod, term, node))
            && self.pods.values().all(|other| {
                let clashes = |term, owner, target| {
                    self.picks(term, owner, target) && self.are_together(term, Some(node), other.node)
                };
                !pod.shuns.is_some_and(|term| clashes(term, pod, other))
                    && !other.shuns.is_some_and(|term| clashes(term, other, pod))
            })
    }

    fn is_even(&self, pod: &Workload, spread: Spread, node: u8) -> bool {
        let Some(domain) = self.domain(spread.term, Some(node)) else { return false };
        let mut counts = BTreeMap::new();
        for (name, machine) in &self.nodes {
            let is_left_out = (spread.honours_affinity && pod.zone.is_some() && pod.zone != machine.zone)
                || (spread.honours_taints && machine.is_tainted && !pod.is_tolerant);
            if let Some(domain) = self.domain(spread.term, Some(*name)).filter(|_| !is_left_out) {
                let here = self.pods.values().filter(|other| other.node == Some(*name) && !other.is_terminating);
                *counts.entry(domain).or_insert(0) += here.filter(|other| self.picks(spread.term, pod, other)).count();
            }
        }
        let least = if counts.len() < spread.min_domains { 0 } else { *counts.values().min().unwrap() };
        counts[&domain] + usize::from(self.picks(spread.term, pod, pod)) <= least + spread.max_skew
    }

    fn has_company(&self, pod: &Workload, term: Term, node: u8) -> bool {
        let wanted = || self.pods.values().filter(|other| self.picks(term, pod, other));
        let is_first = self.picks(term, pod, pod) && wanted().all(|other| self.domain(term, other.node).is_none());
        self.domain(term, Some(node)).is_some()
            && (is_first || wanted().any(|other| self.are_together(term, Some(node), other.node)))
    }

    fn picks(&self, term: Term, owner: &Workload, target: &Workload) -> bool {
        (target.app == term.app) != term.is_negated
            && match term.scope {
                Scope::Own => target.namespace == owner.namespace,
                Scope::Named(namespace) => target.namespace == namespace,
                Scope::Labelled => self.labelled_namespaces.contains(&target.namespace),
            }
    }

    fn domain(&self, term: Term, node: Option<u8>) -> Option<u8> {
        let machine = self.nodes.get(&node?)?;
        if term.by_zone { machine.zone } else { node }
    }

    fn are_together(&self, term: Term, one: Option<u8>, other: Option<u8>) -> bool {
        self.domain(term, one).is_some() && self.domain(term, one) == self.domain(term, other)
    }
}

impl Machine {
    pub fn object(&self, name: u8) -> Arc<Node> {
        let mut labels = json!({"id": name.to_string()});
        self.zone.inspect(|zone| labels["zone"] = zone.to_string().into());
        let node = json!({
            "metadata": {"name": name.to_string(), "labels": labels},
            "spec": {"taints": self.is_tainted.then(|| json!([{"key": "k", "effect": "NoSchedule"}]))},
            "status": {"allocatable": {"cpu": self.cpu.to_string(), "pods": "6"}},
        });
        Arc::new(serde_json::from_value(node).unwrap())
    }
}

impl Term {
    fn json(self) -> Value {
        let operator = if self.is_negated { "NotIn" } else { "In" };
        let selector =
            json!({"matchExpressions": [{"key": "app", "operator": operator, "values": [self.app.to_string()]}]});
        let mut term = json!({"topologyKey": if self.by_zone { "zone" } else { "id" }, "labelSelector": selector});
        match self.scope {
            Scope::Own => {}
            Scope::Named(namespace) => term["namespaces"] = json!([namespace.to_string()]),
            Scope::Labelled => term["namespaceSelector"] = json!({"matchLabels": {"labelled": "true"}}),
        }
        term
    }
}

impl Workload {
    pub fn object(&self, id: usize) -> Arc<Pod> {
        let required = |term: Term| json!({"requiredDuringSchedulingIgnoredDuringExecution": [term.json()]});
        let policy = |honours| if honours { "Honor" } else { "Ignore" };
        let spread = self.spread.map(|spread| {
            let rest = json!({
                "whenUnsatisfiable": "DoNotSchedule",
                "maxSkew": spread.max_skew,
                "minDomains": spread.min_domains,
                "nodeAffinityPolicy": policy(spread.honours_affinity),
                "nodeTaintsPolicy": policy(spread.honours_taints),
            });
            [super::merged(spread.term.json(), rest)]
        });
        let metadata = json!({
            "name": id.to_string(),
            "uid": id.to_string(),
            "namespace": self.namespace.to_string(),
            "labels": {"app": self.app.to_string()},
            "deletionTimestamp": self.is_terminating.then_some("2020-01-01T00:00:00Z"),
        });
        let ports = self.has_port.then(|| json!([{"hostPort": 80}]));
        let spec = json!({
            "containers": [{"resources": {"requests": {"cpu": self.cpu.to_string()}}, "ports": ports}],
            "nodeName": self.node.map(|node| node.to_string()),
            "priority": self.priority,
            "tolerations": self.is_tolerant.then(|| json!([{"operator": "Exists"}])),
            "nodeSelector": self.zone.map(|zone| json!({"zone": zone.to_string()})),
            "affinity": {"podAffinity": self.wants.map(required), "podAntiAffinity": self.shuns.map(required)},
            "topologySpreadConstraints": spread,
        });
        Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
    }
}
