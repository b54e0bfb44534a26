//! What the run asks of the cluster. Each activity is a module that takes a step, rests, and takes another.
//!
//! A step that fails is not tried again. It is in the history, and the next step starts from what then exists.

mod counters;
mod cron_jobs;
mod daemons;
mod jobs;
mod sets;
mod stateful;
mod trees;

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::FutureExt;
use futures::future::select_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::dice::Dice;
use super::history::{Outcome, Policy};
use super::object::Object;
use super::recorder::Recorder;
use super::watchers::Watchers;
use crate::cluster::Node;

const POLICIES: [Policy; 3] = [Policy::Foreground, Policy::Orphan, Policy::Background];
/// Fewer than a Deployment keeps, so that only the garbage collector ever deletes its ReplicaSets.
const TEMPLATES: u64 = 3;
/// For the first pod, whose image may have to be pulled.
const TIME_TO_START: Duration = Duration::from_secs(60);

pub struct Workload<'a> {
    recorder: &'a Recorder,
    watchers: &'a Watchers<'a>,
    image: &'a str,
    nodes: &'a [Node],
    /// By UID. A second delete with another policy would withdraw the promise of the first.
    policies: RefCell<HashMap<String, Policy>>,
}

impl<'a> Workload<'a> {
    pub fn new(recorder: &'a Recorder, watchers: &'a Watchers<'a>, image: &'a str, nodes: &'a [Node]) -> Self {
        Self { recorder, watchers, image, nodes, policies: RefCell::default() }
    }

    /// Does a little of everything before the first fault, so that even the shortest run gives each check its data.
    pub async fn warm_up(&self, dice: &mut Dice) -> Result<()> {
        counters::create(self).await;
        sets::create_anchors(self).await;
        daemons::create(self).await;
        stateful::create(self).await;
        jobs::create_anchor(self).await;
        cron_jobs::create(self).await;
        for operation in &self.recorder.history().operations {
            if let Outcome::Refused(why) | Outcome::Unknown(why) = &operation.outcome {
                bail!("cannot create {:?} {}: {why}", operation.kind, operation.name);
            }
        }
        ensure!(
            self.sees(Object::is_ready).await,
            "no pod became Ready, before any fault; every node needs the image {}, \
             so load it with `coracle image import` or name another with --image",
            self.image
        );
        for policy in POLICIES {
            trees::grow_and_fell(self, dice, policy).await;
        }
        ensure!(
            self.sees(|job| job.due().is_some()).await,
            "no CronJob started a run, before any fault; is cronjob-controller left out of --controllers?"
        );
        Ok(())
    }

    async fn sees(&self, wanted: impl Fn(&Object) -> bool) -> bool {
        let deadline = Instant::now() + TIME_TO_START;
        while !self.recorder.history().sightings().any(&wanted) {
            if Instant::now() > deadline {
                return false;
            }
            sleep(Duration::from_millis(50)).await;
        }
        true
    }

    /// Stops what would go on by itself, so that the cluster can come to rest.
    pub async fn wind_down(&self, patience: Duration) {
        // If the apiserver stays away, the survey that follows says so.
        let _ = timeout(patience, cron_jobs::suspend(self)).await;
    }

    pub async fn run(&self, dice: &mut Dice) -> Infallible {
        let mut activities = vec![
            self.repeat(dice.split(), 200..800, sets::step).boxed_local(),
            self.repeat(dice.split(), 300..900, trees::step).boxed_local(),
            self.repeat(dice.split(), 500..1500, jobs::step).boxed_local(),
            self.repeat(dice.split(), 2000..6000, daemons::step).boxed_local(),
            self.repeat(dice.split(), 1500..4000, stateful::step).boxed_local(),
        ];
        for _ in 0..counters::WRITERS {
            activities.push(self.repeat(dice.split(), 0..400, counters::step).boxed_local());
        }
        select_all(activities).await.0
    }

    async fn repeat(
        &self,
        mut dice: Dice,
        rest_millis: Range<u64>,
        step: impl AsyncFn(&Self, &mut Dice),
    ) -> Infallible {
        loop {
            step(self, &mut dice).await;
            sleep(dice.millis(rest_millis.clone())).await;
        }
    }

    /// The objects of an activity that nothing owns and nobody has deleted.
    fn roots(&self, prefix: &str) -> Vec<Object> {
        self.watchers.those(|object| object.name.starts_with(prefix) && object.owners.is_empty() && !object.terminating)
    }

    fn new_name(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.recorder.serial())
    }

    async fn delete(&self, object: &Object, policy: Policy) {
        let policy = *self.policies.borrow_mut().entry(object.uid.clone()).or_insert(policy);
        self.recorder.delete(object, policy).await;
    }

    /// The part of a spec that gives the set `name` its pods.
    fn set_spec(&self, name: &str) -> Value {
        let (labels, mut template) = (json!({"set": name}), self.pod());
        template["metadata"]["labels"] = labels.clone();
        json!({"selector": {"matchLabels": labels}, "template": template})
    }

    async fn change_spec(&self, object: &Object, spec: Value) {
        self.recorder.patch(object, json!({"spec": spec})).await;
    }

    async fn roll(&self, set: &Object, dice: &mut Dice) {
        let labels = json!({"version": dice.number(0..TEMPLATES).to_string()});
        self.change_spec(set, json!({"template": {"metadata": {"labels": labels}}})).await;
    }

    /// A pod that does nothing and, on either kind of node, takes a moment to stop.
    fn pod(&self) -> Value {
        json!({
            "metadata": {"annotations": {"simulated.coracle.dev/stop-delay": "500ms"}},
            "spec": {
                "terminationGracePeriodSeconds": 1,
                "containers": [{
                    "name": "main",
                    "image": self.image,
                    "imagePullPolicy": "IfNotPresent",
                    "command": ["sleep", "86400"],
                }],
            },
        })
    }
}
