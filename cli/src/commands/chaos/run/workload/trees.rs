//! Trees of owners and dependents, deleted in each of the three ways.
//!
//! They mix kinds and are deleted as soon as they are whole. The garbage collector follows each kind by a watch of
//! its own, so it may well hear of an owner's deletion before it has heard of the dependents.

use serde_json::{Value, json};

use super::{POLICIES, Workload};
use crate::commands::chaos::run::dice::Dice;
use crate::commands::chaos::run::history::Policy;
use crate::commands::chaos::run::object::{Kind, Object};

const PREFIX: &str = "tree-";
/// While the collector is away, no more than about this many objects pile up.
const MOST_OBJECTS: usize = 40;

pub async fn step(workload: &Workload<'_>, dice: &mut Dice) {
    // Orphans, second owners, and roots whose deletion failed.
    for root in workload.roots(PREFIX) {
        workload.delete(&root, dice.one_of(POLICIES)).await;
    }
    if workload.watchers.those(|object| object.name.starts_with(PREFIX)).len() < MOST_OBJECTS {
        let policy = dice.one_of(POLICIES);
        grow_and_fell(workload, dice, policy).await;
    }
}

pub async fn grow_and_fell(workload: &Workload<'_>, dice: &mut Dice, policy: Policy) {
    if let Some(root) = grow(workload, dice).await {
        workload.delete(&root, policy).await;
    }
}

/// Returns the root, unless a create failed.
async fn grow(workload: &Workload<'_>, dice: &mut Dice) -> Option<Object> {
    let light = |dice: &mut Dice| dice.one_of([Kind::ConfigMap, Kind::Secret]);
    let root = create(workload, light(dice), Vec::new()).await?;
    let child = create(workload, light(dice), vec![reference_to(&root, true)]).await?;
    let mut owners = vec![root.clone(), child];
    if dice.chance(0.3) {
        owners.push(create(workload, light(dice), Vec::new()).await?);
    }
    for _ in 0..dice.number(1..4) {
        let mut chosen = vec![dice.pick(&owners)?];
        chosen.extend(dice.pick(&owners).filter(|second| *second != chosen[0] && dice.chance(0.4)));
        let references = chosen.into_iter().map(|owner| reference_to(owner, dice.chance(0.8))).collect();
        if dice.chance(0.2) {
            create(workload, Kind::Pod, references).await?;
        } else {
            owners.push(create(workload, light(dice), references).await?);
        }
    }
    Some(root)
}

async fn create(workload: &Workload<'_>, kind: Kind, owners: Vec<Value>) -> Option<Object> {
    let mut manifest = json!({});
    if kind == Kind::Pod {
        manifest = workload.pod();
        // It is never evicted, so only the collector can have deleted it.
        manifest["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoExecute"}]);
    }
    manifest["metadata"]["ownerReferences"] = json!(owners);
    workload.recorder.create(kind, &workload.new_name(PREFIX), manifest).await
}

fn reference_to(Object { kind, name, uid, .. }: &Object, blocking: bool) -> Value {
    let api_version = kind.resource().api_version;
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "blockOwnerDeletion": blocking})
}
