//! How long a Job waits before it replaces a pod that failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ObjectExt, duration};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::count;
use super::pod::JobPod;

/// After this many doublings any delay has reached its cap.
const LONGEST_STREAK: usize = 32;

#[derive(Clone, Copy, Debug, clap::Parser)]
#[command(about = None, long_about = None)]
pub struct JobSettings {
    /// How long a Job waits before it replaces a failed pod. Each further failure in a row doubles the wait
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    initial_job_backoff_period: Duration,
    /// The longest that wait becomes
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    max_job_backoff_period: Duration,
}

impl JobSettings {
    /// When to try again after a failure `at` some time, with `earlier` ones before it.
    pub fn retry_at(self, at: Timestamp, earlier: i32) -> Timestamp {
        let delay = self.initial_job_backoff_period.saturating_mul(2_u32.saturating_pow(earlier.unsigned_abs()));
        at.checked_add(delay.min(self.max_job_backoff_period)).unwrap_or(Timestamp::MAX)
    }
}

/// A Job's failures since its last success. It is remembered because a deleted pod soon leaves the API; after a
/// restart, the pods that remain give it back.
#[derive(Default)]
pub struct Streak {
    last_success: Option<Timestamp>,
    /// By the pod's UID.
    failures: BTreeMap<String, Timestamp>,
}

impl Streak {
    pub fn observe(&mut self, job: &Job, pods: &[Arc<Pod>], now: Timestamp) {
        for pod in pods.iter().filter(|pod| pod.controller().is_some_and(|owner| owner.uid == job.uid())) {
            // A node's clock may be ahead.
            let ended_at = || pod.ended_at().min(now);
            // An untracked pod that is being deleted may have been dismissed, which is no failure.
            if pod.has_failed(job) && (pod.is_tracked() || !pod.is_terminating()) {
                self.failures.entry(pod.uid().to_owned()).or_insert_with(ended_at);
            } else if pod.has_succeeded() && !self.failures.contains_key(pod.uid()) {
                self.last_success = self.last_success.max(Some(ended_at()));
            }
        }
        let mut latest = Vec::from_iter(std::mem::take(&mut self.failures));
        latest.retain(|(_, at)| Some(*at) > self.last_success);
        latest.sort_by_key(|(_, at)| *at);
        self.failures = latest.into_iter().rev().take(LONGEST_STREAK).collect();
    }

    pub fn retry_at(&self, settings: JobSettings) -> Option<Timestamp> {
        Some(settings.retry_at(*self.failures.values().max()?, count(&self.failures) - 1))
    }
}
