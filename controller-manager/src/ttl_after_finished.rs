//! Deletes a finished Job, and its pods, once its `ttlSecondsAfterFinished` have passed.

use coracle_api::job::JobExt;
use coracle_api::{Key, ObjectExt, time};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;

use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Target;
use crate::plan::{Cascade, Plan, Refusal, Request};

pub struct TtlAfterFinished {
    jobs: Informer<Job>,
}

impl Controller for TtlAfterFinished {
    type Key = Key;
    const EVENT_SOURCE: &str = "ttl-after-finished-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let jobs = context.caches.informer();
        queue_changes(queue, &jobs);
        Self { jobs }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        Some(plan(&*self.jobs.get(key)?, now))
    }
}

fn plan(job: &Job, now: Timestamp) -> Plan {
    let ttl = job.spec().ttl_seconds_after_finished.filter(|_| !job.is_terminating());
    let Some((ttl, finished)) = ttl.zip(job.finished_at()) else { return Plan::default() };
    let expiry = time::after(finished, ttl.into());
    if now < expiry {
        return Plan { wake_at: Some(expiry), ..Plan::default() };
    }
    // The revision spares a Job whose time was extended a moment ago.
    let (target, revision) = (Target::of(job), Some(job.revision()));
    let delete = Request::Delete { target, cascade: Cascade::Foreground, revision, grace_seconds: None };
    Plan::default().then([delete.because(format!("its {ttl} seconds to live after finishing are over"))])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Model, at, object};

    #[test]
    fn only_a_finished_job_with_a_time_to_live_expires() {
        for (type_, ttl, expires) in [
            ("Complete", Some(30), true),
            ("Failed", Some(30), true),
            ("Complete", None, false),
            ("FailureTarget", Some(30), false),
        ] {
            let conditions = [json!({"type": type_, "status": "True", "lastTransitionTime": at(100)})];
            let job = json!({"spec": {"ttlSecondsAfterFinished": ttl}, "status": {"conditions": conditions}});
            let mut model = Model::of([object::<Job>("job", job)]);
            let early = plan(&model.all()[0], at(129));
            assert_eq!(early, Plan { wake_at: expires.then_some(at(130)), ..Plan::default() });
            model.settle(|model| plan(&model.all()[0], at(130)));
            assert_eq!(model.all::<Job>()[0].has_finalizer("foregroundDeletion"), expires, "{type_} {ttl:?}");
        }
    }
}
