//! A DaemonSet ends up with one pod on each eligible node.

use super::{Finding, settled};
use crate::commands::chaos::run::history::{Ending, History};

pub fn each_eligible_node_has_one(_: &History, ending: &Ending) -> Finding {
    let mut finding = Finding::default();
    for (set, nodes) in ending.objects().filter_map(|set| Some((set, set.eligible_nodes.as_ref()?))) {
        let pods = ending.active_pods_of(set);
        let of_nodes = nodes.iter().filter_map(|node| {
            let there: Vec<_> = pods.iter().filter(|pod| pod.node() == Some(node)).collect();
            match there[..] {
                [pod] => settled::unready_or_outdated(pod, set),
                _ => Some(format!("has {} pods on {node}", there.len())),
            }
        });
        let strays = pods.iter().filter(|pod| !nodes.iter().any(|node| pod.node() == Some(node)));
        let of_pods = strays.map(|pod| format!("has {pod}, which is on no eligible node"));
        finding.examined += nodes.len();
        finding.violations.extend(of_nodes.chain(of_pods).map(|fault| format!("{set} {fault}")));
    }
    finding
}
