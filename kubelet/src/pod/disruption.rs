//! The node's own reasons to end a pod that the API still wants: it is short of something, or shutting down.

use std::sync::Arc;

use coracle_api::{condition, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodStatus};

use super::Pods;

#[derive(Clone, Debug, PartialEq)]
pub struct Disruption {
    pub reason: String,
    pub message: String,
    /// Caps the pod's own grace period.
    pub longest_grace_seconds: i64,
    /// Whether the pod gets a `DisruptionTarget` condition, which says that it was not at fault.
    pub marks_target: bool,
}

impl Disruption {
    /// Adds itself to the final status of `pod`. One whose containers all stopped cleanly has still succeeded.
    pub(super) fn explain(&self, pod: &Pod, status: &mut PodStatus, last: &PodStatus, now: Timestamp) {
        if status.phase.as_deref() == Some("Failed") {
            (status.reason, status.message) = (Some(self.reason.clone()), Some(self.message.clone()));
        }
        if self.marks_target {
            let before = condition::find(last.conditions.as_deref().unwrap_or_default(), "DisruptionTarget");
            let since = before.filter(|it| it.status == "True").and_then(|it| it.last_transition_time.clone());
            let target = PodCondition {
                type_: "DisruptionTarget".into(),
                status: condition::status(true),
                reason: Some("TerminationByKubelet".into()),
                message: Some(self.message.clone()),
                last_transition_time: since.or(Some(time::stamp(now))),
                last_probe_time: None,
                observed_generation: pod.metadata.generation,
            };
            let conditions = status.conditions.get_or_insert_default();
            conditions.retain(|other| other.type_ != target.type_);
            conditions.insert(0, target);
        }
    }
}

impl Pods {
    /// The pods whose containers have not all stopped for good.
    pub fn active(&self) -> Vec<Arc<Pod>> {
        let workers = self.workers.lock();
        let active = workers.values().filter(|worker| !worker.view.borrow().as_ref().is_some_and(|it| it.has_ended));
        active.map(|worker| worker.desired.borrow().pod.clone()).collect()
    }

    /// Tells the pod to stop. The future, which need not be awaited, ends when none of its containers runs.
    /// A second disruption can only shorten the grace period.
    pub fn disrupt(&self, uid: &str, disruption: Disruption) -> impl Future<Output = ()> + use<> {
        let views = self.workers.lock().get(uid).map(|worker| {
            worker.desired.send_modify(|desired| {
                let longest = disruption.longest_grace_seconds;
                let first = desired.disruption.get_or_insert(disruption);
                first.longest_grace_seconds = first.longest_grace_seconds.min(longest);
            });
            worker.view.clone()
        });
        async move {
            if let Some(mut views) = views {
                // It fails when the worker has gone, and the containers with it.
                views.wait_for(|view| view.as_ref().is_some_and(|it| it.has_ended)).await.ok();
            }
        }
    }
}
