//! ReplicaSets, ReplicationControllers and Deployments that are created, scaled, rolled, robbed of pods and deleted.

use serde_json::json;

use super::{POLICIES, Workload};
use crate::commands::chaos::run::dice::Dice;
use crate::commands::chaos::run::history::Policy;
use crate::commands::chaos::run::object::Kind;

const PREFIX: &str = "set-";
const SETS: usize = 3;
const MOST_REPLICAS: u64 = 5;

/// Sets that only ever lose pods, so that there are some to check at the end.
pub async fn create_anchors(workload: &Workload<'_>) {
    create(workload, Kind::Deployment, "anchor", 2).await;
    create(workload, Kind::ReplicationController, "old-anchor", 1).await;
}

pub async fn step(workload: &Workload<'_>, dice: &mut Dice) {
    let (orphans, sets): (Vec<_>, Vec<_>) = workload.roots(PREFIX).into_iter().partition(|it| it.kind == Kind::Pod);
    for pod in &orphans {
        workload.delete(pod, Policy::Background).await;
    }
    let replicas = dice.number(0..MOST_REPLICAS + 1);
    let Some(set) = dice.pick(&sets).filter(|_| sets.len() >= SETS) else {
        let kind = dice.one_of([Kind::ReplicaSet, Kind::ReplicationController, Kind::Deployment]);
        return create(workload, kind, &workload.new_name(PREFIX), replicas).await;
    };
    match dice.number(0..10) {
        // The ReplicaSets that a Deployment has orphaned would pile up.
        choice if choice == 0 || sets.len() > SETS => workload.delete(set, dice.one_of(POLICIES)).await,
        1..4 => delete_pod(workload, dice).await,
        4..7 if set.kind == Kind::Deployment => workload.roll(set, dice).await,
        _ => workload.change_spec(set, json!({"replicas": replicas})).await,
    }
}

async fn create(workload: &Workload<'_>, kind: Kind, name: &str, replicas: u64) {
    let mut spec = workload.set_spec(name);
    spec["replicas"] = json!(replicas);
    if kind == Kind::ReplicationController {
        spec["selector"] = spec["selector"]["matchLabels"].take();
    }
    workload.recorder.create(kind, name, json!({"spec": spec})).await;
}

/// Of any controller, the other activities' included.
async fn delete_pod(workload: &Workload<'_>, dice: &mut Dice) {
    let replicas = workload.watchers.those(|pod| pod.is_active() && pod.controller().is_some());
    if let Some(pod) = dice.pick(&replicas) {
        workload.delete(pod, Policy::Background).await;
    }
}
