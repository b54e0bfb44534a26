//! A Job and its pods in the model, with the test as their kubelet.

mod properties;
mod rules;

use std::sync::Arc;

use coracle_api::job::JobExt;
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::backoff::Streak;
use super::plan::{Observed, plan};
use super::pod::JobPod;
use crate::model::{Model, at, object, web, with};
use crate::plan::Plan;

struct World {
    model: Model,
    streak: Streak,
    now: i64,
    wake_at: Option<i64>,
}

impl World {
    fn unsettled(spec: Value) -> Self {
        let defaults = json!({"spec": {"replicas": null, "parallelism": 1, "backoffLimit": 6}});
        let job = object::<Job>("job", with(with(web(0), defaults), json!({"spec": spec})));
        Self { model: Model::of([job]), streak: Streak::default(), now: 1000, wake_at: None }
    }

    fn new(spec: Value) -> Self {
        let mut world = Self::unsettled(spec);
        world.settle();
        world
    }

    fn job(&self) -> Arc<Job> {
        self.model.all().remove(0)
    }

    fn plan(&mut self) -> Plan {
        let (job, pods, now) = (self.job(), self.model.all(), at(self.now));
        if job.is_finished() {
            return Plan::default();
        }
        self.streak.observe(&job, &pods, now);
        let settings = clap::Parser::parse_from(["test"]);
        let plan = plan(&Observed { job: &job, pods: &pods, streak: &self.streak, settings }, now);
        self.wake_at = plan.wake_at.map(|at| at.as_second());
        plan
    }

    fn settle(&mut self) {
        let is_quiet = |_| {
            let plan = self.plan();
            !self.model.apply(plan)
        };
        assert!((0..20).any(is_quiet), "it never stops planning");
    }

    fn patch(&mut self, uid: &str, patch: Value) {
        self.model.patch(uid, patch);
        self.settle();
    }

    /// Sleeps for as long as the last plan asked, and says how long that was.
    fn sleep(&mut self) -> i64 {
        let slept = self.wake_at.unwrap() - self.now;
        self.now += slept;
        self.settle();
        slept
    }

    fn active(&self) -> Vec<Arc<Pod>> {
        self.model.all::<Pod>().into_iter().filter(|pod| pod.is_active()).collect()
    }

    fn active_indexes(&self) -> Vec<i32> {
        let mut indexes: Vec<_> = self.active().iter().map(|pod| pod.index(&self.job()).unwrap()).collect();
        indexes.sort_unstable();
        indexes
    }

    fn exit_status(&self, code: i32) -> Value {
        let container = json!({"name": "web", "state": {"terminated": {"exitCode": code, "finishedAt": at(self.now)}}});
        json!({"status": {"phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [container]}})
    }

    /// A second later, the oldest active pod exits.
    fn exit(&mut self, code: i32) {
        self.now += 1;
        self.patch(self.active()[0].uid(), self.exit_status(code));
    }

    fn exit_index(&mut self, index: i32, code: i32) {
        self.now += 1;
        let pod = self.active().into_iter().find(|pod| pod.index(&self.job()) == Some(index)).unwrap();
        self.patch(pod.uid(), self.exit_status(code));
    }

    /// Active, succeeded and failed.
    fn counts(&self) -> [i32; 3] {
        let status = self.job().status().clone();
        [status.active, status.succeeded, status.failed].map(Option::unwrap_or_default)
    }

    /// The true ones, as `Type/Reason`.
    fn conditions(&self) -> String {
        let job = self.job();
        let holding = job.conditions().iter().filter(|condition| condition.status == "True");
        holding.map(|it| format!("{}/{}", it.type_, it.reason.as_ref().unwrap())).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn assert_ended(&self, notice: &str, end: &str, reason: &str) {
        assert_eq!(self.conditions(), format!("{notice}/{reason} {end}/{reason}"));
        assert!(self.model.all::<Pod>().iter().all(|pod| pod.is_finished() && !pod.is_tracked()));
    }

    #[track_caller]
    fn assert_complete(&self, reason: &str) {
        self.assert_ended("SuccessCriteriaMet", "Complete", reason);
        assert_eq!(self.model.events.last().unwrap(), "Completed: Job completed");
    }

    #[track_caller]
    fn assert_failed(&self, reason: &str) {
        self.assert_ended("FailureTarget", "Failed", reason);
        assert!(self.model.events.last().unwrap().starts_with(reason));
    }
}
