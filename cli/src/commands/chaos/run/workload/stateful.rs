//! StatefulSets with a claim for each pod, which are scaled and rolled.

use serde_json::json;

use super::Workload;
use crate::commands::chaos::run::dice::Dice;
use crate::commands::chaos::run::object::Kind;

const PREFIX: &str = "stateful-";
const MOST_REPLICAS: u64 = 3;

pub async fn create(workload: &Workload<'_>) {
    for policy in ["OrderedReady", "Parallel"] {
        let name = format!("{PREFIX}{}", policy.to_lowercase());
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
        let mut spec = workload.set_spec(&name);
        spec["podManagementPolicy"] = json!(policy);
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
        spec["template"]["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        workload.recorder.create(Kind::StatefulSet, &name, json!({"spec": spec})).await;
    }
}

pub async fn step(workload: &Workload<'_>, dice: &mut Dice) {
    let sets = workload.roots(PREFIX);
    let Some(set) = dice.pick(&sets) else { return };
    if dice.chance(0.3) {
        workload.roll(set, dice).await;
    } else {
        workload.change_spec(set, json!({"replicas": dice.number(1..MOST_REPLICAS + 1)})).await;
    }
}
