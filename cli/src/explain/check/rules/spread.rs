//! Keeping a workload's pods apart, without leaving them Pending.

use std::collections::BTreeMap;

use coracle_api::ObjectExt;
use coracle_model::zero::{Items, Text};
use k8s_openapi::api::core::v1::TopologySpreadConstraint;

use crate::explain::check::cluster::Room;
use crate::explain::check::finding::Severity::{Note, Warning};
use crate::explain::check::finding::{Finding, Rule, counted};
use crate::explain::check::scene::Case;

pub const NO_SPREAD: Rule = Rule {
    id: "no-spread",
    severity: Note,
    consequence: "By default the scheduler only leans towards spreading, so one node or zone can take them all down.",
    fix: "Add topologySpreadConstraints with maxSkew: 1 for topology.kubernetes.io/zone or kubernetes.io/hostname.",
};
pub const NO_MATCH_LABEL_KEYS: Rule = Rule {
    id: "spread-without-match-label-keys",
    severity: Note,
    consequence: "In a rollout the old pods count too, so the new ones can be left uneven once those are gone.",
    fix: "Add matchLabelKeys: [pod-template-hash] to the constraint.",
};
pub const NO_TAINTS_POLICY: Rule = Rule {
    id: "spread-without-taints-policy",
    severity: Warning,
    consequence: "Nodes that are cordoned, lost or tainted still count as places to fill, so pods stay Pending in a \
                  drain or an outage.",
    fix: "Add nodeTaintsPolicy: Honor to the constraint. To keep the default, write Ignore.",
};
pub const NO_ROOM: Rule = Rule {
    id: "spread-without-room",
    severity: Warning,
    consequence: "With DoNotSchedule the fullest domain holds back the others, so pods stay Pending beside free nodes.",
    fix: "Make room in that domain, raise maxSkew, or use whenUnsatisfiable: ScheduleAnyway.",
};

pub fn review(case: Case) -> Vec<Finding> {
    let Case { workload, scene, .. } = case;
    // A Job or a DaemonSet has no replicas to keep apart.
    let Some((_, most)) = case.range().filter(|_| !workload.is_pod()) else { return Vec::new() };
    let constraints = workload.spec().topology_spread_constraints.items();
    let is_hard = |constraint: &TopologySpreadConstraint| constraint.when_unsatisfiable == "DoNotSchedule";
    let rooms = constraints.iter().any(is_hard).then(|| scene.cluster.room_for(workload)).flatten();

    let mut findings = Vec::from_iter(no_spread(case, most));
    for (index, constraint) in constraints.iter().enumerate() {
        let place = |field: &str| workload.place(&format!("topologySpreadConstraints[{index}].{field}"));
        let lacks = |field: &str| format!("its spread over {} has no {field}", constraint.topology_key);
        if workload.surges && most > 1 && constraint.match_label_keys.items().is_empty() {
            findings.push(NO_MATCH_LABEL_KEYS.at(place("matchLabelKeys"), lacks("matchLabelKeys")));
        }
        // A preference is weighed only among the nodes that the pod can run on.
        if is_hard(constraint) && constraint.node_taints_policy.is_none() {
            findings.push(NO_TAINTS_POLICY.at(place("nodeTaintsPolicy"), lacks("nodeTaintsPolicy")));
        }
        let shortage = rooms.as_deref().filter(|_| is_hard(constraint)).and_then(|it| shortage(constraint, it, most));
        findings.extend(shortage.map(|message| NO_ROOM.at(place("whenUnsatisfiable"), message)));
    }
    findings
}

fn no_spread(Case { workload, autoscaler, .. }: Case, most: usize) -> Option<Finding> {
    let spec = workload.spec();
    let has_rule = spec.topology_spread_constraints.is_some()
        || spec.affinity.iter().any(|affinity| affinity.pod_anti_affinity.is_some());
    // A host port allows one pod a node, and a node's name leaves no choice.
    let has_host_port =
        workload.members().any(|it| it.container.ports.items().iter().any(|port| port.host_port.is_some()));
    let message = format!("it runs {}{most} pods, and nothing keeps them apart", autoscaler.map_or("", |_| "up to "));
    (most > 1 && !has_rule && !has_host_port && spec.node_name.is_none())
        .then(|| NO_SPREAD.at(workload.place("topologySpreadConstraints"), message))
}

/// Why the constraint lets fewer than `wanted` pods run, where the nodes alone would take more.
fn shortage(constraint: &TopologySpreadConstraint, rooms: &[Room], wanted: usize) -> Option<String> {
    let key = &constraint.topology_key;
    let counts = |room: &&Room| {
        (room.is_selected || constraint.node_affinity_policy.text() == "Ignore")
            && (room.is_tolerated || constraint.node_taints_policy.text() != "Honor")
    };
    let mut domains: BTreeMap<&str, usize> = BTreeMap::new();
    for (domain, pods) in rooms.iter().filter(counts).filter_map(|room| Some((room.node.label(key)?, room.pods))) {
        *domains.entry(domain).or_default() += pods;
    }
    let count = |number: i32| usize::try_from(number).unwrap_or(0);
    let (least, cause) = match domains.iter().min_by_key(|(_, room)| **room) {
        None => (0, format!("no node that it can use has the label {key}")),
        Some(_) if domains.len() < constraint.min_domains.map_or(0, count) => {
            (0, format!("{key} has {}, fewer than minDomains", counted(domains.len(), "domain")))
        }
        Some((domain, room)) => (*room, format!("{key}={domain} has room for {}", counted(*room, "pod"))),
    };
    let placed: usize = domains.values().map(|room| (least + count(constraint.max_skew)).min(*room)).sum();
    let unconstrained: usize = rooms.iter().map(|room| room.pods).sum();
    (placed < wanted.min(unconstrained))
        .then(|| format!("{cause}, so only {placed} of {} can run", counted(wanted, "pod")))
}
