//! Takes the tracking finalizer off the pods that no Job will count: their Job has gone, has finished, or has let
//! them go. Otherwise they could never be deleted.

use coracle_api::job::JobExt;
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::pod::{self, JobPod};
use crate::executor::{Context, Controller};
use crate::kind::{Kind, Target};
use crate::ownership;
use crate::plan::{Action, Fact, Plan, Refusal};

pub struct StrayPods {
    jobs: Informer<Job>,
    pods: Informer<Pod>,
}

impl Controller for StrayPods {
    type Key = Key;
    const EVENT_SOURCE: &str = "job-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (jobs, pods) = (context.caches.informer::<Job>(), context.caches.informer::<Pod>());
        let (for_jobs, by_owner) = (queue.clone(), ownership::by_owner(&pods));
        jobs.on_change(move |change| {
            if change.after().is_none_or(|job| job.is_finished()) {
                let owned = by_owner.get(change.object().uid());
                owned.iter().filter(|pod| pod.is_tracked()).for_each(|pod| for_jobs.add(pod.key()));
            }
        });
        let for_pods = queue.clone();
        pods.on_change(move |change| {
            change.after().into_iter().filter(|pod| pod.is_tracked()).for_each(|pod| for_pods.add(pod.key()));
        });
        Self { jobs, pods }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        let pod = self.pods.get(key)?;
        let job = ownership::controller_key::<Job>(&*pod).and_then(|key| self.jobs.get(&key));
        Some(plan(&pod, job.as_deref()))
    }
}

/// `job` is the one with the name that the pod's controller has.
pub fn plan(pod: &Pod, job: Option<&Job>) -> Plan {
    let release = |why: &str| pod.is_tracked().then(|| pod::release(pod, why.to_owned()));
    let Some(owner) = pod.controller() else { return Plan::default().then(release("it belongs to no Job")) };
    let Some(key) = ownership::controller_key::<Job>(pod).filter(|_| pod.is_tracked()) else { return Plan::default() };
    match job.filter(|job| job.uid() == owner.uid) {
        Some(job) if super::is_ours(job) && job.is_finished() => Plan::default().then(release("its Job has finished")),
        Some(_) => Plan::default(),
        None => {
            let gone = Fact::Gone(Target { kind: Kind::of::<Job>(), key, uid: owner.uid.clone() });
            Plan::default().then([Action::confirm(gone)]).then(release("its Job has gone"))
        }
    }
}
