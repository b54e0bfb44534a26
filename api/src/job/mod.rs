//! The questions that the apiserver and the controllers ask of a Job.

mod indexes;

use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition, JobSpec, JobStatus};

pub use self::indexes::{Indexes, InvalidIndexes};
use crate::condition;

/// A Job's outcome is announced by one of these conditions as soon as it is certain...
pub const SUCCESS_CRITERIA_MET: &str = "SuccessCriteriaMet";
pub const FAILURE_TARGET: &str = "FailureTarget";
/// ...and by one of these once its pods have all stopped and been counted.
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
pub const SUSPENDED: &str = "Suspended";

/// On a CronJob's Job: when the run was due.
pub const SCHEDULED_ANNOTATION: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

pub trait JobExt {
    fn spec(&self) -> &JobSpec;
    fn status(&self) -> &JobStatus;

    fn conditions(&self) -> &[JobCondition] {
        self.status().conditions.as_deref().unwrap_or_default()
    }

    /// Whether the condition of this type is true.
    fn has(&self, type_: &str) -> bool {
        condition::is_true(self.conditions(), type_)
    }

    fn is_finished(&self) -> bool {
        self.has(COMPLETE) || self.has(FAILED)
    }

    fn finished_at(&self) -> Option<Timestamp> {
        let type_ = [COMPLETE, FAILED].into_iter().find(|type_| self.has(type_))?;
        Some(condition::find(self.conditions(), type_)?.last_transition_time.as_ref()?.0)
    }

    /// Whether its spec asks for suspension. The [`SUSPENDED`] condition follows.
    fn is_suspended(&self) -> bool {
        self.spec().suspend == Some(true)
    }

    fn is_indexed(&self) -> bool {
        is_indexed(self.spec())
    }

    /// The UIDs of the pods that are known to have succeeded, and to have failed, but are not yet in the counters.
    fn uncounted(&self) -> [&[String]; 2] {
        let lists = self.status().uncounted_terminated_pods.as_ref();
        [lists.and_then(|it| it.succeeded.as_deref()), lists.and_then(|it| it.failed.as_deref())]
            .map(Option::unwrap_or_default)
    }
}

impl JobExt for Job {
    fn spec(&self) -> &JobSpec {
        static EMPTY: LazyLock<JobSpec> = LazyLock::new(JobSpec::default);
        self.spec.as_ref().unwrap_or_else(|| &EMPTY)
    }

    fn status(&self) -> &JobStatus {
        static EMPTY: LazyLock<JobStatus> = LazyLock::new(JobStatus::default);
        self.status.as_ref().unwrap_or_else(|| &EMPTY)
    }
}

pub fn is_indexed(spec: &JobSpec) -> bool {
    spec.completion_mode.as_deref() == Some("Indexed")
}
