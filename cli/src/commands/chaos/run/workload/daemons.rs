//! A DaemonSet that is rolled, and moved from some nodes to others.

use serde_json::{Value, json};

use super::Workload;
use crate::commands::chaos::run::dice::Dice;
use crate::commands::chaos::run::object::Kind;

const NAME: &str = "daemon";
/// A rollout takes the nodes one by one, and has to end in time on a cluster of any size.
const MOST_NODES: usize = 5;

pub async fn create(workload: &Workload<'_>) {
    let mut spec = workload.set_spec(NAME);
    // So that the affinity alone says which nodes are eligible, whatever taints their owner has given them.
    spec["template"]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    spec["template"]["spec"]["affinity"] = affinity(workload, || true);
    workload.recorder.create(Kind::DaemonSet, NAME, json!({"spec": spec})).await;
}

pub async fn step(workload: &Workload<'_>, dice: &mut Dice) {
    let Some(set) = workload.roots(NAME).pop() else { return };
    if dice.chance(0.5) {
        return workload.roll(&set, dice).await;
    }
    let affinity = affinity(workload, || dice.chance(0.6));
    workload.change_spec(&set, json!({"template": {"spec": {"affinity": affinity}}})).await;
}

/// For the first node and those of the others that `is_chosen`.
fn affinity(workload: &Workload<'_>, mut is_chosen: impl FnMut() -> bool) -> Value {
    let chosen = workload.nodes.iter().take(MOST_NODES).enumerate().filter(|(index, _)| *index == 0 || is_chosen());
    let names: Vec<_> = chosen.map(|(_, node)| node.to_string()).collect();
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": names}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
}
