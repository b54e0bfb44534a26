//! The Job controller runs pods until enough of them have succeeded, or too many have failed.

mod backoff;
mod ledger;
mod plan;
mod pod;
mod policy;
mod staffing;
mod status;
mod stray;
mod tally;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::HashMap;
use std::sync::LazyLock;

use coracle_api::job::JobExt;
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;

pub use self::backoff::JobSettings;
use self::backoff::Streak;
use self::plan::Observed;
pub use self::stray::StrayPods;
use crate::executor::{Context, Controller};
use crate::ownership::{self, Controlled};
use crate::plan::{Plan, Refusal};

/// The `managedBy` that means this controller.
const BUILT_IN: &str = "kubernetes.io/job-controller";

pub struct Jobs {
    jobs: Informer<Job>,
    pods: Controlled<Pod>,
    settings: JobSettings,
    /// For each running Job, with its UID.
    streaks: Mutex<HashMap<Key, (String, Streak)>>,
}

impl Controller for Jobs {
    type Key = Key;
    const EVENT_SOURCE: &str = "job-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (jobs, pods) = (context.caches.informer::<Job>(), context.caches.informer());
        ownership::queue_owners(queue, &jobs, &pods, selector);
        Self { jobs, pods: Controlled::new(&pods), settings: context.job_settings, streaks: Mutex::default() }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let mut streaks = self.streaks.lock();
        let remembered = streaks.remove(key);
        let job = self.jobs.get(key).filter(|job| is_ours(job) && !job.is_finished())?;
        let pods = self.pods.candidates(&*job, selector(&job));
        let mut streak = remembered.filter(|(uid, _)| uid == job.uid()).unwrap_or_default().1;
        streak.observe(&job, &pods, now);
        let plan = plan::plan(&Observed { job: &job, pods: &pods, streak: &streak, settings: self.settings }, now);
        streaks.insert(key.clone(), (job.uid().to_owned(), streak));
        Some(plan)
    }
}

fn is_ours(job: &Job) -> bool {
    job.spec().managed_by.as_deref().is_none_or(|controller| controller == BUILT_IN)
}

fn selector(job: &Job) -> &LabelSelector {
    static EMPTY: LazyLock<LabelSelector> = LazyLock::new(LabelSelector::default);
    job.spec().selector.as_ref().unwrap_or_else(|| &EMPTY)
}

/// Whether a terminating pod keeps its place until it has stopped, rather than counting as failed at once.
fn waits_for_terminating_pods(job: &Job) -> bool {
    job.spec().pod_replacement_policy.as_deref() == Some("Failed") || job.spec().pod_failure_policy.is_some()
}

/// A number of pods as the API counts them.
fn count<T>(pods: impl IntoIterator<Item = T>) -> i32 {
    pods.into_iter().count().try_into().unwrap_or(i32::MAX)
}
