//! Whether a Job has succeeded or failed. Where both could be said, it has failed.

use coracle_api::job::{FAILURE_TARGET, JobExt, SUCCESS_CRITERIA_MET};
use coracle_api::{PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::pod::JobPod;
use super::tally::Tally;
use super::{policy, status};

#[derive(Clone)]
pub struct Verdict {
    pub is_success: bool,
    pub reason: String,
    pub message: String,
}

const BACKOFF_LIMIT: &str = "BackoffLimitExceeded";
const DEADLINE: &str = "DeadlineExceeded";
const MAX_FAILED_INDEXES: &str = "MaxFailedIndexesExceeded";
const FAILED_INDEXES: &str = "FailedIndexes";
const FAILURE_POLICY: &str = "PodFailurePolicy";

impl Verdict {
    /// The one in the Job's conditions, which is final.
    pub fn stored(job: &Job) -> Option<Self> {
        let type_ = [SUCCESS_CRITERIA_MET, FAILURE_TARGET].into_iter().find(|type_| job.has(type_))?;
        let found = condition::find(job.conditions(), type_)?.clone();
        let (reason, message) = (found.reason.unwrap_or_default(), found.message.unwrap_or_default());
        Some(Self { is_success: type_ == SUCCESS_CRITERIA_MET, reason, message })
    }

    pub fn reach(job: &Job, pods: &[&Pod], tally: &Tally, now: Timestamp) -> Option<Self> {
        let (spec, failed_indexes) = (job.spec(), tally.failed_indexes.count());
        // A work queue names no completions: one success means that the queue is empty.
        let needed = spec.completions.unwrap_or(1);
        let (is_success, reason, message): (_, _, &str) = if let Some(message) = &tally.fatal_failure {
            (false, FAILURE_POLICY, message)
        } else if has_used_up_its_retries(job, pods, tally) {
            (false, BACKOFF_LIMIT, "Job has reached the specified backoff limit")
        } else if deadline(job, now).is_some_and(|deadline| deadline <= now) {
            (false, DEADLINE, "Job was active longer than specified deadline")
        } else if spec.max_failed_indexes.is_some_and(|limit| failed_indexes > limit) {
            (false, MAX_FAILED_INDEXES, "Job has exceeded the specified maximal number of failed indexes")
        } else if failed_indexes > 0 && tally.ended_indexes().count() >= needed {
            (false, FAILED_INDEXES, "Job has failed indexes")
        } else if let Some(rule) = policy::success_rule(job, &tally.completed_indexes) {
            (true, "SuccessPolicy", &format!("Matched rules at index {rule}"))
        } else if tally.succeeded >= needed && tally.active.is_empty() {
            (true, "CompletionsReached", "Reached expected number of succeeded pods")
        } else {
            return None;
        };
        Some(Self { is_success, reason: reason.to_owned(), message: message.to_owned() })
    }

    /// The reason of the event that announces a failure.
    pub fn event_reason(&self) -> &'static str {
        let known = [BACKOFF_LIMIT, DEADLINE, MAX_FAILED_INDEXES, FAILED_INDEXES, FAILURE_POLICY];
        known.into_iter().find(|reason| *reason == self.reason).unwrap_or("Failed")
    }
}

/// Under `OnFailure` the kubelet does the retrying, and the Job ends as soon as the last permitted restart begins.
fn has_used_up_its_retries(job: &Job, pods: &[&Pod], tally: &Tally) -> bool {
    let limit = job.spec().backoff_limit.unwrap_or(i32::MAX);
    let policy = job.spec().template.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
    let restarts = || pods.iter().filter(|pod| !pod.is_finished()).map(|pod| pod.restarts()).sum::<i64>();
    tally.failed > limit || (policy == Some("OnFailure") && restarts() >= i64::from(limit.max(1)))
}

/// A suspended Job has none, and gets its whole time again when it is resumed.
pub fn deadline(job: &Job, now: Timestamp) -> Option<Timestamp> {
    let seconds = job.spec().active_deadline_seconds.filter(|_| !job.is_suspended())?;
    Some(time::after(status::start_time(job, now).0, seconds))
}
