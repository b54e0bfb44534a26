//! Makes a claim for each of a pod's `ephemeral` volumes. The pod owns it, so it is collected with the pod.

use std::sync::Arc;

use coracle_api::storage::{self, ClaimExt};
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimTemplate, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::pods_by_claim;
use crate::executor::{Context, Controller};
use crate::kind::Target;
use crate::ownership;
use crate::plan::{Event, Plan, Refusal, Request};

pub struct EphemeralVolumes {
    pods: Informer<Pod>,
    claims: Informer<PersistentVolumeClaim>,
}

impl Controller for EphemeralVolumes {
    type Key = Key;
    const EVENT_SOURCE: &str = "ephemeral_volume";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (pods, claims) = (context.caches.informer::<Pod>(), context.caches.informer::<PersistentVolumeClaim>());
        let work = queue.clone();
        // A pod's volumes never change.
        pods.on_change(move |change| {
            if change.before().is_none() && storage::claims_of(change.object()).any(|(_, it)| it.ephemeral.is_some()) {
                work.add(change.object().key());
            }
        });
        let (work, users) = (queue.clone(), pods_by_claim(&pods));
        claims.on_change(move |change| {
            if change.after().is_none() {
                users.get(&change.object().key().to_string()).iter().for_each(|pod| work.add(pod.key()));
            }
        });
        Self { pods, claims }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan(&*self.pods.get(key)?, |key| self.claims.get(key)))
    }
}

pub fn plan(pod: &Pod, find: impl Fn(&Key) -> Option<Arc<PersistentVolumeClaim>>) -> Plan {
    let (mut events, mut creates) = (Vec::new(), Vec::new());
    for (key, volume) in storage::claims_of(pod).filter(|_| !pod.is_terminating()) {
        let Some(template) = volume.ephemeral.as_ref().and_then(|it| it.volume_claim_template.as_ref()) else {
            continue;
        };
        let failed =
            |why| Event::warning(Target::of(pod), "FailedBinding", format!("ephemeral volume {}: {why}", volume.name));
        match find(&key) {
            Some(claim) => events.extend(claim.check_made_for(pod).err().map(failed)),
            None => {
                let create = Request::create(&new_claim(pod, &key, template)).because("its pod describes it");
                creates.push(create.on_failure(failed(format!("create PVC {}", key.name))));
            }
        }
    }
    Plan { events, ..Plan::default() }.then(creates)
}

fn new_claim(pod: &Pod, key: &Key, template: &PersistentVolumeClaimTemplate) -> PersistentVolumeClaim {
    let metadata = ObjectMeta {
        namespace: Some(key.namespace.clone()),
        name: Some(key.name.clone()),
        owner_references: Some(vec![ownership::controller_reference(pod)]),
        ..template.metadata.clone().unwrap_or_default()
    };
    PersistentVolumeClaim { metadata, spec: Some(template.spec.clone()), status: None }
}
