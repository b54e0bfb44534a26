//! Scores rank the nodes that a pod fits on. Each gives every node 0 to 100; the weights are upstream's.

use coracle_api::{NodeExt, PodExt, taint};

use crate::filter::Candidate;
use crate::snapshot::{Host, Snapshot};
use crate::spread::defaults::Defaults;
use crate::{pod_affinity, spread};

pub const BEST: f64 = 100.0;

/// The host with the highest total; among equals, the first.
pub fn best<'a>(
    candidate: &Candidate,
    hosts: &[&'a Host],
    snapshot: &Snapshot,
    defaults: &Defaults,
) -> Option<&'a Host> {
    if hosts.len() < 2 {
        return hosts.first().copied();
    }
    let scores = [
        (3.0, fewest_soft_taints(candidate, hosts)),
        (2.0, most_preferred(candidate, hosts)),
        (2.0, most_spread(candidate, hosts, snapshot, defaults)),
        (2.0, pod_affinity::score(&candidate.tenant.profile, hosts, snapshot)),
        (1.0, most_room(candidate, hosts)),
        (1.0, most_balanced(candidate, hosts)),
    ];
    let mut totals = vec![0.0; hosts.len()];
    for (weight, score) in scores {
        totals.iter_mut().zip(score).for_each(|(total, points)| *total += weight * points);
    }
    hosts.iter().zip(totals).min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(host, _)| *host)
}

fn fewest_soft_taints(candidate: &Candidate, hosts: &[&Host]) -> Vec<f64> {
    let untolerated = |host: &&Host| {
        let soft = host.node.taints().iter().filter(|taint| taint.effect == taint::PREFER_NO_SCHEDULE);
        soft.filter(|taint| !taint::is_tolerated(taint, candidate.pod().tolerations())).count() as f64
    };
    share_of_highest(hosts.iter().map(untolerated).collect()).map(|points| BEST - points).collect()
}

fn most_preferred(candidate: &Candidate, hosts: &[&Host]) -> Vec<f64> {
    share_of_highest(hosts.iter().map(|host| candidate.affinity.preference(&host.node) as f64).collect()).collect()
}

/// Any constraint of the pod's own, hard or soft, turns the defaults off.
fn most_spread(candidate: &Candidate, hosts: &[&Host], snapshot: &Snapshot, defaults: &Defaults) -> Vec<f64> {
    if candidate.hard_spread.is_empty() && candidate.soft_spread.is_empty() {
        spread::score(candidate, (&defaults.constraints(candidate.pod()), true), hosts, snapshot)
    } else {
        spread::score(candidate, (&candidate.soft_spread, false), hosts, snapshot)
    }
}

fn most_room(candidate: &Candidate, hosts: &[&Host]) -> Vec<f64> {
    let weight = &candidate.tenant.demand.weight;
    let room = |host: &&Host| {
        let cpu = fullness(host.load.weight.cpu + weight.cpu, host.allocatable.cpu);
        let memory = fullness(host.load.weight.memory + weight.memory, host.allocatable.memory);
        BEST * (1.0 - f64::midpoint(cpu, memory))
    };
    hosts.iter().map(room).collect()
}

/// Avoids using up a node's CPU while its memory lies idle, and the reverse.
fn most_balanced(candidate: &Candidate, hosts: &[&Host]) -> Vec<f64> {
    let wanted = &candidate.tenant.demand.requests;
    if wanted.cpu == 0 && wanted.memory == 0 {
        return vec![0.0; hosts.len()];
    }
    let balance = |host: &&Host| {
        let cpu = fullness(host.load.requests.cpu + wanted.cpu, host.allocatable.cpu);
        let memory = fullness(host.load.requests.memory + wanted.memory, host.allocatable.memory);
        BEST * (1.0 - (cpu - memory).abs() / 2.0)
    };
    hosts.iter().map(balance).collect()
}

/// From 0 to 1.
fn fullness(used: i128, room: i128) -> f64 {
    if used >= room { 1.0 } else { used as f64 / room as f64 }
}

/// Scales `values` so that the highest is `BEST`.
fn share_of_highest(values: Vec<f64>) -> impl Iterator<Item = f64> {
    let highest = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    values.into_iter().map(move |value| BEST * (value / highest))
}
