//! The StatefulSet controller keeps numbered pods, each with a name and claims that outlast it.

mod claims;
mod identity;
mod order;
mod plan;
mod roll;
mod status;
#[cfg(test)]
mod tests;

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::{Change, Index, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetStatus};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use self::plan::Observed;
use crate::executor::{Context, Controller};
use crate::history::{Revisions, Versioned};
use crate::plan::{Plan, Refusal};
use crate::pod_control;

/// Pods and claims are found by the stem of their names, the part before the ordinal, rather than by their owners:
/// a claim often has none, and a stranger's pod can hold a name that the set needs.
pub struct StatefulSets {
    sets: Informer<StatefulSet>,
    pods: Index<Pod>,
    claims: Index<PersistentVolumeClaim>,
    revisions: Revisions,
}

impl Controller for StatefulSets {
    type Key = Key;
    const EVENT_SOURCE: &str = "statefulset-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let sets = context.caches.informer::<StatefulSet>();
        let (pods, claims) = (context.caches.informer::<Pod>(), context.caches.informer::<PersistentVolumeClaim>());

        let (pod_queue, owners) = (queue.clone(), sets.clone());
        pods.on_change(move |change| {
            if !matches!(change, Change::Updated { old, new } if !pod_control::standing_differs(old, new)) {
                let owner = stem(&**change.object()).filter(|key| owners.get(key).is_some());
                owner.into_iter().for_each(|key| pod_queue.add(key));
            }
        });
        let (claim_queue, users) = (queue.clone(), sets.index("claim-stem", claim_stems));
        claims.on_change(move |change| {
            let users = filed_by_stem(&**change.object()).into_iter().flat_map(|stem| users.get(&stem));
            users.for_each(|set| claim_queue.add(set.key()));
        });

        Self {
            pods: pods.index("stem", filed_by_stem),
            claims: claims.index("stem", filed_by_stem),
            revisions: Revisions::new(context, queue, &sets),
            sets,
        }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let set = self.sets.get(key)?;
        let claims = claim_stems(&set).iter().flat_map(|stem| self.claims.get(stem)).collect();
        let pods = self.pods.get(&key.to_string());
        Some(plan::plan(&Observed { revisions: self.revisions.observe(&*set), pods, claims, set }, now))
    }
}

fn stem(object: &impl ObjectExt) -> Option<Key> {
    identity::split(object.name()).map(|(stem, _)| Key::new(object.namespace(), stem))
}

fn filed_by_stem(object: &impl ObjectExt) -> Vec<String> {
    stem(object).iter().map(Key::to_string).collect()
}

fn claim_stems(set: &StatefulSet) -> Vec<String> {
    claims::templates(set).map(|template| Key::new(set.namespace(), claims::stem(set, template)).to_string()).collect()
}

impl Versioned for StatefulSet {
    const HASH_LABEL: &str = "controller.kubernetes.io/hash";
    const LIMITS_REVISIONS_IN_USE: bool = false;

    fn selector(&self) -> &LabelSelector {
        &self.spec.selector
    }

    fn template(&self) -> &PodTemplateSpec {
        &self.spec.template
    }

    fn history_limit(&self) -> Option<i32> {
        self.spec.revision_history_limit
    }

    fn collisions(&self) -> i32 {
        self.status.as_ref().and_then(|status| status.collision_count).unwrap_or(0)
    }

    fn with_collisions(&self, collisions: i32) -> Self {
        let status = StatefulSetStatus { collision_count: Some(collisions), ..self.status.clone().unwrap_or_default() };
        Self { status: Some(status), ..self.clone() }
    }
}
