//! A Job's pod: how it is made, and what it tells its Job.

use coracle_api::job::JobExt;
use coracle_api::{ObjectExt, PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, EnvVar, EnvVarSource, ObjectFieldSelector, Pod};
use serde_json::json;

use super::policy::{self, Response};
use crate::kind::Target;
use crate::plan::{Action, Request};
use crate::pod_control;

/// Keeps a pod in the API until its Job has counted it.
pub const TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// Both a label and an annotation.
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
const COUNTED_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
/// The server cuts a `generateName` to this length, which must not cost a pod the index in its name.
const LONGEST_PREFIX: usize = 58;

/// The failures of an index before a given pod. Each pod hands them on to its replacement.
#[derive(Clone, Copy, Default)]
pub struct History {
    pub counted: i32,
    ignored: i32,
}

impl History {
    pub fn total(self) -> i32 {
        self.counted.saturating_add(self.ignored)
    }

    /// With the failure of `pod` itself.
    fn including(job: &Job, pod: &Pod) -> Self {
        let Self { counted, ignored } = pod.history();
        match policy::respond(job, pod) {
            Response::Ignore => Self { counted, ignored: ignored.saturating_add(1) },
            _ => Self { counted: counted.saturating_add(1), ignored },
        }
    }
}

pub trait JobPod {
    fn is_tracked(&self) -> bool;
    /// Its index, if it has one that `job` wants done.
    fn index(&self, job: &Job) -> Option<i32>;
    fn history(&self) -> History;
    fn has_succeeded(&self) -> bool;
    fn has_failed(&self, job: &Job) -> bool;
    fn ended_at(&self) -> Timestamp;
    /// Those of its containers, then of its init containers.
    fn statuses(&self) -> impl Iterator<Item = &ContainerStatus>;

    fn restarts(&self) -> i64 {
        self.statuses().map(|status| i64::from(status.restart_count)).sum()
    }
}

impl JobPod for Pod {
    fn is_tracked(&self) -> bool {
        self.has_finalizer(TRACKING)
    }

    fn index(&self, job: &Job) -> Option<i32> {
        let wanted = 0..job.spec().completions.filter(|_| job.is_indexed())?;
        self.annotation(INDEX)?.parse().ok().filter(|index| wanted.contains(index))
    }

    fn history(&self) -> History {
        let read = |key| self.annotation(key).and_then(|text| text.parse().ok()).unwrap_or(0).max(0);
        History { counted: read(COUNTED_FAILURES), ignored: read(IGNORED_FAILURES) }
    }

    fn has_succeeded(&self) -> bool {
        self.phase() == "Succeeded"
    }

    fn has_failed(&self, job: &Job) -> bool {
        // A pod on a lost node never reports its end, so by default its deletion is taken for one.
        let is_written_off = self.is_terminating() && !super::waits_for_terminating_pods(job);
        self.phase() == "Failed" || (is_written_off && !self.has_succeeded())
    }

    fn ended_at(&self) -> Timestamp {
        let exit = |status: &ContainerStatus| Some(status.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?.0);
        let all_exited = self.container_statuses().iter().all(|status| exit(status).is_some());
        let last_exit = self.statuses().filter_map(exit).max().filter(|_| all_exited);
        let unready = condition::find(self.conditions(), "Ready").filter(|ready| ready.status == "False");
        let grace = self.metadata.deletion_grace_period_seconds.unwrap_or(0);
        last_exit
            .or_else(|| Some(unready?.last_transition_time.as_ref()?.0))
            .or_else(|| Some(time::after(self.metadata.deletion_timestamp.as_ref()?.0, grace.saturating_neg())))
            .unwrap_or(self.created())
    }

    fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses().iter().chain(self.init_container_statuses())
    }
}

pub fn new(job: &Job) -> Pod {
    let mut pod = pod_control::from_template(job, &job.spec().template);
    if !pod.is_tracked() {
        pod.metadata.finalizers.get_or_insert_default().push(TRACKING.to_owned());
    }
    pod
}

/// A pod for `index`, in place of one that failed if there is a `predecessor`.
pub fn with_index(job: &Job, index: i32, predecessor: Option<&Pod>) -> Pod {
    let mut pod = new(job);
    let suffix = format!("-{index}-");
    let name: String = job.name().chars().take(LONGEST_PREFIX - suffix.len()).collect();
    pod.metadata.generate_name = Some(name + &suffix);
    pod.metadata.labels.get_or_insert_default().insert(INDEX.to_owned(), index.to_string());

    let History { counted, ignored } = predecessor.map(|pod| History::including(job, pod)).unwrap_or_default();
    let notes = [
        Some((INDEX, index)),
        job.spec().backoff_limit_per_index.map(|_| (COUNTED_FAILURES, counted)),
        (ignored > 0).then_some((IGNORED_FAILURES, ignored)),
    ];
    let notes = notes.into_iter().flatten().map(|(key, number)| (key.to_owned(), number.to_string()));
    pod.metadata.annotations.get_or_insert_default().extend(notes);

    let spec = pod.spec.get_or_insert_default();
    spec.hostname = Some(format!("{}-{index}", job.name()));
    for container in spec.init_containers.iter_mut().flatten().chain(&mut spec.containers) {
        let variables = container.env.get_or_insert_default();
        if variables.iter().all(|variable| variable.name != INDEX_VARIABLE) {
            let label = ObjectFieldSelector { field_path: format!("metadata.labels['{INDEX}']"), api_version: None };
            let value_from = Some(EnvVarSource { field_ref: Some(label), ..EnvVarSource::default() });
            variables.push(EnvVar { name: INDEX_VARIABLE.to_owned(), value: None, value_from });
        }
    }
    pod
}

/// Removes the tracking finalizer, unless the pod has changed: it may have ended since it was judged.
pub fn release(pod: &Pod, reason: String) -> Action {
    let others: Vec<_> = pod.finalizers().iter().filter(|name| *name != TRACKING).collect();
    let others = json!((!others.is_empty()).then_some(others));
    Request::set_metadata(Target::of(pod), pod.revision(), "finalizers", others).because(reason)
}
