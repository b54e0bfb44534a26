//! Keeps the number of finished pods within `--terminated-pod-gc-threshold`.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Key, ObjectExt, PodExt};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;

use crate::executor::{Context, Controller};
use crate::kind::Target;
use crate::plan::{Plan, Refusal, Request};

pub struct TerminatedPods {
    finished: Arc<Mutex<Finished>>,
    threshold: usize,
}

impl Controller for TerminatedPods {
    /// There is only one.
    type Key = &'static str;
    const EVENT_SOURCE: &str = "pod-garbage-collector-controller";

    fn new(context: &Context, queue: &Queue<Self::Key>) -> Self {
        let threshold = usize::try_from(context.terminated_pod_gc_threshold).unwrap_or(0);
        let finished = Arc::<Mutex<Finished>>::default();
        if threshold > 0 {
            let (queue, finished) = (queue.clone(), finished.clone());
            context.caches.informer::<Pod>().on_change(move |change| {
                let mut finished = finished.lock();
                finished.update(change.object(), change.after().is_some());
                if finished.0.len() > threshold {
                    queue.add("finished pods");
                }
            });
        }
        Self { finished, threshold }
    }

    fn plan(&self, _: &Self::Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(self.finished.lock().plan(self.threshold))
    }
}

/// The finished pods that are not yet being deleted, in the order in which they would be.
#[derive(Default)]
struct Finished(BTreeMap<(Ending, Timestamp, Key), Target>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Evicted,
    Other,
}

impl Finished {
    fn update(&mut self, pod: &Pod, exists: bool) {
        for ending in [Ending::Evicted, Ending::Other] {
            self.0.remove(&(ending, pod.created(), pod.key()));
        }
        if exists && pod.is_finished() && !pod.is_terminating() {
            let reason = pod.status.as_ref().and_then(|status| status.reason.as_deref());
            let ending = if reason == Some("Evicted") { Ending::Evicted } else { Ending::Other };
            self.0.insert((ending, pod.created(), pod.key()), Target::of(pod));
        }
    }

    fn plan(&self, threshold: usize) -> Plan {
        let excess = self.0.values().take(self.0.len().saturating_sub(threshold));
        let reason = format!("the cluster has more than {threshold} finished pods");
        Plan::default().then(excess.map(|pod| Request::force_delete(pod.clone()).because(&reason)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Model, at, object};

    #[test]
    fn evicted_pods_go_first_and_then_the_oldest() {
        let pod = |name, created, status| {
            object::<Pod>(name, json!({"metadata": {"creationTimestamp": at(created)}, "status": status}))
        };
        let mut model = Model::of([
            pod("running", 0, json!({"phase": "Running"})),
            pod("new", 2, json!({"phase": "Failed"})),
            pod("old", 1, json!({"phase": "Succeeded"})),
            pod("evicted", 3, json!({"phase": "Failed", "reason": "Evicted"})),
        ]);
        let mut finished = Finished::default();
        for (threshold, left) in [(3, "running new old evicted"), (2, "running new old"), (1, "running new")] {
            let pods = model.all::<Pod>();
            pods.iter().for_each(|pod| finished.update(pod, true));
            model.apply(finished.plan(threshold));
            assert_eq!(model.names::<Pod>().join(" "), left);
            pods.iter().for_each(|pod| finished.update(pod, model.get(pod.uid()).is_some()));
            assert!(!finished.plan(threshold).has_actions());
        }
    }
}
