//! The Deployment controller keeps a ReplicaSet for each revision of a template, and moves pods to the latest.

mod plan;
mod revision;
mod rollback;
mod rollout;
mod scaling;
mod status;
mod strategy;
mod template;
#[cfg(test)]
mod tests;

use coracle_api::{Key, ObjectExt, PodExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;

use self::plan::Observed;
use crate::executor::{Context, Controller};
use crate::ownership::{self, Controlled, controller_key};
use crate::plan::{Plan, Refusal};

pub struct Deployments {
    deployments: Informer<Deployment>,
    all_sets: Informer<ReplicaSet>,
    sets: Controlled<ReplicaSet>,
    pods: Controlled<Pod>,
}

impl Controller for Deployments {
    type Key = Key;
    const EVENT_SOURCE: &str = "deployment-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let deployments = context.caches.informer::<Deployment>();
        let (sets, pods) = (context.caches.informer::<ReplicaSet>(), context.caches.informer::<Pod>());
        ownership::queue_owners(queue, &deployments, &sets, |deployment| &deployment.spec.selector);

        // Recreate waits for the last old pod to end, which need not change its set.
        let (queue, owners) = (queue.clone(), sets.clone());
        pods.on_change(move |change| {
            let Some(before) = change.before().filter(|pod| !pod.is_finished()) else { return };
            if change.after().is_none_or(|after| after.is_finished() || after.controller() != before.controller()) {
                let set = controller_key::<ReplicaSet>(&**before).and_then(|key| owners.get(&key));
                set.and_then(|set| controller_key::<Deployment>(&*set)).into_iter().for_each(|key| queue.add(key));
            }
        });
        Self { deployments, sets: Controlled::new(&sets), pods: Controlled::new(&pods), all_sets: sets }
    }

    fn plan(&self, key: &Key, refusal: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let deployment = self.deployments.get(key)?;
        let sets = self.sets.candidates(&*deployment, &deployment.spec.selector);
        let has_pods = |uid: &&str| self.pods.by(&key.namespace, uid).iter().any(|pod| !pod.is_finished());
        let sets_with_pods = match rollout::is_recreate(&deployment) {
            true => sets.iter().map(|set| set.uid()).filter(has_pods).map(str::to_owned).collect(),
            false => Vec::new(),
        };
        let name_is_taken = self.all_sets.get(&Key::new(&key.namespace, template::set_name(&deployment))).is_some();
        Some(plan::plan(&Observed { deployment, sets, sets_with_pods, name_is_taken, refusal }, now))
    }
}
