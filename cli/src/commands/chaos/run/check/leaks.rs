//! No container, mount or address has leaked.

use std::collections::{BTreeMap, BTreeSet};

use super::Finding;
use crate::commands::chaos::run::history::{Ending, History, Inventory};

pub fn nothing_is_left(history: &History, ending: &Ending) -> Finding {
    let mut finding = shared_addresses(ending);
    if !history.real_nodes {
        return Finding { remark: Some("addresses alone, on simulated nodes".to_owned()), ..finding };
    }
    for inventory in &ending.inventories {
        finding.examined += inventory.holdings.len();
        finding.violations.extend(strays(inventory, ending));
    }
    // This also proves that the inventories see what there is.
    for (pod, node) in ending.objects().filter(|pod| pod.is_ready()).filter_map(|pod| Some((pod, pod.node()?))) {
        let mut held = ending.inventories.iter().filter(|it| it.node == node).flat_map(|it| &it.holdings);
        if !held.any(|holding| holding.running.is_some() && holding.pod.as_ref() == Some(&pod.uid)) {
            finding.violations.push(format!("{pod} is Ready, and no container of it was found running on {node}"));
        }
    }
    finding
}

fn shared_addresses(ending: &Ending) -> Finding {
    let mut finding = Finding::default();
    let mut holders = BTreeMap::new();
    for pod in ending.objects().filter(|pod| pod.is_ready()) {
        let Some(address) = pod.pod.as_ref().and_then(|state| state.address.as_ref()) else { continue };
        finding.examined += 1;
        if let Some(other) = holders.insert(address, pod) {
            finding.violations.push(format!("{other} and {pod} both have the address {address}"));
        }
    }
    finding
}

fn strays(Inventory { node, holdings }: &Inventory, ending: &Ending) -> Vec<String> {
    let bound: BTreeSet<_> =
        ending.all_pods.iter().filter(|pod| pod.node() == Some(node)).map(|pod| pod.uid_on_node()).collect();
    let mut running = BTreeSet::new();
    let strays = holdings.iter().filter_map(|holding| {
        let why = match &holding.pod {
            None => "which belongs to no pod".to_owned(),
            Some(uid) if !bound.contains(uid) => format!("whose pod {uid} is gone"),
            Some(uid) if holding.running.as_ref().is_some_and(|name| !running.insert((uid, name))) => {
                format!("beside another run of the same container of pod {uid}")
            }
            Some(_) => return None,
        };
        Some(format!("{node} holds {}, {why}", holding.description))
    });
    strays.collect()
}
