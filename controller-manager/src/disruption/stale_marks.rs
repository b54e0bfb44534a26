//! Takes back the `DisruptionTarget` condition of a pod that was marked and then never deleted.

use coracle_api::{Key, ObjectExt, PodExt, condition, time};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodCondition};

use crate::executor::{Context, Controller};
use crate::plan::{Plan, Refusal};
use crate::pod_control;

const CONDITION: &str = "DisruptionTarget";
const PATIENCE_SECONDS: i64 = 120;

pub struct StaleMarks(Informer<Pod>);

impl Controller for StaleMarks {
    type Key = Key;
    const EVENT_SOURCE: &str = "controllermanager";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (pods, queue) = (context.caches.informer::<Pod>(), queue.clone());
        pods.on_change(move |change| {
            change.after().filter(|pod| stale_at(pod).is_some()).inspect(|pod| queue.add(pod.key()));
        });
        Self(pods)
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        plan(&*self.0.get(key)?, now)
    }
}

/// A kubelet that marks a pod ends it without deleting it, and may take as long as that needs.
fn stale_at(pod: &Pod) -> Option<Timestamp> {
    let mark = condition::find(pod.conditions(), CONDITION).filter(|mark| mark.status == "True" && pod.is_active())?;
    let since = mark.last_transition_time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    (mark.reason.as_deref() != Some("TerminationByKubelet")).then(|| time::after(since, PATIENCE_SECONDS))
}

pub fn plan(pod: &Pod, now: Timestamp) -> Option<Plan> {
    let stale_at = stale_at(pod)?;
    if now < stale_at {
        return Some(Plan { wake_at: Some(stale_at), ..Plan::default() });
    }
    let cleared = PodCondition {
        type_: CONDITION.to_owned(),
        status: condition::status(false),
        last_transition_time: Some(time::stamp(now)),
        observed_generation: pod.metadata.generation,
        ..PodCondition::default()
    };
    let write = pod_control::set_conditions(pod, &pod_control::conditions_with(pod, cleared));
    Some(Plan::default().then([write.because("it was marked for disruption and has not been deleted")]))
}
